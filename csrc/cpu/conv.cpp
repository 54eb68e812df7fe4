// Chooses among the methods of transposed convolution.
#include "cpu/conv.h"

#include "cpu/parallel.h"
#include "kernels/conv_gather.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real>
int32_t conv_by_definition(const ConvTranspose& job) {
  const View& out = job.output;
  const int64_t runs = runs_per_group(job), height = out.size[1];
  SharedMax largest;
  parallel_for(out.batch * job.groups * runs * height, out.size[0] * job.input.channels * 16,
               [&](int64_t first, int64_t last) {
                 int32_t bits = 0;
                 for (int64_t row = first; row < last; ++row) {
                   const int64_t run = row / height, group = run / runs;
                   for (int64_t x = 0; x < out.size[0]; ++x) {
                     bits = larger(bits,
                                   gather_pixel<Real>(job, group / job.groups, group % job.groups,
                                                      run % runs, row % height, x));
                   }
                 }
                 largest.report(bits);
               });
  return largest.get();
}

int32_t run_fastest(const ConvTranspose& job) {
  if (job.weight.dtype == Dtype::Double) return conv_by_definition<double>(job);
  const double direct = direct_cycles(job);
  if (winograd_cycles(job) < direct) {
    if (const int32_t bits = conv_winograd(job); bits >= 0) return bits;
  }
  return direct < INFINITY ? conv_direct(job) : conv_by_definition<float>(job);
}

// torch's own convolution: oneDNN, which works on blocks of channels, rearranges planar tensors
// before and after, and leaves the activation to another pass.
double library_cycles(const ConvTranspose& job) {
  const View &input = job.input, &weight = job.weight, &out = job.output;
  const bool channels_last = out.channel_stride == 1;
  const bool depthwise = input.channels == job.groups && weight.channels == 1;
  const double taps = static_cast<double>(input.channels) * weight.pixels();
  const double products =
      taps * (depthwise ? 4 : round_up(weight.channels, 8)) * input.batch * input.pixels();
  const double elements = static_cast<double>(input.batch) *
                          (input.channels * input.pixels() + out.channels * out.pixels());
  double per_product = kCyclesPerProduct;
#ifdef __AVX2__
  if (__builtin_cpu_supports("avx512f")) per_product /= 2;
  if (out.dtype == Dtype::BFloat16 && __builtin_cpu_supports("avx512bf16")) per_product /= 4;
  if (out.dtype != Dtype::Float && !__builtin_cpu_supports("avx512f")) per_product *= 20;
#else
  per_product /= 8;  // beside kernels that lack the CPU's vectors
#endif
  constexpr double kCallCycles = 60'000;
  return products * per_product + elements * (channels_last ? 0.5 : 2) +
         2 * taps * weight.channels + kCallCycles;
}

}  // namespace

void conv_transpose(const ConvTranspose& job, Runtime&) {
  const int32_t bits = run_fastest(job);
  if (job.largest_bits) *job.largest_bits = bits;
}

bool conv_beats_library(const ConvTranspose& job) {
  return job.output.dtype != Dtype::Double &&
         smaller(direct_cycles(job), winograd_cycles(job)) < library_cycles(job);
}

}  // namespace torch_phi::PHI_TARGET
