// The taps of one sample point, wherever its coordinates come from.
#pragma once

#include "core/stencil.h"
#include "cuda/access.h"

namespace torch_phi::PHI_TARGET {

template <class Real>
struct PointSource {
  using Index = OffsetFor<Real>;

  Geometry<Real> geometry;
  View coords;
  Raster<Index> raster;

  PointSource(const Sampling& job, const int64_t* image_stride)
      : geometry(job.rule, job.image.size, image_stride, job.out_size),
        coords(job.coords),
        raster(job.out_size) {}

  template <int Rank, int K>
  PHI_INLINE Taps<Real, Rank, K> taps(int64_t n, Index point) const {
    Index place[kMaxRank];
    raster.split(point, place);
    Real coordinate[Rank];
    PHI_UNROLL
    for (int d = 0; d < Rank; ++d) {
      const auto read = [&](int64_t offset) { return Untyped<Real>::read(coords, n, d, offset); };
      if (geometry.rule.source == Source::Affine) {
        const PixelMap<Real> map(geometry, Rank, d,
                                 [&](int a) { return read(a * coords.stride[0]); });
        coordinate[d] = map.position(geometry.out, Real(place[0]), Real(place[1]), Real(place[2]));
      } else {
        coordinate[d] = read(place[0] * coords.stride[0] + place[1] * coords.stride[1] +
                             place[2] * coords.stride[2]);
        if (geometry.rule.source == Source::Flow) coordinate[d] += Real(place[d]);
      }
    }
    return {coordinate, geometry};
  }
};

// Double precision is also how the kernels get 64-bit thread numbers.
inline bool needs_double(const Sampling& job) {
  const View& values = job.values;
  return job.double_precision ||
         values.batch * values.channels * values.size[0] > kMost32BitThreads;
}

// Calls visitor(rank, taps) with compile-time constants.
template <int... Ks, class Visitor>
void visit_stencil(const Sampling& job, Visitor visitor) {
  visit_constant<1, 2, 3>(job.rank, [&](auto rank) {
    visit_constant<Ks...>(job.rule.taps(), [&](auto k) { visitor(rank, k); });
  });
}

// Wide loads would take too many registers with the 64 taps of the tricubic filter.
template <int Rank, int K>
constexpr bool kPacksPay = Rank > 1 && kTapCount<Rank, K> <= 16;

}  // namespace torch_phi::PHI_TARGET
