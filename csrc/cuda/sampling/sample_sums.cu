// Weighted sums of samples. A thread takes some channels of one sum through all of its samples.
#include "cuda/sampling/sum_sources.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class A, template <class> class Samples>
struct AddSamples {
  using Real = typename A::Real;
  using Index = typename A::Index;

  Samples<Real> samples;
  PointThreads<Index> threads;
  Array<typename A::Element, Index> image, sums;
  Index channels;

  PHI_DEVICE void operator()() const {
    const auto mine = threads.mine();
    if (mine.is_idle) return;
    const auto sum = samples.sum(mine.n, mine.point);
    PHI_UNROLL_BY(1)
    for (Index round = mine.first_round; round < threads.rounds; round += threads.groups.base()) {
      const Index first = (round * threads.lanes + mine.lane) * A::kWidth;
      if (first >= channels) return;
      Real totals[A::kWidth];
      PHI_UNROLL
      for (Real& total : totals) total = samples.exists(sum) ? 0 : NAN;
      if (samples.exists(sum)) add_samples(sum, first, totals);
      Channels<A>(sums, mine.n, sum.sums_channel + first, 1)
          .store(sum.row * sums.stride[0], totals);
    }
  }

  PHI_DEVICE void add_samples(const typename Samples<Real>::Sum& sum, Index first,
                              Real (&totals)[A::kWidth]) const {
    const Channels<A> pixels(image, sum.item, sum.image_channel + first, 1);
    samples.for_each_stencil(sum, image, [&](const auto& offsets, const auto& weights) {
      Real values[kSampleTaps][A::kWidth];
      pixels.load(offsets, values);
      PHI_UNROLL
      for (int j = 0; j < kSampleTaps * A::kWidth; ++j) {
        const int t = j / A::kWidth, i = j % A::kWidth;
        add_weighted(totals[i], weights[t], values[t][i]);
      }
    });
  }
};

template <class A, template <class> class Samples>
void launch_sums(const SampleSums& job, Runtime& runtime) {
  using Real = typename A::Real;
  const int64_t channels = Samples<Real>::channels_of_a_sum(job);
  const int lanes = smaller(lanes_for(job.image, job.sums, A::kWidth),
                            power_of_two_from(ceil_div(channels, A::kWidth), kWarpThreads));
  const PointThreads<typename A::Index> threads(
      job.sums.batch, channels, Samples<Real>::sums_of_an_item(job), {A::kWidth, lanes});
  const AddSamples<A, Samples> body{Samples<Real>(job), threads, job.image, job.sums,
                                    typename A::Index(channels)};
  launch(threads_for(threads.count), body, runtime);
}

// Finding a bin's samples is most of the work, so a thread takes them through many channels.
template <class T>
void sum_boxes(const SampleSums& job, Runtime& runtime) {
  constexpr int kWidth = 8;
  job.image.channels % kWidth == 0 ? launch_sums<Apart<T, kWidth>, BoxSamples>(job, runtime)
                                   : launch_sums<Single<T>, BoxSamples>(job, runtime);
}

template <class T>
void sum_points(const SampleSums& job, Runtime& runtime) {
  const bool has_packs =
      is_packed(job.image) && is_packed(job.sums) && job.group_channels() % kPackWidth<T> == 0;
  has_packs ? launch_sums<Packed<T>, PointSamples>(job, runtime)
            : launch_sums<Single<T>, PointSamples>(job, runtime);
}

}  // namespace

void sum_samples(const SampleSums& job, Runtime& runtime) {
  const bool has_boxes = job.placement == Placement::Boxes;
  if (needs_double(job)) {
    using A = Untyped<double, AnyFloating>;
    return has_boxes ? launch_sums<A, BoxSamples>(job, runtime)
                     : launch_sums<A, PointSamples>(job, runtime);
  }
  visit_if_among<float, Half, BFloat16>(job.image.dtype, [&](auto* type) {
    using T = Pointee<decltype(type)>;
    has_boxes ? sum_boxes<T>(job, runtime) : sum_points<T>(job, runtime);
  });
}

// cuBLAS multiplies far faster than a kernel of ours would.
bool deform_conv(const DeformConv&, Runtime&) {
  return false;
}

}  // namespace torch_phi::PHI_TARGET
