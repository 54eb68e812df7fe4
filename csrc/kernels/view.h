// A tensor as kernels see it: a pointer, sizes and strides.
#pragma once

#include <torch/headeronly/core/ScalarType.h>

#include <cstdint>

#include "core/sampling_rule.h"

namespace torch_phi {

// [batch, channels, *spatial], with strides in elements. Spatial axes are listed from the
// innermost, and those that the tensor lacks have size 1. Axes of size 1 have stride 0, which is
// how a batch of 1 broadcasts.
struct View {
  void* data;
  c10::ScalarType dtype;
  int element_bytes;
  int64_t batch, batch_stride;
  int64_t channels, channel_stride;
  int64_t size[kMaxRank], stride[kMaxRank];

  constexpr int64_t pixels() const { return size[0] * size[1] * size[2]; }

  // The offset of the last pixel of a channel.
  constexpr int64_t plane_reach() const {
    return (size[0] - 1) * stride[0] + (size[1] - 1) * stride[1] + (size[2] - 1) * stride[2];
  }

  // The offset of the last element of a batch item, and of all.
  constexpr int64_t item_reach() const { return (channels - 1) * channel_stride + plane_reach(); }
  constexpr int64_t reach() const { return (batch - 1) * batch_stride + item_reach(); }

  constexpr int64_t elements() const { return batch * channels * pixels(); }

  constexpr void* at(int64_t n, int64_t channel, int64_t offset = 0) const {
    return static_cast<char*>(data) +
           (n * batch_stride + channel * channel_stride + offset) * element_bytes;
  }
};

}  // namespace torch_phi
