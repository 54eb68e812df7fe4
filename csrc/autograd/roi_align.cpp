// roi_align and its backward are each other's transposes, and take the same further arguments.
#include "autograd/derivatives.h"
#include "ops/sample_sums.h"

namespace torch_phi {
namespace {

using at::Tensor;

enum Place { kOperand, kBoxes, kSize, kScale, kRatio, kAligned };

template <bool CallIsForward>
Tensor to_bins(const Call& call, const Tensor& images) {
  const auto shape = CallIsForward ? call.result_shape() : call.shape(kOperand);
  return roi_align(images, call.tensor(kBoxes), shape.slice(2), call[kScale].toDouble(),
                   call[kRatio].toInt(), call[kAligned].toBool());
}

template <bool CallIsForward>
Tensor to_images(const Call& call, const Tensor& bins) {
  const auto shape = CallIsForward ? call.shape(kOperand) : call.result_shape();
  return roi_align_backward(bins, call.tensor(kBoxes), {shape[0], shape[2], shape[3]},
                            call[kScale].toDouble(), call[kRatio].toInt(), call[kAligned].toBool());
}

Derivatives with_boxes(Derivatives derivatives) {
  derivatives.needs = [](const Call&, size_t) { return Places().set(kBoxes); };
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
