// A planar image with many channels is sampled faster from a channels-last copy, where a tap is one
// vector load for eight channels.
#pragma once

#include <c10/util/FunctionRef.h>

#include "kernels/kernels.h"

#include "core/lanes.h"

namespace torch_phi::PHI_TARGET {

// All of them, unless that copy would be too large and one of fewer would not.
int64_t channels_to_interleave(const Sampling& job);

// Calls body(part, n) for parts of the job that start at batch item n. Where it pays, and the copy
// stays small, a part's image is a channels-last copy. Otherwise the job is passed whole.
void with_interleaved_channels(const Sampling& job, bool keep_batch_whole,
                               c10::function_ref<void(const Sampling&, int64_t)> body);

}  // namespace torch_phi::PHI_TARGET
