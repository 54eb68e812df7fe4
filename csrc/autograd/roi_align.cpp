// roi_align and its backward are each other's transposes, and take the same further arguments.
#include "autograd/derivatives.h"
#include "ops/sample_sums.h"

namespace torch_phi {
namespace {

using at::Tensor;

template <bool CallIsForward>
Tensor to_bins(const Call& call, const Tensor& images) {
  const auto shape = CallIsForward ? call.result_shape() : call.shape(0);
  return roi_align(images, call.tensor(1), shape.slice(2), call[3].toDouble(), call[4].toInt(),
                   call[5].toBool());
}

template <bool CallIsForward>
Tensor to_images(const Call& call, const Tensor& bins) {
  const auto shape = CallIsForward ? call.shape(0) : call.result_shape();
  return roi_align_backward(bins, call.tensor(1), {shape[0], shape[2], shape[3]},
                            call[3].toDouble(), call[4].toInt(), call[5].toBool());
}

Derivatives with_boxes(Derivatives derivatives) {
  derivatives.needs = [](const Call&, size_t) { return Places().set(1); };
  return derivatives;
}

}  // namespace

TORCH_LIBRARY_IMPL(phi, Autograd, library) {
  register_derivatives(library, "_roi_align",
                       with_boxes(linear_derivatives<to_bins<true>, to_images<true>>()));
  register_derivatives(library, "_roi_align_backward",
                       with_boxes(linear_derivatives<to_images<false>, to_bins<false>>()));
}

}  // namespace torch_phi
