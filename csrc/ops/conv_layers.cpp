// The public transposed convolutions, the form with int16 filters, and the layer that fuse() makes
// of either.
#include <ATen/TensorOperators.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/batch_norm.h>

#include "ops/conv.h"
#include "ops/outputs.h"
#include "ops/stock.h"

namespace torch_phi {
namespace {

using at::Tensor;
using c10::IntArrayRef;

constexpr double kLargestLevel = INT16_MAX;

// As in torch, a channels-last weight also gives a channels-last result.
bool gives_channels_last(const Tensor& input, const Tensor& weight) {
  return is_channels_last(input) || suggests_channels_last(weight);
}

Tensor batched(const Tensor& input, int64_t rank) {
  return input.dim() == rank + 1 ? input.unsqueeze(0) : input;
}

Tensor batched_as(const Tensor& input, const Tensor& out) {
  return input.dim() < out.dim() ? out.squeeze(0) : out;
}

Tensor autocast(const Tensor& tensor) {
  if (!stock::is_autocast(tensor)) return tensor;
  const c10::DeviceType device = tensor.device().type();
  return at::autocast::cached_cast(at::autocast::get_autocast_dtype(device), tensor, device);
}

// With `AsStock`, the result has the layout that torch's would.
template <int Rank, bool AsStock>
Tensor layer(const Tensor& input, const Tensor& weight, const MaybeTensor& bias, IntArrayRef stride,
             IntArrayRef padding, IntArrayRef output_padding, int64_t groups, IntArrayRef dilation,
             std::optional<std::string_view> activation, std::string_view backend) {
  ConvOptions options =
      ConvOptions::parse(Rank, stride, padding, output_padding, groups, dilation, activation);
  options.backend = parse_backend(options.op_name(), backend, Backend::Native);
  check_weight(weight, Rank);
  const Tensor x = autocast(batched(input, Rank));
  options.channels_last =
      AsStock ? stock::convolves_channels_last(x, weight, options) : gives_channels_last(x, weight);
  const bool ours = is_floating(x.scalar_type()) || options.backend == Backend::Native;
  const auto run = ours ? conv_transpose : conv_transpose_by_aten;
  return batched_as(input,
                    run(x, autocast(weight), bias ? autocast(*bias) : MaybeTensor(), options));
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

Tensor dequantized(const Tensor& filter, const Tensor& filter_max, const Tensor& input) {
  TORCH_CHECK(filter.scalar_type() == at::kShort,
              "conv_transpose2d_int16: filter must be int16, as quantize_filter gives it, but got ",
              filter.scalar_type());
  return filter.to(at::kFloat).mul_(range_from("filter_max", filter_max, input) / kLargestLevel);
}

std::tuple<Tensor, Tensor> conv2d_transpose_int16(
    const Tensor& input, const Tensor& filter, const Tensor& filter_max, const MaybeTensor& bias,
    IntArrayRef stride, IntArrayRef padding, IntArrayRef output_padding, int64_t groups,
    IntArrayRef dilation, std::optional<std::string_view> activation, const MaybeTensor& x_max) {
  ConvOptions options =
      ConvOptions::parse(2, stride, padding, output_padding, groups, dilation, activation);
  check_weight(filter, 2);
  const Tensor weight = dequantized(filter, filter_max, input);
  if (bias) check_floating("conv_transpose2d_int16", "bias", *bias);
  Tensor x = batched(input, 2);
  options.channels_last = gives_channels_last(x, filter);
  if (x_max) {
    const Tensor range = range_from("x_max", *x_max, input).detach().clamp_min(0);
    x = to_levels(x, range).mul_(range / kLargestLevel);
  }
  const auto [out, out_max] = conv_transpose_measured(
      x, weight, bias ? bias->to(at::kFloat) : MaybeTensor(), options, input.scalar_type());
  return {batched_as(input, out), out_max};
}

// A batch norm in evaluation mode.
struct Norm {
  const Tensor &mean, &variance;
  const MaybeTensor &gain, &shift;
  double eps;

  // Changes a weight and a bias so that their result is normalised. They become at least float32.
  void fold_into(Tensor& weight, MaybeTensor& bias, int64_t groups) const {
    const at::ScalarType wide = c10::promoteTypes(weight.scalar_type(), at::kFloat);
    Tensor factor = (variance.to(wide) + eps).rsqrt();
    if (gain) factor = factor * *gain;
    const Tensor offset = (bias ? bias->to(wide) - mean : -mean.to(wide)) * factor;
    bias = shift ? offset + *shift : offset;
    const Tensor by_group = along_channels(factor, weight.dim() - 2).unflatten(0, {groups, 1, -1});
    weight = (weight.unflatten(0, {groups, -1}) * by_group).flatten(0, 1);
  }
};

// A norm takes one pass, over the weights or over the result. Unknown sizes count as large.
bool has_fewer_weights_than_outputs(const Tensor& input, const Tensor& weight,
                                    const ConvOptions& options) {
  if (input.dim() != weight.dim()) return false;
  c10::SymInt outputs = input.sym_size(0) * weight.sym_size(1) * options.groups;
  for (int64_t a = 0; a < options.rank(); ++a) outputs *= input.sym_size(2 + a) * options.stride[a];
  return weight.sym_numel().maybe_as_int().value_or(0) <=
         outputs.maybe_as_int().value_or(INT64_MAX);
}

// torch's layer, batch norm and activation as one. Nothing is kept between calls, so it follows
// every change to them. With `filter_max`, `weight` is an int16 filter.
Tensor merged_layer(const Tensor& input, const Tensor& given_weight, const MaybeTensor& given_bias,
                    IntArrayRef stride, IntArrayRef padding, IntArrayRef output_padding,
                    int64_t groups, IntArrayRef dilation,
                    std::optional<std::string_view> activation, const MaybeTensor& mean,
                    const MaybeTensor& variance, const MaybeTensor& gain, const MaybeTensor& shift,
                    double eps, const MaybeTensor& filter_max) {
  const int64_t rank = std::clamp<int64_t>(given_weight.dim() - 2, 1, kMaxRank);
  check_weight(given_weight, rank);
  ConvOptions options =
      ConvOptions::parse(rank, stride, padding, output_padding, groups, dilation, activation);
  const Tensor x = autocast(batched(input, rank));
  const at::ScalarType type = x.scalar_type();
  options.channels_last = stock::convolves_channels_last(x, given_weight, options);
  Tensor weight = filter_max ? dequantized(given_weight, *filter_max, input) : given_weight;
  MaybeTensor bias = given_bias;
  TORCH_CHECK(filter_max || type == weight.scalar_type() || stock::is_autocast(weight),
              options.op_name(), ": weight must be ", type, " for this input, but got ",
              weight.scalar_type());

  const bool has_norm = mean && variance;
  TORCH_CHECK_VALUE(!has_norm || input.dim() == rank + 2, options.op_name(),
                    ": a batch norm needs an input with ", rank + 2, " axes, but got ",
                    input.sym_sizes());
  // Scaled weights could leave the narrow range of float16.
  const bool folds =
      has_norm && type != at::kHalf && has_fewer_weights_than_outputs(x, weight, options);
  if (folds) Norm{*mean, *variance, gain, shift, eps}.fold_into(weight, bias, groups);
  const bool normalises_result = has_norm && !folds;
  const Activation after_norm =
      normalises_result ? std::exchange(options.activation, Activation::None) : Activation::None;

  // The int16 operator has no gradient, which a compiler would ask for even if nobody else does.
  const bool records = at::GradMode::is_enabled() && (x.requires_grad() || weight.requires_grad() ||
                                                      (bias && bias->requires_grad()));
  const bool sums_as_int16 = filter_max && !records && (type == at::kFloat || type == at::kHalf);
  const at::ScalarType weight_type = sums_as_int16 ? at::kFloat : type;
  weight = weight.to(weight_type);
  if (bias) bias = bias->to(weight_type);
  Tensor out = sums_as_int16 ? std::get<0>(conv_transpose_measured(x, weight, bias, options, type))
               : is_floating(type) ? conv_transpose(x, weight, bias, options)
                                   : conv_transpose_by_aten(x, weight, bias, options);
  if (normalises_result) {
    out = at::batch_norm(out, gain, shift, mean, variance, /*training=*/false, 0, eps,
                         at::globalContext().userEnabledCuDNN());
  }
  return batched_as(input, activate_in_place(out, after_norm));
}

// The arguments from the bias to the activation.
std::string shared_arguments(int rank) {
  const std::string list = c10::str("int[", rank, "] ");
  return c10::str("Tensor? bias=None, ", list, "stride=1, ", list, "padding=0, ", list,
                  "output_padding=0, int groups=1, ", list, "dilation=1, str? activation=None, ");
}

template <int Rank>
void define_layer(torch::Library& library) {
  const std::string name = c10::str("conv", Rank, "d_transpose");
  const std::string signature =
      "(Tensor input, Tensor weight, " + shared_arguments(Rank) + "str backend='auto') -> Tensor";
  define_autocasting_composite<layer<Rank, false>>(library, name + signature);
  define_autocasting_composite<layer<Rank, true>>(library, "_" + name + "_as_stock" + signature);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(phi, library) {
  define_layer<1>(library);
  define_layer<2>(library);
  define_layer<3>(library);
  define_composite<conv2d_transpose_int16>(
      library, "conv2d_transpose_int16(Tensor input, Tensor filter, Tensor filter_max, " +
                   shared_arguments(2) + "Tensor? x_max=None) -> (Tensor, Tensor)");
  define_autocasting_composite<merged_layer>(
      library,
      "_conv_transpose_merged(Tensor input, Tensor weight, Tensor? bias, int[] stride, "
      "int[] padding, int[] output_padding, int groups, int[] dilation, str? activation=None, "
      "Tensor? mean=None, Tensor? variance=None, Tensor? gain=None, Tensor? shift=None, "
      "float eps=0.0, Tensor? filter_max=None) -> Tensor");
  define_composite<quantize_filter>(library, "quantize_filter(Tensor weight) -> (Tensor, Tensor)");
}

}  // namespace torch_phi
