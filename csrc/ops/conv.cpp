#include "ops/conv.h"

#include <ATen/Context.h>
#include <ATen/ops/_convolution.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/conv_transpose2d.h>
#include <ATen/ops/zeros.h>
#include <c10/util/ScopeExit.h>

#include "ops/devices.h"
#include "ops/outputs.h"

namespace torch_phi {
namespace {

using at::Tensor;
using Bias = std::optional<Tensor>;

constexpr char kOp[] = "conv_transpose2d";

Shape result_shape(const Tensor& input, const Tensor& weight, const Bias& bias,
                   const ConvOptions& options) {
  const auto x = input.sym_sizes(), w = weight.sym_sizes();
  TORCH_CHECK(x.size() == 4, kOp, ": input must have shape [N, C, H, W] or [C, H, W], but got ", x);
  TORCH_CHECK(w.size() == 4 && w[2] > 0 && w[3] > 0, kOp,
              ": weight must have shape [C, out_channels / groups, kH, kW], with kH and kW of at "
              "least 1, but got ",
              w);
  TORCH_SYM_CHECK(x[1].sym_eq(w[0]), kOp, ": weight of shape ", w, " needs an input with ", w[0],
                  " channels, but got shape ", x);
  TORCH_CHECK(w[0] % options.groups == 0, kOp, ": groups must divide the ", w[0],
              " input channels, but got ", options.groups);
  check_same_device(kOp, "weight", weight, input);
  Shape shape{x[0], w[1] * options.groups};
  if (bias) {
    TORCH_CHECK(bias->dim() == 1 && bias->sym_size(0) == shape[1], kOp, ": bias must have shape [",
                shape[1], "], but got ", bias->sym_sizes());
    check_same_device(kOp, "bias", *bias, input);
  }
  for (int a = 0; a < 2; ++a) {
    const double reach = 1.0 * x[2 + a].maybe_as_int().value_or(1) * options.stride[a] +
                         1.0 * w[2 + a].maybe_as_int().value_or(1) * options.dilation[a];
    TORCH_CHECK(reach < 0x1p61, kOp, ": stride and dilation give a result too large to exist");
    shape.push_back((x[2 + a] - 1) * options.stride[a] + (w[2 + a] - 1) * options.dilation[a] + 1 -
                    options.before[a] - options.after[a]);
    TORCH_SYM_CHECK(x[2 + a].sym_gt(0).sym_or(x[0].sym_eq(0)), kOp,
                    ": input's spatial axes must not be empty, but got shape ", x);
    TORCH_SYM_CHECK(shape.back().sym_ge(0), kOp, ": with this padding an input of shape ", x,
                    " gives a length of ", shape.back());
  }
  return shape;
}

thread_local bool handing_over = false;

// cuDNN's default, TF32, keeps 11 bits of each operand. `all_bits` forbids that.
Tensor by_aten(const Tensor& given_input, const Tensor& given_weight, const Bias& bias,
               const ConvOptions& options, bool all_bits) {
  const Tensor input = with_plain_strides(given_input), weight = with_plain_strides(given_weight);
  handing_over = true;
  const auto afterwards = c10::make_scope_exit([] { handing_over = false; });
  const AtenGeometry aten(options);
  const Bias& inner_bias = aten.margins.empty() ? bias : Bias();
  const at::Context& flags = at::globalContext();
  Tensor out = all_bits
                   ? at::_convolution(input, weight, inner_bias, options.stride, aten.padding,
                                      options.dilation,
                                      /*transposed=*/true, aten.output_padding, options.groups,
                                      flags.benchmarkCuDNN(),
                                      flags.deterministicCuDNN() || flags.deterministicAlgorithms(),
                                      flags.userEnabledCuDNN(), /*allow_tf32=*/false)
                   : at::conv_transpose2d(input, weight, inner_bias, options.stride, aten.padding,
                                          aten.output_padding, options.groups, options.dilation);
  if (!aten.margins.empty()) {
    out = add_margins(out, aten.margins);
    if (bias) out.add_(bias->view({-1, 1, 1}));
  }
  return activate_in_place(out, options.activation);
}

Tensor as_type(const Tensor& tensor, at::ScalarType type) {
  return tensor.scalar_type() == type ? tensor : tensor.to(type);
}

// `result` with the given type and the strides that `allocate` gives, copied only if need be.
Tensor conformed(const Tensor& result, at::ScalarType dtype, bool channels_last) {
  const auto format = channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
  if (result.scalar_type() != dtype || !result.is_contiguous(format)) {
    return allocate(result.options().dtype(dtype), result.sym_sizes(), channels_last).copy_(result);
  }
  result.unsafeGetTensorImpl()->empty_tensor_restride(format);  // for the axes of length 1
  return result;
}

void measure(const Tensor& out, const Tensor& largest) {
  if (!largest.defined()) return;
  const auto [least, most] = out.aminmax();
  largest.copy_(least.abs_().maximum(most.abs_()));
}

// Runs our kernels or ATen's, whichever is faster. `largest`, if defined, gets max |result|.
Tensor run(const Tensor& input, const Tensor& weight, const Bias& bias, const ConvOptions& options,
           at::ScalarType dtype, const Tensor& largest) {
  const Shape shape = result_shape(input, weight, bias, options);
  Tensor out = allocate(input.options().dtype(dtype), shape, options.channels_last);
  if (!has_data(out)) return out;
  if (!has_data(input)) {  // no channels, which leaves the bias
    activate_in_place(bias ? out.copy_(bias->view({-1, 1, 1})) : out.zero_(), options.activation);
    measure(out, largest);
    return out;
  }
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  Device device(input);
  ConvTranspose job{view_of(input),     view_of(weight), view_of(out), options.groups, {},
                    options.activation, nullptr,         nullptr};
  for (int a = 0; a < 2; ++a) {
    job.axis[1 - a] = {weight.size(2 + a), options.stride[a], options.dilation[a],
                       options.before[a]};
  }
  if (options.backend == Backend::Auto && !device.kernels().conv_beats_library(job)) {
    out.reset();
    out = by_aten(as_type(input, weight.scalar_type()), weight, bias, options,
                  /*all_bits=*/largest.defined());
    out = conformed(out, dtype, options.channels_last);
    measure(out, largest);
    return out;
  }

  const at::ScalarType real = device.kernels().conv_weight_type(job);
  const Tensor filters = as_type(weight, real),
               offsets = bias ? as_type(*bias, real).contiguous() : Tensor();
  job.weight = view_of(filters);
  if (bias) job.bias = offsets.const_data_ptr();
  if (largest.defined()) job.largest_bits = static_cast<int32_t*>(largest.data_ptr());
  device.kernels().conv_transpose(job, device);
  // Rounding keeps the order, so the largest rounded result is the largest result, rounded.
  if (largest.defined() && dtype != at::kFloat) largest.copy_(largest.to(dtype));
  return out;
}

void check_type(const char* name, const Bias& tensor, at::ScalarType type) {
  TORCH_CHECK(!tensor || tensor->scalar_type() == type, kOp, ": ", name, " must be ", type,
              " for this input, but got ", tensor->scalar_type());
}

Tensor conv_kernel(const Tensor& input, const Tensor& weight, const Bias& bias,
                   c10::IntArrayRef options) {
  check_floating(kOp, "input", input);
  check_type("weight", weight, input.scalar_type());
  check_type("bias", bias, input.scalar_type());
  return run(input, weight, bias, ConvOptions::decode(options), input.scalar_type(), {});
}

std::tuple<Tensor, Tensor> measured_kernel(const Tensor& input, const Tensor& weight,
                                           const Bias& bias, c10::IntArrayRef options,
                                           at::ScalarType dtype) {
  for (const at::ScalarType type : {input.scalar_type(), dtype}) {
    TORCH_CHECK(type == at::kFloat || type == at::kHalf,
                "conv_transpose2d_int16: input must be float32 or float16, but got ", type);
  }
  check_type("weight", weight, at::kFloat);
  check_type("bias", bias, at::kFloat);
  const Tensor largest = at::zeros({1}, input.options().dtype(at::kFloat));
  return {run(input, weight, bias, ConvOptions::decode(options), dtype, largest), largest};
}

}  // namespace

ConvOptions ConvOptions::decode(c10::IntArrayRef encoded) {
  TORCH_CHECK(encoded.size() > 8, "torch_phi: options must reach the groups, but is ", encoded);
  const Backend backend = decode_option(encoded, 11, Backend::Native);
  const auto pair = [&](const char* name, size_t i, int64_t least) {
    const auto values = encoded.slice(i, 2);
    for (const int64_t value : values) {
      TORCH_CHECK(value >= least && value <= INT32_MAX, kOp, ": ", name, " must be from ", least,
                  " to ", INT32_MAX, ", but got ", values);
    }
    return Pair{values[0], values[1]};
  };
  const ConvOptions options{pair("stride", 0, 1),
                            pair("dilation", 2, 1),
                            pair("padding", 4, 0),
                            pair("padding", 6, -INT32_MAX),
                            encoded[8],
                            decode_option(encoded, 9, Activation::Sigmoid),
                            decode_option(encoded, 10, true),
                            backend};
  TORCH_CHECK(options.groups >= 1, kOp, ": groups must be at least 1, but got ", options.groups);
  return options;
}

AtenGeometry::AtenGeometry(const ConvOptions& options) {
  bool is_exact = true;
  ConvOptions::Pair leading{}, trailing{};
  for (int a = 0; a < 2; ++a) {
    const int64_t before = options.before[a], after = options.after[a];
    if (before >= after && before - after < options.stride[a]) {
      padding[a] = before;
      output_padding[a] = before - after;
      continue;
    }
    is_exact = false;
    padding[a] = std::clamp<int64_t>(after, 0, before);
    leading[a] = padding[a] - before;
    trailing[a] = padding[a] - after;
  }
  if (!is_exact) margins = {leading[1], trailing[1], leading[0], trailing[0]};
}

// Grown first, since a cut may be longer than the tensor.
Tensor add_margins(const Tensor& tensor, const std::vector<int64_t>& margins) {
  std::vector<int64_t> added, cut;
  for (const int64_t margin : margins) {
    added.push_back(std::max<int64_t>(margin, 0));
    cut.push_back(std::min<int64_t>(margin, 0));
  }
  if (added == margins || cut == margins) return at::constant_pad_nd(tensor, margins);
  return at::constant_pad_nd(at::constant_pad_nd(tensor, added), cut);
}

Tensor with_plain_strides(const Tensor& tensor) {
  const bool channels_last = tensor.suggest_memory_format() == at::MemoryFormat::ChannelsLast;
  // A traced tensor gets its strides only when it is run, and copies of it are the tracer's choice.
  if (at::isTensorSubclassLike(tensor)) return tensor.contiguous(tensor.suggest_memory_format());
  if (has_dense_strides(tensor, channels_last)) return tensor;
  const Tensor in_order = channels_last ? tensor.movedim(1, -1) : tensor;
  const Tensor dense = in_order.contiguous().view(-1).view(in_order.sizes());
  return channels_last ? dense.movedim(-1, 1) : dense;
}

bool is_handing_over_to_aten() {
  return handing_over;
}

Tensor& activate_in_place(Tensor& out, Activation activation) {
  return activation == Activation::Relu      ? out.relu_()
         : activation == Activation::Tanh    ? out.tanh_()
         : activation == Activation::Sigmoid ? out.sigmoid_()
                                             : out;
}

Tensor conv_transpose_by_aten(const Tensor& input, const Tensor& weight, const Bias& bias,
                              const ConvOptions& options) {
  result_shape(input, weight, bias, options);  // for its checks
  return by_aten(input, weight, bias, options, /*all_bits=*/false);
}

Tensor conv_transpose(const Tensor& input, const Tensor& weight, const Bias& bias,
                      const ConvOptions& options) {
  return dispatch<conv_kernel>("phi::_conv_transpose", input, weight, bias, options.encode());
}

std::tuple<Tensor, Tensor> conv_transpose_measured(const Tensor& input, const Tensor& weight,
                                                   const Bias& bias, const ConvOptions& options,
                                                   at::ScalarType dtype) {
  return dispatch<measured_kernel>("phi::_conv_transpose_measured", input, weight, bias,
                                   options.encode(), dtype);
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  define_kernel<conv_kernel>(
      library,
      "_conv_transpose(Tensor input, Tensor weight, Tensor? bias, int[] options) -> Tensor");
  define_kernel<measured_kernel>(
      library,
      "_conv_transpose_measured(Tensor input, Tensor weight, Tensor? bias, "
      "int[] options, ScalarType dtype) -> (Tensor, Tensor)");
}

}  // namespace torch_phi
