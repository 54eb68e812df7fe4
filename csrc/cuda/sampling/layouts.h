// Scattered points use one element of each sector that they fetch from a planar image, and all of
// it from a channels-last one. These functions go between the two.
#pragma once

#include "cuda/launch.h"

namespace torch_phi::PHI_TARGET {

// Whether the job should work on a channels-last form of its image. `step` names the choice.
bool interleaves(const Sampling& job, const char* step);

View channels_last_copy(const View& planar, Runtime& runtime);

// From float32, to the type of `planar`.
void copy_to_planar(const View& channels_last, const View& planar, Runtime& runtime);

}  // namespace torch_phi::PHI_TARGET
