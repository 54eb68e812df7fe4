// Chooses among the methods of transposed convolution.
#include "cpu/convolution/conv.h"

#include <algorithm>
#include <array>

#include "cpu/parallel.h"
#include "kernels/conv_gather.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real>
int32_t gather_all(const ConvTranspose& job) {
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

int32_t conv_by_definition(const ConvTranspose& job) {
  return sums_doubles(job) ? gather_all<double>(job) : gather_all<float>(job);
}

struct Method {
  double cycles;
  int32_t (*run)(const ConvTranspose&);
};

// The definition can do any job, and is taken only if nothing else can.
std::array<Method, 6> methods_for(const ConvTranspose& job) {
  return {{{direct_cycles(job), conv_direct},
           {depthwise_cycles(job), conv_depthwise},
           {panels_cycles(job), conv_panels},
           {columns_cycles(job), conv_columns},
           {winograd_cycles(job), conv_winograd},
           {std::numeric_limits<double>::max(), conv_by_definition}}};
}

Method& fastest(std::array<Method, 6>& methods) {
  return *std::min_element(methods.begin(), methods.end(),
                           [](const Method& a, const Method& b) { return a.cycles < b.cycles; });
}

// How much faster than with AVX2 in float32 torch's library multiplies on this CPU.
double library_speed([[maybe_unused]] Dtype dtype) {
#ifdef __AVX2__
  if (dtype == Dtype::BFloat16 && __builtin_cpu_supports("avx512bf16")) return 8;
  if (__builtin_cpu_supports("avx512f")) return 2;
  return dtype == Dtype::Half || dtype == Dtype::BFloat16 ? 0.05 : 1;
#else
  return 8;  // beside kernels that lack the CPU's vectors
#endif
}

// torch gives float64 and small layers to a matrix product, whose columns it then adds up.
bool library_adds_columns(const ConvTranspose& job) {
  const View &input = job.input, &weight = job.weight;
  const bool small =
      job.groups == 1 && input.batch == 1 && input.channels * input.pixels() <= 20480;
  const bool pointwise = weight.pixels() == 1 && input.pixels() == job.output.pixels();
  return sums_doubles(job) || (small && smaller(weight.size[0], weight.size[1]) <= 3) ||
         (pointwise && input.batch < 16 && thread_count() == 1);
}

// It gives the rest to oneDNN, which works on blocks of channels and rearranges planar tensors.
double library_cycles(const ConvTranspose& job) {
  const View &input = job.input, &weight = job.weight, &out = job.output;
  const bool channels_last = out.channel_stride == 1;
  const double terms = static_cast<double>(input.batch) * input.pixels() * weight.pixels();
  const double per_product = 0.066 / library_speed(out.dtype), widths = sum_bytes(job) / 4;
  if (library_adds_columns(job)) {
    const double moves =
        elements_of(out) + channels_last * elements_of(input) + elements_of(weight);
    return widths * (terms * input.channels * weight.channels * per_product + 1.4 * moves) +
           4 * terms * out.channels + 8000.0 * job.groups * input.batch;
  }
  const bool depthwise = input.channels == job.groups && weight.channels == 1;
  const double per_term =
      input.channels * (depthwise ? 2 : round_up(weight.channels, 8)) * per_product;
  const double per_output = (channels_last ? 1.7 : 7) + (weight.channels < 8 ? 7 : 0);
  return terms * (per_term + (depthwise ? 0 : 4 * job.groups)) + elements_of(out) * per_output +
         (channels_last ? 0 : elements_of(input)) + 1.8 * elements_of(weight) + 180'000;
}

}  // namespace

void conv_transpose(const ConvTranspose& job, Runtime&) {
  auto methods = methods_for(job);
  int32_t bits = kUnsuitable;
  while (bits == kUnsuitable) {
    Method& method = fastest(methods);
    bits = method.run(job);
    method.cycles = INFINITY;
  }
  if (job.largest_bits) *job.largest_bits = bits;
}

bool conv_beats_library(const ConvTranspose& job) {
  auto methods = methods_for(job);
  return fastest(methods).cycles < library_cycles(job);
}

}  // namespace torch_phi::PHI_TARGET
