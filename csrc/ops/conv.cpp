#include "ops/conv.h"

#include <ATen/Context.h>
#include <ATen/ops/_convolution.h>
#include <ATen/ops/conv_transpose1d.h>
#include <ATen/ops/conv_transpose2d.h>
#include <ATen/ops/conv_transpose3d.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <c10/util/ScopeExit.h>

#include "ops/devices.h"
#include "ops/outputs.h"

namespace torch_phi {
namespace {

using at::Tensor;

Shape result_shape(const Tensor& input, const Tensor& weight, const MaybeTensor& bias,
                   const ConvOptions& options) {
  const auto x = input.sym_sizes(), w = weight.sym_sizes();
  const char* op = options.op_name();
  const size_t rank = options.rank();
  const char* axes = rank == 1 ? "L" : rank == 2 ? "H, W" : "D, H, W";
  TORCH_CHECK(x.size() == rank + 2, op, ": input must have shape [N, C, ", axes, "] or [C, ", axes,
              "], but got ", x);
  check_weight(weight, rank);
  TORCH_SYM_CHECK(x[1].sym_eq(w[0]), op, ": weight of shape ", w, " needs an input with ", w[0],
                  " channels, but got shape ", x);
  TORCH_CHECK(w[0] % options.groups == 0, op, ": groups must divide the ", w[0],
              " input channels, but got ", options.groups);
  check_same_device(op, "weight", weight, input);
  Shape shape{x[0], w[1] * options.groups};
  if (bias) {
    TORCH_CHECK(bias->dim() == 1 && bias->sym_size(0) == shape[1], op, ": bias must have shape [",
                shape[1], "], but got ", bias->sym_sizes());
    check_same_device(op, "bias", *bias, input);
  }
  for (size_t a = 0; a < rank; ++a) {
    // Estimated in floating point first, since the length itself could overflow.
    const double reach = 1.0 * x[2 + a].maybe_as_int().value_or(1) * options.stride[a] +
                         1.0 * w[2 + a].maybe_as_int().value_or(1) * options.dilation[a];
    TORCH_CHECK(reach < 0x1p61, op, ": stride and dilation give a result too large to exist");
    shape.push_back((x[2 + a] - 1) * options.stride[a] + (w[2 + a] - 1) * options.dilation[a] + 1 -
                    options.before[a] - options.after[a]);
    TORCH_SYM_CHECK(x[2 + a].sym_gt(0).sym_or(x[0].sym_eq(0)), op,
                    ": input's spatial axes must not be empty, but got shape ", x);
    TORCH_SYM_CHECK(shape.back().sym_ge(0), op, ": with this padding an input of shape ", x,
                    " gives a length of ", shape.back());
  }
  return shape;
}

thread_local bool handing_over = false;

auto hand_over() {
  handing_over = true;
  return c10::make_scope_exit([] { handing_over = false; });
}

at::MemoryFormat format_for(int64_t dims, bool channels_last) {
  return !channels_last || dims < 4 ? at::MemoryFormat::Contiguous
         : dims == 4                ? at::MemoryFormat::ChannelsLast
                                    : at::MemoryFormat::ChannelsLast3d;
}

// cuDNN's default, TF32, keeps 11 bits of each operand. `all_bits` forbids that.
Tensor by_aten(const Tensor& given_input, const Tensor& given_weight, const MaybeTensor& bias,
               const ConvOptions& options, bool all_bits) {
  const Tensor input = with_plain_strides(given_input), weight = with_plain_strides(given_weight);
  const auto handing = hand_over();
  const auto plain = options.rank() == 1   ? at::conv_transpose1d
                     : options.rank() == 2 ? at::conv_transpose2d
                                           : at::conv_transpose3d;
  const AtenGeometry aten(options);
  const MaybeTensor& inner_bias = aten.margins.empty() ? bias : MaybeTensor();
  const at::Context& flags = at::globalContext();
  Tensor out = all_bits
                   ? at::_convolution(input, weight, inner_bias, options.stride, aten.padding,
                                      options.dilation,
                                      /*transposed=*/true, aten.output_padding, options.groups,
                                      flags.benchmarkCuDNN(),
                                      flags.deterministicCuDNN() || flags.deterministicAlgorithms(),
                                      flags.userEnabledCuDNN(), /*allow_tf32=*/false)
                   : plain(input, weight, inner_bias, options.stride, aten.padding,
                           aten.output_padding, options.groups, options.dilation);
  if (!aten.margins.empty()) {
    out = add_margins(out, aten.margins);
    if (bias) out.add_(along_channels(*bias, options.rank()));
  }
  return activate_in_place(out, options.activation);
}

// Spares the dispatch that `to` makes even when the type is right.
Tensor as_type(const Tensor& tensor, at::ScalarType type) {
  return tensor.scalar_type() == type ? tensor : tensor.to(type);
}

// `result` with the given type and the strides that `allocate` gives, copied only if need be.
Tensor conformed(const Tensor& result, at::ScalarType dtype, bool channels_last) {
  if (result.scalar_type() == dtype && has_dense_strides(result, channels_last)) return result;
  const auto format = format_for(result.dim(), channels_last);
  if (result.scalar_type() != dtype || !result.is_contiguous(format) ||
      (channels_last && result.dim() < 4)) {
    return allocate(result.options().dtype(dtype), result.sym_sizes(), channels_last).copy_(result);
  }
  result.unsafeGetTensorImpl()->empty_tensor_restride(format);  // for the axes of length 1
  return result;
}

// Leaves max |out| in `largest`, if that is defined.
void measure(const Tensor& out, const Tensor& largest) {
  if (!largest.defined()) return;
  const auto [least, most] = out.aminmax();
  largest.copy_(least.abs_().maximum(most.abs_()));
}

ConvTranspose describe(const Tensor& input, const Tensor& weight, const Tensor& out,
                       const ConvOptions& options) {
  ConvTranspose job{view_of(input),     view_of(weight), view_of(out), options.groups, {},
                    options.activation, nullptr,         nullptr};
  for (int64_t a = 0, dim = options.rank() - 1; a < kMaxRank; ++a, --dim) {
    job.axis[a] = dim < 0 ? ConvAxis{1, 1, 1, 0}
                          : ConvAxis{weight.size(2 + dim), options.stride[dim],
                                     options.dilation[dim], options.before[dim]};
  }
  return job;
}

// Runs our kernels or ATen's, whichever is faster. `largest`, if defined, gets max |result|.
Tensor run(const Tensor& input, const Tensor& weight, const MaybeTensor& bias,
           const ConvOptions& options, at::ScalarType dtype, const Tensor& largest) {
  const Shape shape = result_shape(input, weight, bias, options);
  Tensor out = allocate(input.options().dtype(dtype), shape, options.channels_last);
  if (!has_data(out)) return out;
  if (!has_data(input)) {  // no channels, which leaves the bias
    activate_in_place(bias ? out.copy_(along_channels(*bias, options.rank())) : out.zero_(),
                      options.activation);
    measure(out, largest);
    return out;
  }
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  Device device(input);
  ConvTranspose job = describe(input, weight, out, options);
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

void check_type(const char* op, const char* name, const MaybeTensor& tensor, at::ScalarType type) {
  TORCH_CHECK(!tensor || tensor->scalar_type() == type, op, ": ", name, " must be ", type,
              " for this input, but got ", tensor->scalar_type());
}

Tensor conv_kernel(const Tensor& input, const Tensor& weight, const MaybeTensor& bias,
                   c10::IntArrayRef encoded) {
  const auto options = ConvOptions::decode(encoded, weight);
  const char* op = options.op_name();
  check_floating(op, "input", input);
  check_type(op, "weight", weight, input.scalar_type());
  check_type(op, "bias", bias, input.scalar_type());
  return run(input, weight, bias, options, input.scalar_type(), {});
}

std::tuple<Tensor, Tensor> measured_kernel(const Tensor& input, const Tensor& weight,
                                           const MaybeTensor& bias, c10::IntArrayRef options,
                                           at::ScalarType dtype) {
  for (const at::ScalarType type : {input.scalar_type(), dtype}) {
    TORCH_CHECK(type == at::kFloat || type == at::kHalf,
                "conv_transpose2d_int16: input must be float32 or float16, but got ", type);
  }
  check_type("conv_transpose2d_int16", "weight", weight, at::kFloat);
  check_type("conv_transpose2d_int16", "bias", bias, at::kFloat);
  const Tensor largest = at::zeros({1}, input.options().dtype(at::kFloat));
  return {run(input, weight, bias, ConvOptions::decode(options, weight), dtype, largest), largest};
}

using Gradients = std::tuple<Tensor, Tensor>;

// Whether a 16-bit layer's gradients should go through our float32 kernels. torch's bfloat16 ones
// are faster on wide layers, but slow on thin ones, and get some dilated weights' gradients wrong.
bool is_worth_float32(const Tensor& weight, const ConvOptions& options) {
  constexpr int64_t kWideLayer = 16;
  const bool is_wide = std::min(weight.size(0) / options.groups, weight.size(1)) >= kWideLayer;
  return !is_wide || *std::max_element(options.dilation.begin(), options.dilation.end()) > 1;
}

// Nothing, if torch's kernels are to be used.
std::optional<Gradients> own_backward(const Tensor& given_grad, const Tensor& given_input,
                                      const Tensor& given_weight, const ConvOptions& options,
                                      bool wants_input, bool wants_weight) {
  const at::ScalarType type = given_input.scalar_type(), real = c10::promoteTypes(type, at::kFloat);
  for (const Tensor* each : {&given_grad, &given_input, &given_weight}) {
    const bool holds_its_values = is_constant(*each) && !each->is_neg() && !each->_is_zerotensor();
    if (!holds_its_values || !each->is_cpu() || each->scalar_type() != type) return {};
  }
  if (!is_floating(type) || (type != real && !is_worth_float32(given_weight, options))) return {};
  if (given_grad.sym_sizes() !=
      c10::SymIntArrayRef(result_shape(given_input, given_weight, {}, options)))
    return {};
  const Tensor grad = as_type(given_grad, real), input = as_type(given_input, real);
  const Tensor weight = as_type(given_weight, real).contiguous();
  const Tensor of_input =
      wants_input ? allocate_like(input, input.sym_sizes(), options.channels_last) : Tensor();
  const Tensor of_weight = wants_weight ? allocate_like(weight, weight.sym_sizes()) : Tensor();
  const ConvBackward job{describe(input, weight, grad, options),
                         wants_input ? view_of(of_input) : View{},
                         wants_weight ? view_of(of_weight) : View{}};
  Device device(input);
  if (!device.kernels().conv_backward(job, device)) return {};
  return Gradients{wants_input ? conformed(of_input, type, options.channels_last) : Tensor(),
                   wants_weight ? conformed(of_weight, type, options.channels_last) : Tensor()};
}

}  // namespace

void check_weight(const Tensor& weight, int64_t rank) {
  bool has_taps = weight.dim() == rank + 2;
  for (int64_t dim = 2; dim < weight.dim(); ++dim) has_taps &= weight.sym_size(dim) > 0;
  TORCH_CHECK(has_taps, conv_name(rank), ": weight must have shape [C, out_channels / groups, ",
              rank == 1   ? "kL"
              : rank == 2 ? "kH, kW"
                          : "kD, kH, kW",
              "], with a kernel of at least 1 on every axis, but got ", weight.sym_sizes());
}

Tensor along_channels(const Tensor& bias, int64_t rank) {
  constexpr int64_t kShape[] = {-1, 1, 1, 1};
  return bias.reshape(c10::IntArrayRef(kShape, rank + 1));
}

Tensor bias_gradient(const Tensor& grad) {
  constexpr int64_t kAllButChannels[] = {0, 2, 3, 4};
  return grad.sum(c10::IntArrayRef(kAllButChannels, grad.dim() - 1));
}

Gradients conv_transpose_backward(const Tensor& grad, const Tensor& input, const Tensor& weight,
                                  const ConvOptions& options, bool wants_input, bool wants_weight) {
  if (!wants_input && !wants_weight) return {};
  if (weight.sym_numel() == 0 || TORCH_GUARD_OR_FALSE(grad.sym_numel().sym_eq(0))) {
    return {at::zeros_like(input), at::zeros_like(weight)};  // ATen refuses empty axes
  }
  if (auto own = own_backward(grad, input, weight, options, wants_input, wants_weight)) return *own;
  const AtenGeometry aten(options);
  std::vector<int64_t> undone = aten.margins;
  for (int64_t& margin : undone) margin = -margin;
  const auto handing = hand_over();
  const auto [of_input, of_weight, unused] = at::convolution_backward_symint(
      with_plain_strides(undone.empty() ? grad : add_margins(grad, undone)),
      with_plain_strides(input), with_plain_strides(weight), std::nullopt,
      c10::fromIntArrayRefSlow(options.stride), c10::fromIntArrayRefSlow(aten.padding),
      c10::fromIntArrayRefSlow(options.dilation), /*transposed=*/true,
      c10::fromIntArrayRefSlow(aten.output_padding), options.groups,
      {wants_input, wants_weight, false});
  return {wants_input ? of_input : Tensor(), wants_weight ? of_weight : Tensor()};
}

Tensor with_plain_strides(const Tensor& tensor) {
  const bool channels_last = suggests_channels_last(tensor);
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

Tensor conv_transpose_by_aten(const Tensor& input, const Tensor& weight, const MaybeTensor& bias,
                              const ConvOptions& options) {
  result_shape(input, weight, bias, options);  // for its checks
  return by_aten(input, weight, bias, options, /*all_bits=*/false);
}

Tensor conv_transpose(const Tensor& input, const Tensor& weight, const MaybeTensor& bias,
                      const ConvOptions& options) {
  return dispatch<conv_kernel>("phi::_conv_transpose", input, weight, bias, options.encode());
}

std::tuple<Tensor, Tensor> conv_transpose_measured(const Tensor& input, const Tensor& weight,
                                                   const MaybeTensor& bias,
                                                   const ConvOptions& options,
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
