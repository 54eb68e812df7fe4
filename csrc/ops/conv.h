// Transposed convolution's inner operator.
#pragma once

#include <array>

#include "core/conv_rule.h"
#include "ops/arguments.h"

namespace torch_phi {

// Pairs are (H, W), as in torch.
struct ConvOptions {
  using Pair = std::array<int64_t, 2>;

  Pair stride, dilation;
  Pair before, after;  // cut from the ends of the full result; a negative `after` extends it
  int64_t groups;
  Activation activation;
  bool channels_last;  // the layout of the result
  Backend backend;

  // The `options` argument of the inner operators.
  std::array<int64_t, 12> encode() const {
    return {stride[0], stride[1], dilation[0], dilation[1],     before[0],     before[1],
            after[0],  after[1],  groups,      int(activation), channels_last, int(backend)};
  }
  static ConvOptions decode(c10::IntArrayRef options);

  // From the arguments of conv_transpose2d.
  static ConvOptions parse(c10::IntArrayRef stride, c10::IntArrayRef padding,
                           c10::IntArrayRef output_padding, int64_t groups,
                           c10::IntArrayRef dilation, std::optional<std::string_view> activation);
};

// The same geometry in ATen's terms. Where its symmetric padding cannot express it, ATen cuts only
// what both sides share, and `margins` are then added to its result.
struct AtenGeometry {
  explicit AtenGeometry(const ConvOptions& options);

  ConvOptions::Pair padding{}, output_padding{};
  std::vector<int64_t> margins;
};

// Pads with zeros on the left, right, top and bottom, or cuts where a margin is negative.
at::Tensor add_margins(const at::Tensor& tensor, const std::vector<int64_t>& margins);

// `tensor`, planar or channels-last, with the very strides of a new one. ATen's convolutions
// misread some others, even on axes of length 1, where strides should not matter.
at::Tensor with_plain_strides(const at::Tensor& tensor);

at::Tensor conv_transpose(const at::Tensor& input, const at::Tensor& weight,
                          const std::optional<at::Tensor>& bias, const ConvOptions& options);

// The same through ATen's convolution, which also takes integer and complex tensors.
at::Tensor conv_transpose_by_aten(const at::Tensor& input, const at::Tensor& weight,
                                  const std::optional<at::Tensor>& bias,
                                  const ConvOptions& options);

// Whether this thread is inside a call that ours has passed to ATen's, which must not pass it back.
bool is_handing_over_to_aten();

at::Tensor& activate_in_place(at::Tensor& out, Activation activation);

// Returns the result and its largest magnitude. `weight` and `bias` are float32, and the result
// has the type `dtype`.
std::tuple<at::Tensor, at::Tensor> conv_transpose_measured(const at::Tensor& input,
                                                           const at::Tensor& weight,
                                                           const std::optional<at::Tensor>& bias,
                                                           const ConvOptions& options,
                                                           at::ScalarType dtype);

}  // namespace torch_phi
