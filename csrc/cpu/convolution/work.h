// What a method would take. All methods count the same few kinds of work, so their estimates share
// one price for each kind, and a CPU on which the prices differ changes them all alike.
#pragma once

#include <cmath>

#include "core/lanes.h"

namespace torch_phi::PHI_TARGET {

struct Work {
  double products = 0;  // multiply-adds of vectors
  double vectors = 0;   // copied, shuffled or transformed
  double elements = 0;  // moved one at a time
  double calls = 0;     // of a block's product, or of a copy
  double tasks = 1;     // among which all that is shared evenly

  // On one core. `python -m benchmarks.fit_convolution` fits the prices.
  double cycles() const { return 0.55 * products + 3.3 * vectors + 1.6 * elements + 50 * calls; }

  double duration(int threads) const { return cycles() * std::ceil(tasks / threads) / tasks; }
};

constexpr Work kImpossible{INFINITY};

}  // namespace torch_phi::PHI_TARGET
