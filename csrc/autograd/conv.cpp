#include "ops/conv.h"

#include <ATen/ops/sigmoid_backward.h>
#include <ATen/ops/tanh_backward.h>
#include <ATen/ops/threshold_backward.h>

#include "autograd/derivatives.h"

namespace torch_phi {
namespace {

using at::Tensor;

enum Place { kInput, kWeight, kBias, kOptions, kResult };

ConvOptions options_of(const Call& call) {
  return ConvOptions::decode(call[kOptions].toIntVector(), call.tensor(kWeight));
}

// Multiplies by the activation's slope, which its result determines.
Tensor through_activation(const Tensor& change, const Call& call, Activation activation) {
  if (activation == Activation::Relu) return at::threshold_backward(change, call.result(), 0);
  if (activation == Activation::Tanh) return at::tanh_backward(change, call.result());
  if (activation == Activation::Sigmoid) return at::sigmoid_backward(change, call.result());
  return change;
}

Places needs(const Call& call, size_t) {
  // Without an activation the result is not saved, so that it may be changed in place.
  const bool is_activated = options_of(call).activation != Activation::None;
  return Places().set(kInput).set(kWeight).set(kResult, is_activated);
}

std::vector<Tensor> backward(const Call& call, Places wanted, const Tensor& grad) {
  const ConvOptions options = options_of(call);
  const Tensor inner = through_activation(grad, call, options.activation);
  const auto [input, weight] = conv_transpose_backward(
      inner, call.tensor(kInput), call.tensor(kWeight), options, wanted[kInput], wanted[kWeight]);
  return {input, weight, wanted[kBias] ? bias_gradient(inner) : Tensor()};
}

Tensor forward(const Call& call, size_t i, const Tensor& tangent) {
  ConvOptions linear = options_of(call);
  const Activation activation = std::exchange(linear.activation, Activation::None);
  const auto operand = [&](size_t j) { return i == j ? tangent : call.tensor(j); };
  const Tensor change =
      i == kBias ? along_channels(tangent, linear.rank()).expand_symint(call.result_shape())
                 : conv_transpose(operand(kInput), operand(kWeight), {}, linear);
  return through_activation(change, call, activation);
}

[[noreturn]] void refuse() {
  TORCH_CHECK(false, "conv_transpose2d_int16 is for inference, and has no gradient. Train with ",
              "conv_transpose2d, and quantize the filter afterwards");
}

}  // namespace

TORCH_LIBRARY_IMPL(phi, Autograd, library) {
  register_derivatives(library, "_conv_transpose", {3, needs, backward, forward});
  register_derivatives(library, "_conv_transpose_measured",
                       {3, needs_nothing,
                        [](const Call&, Places, const Tensor&) -> std::vector<Tensor> { refuse(); },
                        [](const Call&, size_t, const Tensor&) -> Tensor { refuse(); }});
}

}  // namespace torch_phi
