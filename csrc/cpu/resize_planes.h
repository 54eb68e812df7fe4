// A resize job as a stack of planes, each of them rows of pixels.
#pragma once

#include "core/lanes.h"
#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {

// A planar tensor has a volume for each channel, with one element to a pixel. A channels-last
// tensor has one for each batch item, with all channels in a pixel.
struct Volumes {
  explicit Volumes(const Resize& job)
      : input(job.input),
        per_item(job.channels_last ? 1 : input.channels),
        count(input.batch * per_item),
        pixel(job.channels_last ? input.channels : 1) {}

  // Slice z of a volume of the input.
  const void* slice(int64_t volume, int64_t z) const {
    return input.at(volume / per_item, volume % per_item, z * input.stride[2]);
  }

  const View& input;
  const int64_t per_item, count;
  const int64_t pixel;  // elements in a pixel
};

}  // namespace torch_phi::PHI_TARGET
