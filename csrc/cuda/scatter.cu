// The image's gradient, by atomic additions.
//
// Floating-point sums depend on their order. In deterministic mode each channel of each image is
// therefore summed in 64-bit fixed point, scaled by its largest gradient so that it cannot
// overflow. NaN and infinity still go to the floating-point sums, where their order is no matter.
#include "cuda/point_source.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

struct FixedPoint {
  static constexpr int kBias = 2000;  // keeps exponents positive, so that zero means none seen

  unsigned long long* sums;  // null outside deterministic mode
  int* exponents;            // of each plane's largest finite gradient
  int headroom;              // bits by which a sum can outgrow that gradient

  PHI_INLINE int shift(int64_t plane) const { return 61 - headroom - (exponents[plane] - kBias); }
};

PHI_INLINE int64_t plane_of(const View& image, int64_t n, int64_t channel) {
  return (image.batch > 1 ? n : 0) * image.channels + channel;
}

template <class Real>
struct FindExponents {
  static constexpr int kPointsPerThread = 16;

  PointThreads<OffsetFor<Real>> threads;  // its points are the first of each thread's
  View values, image;
  FixedPoint fixed;

  PHI_INLINE void operator()(int64_t thread) const {
    const auto mine = threads.share(thread);
    for (int64_t c = mine.first_unit; c < threads.units; c += threads.groups.base()) {
      Real largest = 0;
      for (int64_t p = mine.point; p < values.size[0]; p += threads.points.base()) {
        const Real value = Untyped<Real>::read(values, mine.n, c, p * values.stride[0]);
        if (is_finite(value)) largest = larger(largest, larger(value, -value));
      }
      if (largest == 0) continue;
      atomic_max(fixed.exponents + plane_of(image, mine.n, c), std::ilogb(largest) + fixed.kBias);
    }
  }
};

template <class Real, int Rank, int K>
struct Add {
  PointSource<Real> source;
  PointThreads<OffsetFor<Real>> threads;
  View values, image;
  Real* sums;
  FixedPoint fixed;

  PHI_INLINE void operator()(int64_t thread) const {
    const auto mine = threads.share(thread);
    const auto taps = source.template taps<Rank, K>(mine.n, mine.point);
    const Stencil<Real, Rank, K> stencil(taps, source.geometry.rule.order);
    for (int64_t c = mine.first_unit; c < threads.units; c += threads.groups.base()) {
      Real value = Untyped<Real>::read(values, mine.n, c, mine.point * values.stride[0]);
      if (value == 0) continue;
      const bool exact = fixed.sums != nullptr && is_finite(value);
      if (exact) value = std::ldexp(value, fixed.shift(plane_of(image, mine.n, c)));
      const int64_t plane = mine.n * image.batch_stride + c * image.channel_stride;
      PHI_UNROLL
      for (int t = 0; t < kTapCount<Rank, K>; ++t) {
        const Real weight = stencil.weight_of(t);
        const int64_t offset = plane + taps.offset_of(t);
        if (weight == 0) continue;
        if (exact) {
          atomic_add<unsigned long long>(fixed.sums + offset, std::llrint(weight * value));
        } else {
          atomic_add(sums + offset, weight * value);
        }
      }
    }
  }
};

template <class Real>
struct Finish {
  View image;
  const Real* sums;
  FixedPoint fixed;

  PHI_INLINE void operator()(int64_t i) const {
    Real sum = sums[i];
    const auto exact = fixed.sums != nullptr ? static_cast<long long>(fixed.sums[i]) : 0;
    if (exact != 0) {
      const int64_t pixels = image.pixels(), channels = image.channels;
      const int64_t plane = image.channel_stride == 1
                                ? i / (pixels * channels) * channels + i % channels
                                : i / pixels;
      sum += std::ldexp(static_cast<Real>(exact), -fixed.shift(plane));
    }
    store_any(image.data, image.dtype, i, sum);
  }
};

template <class Real>
FixedPoint prepare_fixed_point(const Sampling& job, const Geometry<Real>& geometry,
                               int64_t elements, Runtime& runtime) {
  const View &image = job.image, &values = job.values;
  double growth = static_cast<double>(values.batch / image.batch) * values.size[0];
  for (int a = 0; a < job.rank; ++a) {
    // Bounds on the sum of the magnitudes of a filter's weights, and of any of its derivatives'.
    const int order = smaller(job.rule.order[a], 3);
    growth *= order == 0 ? 2 : 32 * std::pow(larger<double>(geometry.image[a].gain, 1), order);
  }
  const FixedPoint fixed{allocate_zeros<unsigned long long>(elements, runtime),
                         allocate_zeros<int>(image.batch * image.channels, runtime),
                         std::ilogb(growth) + 1};
  const PointThreads<OffsetFor<Real>> threads(
      values.batch, values.channels,
      ceil_div(values.size[0], FindExponents<Real>::kPointsPerThread), values.channel_stride == 1);
  launch(threads.count, FindExponents<Real>{threads, values, image, fixed}, runtime);
  return fixed;
}

template <class Real>
void scatter_as(const Sampling& job, Runtime& runtime) {
  const View &image = job.image, &values = job.values;
  const int64_t elements = image.batch * image.channels * image.pixels();
  const bool in_place = image.dtype == kDtypeOf<Real>;
  Real* sums = in_place ? static_cast<Real*>(image.data) : allocate<Real>(elements, runtime);
  clear(sums, elements * sizeof(Real), runtime);

  const PointSource<Real> source(job, image.stride);
  // Fixed point also keeps the digits of a pixel that very many points add to.
  constexpr int64_t kMostPointsPerPixel = 4096;
  const int64_t points = values.batch / image.batch * values.size[0];
  const FixedPoint fixed = runtime.deterministic() || points / image.pixels() > kMostPointsPerPixel
                               ? prepare_fixed_point(job, source.geometry, elements, runtime)
                               : FixedPoint{};
  const PointThreads<OffsetFor<Real>> threads(values.batch, values.channels, values.size[0],
                                              image.channel_stride == 1);
  visit_stencil<1, 2, 4>(job, [&](auto rank, auto k) {
    using Body = Add<Real, decltype(rank)::value, decltype(k)::value>;
    launch(threads.count, Body{source, threads, values, image, sums, fixed}, runtime);
  });
  if (!in_place || fixed.sums) launch(elements, Finish<Real>{image, sums, fixed}, runtime);
}

}  // namespace

void scatter(const Sampling& job, Runtime& runtime) {
  needs_double(job) ? scatter_as<double>(job, runtime) : scatter_as<float>(job, runtime);
}

}  // namespace torch_phi::PHI_TARGET
