#pragma once

#include "core/conv_rule.h"
#include "core/lanes.h"

namespace torch_phi::PHI_TARGET {

// NaN stays NaN. expm1(x) is exp(x) - 1, which keeps tanh accurate near zero.
template <class L, class Expm1>
PHI_INLINE L activate(L x, Activation activation, Expm1 expm1) {
  if (activation == Activation::Relu) return larger(L{}, x);
  if (activation == Activation::Sigmoid) return 1 / (2 + expm1(-x));
  if (activation == Activation::None) return x;
  // tanh. It is 1 long before this bound, which keeps float32 from overflowing.
  const L grown = expm1(smaller(splat<L>(80), 2 * x));
  return grown / (grown + 2);
}

}  // namespace torch_phi::PHI_TARGET
