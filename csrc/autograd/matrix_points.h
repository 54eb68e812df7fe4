// The sampler's kernels differentiate only a normalised affine matrix. Any other is first turned
// into coordinates that they can, by operators that have derivatives of their own.
#pragma once

#include "ops/sampler.h"

namespace torch_phi {

inline bool has_own_derivatives(const SamplingRule& rule) {
  return !rule.has_matrix() ||
         (rule.source == Source::Affine && !rule.matrix_in_pixels && !rule.antialias);
}

// Returns the coordinates for a warp from `image_size` to `size`, and changes `rule` to suit them.
at::Tensor differentiable_coords(const at::Tensor& matrix, at::ScalarType image_type,
                                 c10::SymIntArrayRef image_size, c10::SymIntArrayRef size,
                                 SamplingRule& rule);

}  // namespace torch_phi
