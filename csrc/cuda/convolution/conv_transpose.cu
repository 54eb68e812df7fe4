// Chooses among the methods of transposed convolution.
#include "cuda/convolution/depthwise.h"
#include "cuda/indexing.h"
#include "cuda/together.h"
#include "kernels/conv_gather.h"
#include "kernels/entry_points.h"
#include "kernels/paths.h"

namespace torch_phi::PHI_TARGET {
namespace {

// By the definition: a thread takes a run of channels of one pixel.
template <class Real, class Index>
struct Gather {
  ConvTranspose job;
  PointThreads<Index> threads;
  Raster<Index> raster;
  Radix<Index> runs;

  PHI_DEVICE void operator()() const {
    const auto mine = threads.mine();
    if (mine.is_idle) return;
    Index place[kMaxRank], group = mine.first_round;
    raster.split(mine.point, place);
    const Index run = runs.take(group);
    const int32_t largest =
        gather_pixel<Real>(job, mine.n, group, run, place[2], place[1], place[0]);
    if (job.largest_bits) atomic_max(job.largest_bits, largest);
  }
};

template <class Real, class Index>
void launch_gather(const ConvTranspose& job, Runtime& runtime) {
  const View& out = job.output;
  const int64_t runs = runs_per_group(job);
  const PointThreads<Index> threads(out.batch, job.groups * runs, out.pixels(),
                                    {/*width=*/1, /*lanes=*/1, /*most_rounds=*/1});
  launch(threads_for(threads.count),
         Gather<Real, Index>{job, threads, Raster<Index>(out.size), Radix<Index>(runs)}, runtime);
}

bool fits_32_bits(const ConvTranspose& job) {
  for (int a = 0; a < kMaxRank; ++a) {
    const ConvAxis& axis = job.axis[a];
    const int64_t reach = (job.input.size[a] + 1) * axis.stride + axis.kernel * axis.dilation;
    if (reach > INT32_MAX / 2) return false;
  }
  return job.output.elements() <= kMost32Bit;
}

bool takes_depthwise(const ConvTranspose& job) {
  const Path<bool> paths[] = {{"definition", false, true, 1},
                              {"depthwise", true, depthwise_applies(job), 0}};
  return choose("cuda.convolution.method", paths);
}

}  // namespace

void conv_transpose(const ConvTranspose& job, Runtime& runtime) {
  if (takes_depthwise(job)) return conv_depthwise(job, runtime);
  if (job.weight.dtype == Dtype::Double) return launch_gather<double, int64_t>(job, runtime);
  fits_32_bits(job) ? launch_gather<float, int32_t>(job, runtime)
                    : launch_gather<float, int64_t>(job, runtime);
}

// With one input channel to a group there is no matrix product for cuDNN to be fast at.
bool conv_beats_library(const ConvTranspose& job) {
  return depthwise_applies(job);
}

// There is no kernel for the gradients, which are left to torch.
bool conv_backward(const ConvBackward&, Runtime&) {
  return false;
}

Dtype conv_weight_type(const ConvTranspose& job) {
  return takes_depthwise(job) ? job.weight.dtype : sum_type(job);
}

}  // namespace torch_phi::PHI_TARGET
