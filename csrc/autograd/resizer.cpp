#include "ops/resizer.h"

#include "autograd/derivatives.h"

namespace torch_phi {
namespace {

using at::Tensor;

enum Place { kInput, kSize, kScales, kOptions };

std::vector<double> scales_of(const Call& call) {
  return call[kScales].isNone() ? std::vector<double>() : call[kScales].toDoubleVector();
}

Tensor transpose(const Call& call, const Tensor& grad) {
  auto options = ResizeOptions::decode(call[kOptions].toIntVector());
  options.transposed = !options.transposed;
  options.channels_last = call.channels_last(kInput);
  return resize(grad, call.shape(kInput).slice(2), scales_of(call), options);
}

Tensor repeat(const Call& call, const Tensor& tangent) {
  return resize(tangent, call.result_shape().slice(2), scales_of(call),
                ResizeOptions::decode(call[kOptions].toIntVector()));
}

}  // namespace

TORCH_LIBRARY_IMPL(phi, Autograd, library) {
  register_derivatives(library, "_resize", linear_derivatives<repeat, transpose>());
}

}  // namespace torch_phi
