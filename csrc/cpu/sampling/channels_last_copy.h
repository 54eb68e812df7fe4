// A planar image with many channels is sampled faster from a channels-last copy, where a tap is one
// vector load for many channels.
#pragma once

#include <c10/util/FunctionRef.h>

#include "kernels/kernels.h"

#include "core/lanes.h"

namespace torch_phi::PHI_TARGET {

constexpr int kFewestCopiedChannels = 8;

// How many channels of one image the largest copy holds.
int64_t most_copied_channels(const View& image);

// Calls body(part, n) for parts of the job that start at batch item n. If the copy stays small, a
// part's image is a channels-last copy. Otherwise the job is passed whole.
void with_channels_last_copy(const Sampling& job, bool keep_batch_whole,
                             c10::function_ref<void(const Sampling&, int64_t)> body);

}  // namespace torch_phi::PHI_TARGET
