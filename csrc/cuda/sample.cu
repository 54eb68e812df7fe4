#include "cuda/point_source.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Access, int Rank, int K>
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
    const Stencil<Real, Rank, K> stencil(taps, source.geometry.rule.order);
    const Real background = weighted(stencil.fill_weight, fill);
    for (int64_t unit = mine.first_unit; unit < threads.units; unit += threads.groups.base()) {
      Real sum[kWidth];
      PHI_UNROLL
      for (int i = 0; i < kWidth; ++i) sum[i] = background;
      PHI_UNROLL
      for (int t = 0; t < kTapCount<Rank, K>; ++t) {
        Real values[kWidth];
        Access::load(image, mine.n, unit * kWidth, taps.offset_of(t), values);
        PHI_UNROLL
        for (int i = 0; i < kWidth; ++i) add_weighted(sum[i], stencil.weight_of(t), values[i]);
      }
      Access::store(out, mine.n, unit * kWidth, mine.point * out.stride[0], sum);
    }
  }
};

template <class Real, int Rank>
struct Pick {
  PointSource<Real> source;
  PointThreads<OffsetFor<Real>> threads;
  View image, out;
  int width;
  Pack<uint64_t, 2> fill;  // repeated to the widest unit

  PHI_INLINE void operator()(int64_t thread) const {
    const auto mine = threads.share(thread);
    const auto taps = source.template taps<Rank, 1>(mine.n, mine.point);
    bool inside = true;
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) inside &= taps.axis[a].inside[0];
    for (int64_t unit = mine.first_unit; unit < threads.units; unit += threads.groups.base()) {
      void* target = out.at(mine.n, unit * width, mine.point * out.stride[0]);
      const void* pixel = image.at(mine.n, unit * width, taps.offset_of(0));
      copy_bits(target, inside ? pixel : &fill, width * image.element_bytes);
    }
  }
};

template <class Real>
PointThreads<OffsetFor<Real>> share_output(const View& out, int width) {
  return {out.batch, out.channels / width, out.size[0], out.channel_stride == 1};
}

template <class Real>
void launch_pick(const Sampling& job, Runtime& runtime) {
  const int width = copy_width(job.image, job.values), bytes = job.image.element_bytes;
  Pack<uint64_t, 2> fill;
  for (int i = 0; i < kPackBytes; i += bytes) {
    std::memcpy(reinterpret_cast<char*>(&fill) + i, &job.fill_bits, bytes);
  }
  const auto threads = share_output<Real>(job.values, width);
  visit_constant<1, 2, 3>(job.rank, [&](auto rank) {
    const Pick<Real, decltype(rank)::value> body{
        {job, job.image.stride}, threads, job.image, job.values, width, fill};
    launch(threads.count, body, runtime);
  });
}

template <int Rank, int K>
void launch_blend(const Sampling& job, Runtime& runtime) {
  visit_access<kPacksPay<Rank, K>>(job.image, job.values, needs_double(job), [&](auto access) {
    using Body = Blend<decltype(access), Rank, K>;
    using Real = typename Body::Real;
    const auto threads = share_output<Real>(job.values, Body::kWidth);
    const Body body{{job, job.image.stride}, threads, job.image, job.values, Real(job.fill)};
    launch(threads.count, body, runtime);
  });
}

}  // namespace

void sample(const Sampling& job, Runtime& runtime) {
  visit_stencil<2, 4>(job, [&](auto rank, auto k) {
    launch_blend<decltype(rank)::value, decltype(k)::value>(job, runtime);
  });
}

void sample_nearest(const Sampling& job, Runtime& runtime) {
  needs_double(job) ? launch_pick<double>(job, runtime) : launch_pick<float>(job, runtime);
}

}  // namespace torch_phi::PHI_TARGET
