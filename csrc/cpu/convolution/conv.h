// Transposed convolution on the CPU.
//
// Output pixels that lie a stride apart form a phase. Each phase is an ordinary convolution of the
// input with some of the taps, so no inserted zero is ever multiplied. Weights are rearranged
// within the call, which costs little beside the products, and leaves no cache to go stale.
#pragma once

#include <utility>
#include <vector>

#include "cpu/convolution/epilogue.h"

namespace torch_phi::PHI_TARGET {

inline bool sums_doubles(const ConvTranspose& job) {
  return job.output.dtype == Dtype::Double;
}

inline int sum_bytes(const ConvTranspose& job) {
  return sums_doubles(job) ? sizeof(double) : sizeof(float);
}

inline int sum_lanes(const ConvTranspose& job) {
  return sizeof(Bytes) / sum_bytes(job);
}

// Splits a task's number into its indices, innermost first.
struct Digits {
  int64_t rest;

  int64_t take(int64_t base) { return std::exchange(rest, rest / base) % base; }
};

inline double elements_of(const View& view) {
  return static_cast<double>(view.batch) * view.channels * view.pixels();
}

// Each method estimates its cycles on one core, or gives infinity for a job that it cannot do. The
// constants are fitted to the times of random layers on Zen 3, to about 15%, except that those of
// columns are estimates. Running a method returns the Epilogue's largest_bits, or kUnsuitable
// if the values turn out to need another method.

constexpr int32_t kUnsuitable = -1;

double direct_cycles(const ConvTranspose& job);
// Unsuitable for a weight that is not finite, which would turn the zeros around the image into NaN.
int32_t conv_direct(const ConvTranspose& job);

double depthwise_cycles(const ConvTranspose& job);
int32_t conv_depthwise(const ConvTranspose& job);

double panels_cycles(const ConvTranspose& job);
int32_t conv_panels(const ConvTranspose& job);

double columns_cycles(const ConvTranspose& job);
int32_t conv_columns(const ConvTranspose& job);

double winograd_cycles(const ConvTranspose& job);
// Unsuitable if its rounding errors could be large beside the outputs.
int32_t conv_winograd(const ConvTranspose& job);

}  // namespace torch_phi::PHI_TARGET
