// Transposed convolution's inner operator, and its gradients.
#pragma once

#include "ops/conv_options.h"

namespace torch_phi {

// `tensor`, planar or channels-last, with the very strides of a new one. ATen's convolutions
// misread some others, even on axes of length 1, where strides should not matter.
at::Tensor with_plain_strides(const at::Tensor& tensor);

at::Tensor conv_transpose(const at::Tensor& input, const at::Tensor& weight,
                          const MaybeTensor& bias, const ConvOptions& options);

// The same through ATen's convolution, which also takes integer and complex tensors.
at::Tensor conv_transpose_by_aten(const at::Tensor& input, const at::Tensor& weight,
                                  const MaybeTensor& bias, const ConvOptions& options);

// The gradients of the input and of the weight, each if it is wanted. Where autograd has nothing to
// record, and our kernels are faster than torch's, those make them.
std::tuple<at::Tensor, at::Tensor> conv_transpose_backward(const at::Tensor& grad,
                                                           const at::Tensor& input,
                                                           const at::Tensor& weight,
                                                           const ConvOptions& options,
                                                           bool wants_input, bool wants_weight);

void check_weight(const at::Tensor& weight, int64_t rank);

// The sum over the batch and the pixels.
at::Tensor bias_gradient(const at::Tensor& grad);

// A bias, shaped to broadcast over a result with `rank` spatial axes.
at::Tensor along_channels(const at::Tensor& bias, int64_t rank);

// Whether this thread is inside a call that ours has passed to ATen's, which must not pass it back.
bool is_handing_over_to_aten();

at::Tensor& activate_in_place(at::Tensor& out, Activation activation);

// Returns the result and its largest magnitude. `weight` and `bias` are float32, and the result
// has the type `dtype`.
std::tuple<at::Tensor, at::Tensor> conv_transpose_measured(const at::Tensor& input,
                                                           const at::Tensor& weight,
                                                           const MaybeTensor& bias,
                                                           const ConvOptions& options,
                                                           at::ScalarType dtype);

}  // namespace torch_phi
