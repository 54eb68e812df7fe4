// Interpolation filters and their derivatives.
#pragma once

#include "core/lanes.h"

namespace torch_phi::PHI_TARGET {

// The derivative of the given order of c3 t^3 + c2 t^2 + c1 t + c0.
template <class L, class Real>
PHI_INLINE L cubic_polynomial(Real c3, Real c2, Real c1, Real c0, L t, int order) {
  if (order == 0) return ((c3 * t + c2) * t + c1) * t + c0;
  if (order == 1) return (3 * c3 * t + 2 * c2) * t + c1;
  if (order == 2) return 6 * c3 * t + 2 * c2;
  return splat<L>(order == 3 ? 6 * c3 : 0);
}

// Keys' cubic at distance t, for t in [0, 1].
template <class L>
PHI_INLINE L keys_near(RealOf<L> a, L t, int order = 0) {
  return cubic_polynomial<L, RealOf<L>>(a + 2, -(a + 3), 0, 1, t, order);
}

// Keys' cubic at distance 1 + t.
template <class L>
PHI_INLINE L keys_far(RealOf<L> a, L t, int order = 0) {
  return cubic_polynomial<L, RealOf<L>>(a, -2 * a, a, 0, t, order);
}

// How many of a filter's K taps lie before the pixel at or below the position.
template <int K>
constexpr int kLeadingTaps = K == 4 ? 1 : 0;

// The weights of the nearest (K = 1), linear (2) or cubic (4) filter, differentiated `order` times.
// The cubic one is Keys', or the B-spline.
template <int K, class L>
PHI_INLINE void filter_weights(L fraction, int order, L (&weight)[K], bool is_spline = false) {
  const L one = splat<L>(1);
  if constexpr (K == 1) {
    weight[0] = order == 0 ? one : L{};
  } else if constexpr (K == 2) {
    weight[0] = order == 0 ? one - fraction : order == 1 ? -one : L{};
    weight[1] = order == 0 ? fraction : order == 1 ? one : L{};
  } else {
    const RealOf<L> a = -0.75;  // torch's choice of Keys' parameter
    const L mirror = order % 2 ? -one : one;
    if (is_spline) {
      const auto near = [=](L t) {
        return cubic_polynomial<L, RealOf<L>>(0.5, -1, 0, 2.0 / 3, t, order);
      };
      const auto rising = [=](L t) {
        return cubic_polynomial<L, RealOf<L>>(1.0 / 6, 0, 0, 0, t, order);
      };
      weight[0] = mirror * rising(one - fraction);
      weight[1] = near(fraction);
      weight[2] = mirror * near(one - fraction);
      weight[3] = rising(fraction);
      return;
    }
    weight[0] = keys_far(a, fraction, order);
    weight[1] = keys_near(a, fraction, order);
    weight[2] = mirror * keys_near(a, one - fraction, order);
    weight[3] = mirror * keys_far(a, one - fraction, order);
  }
}

}  // namespace torch_phi::PHI_TARGET
