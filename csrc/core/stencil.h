// A point's taps and their weights, over all axes.
//
// The sampler is linear in the image, and its derivative in a coordinate is the same sampler with
// differentiated weights. So every derivative is a stencil of some order.
#pragma once

#include "core/boundaries.h"

namespace torch_phi::PHI_TARGET {

template <int Rank, int K>
constexpr int kTapCount = K * kTapCount<Rank - 1, K>;
template <int K>
constexpr int kTapCount<0, K> = 1;

// Taps are numbered with x running fastest.
template <int K>
PHI_INLINE constexpr int tap_along(int axis, int tap) {
  return (axis == 0 ? tap : axis == 1 ? tap / K : tap / (K * K)) % K;
}

// The tap on the pixel at or below the position, along every axis.
template <int Rank, int K>
constexpr int kOwnTap = kOwnTap<Rank - 1, K> * K + kLeadingTaps<K>;
template <int K>
constexpr int kOwnTap<0, K> = 0;

// A derivative's weights sum to zero, the fill's included, so it is the same for pixels that are
// measured from a baseline. With the point's own tap as that, an offset in the image costs no
// digits.
template <class L>
PHI_INLINE L baseline_from(L own_tap) {
  return is_finite(own_tap) ? own_tap : L{};
}

// A point with a NaN or infinite coordinate has no slope along any axis.
template <int Rank, class L>
PHI_INLINE MaskOf<L> is_finite_point(const L* coordinate) {
  L zero_or_nan{};
  PHI_UNROLL
  for (int a = 0; a < Rank; ++a) zero_or_nan += coordinate[a] * L{};
  return zero_or_nan == L{};
}

template <class L, int Rank, int K>
struct Taps {
  AxisTaps<L, K> axis[Rank];
  OffsetOf<L> offset[Rank][K];
  bool is_spline = false;

  Taps() = default;
  PHI_INLINE Taps(const L* coordinate, const Geometry<RealOf<L>>& geometry)
      : Taps(coordinate, geometry.image, geometry.rule.padding) {
    is_spline = geometry.rule.filter == Filter::Spline;
  }

  PHI_INLINE Taps(const L* coordinate, const ImageAxis<RealOf<L>>* image, Padding padding) {
    const MaskOf<L> finite = is_finite_point<Rank>(coordinate);
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) {
      axis[a] = locate<K>(coordinate[a], image[a], padding);
      axis[a].gain = finite ? axis[a].gain : L{};
      PHI_UNROLL
      for (int k = 0; k < K; ++k) {
        offset[a][k] = image[a].offset(axis[a].index[k]);
      }
    }
  }

  PHI_INLINE OffsetOf<L> offset_of(int tap) const {
    OffsetOf<L> sum = offset[0][tap_along<K>(0, tap)];
    PHI_UNROLL
    for (int a = 1; a < Rank; ++a) sum += offset[a][tap_along<K>(a, tap)];
    return sum;
  }
};

template <class L, int Rank, int K>
struct Stencil {
  L weight[Rank][K];  // zero for taps that read the fill value
  L fill_weight;

  Stencil() = default;
  // `order` is raised by one along `extra_axis`, if that names an axis.
  PHI_INLINE Stencil(const Taps<L, Rank, K>& taps, const int* order, int extra_axis = -1) {
    L image_share = splat<L>(1);
    MaskOf<L> reads_fill{};
    bool differentiated = false;
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) {
      const AxisTaps<L, K>& axis = taps.axis[a];
      const int times = order[a] + (a == extra_axis);
      differentiated |= times > 0;
      L filter[K];
      filter_weights(axis.fraction, times, filter, taps.is_spline);
      for (int i = 0; i < times && i < K; ++i) {
        PHI_UNROLL
        for (int k = 0; k < K; ++k) filter[k] *= axis.gain;
      }
      L sum{};
      PHI_UNROLL
      for (int k = 0; k < K; ++k) {
        weight[a][k] = axis.inside[k] ? filter[k] : L{};
        sum += weight[a][k];
        reads_fill = reads_fill | (weight[a][k] != filter[k]);
      }
      image_share *= sum;
    }
    // The weights of a filter sum to one, and those of its derivatives to zero.
    fill_weight = reads_fill ? RealOf<L>(differentiated ? 0 : 1) - image_share : L{};
  }

  PHI_INLINE L weight_of(int tap) const {
    L product = weight[0][tap_along<K>(0, tap)];
    PHI_UNROLL
    for (int a = 1; a < Rank; ++a) product *= weight[a][tap_along<K>(a, tap)];
    return product;
  }
};

}  // namespace torch_phi::PHI_TARGET
