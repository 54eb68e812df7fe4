// The methods for the gradients of a transposed convolution.
#pragma once

#include "cpu/convolution/conv.h"

namespace torch_phi::PHI_TARGET {

void backward_by_products(const ConvBackward& job);

// For channels-last tensors.
bool backward_depthwise_applies(const ConvBackward& job);
void backward_depthwise(const ConvBackward& job);

// Calls body(first tap of the row, offset of the output's row) for each row of taps by which input
// row (y, z) reaches the output, and with an offset of -1 for the others.
template <class Body>
PHI_INLINE void for_each_tap_row(const ConvTranspose& layer, int64_t y, int64_t z, Body body) {
  const View& out = layer.output;
  for (int64_t tz = 0, tap = 0; tz < layer.axis[2].kernel; ++tz) {
    const int64_t slice = output_of(layer.axis[2], z, tz);
    for (int64_t ty = 0; ty < layer.axis[1].kernel; ++ty, tap += layer.axis[0].kernel) {
      const int64_t row = output_of(layer.axis[1], y, ty);
      const bool inside = slice >= 0 && slice < out.size[2] && row >= 0 && row < out.size[1];
      body(tap, inside ? slice * out.stride[2] + row * out.stride[1] : -1);
    }
  }
}

}  // namespace torch_phi::PHI_TARGET
