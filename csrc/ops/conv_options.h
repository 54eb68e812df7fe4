// The geometry and settings of a transposed convolution of any rank.
#pragma once

#include "core/conv_rule.h"
#include "core/sampling_rule.h"
#include "ops/arguments.h"

namespace torch_phi {

// An entry for each spatial axis, in torch's order.
using PerAxis = c10::SmallVector<int64_t, kMaxRank>;

// "conv_transpose2d" and so on, for errors.
const char* conv_name(int64_t rank);

struct ConvOptions {
  PerAxis stride, dilation;
  PerAxis before, after;  // cut from the ends of the full result; a negative `after` extends it
  int64_t groups;
  Activation activation;
  bool channels_last;  // the layout of the result
  Backend backend;

  int64_t rank() const { return stride.size(); }
  const char* op_name() const { return conv_name(rank()); }

  // The `options` argument of the inner operators. It always holds H and W, and a volume's depth
  // follows at the end. The weight gives the rank.
  c10::SmallVector<int64_t, 16> encode() const;
  static ConvOptions decode(c10::IntArrayRef options, const at::Tensor& weight);

  // From the arguments of conv_transpose2d and its siblings.
  static ConvOptions parse(int64_t rank, c10::IntArrayRef stride, c10::IntArrayRef padding,
                           c10::IntArrayRef output_padding, int64_t groups,
                           c10::IntArrayRef dilation, std::optional<std::string_view> activation);
};

// The same geometry in ATen's terms. Where its symmetric padding cannot express it, ATen cuts only
// what both sides share, and `margins` are then added to its result.
struct AtenGeometry {
  explicit AtenGeometry(const ConvOptions& options);

  PerAxis padding, output_padding;
  std::vector<int64_t> margins;
};

// Pads with zeros on the left, right, top, bottom and so on, or cuts where a margin is negative.
at::Tensor add_margins(const at::Tensor& tensor, const std::vector<int64_t>& margins);

}  // namespace torch_phi
