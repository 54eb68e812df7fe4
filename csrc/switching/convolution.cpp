// torch's one operator for all convolutions. It is not boxed, so that ordinary ones lose no time.
#include <ATen/ops/_convolution_native.h>

#include "ops/conv.h"
#include "ops/stock.h"
#include "switching/replacement.h"

namespace torch_phi::switching {
namespace {

using at::Tensor;
using c10::SymIntArrayRef;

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
    if (rank != 2 || padding.size() > 2 || !is_floating(input.scalar_type())) {
      return Outcome::Unsupported;
    }
    auto options = ConvOptions::parse(stride, padding, output_padding, groups, dilation, {});
    options.channels_last = stock::convolves_channels_last(input, weight);
    Tensor out =
        conv_transpose(input, weight, bias && bias->defined() ? bias : std::nullopt, options);
    if (out.numel() == 0) return Outcome::Empty;  // which some of torch's kernels refuse
    return out;
  };
  if (transposed && is_on() && !is_handing_over_to_aten() && rank >= 1 && rank <= 3) {
    Answer answer = attempt(ours);
    count(Function(int(Function::ConvTranspose1d) + rank - 1), answer.outcome);
    if (answer.outcome == Outcome::Served) return std::move(answer.results[0]);
  }
  return at::native::_convolution(input, weight, bias, stride, padding, dilation, transposed,
                                  output_padding, groups, benchmark, deterministic, cudnn_enabled,
                                  allow_tf32);
}

}  // namespace

void replace_convolution(torch::Library& library) {
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA}) {
    library.impl("_convolution", torch::dispatch(key, TORCH_FN(convolution)));
  }
}

}  // namespace torch_phi::switching
