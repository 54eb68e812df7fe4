#include "ops/sampler.h"

#include <ATen/ops/scalar_tensor.h>

#include <cfloat>
#include <cmath>
#include <cstring>

#include "ops/cudnn.h"
#include "ops/devices.h"
#include "ops/outputs.h"

namespace torch_phi {
namespace {

using at::Tensor;
using c10::SymIntArrayRef;

// The fill value as the image's type stores it.
uint64_t fill_bits(double fill, const Tensor& image) {
  uint64_t bits = 0;
  if (fill == 0) return bits;
  const at::ScalarType type = image.scalar_type();
  if (at::isIntegralType(type, false)) {
    return fill < 0 ? static_cast<int64_t>(fill) : static_cast<uint64_t>(fill);
  }
  const Tensor value = at::scalar_tensor(fill, at::kDouble).to(type);
  std::memcpy(&bits, value.const_data_ptr(), image.element_size());
  return bits;
}

bool takes_grid(const SamplerOptions& options) {
  return options.rule.source == Source::Grid || options.rule.source == Source::Pixels;
}

// Whether a grid has too few long axes to be shaped like an image.
bool is_point_list(const Tensor& grid) {
  constexpr int64_t kShortestSide = 16;
  const auto points = grid.sizes().slice(1, grid.dim() - 2);
  const auto is_side = [](int64_t length) { return length >= kShortestSide; };
  return std::count_if(points.begin(), points.end(), is_side) < std::min<int64_t>(grid.size(-1), 2);
}

// Holds on to the tensors of a job, some of which may be copies.
struct SamplingJob {
  Tensor coords, values;
  Sampling job;

