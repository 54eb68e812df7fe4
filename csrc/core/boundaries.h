// The padding rules: which pixels a position reads along one axis.
#pragma once

#include "core/coordinates.h"
#include "core/filters.h"

namespace torch_phi::PHI_TARGET {

template <class L, int K>
struct AxisTaps {
  L index[K];           // whole numbers, inside the image whatever the coordinate was
  MaskOf<L> inside[K];  // false where the tap reads the fill value instead
  L fraction;
  L gain;  // d fraction / d coordinate
};

template <int K, class L>
PHI_INLINE L cell_of(L position) {
  return K == 1 ? Arithmetic<L>::round_even(position) : Arithmetic<L>::floor(position);
}

template <class L>
PHI_INLINE void clip(L& position, L& gain, RealOf<L> low, RealOf<L> high) {
  gain = ((position > low) & (position < high)) ? gain : L{};
  position = clamp(position, low, high);
}

template <class L>
PHI_INLINE void zero_unless_finite(L& position, L& gain) {
  const MaskOf<L> finite = is_finite(position);
  gain = finite ? gain : L{};
  position = finite ? position : L{};
}

template <class L>
PHI_INLINE void reflect(L& position, L& gain, const Extent<RealOf<L>>& axis) {
  const RealOf<L> period = 4 * axis.radius;
  L shifted = position - axis.edge, forward = larger(shifted, -shifted);
  if (!Arithmetic<L>::all(forward < period)) {  // seldom, and the division is slow
    zero_unless_finite(position, gain);
    shifted = position - axis.edge;
    forward = larger(shifted, -shifted);
    forward -= Arithmetic<L>::floor(forward / period) * period;
  }
  const L backward = period - forward;
  gain = ((shifted < L{}) ^ (forward > backward)) ? -gain : gain;
  position = smaller(forward, backward) + axis.edge;
}

// Brings a position to within a few pixels of the image. As in torch, border and reflection move
// the position itself for the nearest and linear filters, and each tap for the cubic one.
template <int K, class L>
PHI_INLINE void bound_position(L& position, L& gain, const Extent<RealOf<L>>& axis,
                               Padding padding) {
  if (padding == Padding::Constant) {
    position = clamp(position, -4, axis.size + 4);
  } else if (padding == Padding::Border) {
    const RealOf<L> reach = K == 4 ? 2 : 0;
    clip(position, gain, -reach, axis.last + reach);
  } else if (padding == Padding::Reflection) {
    reflect(position, gain, axis);
    if constexpr (K < 4) {
      clip(position, gain, 0, axis.last);
    } else {
      position = clamp(position, axis.edge, axis.last - axis.edge);
    }
  } else {
    zero_unless_finite(position, gain);
  }
}

template <int K, class L>
PHI_INLINE AxisTaps<L, K> locate(L coordinate, const ImageAxis<RealOf<L>>& axis, Padding padding) {
  AxisTaps<L, K> taps;
  L position = axis.position(coordinate);
  taps.gain = splat<L>(axis.gain);
  // For a single tap, clamping its index is all that constant and border padding need.
  if (K > 1 || padding > Padding::Border) bound_position<K>(position, taps.gain, axis, padding);
  L cell = cell_of<K>(position);
  taps.fraction = position - cell;
  if (padding == Padding::Circular) cell -= Arithmetic<L>::floor(cell / axis.size) * axis.size;

  PHI_UNROLL
  for (int k = 0; k < K; ++k) {
    L index = cell + RealOf<L>(k - kLeadingTaps<K>);
    if (padding == Padding::Circular) {
      index = index < L{} ? index + axis.size : index > axis.last ? index - axis.size : index;
    } else if (K == 4 && padding == Padding::Reflection) {
      index = smaller(index, 2 * (axis.last - axis.edge) - index);
      index = larger(index, 2 * axis.edge - index);
    }
    taps.index[k] = clamp(index, 0, axis.last);
    // All true, unless the padding is constant and the index had to be clamped.
    taps.inside[k] = taps.index[k] == (padding == Padding::Constant ? index : taps.index[k]);
  }
  return taps;
}

}  // namespace torch_phi::PHI_TARGET
