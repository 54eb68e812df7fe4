#include "cuda/point_source.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Access, int Rank, int K, bool Differentiated>
struct Blend {
  using Real = typename Access::Real;
  static constexpr int kWidth = Access::kWidth;

  PointSource<Real> source;
  PointThreads<OffsetFor<Real>> threads;
  View image, out;
  Real fill;

  PHI_INLINE void operator()(int64_t thread) const {
    const auto mine = threads.share(thread);
    const auto taps = source.template taps<Rank, K>(mine.n, mine.point);
    const int plain[kMaxRank] = {};
    const Stencil<Real, Rank, K> stencil(taps, Differentiated ? source.geometry.rule.order : plain);
    for (int64_t unit = mine.first_unit; unit < threads.units; unit += threads.groups.base()) {
      Real sum[kWidth], baseline[kWidth] = {};
      if constexpr (Differentiated) {
        Access::load(image, mine.n, unit * kWidth, taps.offset_of(kOwnTap<Rank, K>), baseline);
      }
      PHI_UNROLL
      for (int i = 0; i < kWidth; ++i) {
        baseline[i] = baseline_from(baseline[i]);
        sum[i] = weighted(stencil.fill_weight, fill - baseline[i]);
      }
      PHI_UNROLL
      for (int t = 0; t < kTapCount<Rank, K>; ++t) {
        Real values[kWidth];
        Access::load(image, mine.n, unit * kWidth, taps.offset_of(t), values);
        PHI_UNROLL
        for (int i = 0; i < kWidth; ++i) {
          add_weighted(sum[i], stencil.weight_of(t), values[i] - baseline[i]);
        }
      }
      Access::store(out, mine.n, unit * kWidth, mine.point * out.stride[0], sum);
    }
  }
};

template <class Real, int Rank, class Unit>
struct Pick {
  PointSource<Real> source;
  PointThreads<OffsetFor<Real>> threads;
  View image, out;
  Unit fill;

  PHI_INLINE void operator()(int64_t thread) const {
    const auto mine = threads.share(thread);
    const auto taps = source.template taps<Rank, 1>(mine.n, mine.point);
    bool inside = true;
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) inside &= taps.axis[a].inside[0];
    copy_channels(threads, mine.first_unit,
                  inside ? image.at(mine.n, 0, taps.offset_of(0)) : nullptr, image.channel_stride,
                  out.at(mine.n, 0, mine.point * out.stride[0]), out.channel_stride, fill);
  }
};

template <class Real>
PointThreads<OffsetFor<Real>> share_output(const View& out, int width) {
  return {out.batch, ceil_div(out.channels, width), out.size[0], out.channel_stride == 1};
}

template <class Real, class Unit>
void launch_pick(const Sampling& job, Runtime& runtime) {
  const int bytes = job.image.element_bytes, width = sizeof(Unit) / bytes;
  Unit fill;
  for (int i = 0; i < width; ++i) {
    std::memcpy(reinterpret_cast<char*>(&fill) + i * bytes, &job.fill_bits,
                smaller<size_t>(bytes, sizeof fill));
  }
  const auto threads = share_output<Real>(job.values, width);
  visit_constant<1, 2, 3>(job.rank, [&](auto rank) {
    const Pick<Real, decltype(rank)::value, Unit> body{
        {job, job.image.stride}, threads, job.image, job.values, fill};
    launch(threads.count, body, runtime);
  });
}

template <int Rank, int K>
void launch_blend(const Sampling& job, Runtime& runtime) {
  const auto run = [&](auto access, auto differentiated) {
    using Body = Blend<decltype(access), Rank, K, decltype(differentiated)::value>;
    using Real = typename Body::Real;
    const auto threads = share_output<Real>(job.values, Body::kWidth);
    const Body body{{job, job.image.stride}, threads, job.image, job.values, Real(job.fill)};
    launch(threads.count, body, runtime);
  };
  if (job.rule.is_differentiated()) {
    return needs_double(job) ? run(Untyped<double>{}, std::true_type{})
                             : run(Untyped<float>{}, std::true_type{});
  }
  visit_access<kPacksPay<Rank, K>>(job.image, job.values, needs_double(job),
                                   [&](auto access) { run(access, std::false_type{}); });
}

}  // namespace

void sample(const Sampling& job, Runtime& runtime) {
  visit_stencil<2, 4>(job, [&](auto rank, auto k) {
    launch_blend<decltype(rank)::value, decltype(k)::value>(job, runtime);
  });
}

void sample_nearest(const Sampling& job, Runtime& runtime) {
  visit_copy_unit(job.image, job.values, [&](auto* unit) {
    using Unit = Pointee<decltype(unit)>;
    needs_double(job) ? launch_pick<double, Unit>(job, runtime)
                      : launch_pick<float, Unit>(job, runtime);
  });
}

}  // namespace torch_phi::PHI_TARGET
