// conv2d_transpose, and its form with int16 filters.
#include <ATen/TensorOperators.h>
#include <ATen/autocast_mode.h>

#include "ops/conv.h"
#include "ops/outputs.h"

namespace torch_phi {
namespace {

using at::Tensor;
using c10::IntArrayRef;
using Bias = std::optional<Tensor>;

constexpr char kOp[] = "conv_transpose2d";
constexpr double kLargestLevel = 32767;

ConvOptions::Pair pair_of(const char* name, IntArrayRef values) {
  TORCH_CHECK(values.size() == 1 || values.size() == 2, kOp, ": ", name,
              " must be one number or (H, W), but got ", values);
  return {values.front(), values.back()};
}

ConvOptions parse_options(IntArrayRef stride, IntArrayRef padding, IntArrayRef output_padding,
                          int64_t groups, IntArrayRef dilation,
                          std::optional<std::string_view> activation) {
  constexpr Named<Activation> kActivations[] = {
      {"relu", Activation::Relu}, {"tanh", Activation::Tanh}, {"sigmoid", Activation::Sigmoid}};
  ConvOptions options{};
  options.stride = pair_of("stride", stride);
  options.dilation = pair_of("dilation", dilation);
  options.groups = groups;
  if (activation) options.activation = parse_choice(kOp, "activation", *activation, kActivations);
  const size_t sides = padding.size();
  TORCH_CHECK((sides == 1 || sides == 2 || sides == 4) &&
                  *std::min_element(padding.begin(), padding.end()) >= 0,
              kOp, ": padding must be one number, (H, W) or (top, bottom, left, right), none of ",
              "them negative, but got ", padding);
  options.before =
      sides == 4 ? ConvOptions::Pair{padding[0], padding[2]} : pair_of("padding", padding);
  options.after = sides == 4 ? ConvOptions::Pair{padding[1], padding[3]} : options.before;
  options = ConvOptions::decode(options.encode());  // checks the ranges
  const auto extra = pair_of("output_padding", output_padding);
  for (int a = 0; a < 2; ++a) {
    TORCH_CHECK(extra[a] >= 0 && extra[a] < std::max(options.stride[a], options.dilation[a]), kOp,
                ": output_padding must be at least 0, and less than stride or dilation, but got ",
                output_padding, " with stride ", stride, " and dilation ", dilation);
    options.after[a] -= extra[a];
  }
  return options;
}

// As in torch, a channels-last weight also gives a channels-last result.
bool gives_channels_last(const Tensor& input, const Tensor& weight, bool as_stock) {
  const auto suggests = [](const Tensor& tensor) {
    return tensor.suggest_memory_format() == at::MemoryFormat::ChannelsLast;
  };
  return suggests(weight) || (as_stock ? suggests(input) : is_channels_last(input));
}

Tensor batched(const Tensor& input) {
  return input.dim() == 3 ? input.unsqueeze(0) : input;
}

Tensor batched_as(const Tensor& input, const Tensor& out) {
  return input.dim() == 3 ? out.squeeze(0) : out;
}

Tensor autocast(const Tensor& tensor) {
  const c10::DeviceType device = tensor.device().type();
  if (!at::autocast::is_autocast_available(device) || !at::autocast::is_autocast_enabled(device)) {
    return tensor;
  }
  return at::autocast::cached_cast(at::autocast::get_autocast_dtype(device), tensor, device);
}

template <bool AsStock>
Tensor conv2d_transpose(const Tensor& input, const Tensor& weight, const Bias& bias,
                        IntArrayRef stride, IntArrayRef padding, IntArrayRef output_padding,
                        int64_t groups, IntArrayRef dilation,
                        std::optional<std::string_view> activation, std::string_view backend) {
  ConvOptions options =
      parse_options(stride, padding, output_padding, groups, dilation, activation);
  options.backend = parse_backend(kOp, backend, Backend::Native);
  const Tensor x = autocast(batched(input));
  options.channels_last = gives_channels_last(x, weight, AsStock);
  const bool ours = is_floating(x.scalar_type()) || options.backend == Backend::Native;
  const auto run = ours ? conv_transpose : conv_transpose_by_aten;
  return batched_as(input, run(x, autocast(weight), bias ? autocast(*bias) : Bias(), options));
}

// Whole numbers from -32767 to 32767, for `values` over +-range.
Tensor to_levels(const Tensor& values, const Tensor& range) {
  // 32767 / range overflows for a tiny range. A power of two lifts it without changing a digit.
  const Tensor lift = range.new_ones({}).masked_fill(range < 0x1p-64, 0x1p64);
  // The floor keeps a range of 0, which a layer of zeros reports, from giving NaN.
  const Tensor step = range.new_full({}, kLargestLevel) / (range * lift).clamp_min(0x1p-100);
  return (values.to(at::kFloat) * lift).mul_(step).round_().clamp_(-kLargestLevel, kLargestLevel);
}

Tensor range_from(const char* name, const Tensor& given, const Tensor& input) {
  const char* op = "conv_transpose2d_int16";
  TORCH_CHECK(given.is_floating_point() && given.sym_numel() > 0, op, ": ", name,
              " must be a floating tensor that holds the range, but got ", given.scalar_type(),
              " of shape ", given.sym_sizes());
  check_same_device(op, name, given, input);
  return given.max().to(at::kFloat);
}

std::tuple<Tensor, Tensor> quantize_filter(const Tensor& weight) {
  check_floating("quantize_filter", "weight", weight);
  TORCH_CHECK(weight.sym_numel() > 0, "quantize_filter: weight must not be empty, but got shape ",
              weight.sym_sizes());
  const Tensor values = weight.detach().to(at::kFloat), range = values.abs().max();
  // Paddle stores a filter of zeros as the largest level.
  const Tensor levels = to_levels(values, range).masked_fill_(range == 0, kLargestLevel);
  return {levels.nan_to_num_(kLargestLevel).to(at::kShort), range.unsqueeze(0)};
}

std::tuple<Tensor, Tensor> conv2d_transpose_int16(
    const Tensor& input, const Tensor& filter, const Tensor& filter_max, const Bias& bias,
    IntArrayRef stride, IntArrayRef padding, IntArrayRef output_padding, int64_t groups,
    IntArrayRef dilation, std::optional<std::string_view> activation, const Bias& x_max) {
  ConvOptions options =
      parse_options(stride, padding, output_padding, groups, dilation, activation);
  TORCH_CHECK(filter.scalar_type() == at::kShort,
              "conv_transpose2d_int16: filter must be int16, as quantize_filter gives it, but got ",
              filter.scalar_type());
  if (bias) check_floating("conv_transpose2d_int16", "bias", *bias);
  Tensor x = batched(input);
  options.channels_last = gives_channels_last(x, filter, false);
  if (x_max) {
    const Tensor range = range_from("x_max", *x_max, input).detach().clamp_min(0);
    x = to_levels(x, range).mul_(range / kLargestLevel);
  }
  const Tensor step = range_from("filter_max", filter_max, input) / kLargestLevel;
  const auto [out, out_max] =
      conv_transpose_measured(x, filter.to(at::kFloat).mul_(step),
                              bias ? bias->to(at::kFloat) : Bias(), options, input.scalar_type());
  return {batched_as(input, out), out_max};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(phi, library) {
  const std::string shared =
      "Tensor? bias=None, int[2] stride=1, int[2] padding=0, int[2] output_padding=0, "
      "int groups=1, int[2] dilation=1, str? activation=None, ";
  const std::string signature =
      "(Tensor input, Tensor weight, " + shared + "str backend='auto') -> Tensor";
  define_composite<conv2d_transpose<false>>(library, "conv2d_transpose" + signature);
  define_composite<conv2d_transpose<true>>(library, "_conv2d_transpose_as_stock" + signature);
  define_composite<conv2d_transpose_int16>(
      library, "conv2d_transpose_int16(Tensor input, Tensor filter, Tensor filter_max, " + shared +
                   "Tensor? x_max=None) -> (Tensor, Tensor)");
  define_composite<quantize_filter>(library, "quantize_filter(Tensor weight) -> (Tensor, Tensor)");
}

}  // namespace torch_phi
