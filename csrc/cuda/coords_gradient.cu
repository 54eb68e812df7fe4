// The coordinates' gradient: a thread takes a point through all channels.
#include "cuda/point_source.h"
#include "cuda/theta_sums.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Access, int Rank, int K>
struct PointGradient {
  using Real = typename Access::Real;
  static constexpr int kWidth = Access::kWidth, kTaps = kTapCount<Rank, K>, kOwn = kOwnTap<Rank, K>;

  PointSource<Real> source;
  View image, upstream;
  Real fill;

  PHI_INLINE void operator()(int64_t n, OffsetFor<Real> point, Real (&gradient)[Rank]) const {
    const auto taps = source.template taps<Rank, K>(n, point);
    Real dots[kTaps] = {}, fill_dot = 0;
    // Coordinates with a batch of 1 take the gradient of every image.
    for (int64_t item = n; item < upstream.batch; item += source.coords.batch) {
      for (int64_t c = 0; c < image.channels; c += kWidth) {
        Real given[kWidth], own[kWidth];
        Access::load(upstream, item, c, point * upstream.stride[0], given);
        Access::load(image, item, c, taps.offset_of(kOwn), own);
        Real baseline[kWidth];
        PHI_UNROLL
        for (int i = 0; i < kWidth; ++i) {
          baseline[i] = baseline_from(own[i]);
          fill_dot += given[i] * (fill - baseline[i]);
        }
        PHI_UNROLL
        for (int t = 0; t < kTaps; ++t) {
          Real values[kWidth];
          if (t != kOwn) Access::load(image, item, c, taps.offset_of(t), values);
          PHI_UNROLL
          for (int i = 0; i < kWidth; ++i) {
            dots[t] += given[i] * ((t == kOwn ? own[i] : values[i]) - baseline[i]);
          }
        }
      }
    }
    PHI_UNROLL
    for (int d = 0; d < Rank; ++d) {
      const Stencil<Real, Rank, K> slope(taps, source.geometry.rule.order, d);
      gradient[d] = weighted(slope.fill_weight, fill_dot);
      PHI_UNROLL
      for (int t = 0; t < kTaps; ++t) add_weighted(gradient[d], slope.weight_of(t), dots[t]);
    }
  }
};

template <class Real, int Rank, class Gradient>
struct WritePoints {
  Gradient gradient_of;
  Radix<OffsetFor<Real>> points;
  View target;

  PHI_INLINE void operator()(int64_t thread) const {
    auto n = static_cast<OffsetFor<Real>>(thread);
    const auto point = points.take(n);
    Real gradient[Rank];
    gradient_of(n, point, gradient);
    PHI_UNROLL
    for (int d = 0; d < Rank; ++d) {
      Untyped<Real>::store(target, n, d, point * target.stride[0], {gradient[d]});
    }
  }
};

template <class Access, int Rank, int K>
void launch_gradient(const Sampling& job, const View& target, Runtime& runtime) {
  using Gradient = PointGradient<Access, Rank, K>;
  using Real = typename Access::Real;
  const Gradient gradient{{job, job.image.stride}, job.image, job.values, Real(job.fill)};
  if (job.rule.source == Source::Affine) {
    return sum_into_theta<Real, Rank>(onto_theta(job, target), gradient, runtime);
  }
  const Radix<OffsetFor<Real>> points(job.values.size[0]);
  launch(target.batch * points.base(), WritePoints<Real, Rank, Gradient>{gradient, points, target},
         runtime);
}

}  // namespace

void coords_gradient(const Sampling& job, const View& gradient, Runtime& runtime) {
  const bool double_precision = needs_double(job) || job.values.plane_reach() > INT32_MAX;
  visit_stencil<2, 4>(job, [&](auto rank, auto k) {
    constexpr int kRank = decltype(rank)::value, kK = decltype(k)::value;
    const auto run = [&](auto access) {
      launch_gradient<decltype(access), kRank, kK>(job, gradient, runtime);
    };
    // Only the common stencils get a kernel for each type.
    if constexpr (kPacksPay<kRank, kK>) {
      visit_access<kK == 2>(job.image, job.values, double_precision, run);
    } else {
      double_precision ? run(Untyped<double>{}) : run(Untyped<float>{});
    }
  });
}

}  // namespace torch_phi::PHI_TARGET
