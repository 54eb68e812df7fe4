// Chooses among the methods of transposed convolution.
#include "cpu/convolution/conv.h"

#include <cstdio>

#include "cpu/narrower.h"
#include "cpu/parallel.h"
#include "kernels/conv_gather.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real>
int32_t gather_all(const ConvTranspose& job) {
  const View& out = job.output;
  const int64_t runs = runs_per_group(job), height = out.size[1] * out.size[2];
  SharedMax largest;
  parallel_for(out.batch * job.groups * runs * height, out.size[0] * job.input.channels * 16,
               [&](int64_t first, int64_t last) {
                 int32_t bits = 0;
                 for (int64_t row = first; row < last; ++row) {
                   const int64_t run = row / height, group = run / runs;
                   for (int64_t x = 0; x < out.size[0]; ++x) {
                     bits = larger(
                         bits,
                         gather_pixel<Real>(job, group / job.groups, group % job.groups, run % runs,
                                            row % height / out.size[1], row % out.size[1], x));
                   }
                 }
                 largest.report(bits);
               });
  return largest.get();
}

int32_t conv_by_definition(const ConvTranspose& job) {
  return sums_doubles(job) ? gather_all<double>(job) : gather_all<float>(job);
}

Work definition_work(const ConvTranspose& job) {
  Work work;
  work.elements = 8 * elements_of(job.input) * job.weight.pixels() *
                  round_up(job.weight.channels, kGatheredChannels) / kGatheredChannels;
  work.calls = elements_of(job.output);
  work.tasks = elements_of(job.output) / job.output.size[0];
  return work;
}

struct Method {
  const char* name;
  Work (*work)(const ConvTranspose&);
  int32_t (*run)(const ConvTranspose&);
};

// The definition can do any job.
constexpr Method kMethods[] = {
    {"direct", direct_work, conv_direct},       {"depthwise", depthwise_work, conv_depthwise},
    {"panels", panels_work, conv_panels},       {"columns", columns_work, conv_columns},
    {"winograd", winograd_work, conv_winograd}, {"definition", definition_work, conv_by_definition},
};

// oneDNN works on blocks of channels at some two thirds of its peak, and rearranges the weights and
// planar tensors on each call. It is far slower than that on groups and on long strides.
double library_duration(const ConvTranspose& job) {
  const View &input = job.input, &weight = job.weight, &out = job.output;
  constexpr int64_t kMostPhases = 16;
  const double phases = 1.0 * job.axis[0].stride * job.axis[1].stride * job.axis[2].stride;
  const double slowness = job.groups > 1 || phases > kMostPhases ? 4 : 1.5;
  const double columns = round_up(weight.channels, sum_lanes(job)) / sum_lanes(job);
  const double moved = elements_of(input) + elements_of(out);
  Work work;
  work.products =
      slowness * elements_of(input) * weight.pixels() * columns / isa::library_advantage(out.dtype);
  work.elements = (out.channel_stride == 1 ? 0.1 : 2) * moved + 0.6 * elements_of(weight);
  work.calls = 2000;
  return work.cycles() / thread_count();
}

// For the script that fits the prices.
void report(const char* name, const Work& work) {
  char text[200];
  std::snprintf(text, sizeof text, "%s %g %g %g %g %g", name, work.products, work.vectors,
                work.elements, work.calls, work.tasks);
  watched_paths::note("convolution.work", text);
}

}  // namespace

double conv_duration(const ConvTranspose& job) {
  double least = INFINITY;
  for (const Method& method : kMethods)
    least = smaller(least, method.work(job).duration(thread_count()));
  return least;
}

void conv_transpose(const ConvTranspose& job, Runtime& runtime) {
  Work works[std::size(kMethods)];
  Path<size_t> paths[std::size(kMethods)];
  double least = INFINITY;
  for (size_t i = 0; i < std::size(kMethods); ++i) {
    works[i] = kMethods[i].work(job);
    const double duration = works[i].duration(thread_count());
    paths[i] = {kMethods[i].name, i, duration != INFINITY, duration};
    least = smaller(least, duration);
  }
  if (kHasNarrower &&
      takes_narrower("convolution.width", true, narrower::conv_duration(job) - least)) {
    return narrower::kKernels.conv_transpose(job, runtime);
  }
  int32_t bits = kUnsuitable;
  while (bits == kUnsuitable) {
    const size_t chosen = choose("convolution.method", paths);
    if (watched_paths::is_on()) report(kMethods[chosen].name, works[chosen]);
    bits = kMethods[chosen].run(job);
    paths[chosen].applies = false;
  }
  if (job.largest_bits) *job.largest_bits = bits;
}

bool conv_beats_library(const ConvTranspose& job) {
  const double library = library_duration(job);
  double own = conv_duration(job);
  if (kHasNarrower && own >= library) own = narrower::conv_duration(job);
  const Path<bool> paths[] = {{"ours", true, true, own}, {"torch", false, true, library}};
  return choose("convolution.kernels", paths);
}

Dtype conv_weight_type(const ConvTranspose& job) {
  return sum_type(job);
}

}  // namespace torch_phi::PHI_TARGET
