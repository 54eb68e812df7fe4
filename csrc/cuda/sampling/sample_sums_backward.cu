// The gradients of weighted sums of samples. The image's is summed by atomic additions.
#include "cuda/sampling/sum_sources.h"
#include "cuda/together.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

// Lanes lie along a sum's channels, so that their additions share sectors. Each sample is located
// once for all three gradients. The image's gradient may be narrower than Real.
template <class A, class Sum>
struct PointGradients {
  using Real = typename A::Real;
  using Index = typename A::Index;
  using Samples = PointSamples<Real>;

  Samples samples;
  PointThreads<Index> threads;
  Array<typename A::Element, Index> image, given;
  Array<Sum, Index> of_image;
  Array<AnyFloating, Index> of_places, of_weights;
  Index channels;

  PHI_DEVICE void operator()() const {
    const auto mine = threads.mine();
    const auto sum = samples.sum(mine.n, mine.point);
    const bool wants_dots = of_places.address || of_weights.address;
    samples.for_each_sample(sum, [&](const typename Samples::Sample& sample) {
      Real weights[kSampleTaps], dots[kSampleTaps] = {};
      Index reads[kSampleTaps], writes[kSampleTaps];
      sample.weights(-1, weights);
      sample.offsets(image.stride[0], reads);
      sample.offsets(of_image.stride[0], writes);
      PHI_UNROLL_BY(1)
      for (Index c = mine.lane; c < channels && !mine.is_idle; c += threads.lanes) {
        const Real upstream = given.template read<Real>(given.plane(mine.n, sum.sums_channel + c) +
                                                        sum.row * given.stride[0]);
        if (wants_dots) add_dots(mine.n, sum.image_channel + c, reads, upstream, dots);
        if (!of_image.address) continue;
        const Index plane = of_image.plane(mine.n, sum.image_channel + c);
        PHI_UNROLL
        for (int t = 0; t < kSampleTaps; ++t) {
          const Real weight = weights[t] * sample.weight;
          if (weight == 0) continue;
          atomic_add(at(static_cast<Sum*>(of_image.address), plane + writes[t]),
                     Sum(weight * upstream));
        }
      }
      if (wants_dots) write_slopes(sum, sample, dots, mine.lane == 0 && !mine.is_idle);
    });
  }

  PHI_DEVICE void add_dots(Index n, Index channel, const Index (&offsets)[kSampleTaps],
                           Real upstream, Real (&dots)[kSampleTaps]) const {
    Real values[kSampleTaps][1];
    Channels<A>(image, n, channel, 1).load(offsets, values);
    PHI_UNROLL
    for (int t = 0; t < kSampleTaps; ++t) dots[t] += upstream * values[t][0];
  }

  // The whole warp must call this.
  PHI_DEVICE void write_slopes(const typename Samples::Sum& sum,
                               const typename Samples::Sample& sample,
                               const Real (&dots)[kSampleTaps], bool writes) const {
    Real results[3] = {};  // for the weight, x and y
    PHI_UNROLL
    for (int i = 0; i < 3; ++i) {
      Real weights[kSampleTaps];
      sample.weights(i - 1, weights);
      PHI_UNROLL
      for (int t = 0; t < kSampleTaps; ++t) add_weighted(results[i], weights[t], dots[t]);
    }
    for (int step = 1; step < threads.lanes; step *= 2) {
      PHI_UNROLL
      for (Real& result : results) result += __shfl_xor_sync(kWholeWarp, result, step);
    }
    if (!writes) return;
    if (of_weights.address) {
      of_weights.write(samples.entry(of_weights, sum, sample.number), results[0]);
    }
    PHI_UNROLL
    for (int a = 0; a < 2 && of_places.address; ++a) {
      of_places.write(samples.entry(of_places, sum, sample.number, a),
                      sample.weight * results[1 + a]);
    }
  }
};

template <class A, class Sum>
struct BoxGradient {
  using Real = typename A::Real;
  using Index = typename A::Index;

