// Numbers that carry their derivatives, so that one formula gives a value and its slopes. The
// functions at the end take a plain lane type as well.
#pragma once

#include "core/lanes.h"

namespace torch_phi::PHI_TARGET {

// A value, its derivatives along two directions, and the mixed one.
template <class L>
struct Jet {
  L value, first, second, mixed;

  PHI_INLINE Jet operator+(Jet b) const {
    return {value + b.value, first + b.first, second + b.second, mixed + b.mixed};
  }
  PHI_INLINE Jet operator-(Jet b) const {
    return {value - b.value, first - b.first, second - b.second, mixed - b.mixed};
  }
  PHI_INLINE Jet operator*(Jet b) const {
    return {value * b.value, first * b.value + value * b.first, second * b.value + value * b.second,
            mixed * b.value + first * b.second + second * b.first + value * b.mixed};
  }

  template <class Constant>
  PHI_INLINE Jet operator+(Constant b) const {
    return {value + b, first, second, mixed};
  }
  template <class Constant>
  PHI_INLINE Jet operator-(Constant b) const {
    return {value - b, first, second, mixed};
  }
};

// `value`, moving at the rate `gain` along the directions that are chosen.
template <class Number, class L>
PHI_INLINE Number variable(L value, L gain, bool along_first, bool along_second) {
  if constexpr (std::is_same_v<Number, L>) {
    return value;
  } else {
    return {value, along_first ? gain : L{}, along_second ? gain : L{}, L{}};
  }
}

template <class L>
PHI_INLINE L value_of(L x) {
  return x;
}
template <class L>
PHI_INLINE L value_of(Jet<L> x) {
  return x.value;
}

template <class L>
PHI_INLINE L derivative_of(L x, int) {
  return x;
}
template <class L>
PHI_INLINE L derivative_of(Jet<L> x, int order) {
  return order == 0 ? x.value : order == 1 ? x.first : x.mixed;
}

template <class L>
PHI_INLINE L reciprocal(L x) {
  return 1 / x;
}
template <class L>
PHI_INLINE Jet<L> reciprocal(Jet<L> x) {
  const L r = 1 / x.value;
  return {r, -x.first * r * r, -x.second * r * r, (2 * x.first * x.second * r - x.mixed) * r * r};
}

template <class Mask, class L>
PHI_INLINE L either(Mask mask, L a, L b) {
  return mask ? a : b;
}
template <class Mask, class L>
PHI_INLINE Jet<L> either(Mask mask, Jet<L> a, Jet<L> b) {
  return {mask ? a.value : b.value, mask ? a.first : b.first, mask ? a.second : b.second,
          mask ? a.mixed : b.mixed};
}

}  // namespace torch_phi::PHI_TARGET
