#include "ops/resizer.h"

#include "autograd/derivatives.h"

namespace torch_phi {
namespace {

using at::Tensor;

std::vector<double> scales_of(const Call& call) {
  return call[2].isNone() ? std::vector<double>() : call[2].toDoubleVector();
}

Tensor transpose(const Call& call, const Tensor& grad) {
  auto options = ResizeOptions::decode(call[3].toIntVector());
  options.transposed = !options.transposed;
  options.channels_last = call.channels_last(0);
  return resize(grad, call.shape(0).slice(2), scales_of(call), options);
}

Tensor repeat(const Call& call, const Tensor& tangent) {
  return resize(tangent, call.result_shape().slice(2), scales_of(call),
                ResizeOptions::decode(call[3].toIntVector()));
}

}  // namespace

TORCH_LIBRARY_IMPL(phi, Autograd, library) {
  register_derivatives(library, "_resize", linear_derivatives<repeat, transpose>());
}

}  // namespace torch_phi
