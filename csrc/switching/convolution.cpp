// torch's operators for all convolutions, forward and backward. They are not boxed, so that
// ordinary ones lose no time.
#include <ATen/ops/_convolution_native.h>
#include <ATen/ops/convolution_backward_native.h>

#include "ops/conv.h"
#include "ops/outputs.h"
#include "ops/stock.h"
#include "switching/replacement.h"

namespace torch_phi::switching {
namespace {

using at::Tensor;
using c10::SymIntArrayRef;

bool is_switched(bool transposed, int64_t rank) {
  return transposed && is_on() && !is_handing_over_to_aten() && rank >= 1 && rank <= kMaxRank;
}

Tensor convolution(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
                   SymIntArrayRef symbolic_stride, SymIntArrayRef symbolic_padding,
                   SymIntArrayRef symbolic_dilation, bool transposed,
                   SymIntArrayRef symbolic_output_padding, c10::SymInt symbolic_groups,
                   bool benchmark, bool deterministic, bool cudnn_enabled, bool allow_tf32) {
  const auto stride = C10_AS_INTARRAYREF_SLOW(symbolic_stride);
  const auto padding = C10_AS_INTARRAYREF_SLOW(symbolic_padding);
  const auto dilation = C10_AS_INTARRAYREF_SLOW(symbolic_dilation);
  const auto output_padding = C10_AS_INTARRAYREF_SLOW(symbolic_output_padding);
  const int64_t groups = symbolic_groups.expect_int(), rank = weight.dim() - 2;

  const auto ours = [&]() -> Answer {
    const Outcome outcome = outcome_for(input);
    if (outcome != Outcome::Served) return outcome;
    if (static_cast<int64_t>(padding.size()) > rank || !is_floating(input.scalar_type())) {
      return Outcome::Unsupported;
    }
    auto options = ConvOptions::parse(rank, stride, padding, output_padding, groups, dilation, {});
    options.channels_last = stock::convolves_channels_last(input, weight, options);
    Tensor out =
        conv_transpose(input, weight, bias && bias->defined() ? bias : std::nullopt, options);
    if (out.numel() == 0) return Outcome::Empty;  // which some of torch's kernels refuse
    return out;
  };
  if (is_switched(transposed, rank)) {
    Answer answer = attempt(ours);
    count(Function(int(Function::ConvTranspose1d) + rank - 1), answer.outcome);
    if (answer.outcome == Outcome::Served) return std::move(answer.results[0]);
  }
  return at::native::_convolution(input, weight, bias, stride, padding, dilation, transposed,
                                  output_padding, groups, benchmark, deterministic, cudnn_enabled,
                                  allow_tf32);
}

std::tuple<Tensor, Tensor, Tensor> convolution_backward(
    const Tensor& grad, const Tensor& input, const Tensor& weight,
    at::OptionalSymIntArrayRef symbolic_bias_sizes, SymIntArrayRef symbolic_stride,
    SymIntArrayRef symbolic_padding, SymIntArrayRef symbolic_dilation, bool transposed,
    SymIntArrayRef symbolic_output_padding, c10::SymInt symbolic_groups,
    std::array<bool, 3> wanted) {
  const auto stride = C10_AS_INTARRAYREF_SLOW(symbolic_stride);
  const auto padding = C10_AS_INTARRAYREF_SLOW(symbolic_padding);
  const auto dilation = C10_AS_INTARRAYREF_SLOW(symbolic_dilation);
  const auto output_padding = C10_AS_INTARRAYREF_SLOW(symbolic_output_padding);
  const int64_t groups = symbolic_groups.expect_int(), rank = weight.dim() - 2;

  const auto ours = [&]() -> Answer {
    if (outcome_for(input) != Outcome::Served || static_cast<int64_t>(padding.size()) > rank ||
        !has_data(grad))
      return Outcome::Unsupported;
    auto options = ConvOptions::parse(rank, stride, padding, output_padding, groups, dilation, {});
    options.channels_last = stock::convolves_channels_last(input, weight, options);
    const auto [of_input, of_weight] =
        conv_transpose_backward(grad, input, weight, options, wanted[0], wanted[1]);
    return {of_input, of_weight};
  };
  if (is_switched(transposed, rank)) {
    const Answer answer = attempt(ours);
    if (answer.outcome == Outcome::Served)
      return {answer.results[0], answer.results[1], wanted[2] ? bias_gradient(grad) : Tensor()};
  }
  const at::OptionalIntArrayRef bias_sizes =
      symbolic_bias_sizes ? at::OptionalIntArrayRef(C10_AS_INTARRAYREF_SLOW(*symbolic_bias_sizes))
                          : std::nullopt;
  return at::native::convolution_backward(grad, input, weight, bias_sizes, stride, padding,
                                          dilation, transposed, output_padding, groups, wanted);
}

}  // namespace

void replace_convolution(torch::Library& library) {
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA}) {
    library.impl("_convolution", torch::dispatch(key, TORCH_FN(convolution)));
  }
  library.impl("convolution_backward",
               torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(convolution_backward)));
}

}  // namespace torch_phi::switching
