// What a transposed convolution is asked to do, apart from its tensors.
#pragma once

#include <cstdint>

namespace torch_phi {

// These values are stored in exported programs: only ever append.
enum class Activation { None, Relu, Tanh, Sigmoid };

// Input pixel i and tap t add to output pixel i * stride + t * dilation - before.
struct ConvAxis {
  int64_t kernel, stride, dilation, before;
};

}  // namespace torch_phi
