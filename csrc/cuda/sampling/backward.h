// The launches from which the sampler's backward is put together.
#pragma once

#include "cuda/sampling/image_sums.h"

namespace torch_phi::PHI_TARGET {

struct BackwardJob {
  Sampling sampling;  // its image is read only for the coordinates' gradient
  ImageSums sums;
  View coords;  // the gradient

  bool wants_image() const { return sums.reals.data != nullptr; }
  bool wants_coords() const { return coords.data != nullptr; }
};

// Returns false, and does nothing, if no kernel is compiled for the job's type and stencil.
bool typed_backward(const BackwardJob& job, Runtime& runtime);
void untyped_backward(const BackwardJob& job, Runtime& runtime);

// The gradient, job.image, summed in shared memory by blocks that each own a part of it.
bool owned_parts_apply(const Sampling& job);
bool owned_parts_pay(const Sampling& job, bool wants_coords);
void scatter_into_owned_parts(const Sampling& job, Runtime& runtime);

}  // namespace torch_phi::PHI_TARGET
