#include "cuda/indexing.h"
#include "kernels/conv_gather.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real, class Index>
struct Gather {
  ConvTranspose job;
  PointThreads<Index> threads;
  Radix<Index> width, runs;

  PHI_INLINE void operator()(int64_t thread) const {
    const auto mine = threads.share(thread);
    Index y = mine.point;
    const Index x = width.take(y);
    int32_t largest = 0;
    for (int64_t unit = mine.first_unit; unit < threads.units; unit += threads.groups.base()) {
      auto group = static_cast<Index>(unit);
      const Index run = runs.take(group);
      largest = larger(largest, gather_pixel<Real>(job, mine.n, group, run, y, x));
    }
    if (job.largest_bits) atomic_max(job.largest_bits, largest);
  }
};

template <class Real, class Index>
void launch_gather(const ConvTranspose& job, Runtime& runtime) {
  const View& out = job.output;
  const int64_t runs = runs_per_group(job);
  const PointThreads<Index> threads(out.batch, job.groups * runs, out.pixels(),
                                    out.channel_stride == 1);
  launch(threads.count,
         Gather<Real, Index>{job, threads, Radix<Index>(out.size[0]), Radix<Index>(runs)}, runtime);
}

bool fits_32_bits(const ConvTranspose& job) {
  for (int a = 0; a < 2; ++a) {
    const ConvAxis& axis = job.axis[a];
    const int64_t reach = (job.input.size[a] + 1) * axis.stride + axis.kernel * axis.dilation;
    if (reach > INT32_MAX / 2) return false;
  }
  return job.output.batch * job.output.channels * job.output.pixels() <= kMost32BitThreads;
}

}  // namespace

void conv_transpose(const ConvTranspose& job, Runtime& runtime) {
  if (job.weight.dtype == Dtype::Double) return launch_gather<double, int64_t>(job, runtime);
  fits_32_bits(job) ? launch_gather<float, int32_t>(job, runtime)
                    : launch_gather<float, int64_t>(job, runtime);
}

// With one input channel to a group there is no matrix product for cuDNN to be fast at.
bool conv_beats_library(const ConvTranspose& job) {
  return job.input.channels == job.groups && job.weight.channels <= kGatheredChannels;
}

}  // namespace torch_phi::PHI_TARGET
