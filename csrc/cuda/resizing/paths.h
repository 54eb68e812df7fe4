// The kernels that a resize may take. Each says which jobs it can do.
#pragma once

#include "core/resize_table.h"
#include "cuda/launch.h"

namespace torch_phi::PHI_TARGET {

inline bool fits_32_bits(const Resize& job) {
  const int64_t input = larger(job.input.reach(), job.input.elements());
  return larger(input, job.output.elements()) <= kMost32Bit / 2;
}

// Linear and cubic filters without antialiasing, forward.
bool interpolating_applies(const Resize& job);
void resize_interpolating(const Resize& job, Runtime& runtime);

// Plain sums of a box of pixels: the area mode, and the transpose of the nearest ones.
bool boxes_apply(const Resize& job);
int64_t box_size(const Resize& job);
void resize_boxes(const Resize& job, Runtime& runtime);

// Any filter along x and y, through shared memory. The two tensors' types may differ.
bool tiles_apply(const Resize& job);
bool tiles_pay(const Resize& job);
void resize_tiles(const Resize& job, Runtime& runtime);

// Any filter, length and types, along axis `a`. The others must be copies.
void resize_one_axis(const Resize& job, int a, Runtime& runtime);

// The nearest filter, forward.
void resize_by_copying(const Resize& job, Runtime& runtime);

}  // namespace torch_phi::PHI_TARGET
