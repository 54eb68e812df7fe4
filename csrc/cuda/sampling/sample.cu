// The sampler's blending filters. A thread locates a point, and takes it through some channels.
#include "cuda/sampling/layouts.h"
#include "cuda/sampling/point_source.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class A, int Rank, int K, Sources Which>
struct Blend {
  using T = typename A::Element;
  using Real = typename A::Real;
  using Index = typename A::Index;
  using Located = Point<Real, Rank, K>;

  PointSource<Real> source;
  PointThreads<Index> threads;
  Array<T, Index> image, out;
  Real fill;
  bool out_is_packed;

  PHI_DEVICE void operator()() const {
    source.template for_each_point<Rank, K, Which>(threads,
                                                   [&](const Located& point, const auto& mine) {
                                                     if (!mine.is_idle) take_point(point, mine);
                                                   });
  }

  PHI_DEVICE void take_point(const Located& point,
                             const typename PointThreads<Index>::Share& mine) const {
    const auto stencil = point.stencil(Order<A>(source.rule()).along);
    PHI_UNROLL_BY(1)
    for (Index round = mine.first_round; round < threads.rounds; round += threads.groups.base()) {
      take_round<A>(round, image.channels, mine.lane, threads.lanes, [&](auto access, Index first) {
        using B = decltype(access);
        Real sum[B::kWidth];
        blend<B>({image, mine.n, first, threads.lanes}, point, stencil, sum);
        store<B>(mine.n, first, mine.point * out.stride[0], sum);
      });
    }
  }

  template <class B>
  PHI_DEVICE void blend(const Channels<B>& channels, const Located& point,
                        const Stencil<Real, Rank, K>& stencil, Real (&sum)[B::kWidth]) const {
    Real baseline[B::kWidth] = {};
    const int* order = source.rule().order;
    if (!B::kIsTyped && (order[0] || order[1] || order[2])) {
      channels.load(point.own_offset(image.stride), baseline);
      baseline[0] = baseline_from(baseline[0]);
    }
    PHI_UNROLL
    for (int i = 0; i < B::kWidth; ++i) sum[i] = weighted(stencil.fill_weight, fill - baseline[i]);
    if (point.reads_only_fill()) return;
    PHI_UNROLL_BY(1)
    for (int pass = 0; pass < Located::kPasses; ++pass) {
      Index offsets[Located::kTaps];
      Real values[Located::kTaps][B::kWidth];
      point.offsets(image.stride, pass, offsets);
      channels.load(offsets, values);
      PHI_UNROLL
      for (int j = 0; j < Located::kTaps * B::kWidth; ++j) {
        const int t = j / B::kWidth, i = j % B::kWidth;
        add_weighted(sum[i], Located::weight(stencil, pass, t), values[t][i] - baseline[i]);
      }
    }
  }

  template <class B>
  PHI_DEVICE void store(Index n, Index first, Index offset, const Real (&sum)[B::kWidth]) const {
    if constexpr (B::kIsPacked) {
      if (first >= out.channels) return;
      if (!out_is_packed) return Channels<Apart<T, B::kWidth>>(out, n, first, 1).store(offset, sum);
    }
    Channels<B>(out, n, first, threads.lanes).store(offset, sum);
  }
};

template <int Rank, int K>
void launch_blend(const Sampling& job, Runtime& runtime) {
  const View &image = job.image, &out = job.values;
  const auto run = [&](auto access) {
    using A = decltype(access);
    using Real = typename A::Real;
    visit_source<A, Rank, K>(job, [&](auto sources) {
      constexpr Sources kWhich = decltype(sources)::value;
      PointSharing sharing{A::kWidth, lanes_for(image, out, A::kWidth)};
      sharing.most_steps = kMostSteps<kWhich>;
      const PointThreads<typename A::Index> threads(out.batch, out.channels, out.size[0], sharing);
      const Blend<A, Rank, K, kWhich> body{PointSource<Real>(job), threads,       image, out,
                                           Real(job.fill),         is_packed(out)};
      launch(threads_for(threads.count), body, runtime);
    });
  };
  const bool is_plain = !job.rule.is_differentiated();
  if (needs_double(job)) {
    if constexpr (kIsCommon<Rank, K>) {
      if (is_plain && image.dtype == Dtype::Double) return run(Single<double>{});
    }
    return run(Untyped<double>{});
  }
  if constexpr (kIsCommon<Rank, K>) {
    if (is_plain && visit_common_access<true>(image, run)) return;
  } else {
    if (is_plain && image.dtype == Dtype::Float) return run(Single<float>{});
  }
  if constexpr (Rank == 2) {
    if (is_plain && image.dtype == Dtype::Byte) return run(Apart<uint8_t>{});
  }
  run(Untyped<float>{});
}

}  // namespace

void sample(const Sampling& given, Runtime& runtime) {
  if (given.has_colour) return for_each_channel(given, runtime, sample);
  Sampling job = given;
  if (interleaves(job, "cuda.sample.layout")) job.image = channels_last_copy(job.image, runtime);
  visit_stencil<2, 4>(job, [&](auto rank, auto k) {
    launch_blend<decltype(rank)::value, decltype(k)::value>(job, runtime);
  });
}

}  // namespace torch_phi::PHI_TARGET