  BoxSamples<Real> samples;
  PointThreads<Index> threads;
  Array<typename A::Element, Index> given;
  Array<Sum, Index> of_image;

  PHI_DEVICE void operator()() const {
    const auto mine = threads.mine();
    const auto sum = samples.sum(mine.n, mine.point);
    if (mine.is_idle || !samples.exists(sum)) return;
    PHI_UNROLL_BY(1)
    for (Index round = mine.first_round; round < threads.rounds; round += threads.groups.base()) {
      Real values[A::kWidth];
      Channels<A>(given, mine.n, round * A::kWidth, 1).load(sum.row * given.stride[0], values);
      const Index plane = of_image.plane(sum.item, round * A::kWidth);
      samples.for_each_stencil(sum, of_image, [&](const auto& offsets, const auto& weights) {
        PHI_UNROLL
        for (int t = 0; t < kSampleTaps; ++t) {
          if (weights[t] == 0) continue;
          PHI_UNROLL
          for (int i = 0; i < A::kWidth; ++i) {
            const Index offset = plane + i * of_image.channel_stride + offsets[t];
            atomic_add(at(static_cast<Sum*>(of_image.address), offset),
                       Sum(weights[t] * values[i]));
          }
        }
      });
    }
  }
};

template <class A, class Sum>
void launch_points(const SampleSums& job, const SumsGradients& gradients, Runtime& runtime) {
  using Index = typename A::Index;
  using Samples = PointSamples<typename A::Real>;
  // Each lane locates the sample for itself, so there are only as many as fill a sector.
  constexpr int kMostLanes = 8;
  const int64_t channels = job.group_channels();
  const PointSharing sharing{1, power_of_two_from(channels, kMostLanes), kAllRounds};
  const PointThreads<Index> threads(job.sums.batch, channels, Samples::sums_of_an_item(job),
                                    sharing);
  const PointGradients<A, Sum> body{Samples(job),      threads,         job.image,
                                    job.sums,          gradients.image, gradients.places,
                                    gradients.weights, Index(channels)};
  launch(threads_for(threads.count), body, runtime);
}

template <class A, class Sum>
void launch_boxes(const SampleSums& job, const View& gradient, Runtime& runtime) {
  const PointThreads<typename A::Index> threads(job.sums.batch, job.sums.channels, job.rows(),
                                                {A::kWidth});
  launch(threads_for(threads.count),
         BoxGradient<A, Sum>{BoxSamples<typename A::Real>(job), threads, job.sums, gradient},
         runtime);
}

template <class Real, class Sum>
void launch_untyped(const SampleSums& job, const SumsGradients& gradients, Runtime& runtime) {
  using A = Untyped<Real, AnyFloating>;
  job.placement == Placement::Boxes ? launch_boxes<A, Sum>(job, gradients.image, runtime)
                                    : launch_points<A, Sum>(job, gradients, runtime);
}

}  // namespace

void sum_samples_backward(const SampleSums& job, const SumsGradients& gradients, Runtime& runtime) {
  if (job.image.dtype == Dtype::Double) {
    return launch_untyped<double, double>(job, gradients, runtime);
  }
  if (needs_double(job) || !suits_32_bits(gradients.image) || !suits_32_bits(gradients.places)) {
    return launch_untyped<double, float>(job, gradients, runtime);
  }
  constexpr int kWidth = 8;
  if (job.placement == Placement::Boxes && job.sums.channels % kWidth == 0) {
    using Wide = Access<AnyFloating, float, kWidth, false>;
    return launch_boxes<Wide, float>(job, gradients.image, runtime);
  }
  if (job.placement != Placement::Boxes && job.image.dtype == Dtype::Float) {
    return launch_points<Single<float>, float>(job, gradients, runtime);
  }
  launch_untyped<float, float>(job, gradients, runtime);
}

}  // namespace torch_phi::PHI_TARGET
