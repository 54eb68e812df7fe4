// Transposed convolution on the CPU, along three axes. A layer of lower rank has axes of length 1.
//
// Output pixels that lie a stride apart form a phase. Each phase is an ordinary convolution of the
// input with some of the taps, so no inserted zero is ever multiplied. A method plans its tiles,
// packs what weights it must, and runs. Those for layers with many weights beside their pixels read
// them where they lie, so nothing is kept between calls, and nothing can go stale.
#pragma once

#include <utility>
#include <vector>

#include "cpu/convolution/epilogue.h"
#include "cpu/convolution/product.h"
#include "cpu/convolution/tasks.h"
#include "cpu/convolution/work.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {

inline bool sums_doubles(const ConvTranspose& job) {
  return job.output.dtype == Dtype::Double;
}

inline int sum_bytes(const ConvTranspose& job) {
  return sums_doubles(job) ? sizeof(double) : sizeof(float);
}

inline int sum_lanes(const ConvTranspose& job) {
  return kVectorBytes / sum_bytes(job);
}

inline int64_t phase_count(const ConvTranspose& job) {
  return job.axis[0].stride * job.axis[1].stride * job.axis[2].stride;
}

// The output pixel to which input pixel i and tap t add. It may lie outside.
inline int64_t output_of(const ConvAxis& axis, int64_t i, int64_t t) {
  return i * axis.stride + t * axis.dilation - axis.before;
}

// Splits a task's number into its indices, innermost first.
struct Digits {
  int64_t rest;

  int64_t take(int64_t base) { return std::exchange(rest, rest / base) % base; }
};

inline double elements_of(const View& view) {
  return static_cast<double>(view.batch) * view.channels * view.pixels();
}

// Where a filter's taps lie, with x running fastest.
inline std::vector<int64_t> tap_offsets(const View& weight) {
  std::vector<int64_t> offsets(weight.pixels());
  for (size_t tap = 0; tap < offsets.size(); ++tap) {
    Digits digits{static_cast<int64_t>(tap)};
    for (int a = 0; a < kMaxRank; ++a)
      offsets[tap] += digits.take(weight.size[a]) * weight.stride[a];
  }
  return offsets;
}

// The one stride by which a view's pixels follow each other, or 0 if there is none.
inline int64_t pixel_step(const View& view) {
  int64_t step = 0, pixels = 1;
  for (int a = 0; a < kMaxRank; pixels *= view.size[a++]) {
    if (view.size[a] == 1) continue;
    if (pixels == 1) step = view.stride[a];
    if (view.stride[a] != pixels * step) return 0;
  }
  return pixels == 1 ? 1 : step;
}

// A vector of elements that lie `step` apart.
template <class Real>
PHI_INLINE Vec<Real> load_apart(const Real* first, int64_t step) {
  if (step == 1) return load(first);
  Vec<Real> values;
  gather<1, Real>([&](int i) PHI_LAMBDA { return first + i * step; }, &values);
  return values;
}

// An odd number of cache lines, so that rows which lie this far apart spread over the cache's sets.
inline int64_t odd_pitch(int64_t length) {
  constexpr int64_t kLine = kCacheLine / sizeof(float);
  return (ceil_div(length, kLine) | 1) * kLine;
}

// Each method counts its work, or gives kImpossible for a job that it cannot do. Running one
// returns the Epilogue's largest_bits, or kUnsuitable if the values turn out to need another
// method.

constexpr int32_t kUnsuitable = -1;

Work direct_work(const ConvTranspose& job);
// Unsuitable for a weight that is not finite, which would turn the zeros around the image into NaN.
int32_t conv_direct(const ConvTranspose& job);

Work depthwise_work(const ConvTranspose& job);
int32_t conv_depthwise(const ConvTranspose& job);

Work panels_work(const ConvTranspose& job);
int32_t conv_panels(const ConvTranspose& job);

Work columns_work(const ConvTranspose& job);
int32_t conv_columns(const ConvTranspose& job);

Work winograd_work(const ConvTranspose& job);
// Unsuitable if its rounding errors could be large beside the outputs.
int32_t conv_winograd(const ConvTranspose& job);

}  // namespace torch_phi::PHI_TARGET
