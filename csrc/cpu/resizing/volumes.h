// A resize job as a stack of volumes, each of them rows of pixels.
#pragma once

#include <utility>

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
        pixel(job.channels_last ? input.channels : 1),
        step(input.size[0] > 1 ? input.stride[0] : pixel) {}

  bool has_gaps() const { return step != pixel; }

  bool has_dense_planes() const {
    return !has_gaps() && (input.size[1] == 1 || input.stride[1] == input.size[0] * pixel);
  }

  // Slice z of a volume of the input.
  const void* slice(int64_t volume, int64_t z) const {
    return input.at(volume / per_item, volume % per_item, z * input.stride[2]);
  }

  // The input's rows are numbered through all slices of all volumes.
  int64_t rows() const { return count * input.size[2] * input.size[1]; }

  const void* pixel_at(int64_t row, int64_t x) const {
    const int64_t plane = row / input.size[1], y = row % input.size[1];
    return static_cast<const char*>(slice(plane / input.size[2], plane % input.size[2])) +
           (y * input.stride[1] + x * step) * input.element_bytes;
  }

  const View& input;
  const int64_t per_item, count;  // volumes in a batch item, and in all
  const int64_t pixel;            // elements in a pixel
  const int64_t step;             // from one of the input's pixels to the next
};

// The same job with its axes of length 1 moved outermost, so that a column is resized as a row.
inline Resize without_unit_axes(const Resize& job) {
  Resize shifted = job;
  for (int a = kMaxRank - 2; a >= 0; --a) {
    if (job.axis[a].in > 1 || job.axis[a].out > 1) continue;
    for (int b = a; b + 1 < kMaxRank; ++b) {
      std::swap(shifted.axis[b], shifted.axis[b + 1]);
      for (View* view : {&shifted.input, &shifted.output}) {
        std::swap(view->size[b], view->size[b + 1]);
        std::swap(view->stride[b], view->stride[b + 1]);
      }
    }
  }
  return shifted;
}

}  // namespace torch_phi::PHI_TARGET