  SamplingJob(const SamplerOptions& options, const Tensor& image, const Tensor& given_coords,
              const Tensor& given_values, double fill)
      : coords(given_coords), values(given_values), job{} {
    job.rule = options.rule;
    job.rank = image.dim() - 2;
    job.image = view_of(image);
    const bool is_grid = takes_grid(options);
    job.is_point_list = is_grid && is_point_list(coords);
    job.coords = is_grid ? merged_view_of(coords, coords.dim() - 1, kMaxRank) : view_of(coords);
    std::copy_n((is_grid ? job.coords : view_of(values)).size, kMaxRank, job.out_size);
    job.values = merged_view_of(values, 1, 1);
    job.fill = fill;
    // OpenCV's matrices are float64, and like it we blend photos in float32 all the same.
    const bool is_photo =
        (image.element_size() == 1 || image.is_floating_point()) &&
        options.rule.filter != Filter::Nearest &&
        (options.rule.matrix_in_pixels || options.rule.source == Source::Projective);
    job.double_precision = image.scalar_type() == at::kDouble ||
                           options.rule.filter == Filter::Label ||
                           (coords.scalar_type() == at::kDouble && !is_photo) ||
                           job.image.plane_reach() > INT32_MAX || job.image.pixels() > INT32_MAX;
    // Past this length, float32 cannot tell a pixel's centre from its edge.
    constexpr int64_t kLongestAxis = 1 << 22;
    for (int a = 0; a < kMaxRank; ++a) {
      job.double_precision |= job.image.size[a] > kLongestAxis;
      job.double_precision |= !is_grid && job.out_size[a] > kLongestAxis;
    }
  }
};

// The nearest filter is flat between its steps.
bool is_zero_derivative(const SamplerOptions& options) {
  return options.rule.filter == Filter::Nearest && options.rule.is_differentiated();
}

// cuDNN has no higher derivatives, so those are always native.
bool uses_cudnn(const SamplerOptions& options) {
  return options.backend == Backend::Cudnn && !options.rule.is_differentiated();
}

void run_sampler(Sampling job, const Tensor& input, const Fill& fill, Device& device) {
  const Kernels& kernels = device.kernels();
  const Filter filter = job.rule.filter;
  const auto run = job.rule.antialias          ? kernels.sample_antialiased
                   : filter == Filter::Nearest ? kernels.sample_nearest
                   : filter == Filter::Label   ? kernels.sample_labels
                                               : kernels.sample;
  const auto bits = [&](double value) {
    return filter == Filter::Nearest || filter == Filter::Label ? fill_bits(value, input) : 0;
  };
  const c10::ArrayRef<double> values = fill.of_channels;
  job.fill_bits = bits(fill.value);
  if (values.empty()) return run(job, device);
  const auto fits_float32 = [](double value) { return std::abs(value) <= FLT_MAX; };
  if (values.size() > kMostColours || !std::all_of(values.begin(), values.end(), fits_float32)) {
    for (size_t c = 0; c < values.size(); ++c)
      run(only_channel(job, c, values[c], bits(values[c])), device);
    return;
  }
  job.has_colour = true, job.fill = 1;
  for (size_t c = 0; c < values.size(); ++c)
    job.colour[c] = values[c], job.colour_bits[c] = bits(values[c]);
  run(job, device);
}

Tensor sample_kernel(const Tensor& input, const Tensor& coords, at::OptionalSymIntArrayRef size,
                     c10::IntArrayRef encoded, double one_fill,
                     std::optional<c10::ArrayRef<double>> fills) {
  const auto options = SamplerOptions::decode(encoded);
  const Fill fill(one_fill, fills.value_or(c10::ArrayRef<double>()));
  const Shape shape = check_sample(options, input, coords, size.value_or(SymIntArrayRef()), fill);
  Tensor out = allocate_like(input, shape, options.channels_last);
  if (!has_data(out)) return out;
  if (is_zero_derivative(options)) return out.zero_();
  if (uses_cudnn(options)) {
    // NaN stands for a fill for each channel, so that cuDNN's check refuses it.
    double other_than_zero = one_fill;  // which cuDNN refuses
    for (const double value : fill.of_channels) {
      if (value != 0) other_than_zero = value;
    }
    cudnn::sample(input, coords, options.rule, other_than_zero, out);
    return out;
  }
  Device device(input);
  run_sampler(SamplingJob(options, input, coords, out, one_fill).job, input, fill, device);
  return out;
}

// The image's batch and channels are not arguments, so that a shard of the tensors is a valid call.
Tensor scatter_kernel(const Tensor& grad, const Tensor& coords, SymIntArrayRef size,
                      c10::IntArrayRef encoded, bool single_image) {
  const auto options = SamplerOptions::decode(encoded);
  const Shape input_shape = shape_of(single_image ? 1 : grad.sym_size(0), grad.sym_size(1), size);
  check_gradient(options, grad, input_shape, coords);
  Tensor out = allocate_like(grad, input_shape, options.channels_last);
  if (!has_data(out)) return out;
  if (!has_data(grad) || is_zero_derivative(options)) return out.zero_();
  if (uses_cudnn(options)) {
    return out.copy_(cudnn::sample_backward(grad, out.zero_(), coords, options.rule).input);
  }
  Device device(grad);
  const auto run =
      options.rule.antialias ? device.kernels().scatter_antialiased : device.kernels().scatter;
  run(SamplingJob(options, out, coords, grad, 0).job, device);
  return out;
}

View coords_gradient_view(const SamplerOptions& options, Tensor& gradient) {
  return merged_view_of(gradient, takes_grid(options) ? gradient.dim() - 1 : 1, 1);
}

Tensor coords_gradient_kernel(const Tensor& grad, const Tensor& input, const Tensor& coords,
                              c10::IntArrayRef encoded, double fill) {
  const auto options = SamplerOptions::decode(encoded);
  check_coords_gradient(options, grad, input, coords);
  Tensor out = allocate_like(coords, coords.sym_sizes());
  if (!has_data(out)) return out;
  if (!has_data(grad) || options.rule.filter == Filter::Nearest) return out.zero_();
  if (uses_cudnn(options)) {
    return out.copy_(cudnn::sample_backward(grad, input, coords, options.rule).grid);
  }
  Device device(grad);
  device.kernels().coords_gradient(SamplingJob(options, input, coords, grad, fill).job,
                                   coords_gradient_view(options, out), device);
  return out;
}

using Gradients = std::tuple<Tensor, Tensor>;

Gradients backward_kernel(const Tensor& grad, const Tensor& input, const Tensor& coords,
                          c10::IntArrayRef encoded, double fill) {
  const auto options = SamplerOptions::decode(encoded);
  check_coords_gradient(options, grad, input, coords);
  Tensor of_input = allocate_like(grad, input.sym_sizes(), options.channels_last);
  Tensor of_coords = allocate_like(coords, coords.sym_sizes());
  if (grad.is_meta()) return {of_input, of_coords};
  if (!has_data(grad) || is_zero_derivative(options)) return {of_input.zero_(), of_coords.zero_()};
  if (uses_cudnn(options)) {
    const auto both = cudnn::sample_backward(grad, input, coords, options.rule);
    return {of_input.copy_(both.input), of_coords.copy_(both.grid)};
  }
  Device device(grad);
  const SamplingGradients gradients{view_of(of_input), coords_gradient_view(options, of_coords)};
  SamplingJob call(options, input, coords, grad, fill);
  // The gradient is dense, so its offsets may be larger than the image's.
  call.job.double_precision |= gradients.image.plane_reach() > INT32_MAX;
  device.kernels().sample_backward(call.job, gradients, device);
  return {of_input, of_coords};
}

Gradients backward_in_two_steps(const Tensor& grad, const Tensor& input, const Tensor& coords,
                                c10::IntArrayRef encoded, double fill) {
  const auto options = SamplerOptions::decode(encoded);
  return {scatter(grad, coords, input.sym_sizes(), options),
          coords_gradient(grad, input, coords, options, fill)};
}

Gradients backward_at_once(const Tensor& grad, const Tensor& input, const Tensor& coords,
                           c10::IntArrayRef encoded, double fill) {
  return sample_backward(grad, input, coords, SamplerOptions::decode(encoded), fill);
}

}  // namespace

SamplerOptions SamplerOptions::decode(c10::IntArrayRef encoded) {
  constexpr int kHighestOrder = 1 << 20;
  const auto order = [&](size_t i) { return decode_option(encoded, i, kHighestOrder); };
  const SamplerOptions options{{decode_option(encoded, 0, Source::Projective),
                                decode_option(encoded, 1, Filter::Spline),
                                decode_option(encoded, 2, Padding::Circular),
                                decode_option(encoded, 3, true),
                                {order(6), order(7), order(8)},
                                decode_option(encoded, 9, true),
                                decode_option(encoded, 10, true),
                                decode_option(encoded, 11, kWidestMargin),
                                {order(12), order(13), order(14)}},
                               decode_option(encoded, 4, true),
                               decode_option(encoded, 5, Backend::Cudnn)};
  const SamplingRule& rule = options.rule;
  const bool may_widen =
      rule.source != Source::Grid && rule.source != Source::Flow && rule.margin == 0;
  TORCH_CHECK(rule.filter >= Filter::Nearest && (may_widen || !rule.antialias) &&
                  (rule.margin == 0 || rule.padding <= Padding::Border),
              "torch_phi: these options do not go together: ", encoded);
  if (!rule.antialias) return options;
  TORCH_CHECK_VALUE(rule.filter == Filter::Linear || rule.filter == Filter::Cubic,
                    options.op_name(), ": antialias=True needs mode 'bilinear' or 'bicubic'");
  for (int a = 0; a < kMaxRank; ++a) {
    TORCH_CHECK_NOT_IMPLEMENTED(rule.order[a] + rule.width_order[a] <= 2,
                                "an antialiased warp has only two derivatives in its matrix");
  }
  return options;
}

Tensor sample(const Tensor& input, const Tensor& coords, SymIntArrayRef size,
              const SamplerOptions& options, const Fill& fill) {
  return dispatch<sample_kernel>("phi::_sample", input, coords, unless_empty(size),
                                 options.encode(), fill.value, unless_empty(fill.of_channels));
}

Tensor scatter(const Tensor& grad, const Tensor& coords, SymIntArrayRef input_shape,
               const SamplerOptions& options) {
  return dispatch<scatter_kernel>("phi::_scatter", grad, coords, input_shape.slice(2),
                                  options.encode(), TORCH_GUARD_OR_FALSE(input_shape[0].sym_eq(1)));
}

Tensor coords_gradient(const Tensor& grad, const Tensor& input, const Tensor& coords,
                       const SamplerOptions& options, double fill) {
  return dispatch<coords_gradient_kernel>("phi::_coords_gradient", grad, input, coords,
                                          options.encode(), fill);
}

Gradients sample_backward(const Tensor& grad, const Tensor& input, const Tensor& coords,
                          const SamplerOptions& options, double fill) {
  return dispatch<backward_kernel>("phi::_sample_backward", grad, input, coords, options.encode(),
                                   fill);
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  define_kernel<backward_kernel>(library,
                                 "_sample_backward(Tensor grad, Tensor input, Tensor coords, "
                                 "int[] options, float fill) -> (Tensor, Tensor)");
  register_composed_form<backward_at_once, backward_in_two_steps>(library, "_sample_backward");
  define_kernel<sample_kernel>(
      library,
      "_sample(Tensor input, Tensor coords, SymInt[]? size, int[] options, float fill, "
      "float[]? fills=None) -> Tensor");
  define_kernel<scatter_kernel>(library,
                                "_scatter(Tensor grad, Tensor coords, SymInt[] size, int[] "
                                "options, bool single_image) -> Tensor");
  define_kernel<coords_gradient_kernel>(library,
                                        "_coords_gradient(Tensor grad, Tensor input, Tensor "
                                        "coords, int[] options, float fill) -> Tensor");
}

}  // namespace torch_phi
