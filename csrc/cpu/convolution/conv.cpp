// Chooses among the methods of transposed convolution.
#include "cpu/convolution/conv.h"

#include "cpu/narrower.h"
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
  const char* name;
  double (*cycles)(const ConvTranspose&);
  int32_t (*run)(const ConvTranspose&);
};

// The definition can do any job, and is taken only if nothing else can.
constexpr Method kMethods[] = {
    {"direct", direct_cycles, conv_direct},
    {"depthwise", depthwise_cycles, conv_depthwise},
    {"panels", panels_cycles, conv_panels},
    {"columns", columns_cycles, conv_columns},
    {"winograd", winograd_cycles, conv_winograd},
    {"definition", [](const ConvTranspose&) { return std::numeric_limits<double>::max(); },
     conv_by_definition},
};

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
  const double per_product = 0.53 / kLanes<float> / isa::library_advantage(out.dtype);
  const double widths = sum_bytes(job) / 4;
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

double conv_cycles(const ConvTranspose& job) {
  double least = INFINITY;
  for (const Method& method : kMethods) least = smaller(least, method.cycles(job));
  return least;
}

void conv_transpose(const ConvTranspose& job, Runtime& runtime) {
  if (kHasNarrower &&
      takes_narrower("convolution.width", true, narrower::conv_cycles(job) - conv_cycles(job))) {
    return narrower::kKernels.conv_transpose(job, runtime);
  }
  Path<size_t> paths[std::size(kMethods)];
  for (size_t i = 0; i < std::size(kMethods); ++i) {
    const double cycles = kMethods[i].cycles(job);
    paths[i] = {kMethods[i].name, i, cycles != INFINITY, cycles};
  }
  int32_t bits = kUnsuitable;
  while (bits == kUnsuitable) {
    const size_t chosen = choose("convolution.method", paths);
    bits = kMethods[chosen].run(job);
    paths[chosen].applies = false;
  }
  if (job.largest_bits) *job.largest_bits = bits;
}

bool conv_beats_library(const ConvTranspose& job) {
  const double library = library_cycles(job);
  return conv_cycles(job) < library || (kHasNarrower && narrower::conv_cycles(job) < library);
}

Dtype conv_weight_type(const ConvTranspose& job) {
  return sum_type(job);
}

}  // namespace torch_phi::PHI_TARGET
