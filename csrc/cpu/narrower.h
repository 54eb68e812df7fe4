// A few channels or a short row would leave most of a very wide vector empty. So the widest build
// hands such jobs to the next one, whose name it is given as PHI_NARROWER.
#pragma once

#include "cpu/matrix_copy.h"
#include "kernels/kernels.h"
#include "kernels/paths.h"

#ifdef PHI_NARROWER
#define PHI_HAS_NARROWER true
#else
#define PHI_HAS_NARROWER false
#define PHI_NARROWER PHI_TARGET
#endif

namespace torch_phi::PHI_NARROWER {

extern const Kernels kKernels;
void copy_matrix(Matrix from, Matrix to, int64_t rows, int64_t columns);
double conv_duration(const ConvTranspose& job);

}  // namespace torch_phi::PHI_NARROWER

namespace torch_phi::PHI_TARGET {

constexpr bool kHasNarrower = PHI_HAS_NARROWER;
namespace narrower = PHI_NARROWER;

// `saving` is what this build's vectors are expected to save, and may be negative.
inline bool takes_narrower(const char* step, bool widest_applies, double saving) {
  if (!kHasNarrower) return false;
  const Path<bool> paths[] = {{"widest", false, widest_applies, -saving},
                              {"narrower", true, true, 0}};
  return choose(step, paths);
}

}  // namespace torch_phi::PHI_TARGET
