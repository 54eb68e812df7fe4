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

const char* coords_name(Source source) {
  return source == Source::Affine       ? "theta"
         : source == Source::Projective ? "matrix"
         : source == Source::Flow       ? "flow"
                                        : "grid";
}

// The spatial shape of the result, from coordinates that are checked against the image's rank.
SymIntArrayRef points_shape(const SamplerOptions& options, int64_t rank, const Tensor& coords,
                            SymIntArrayRef size) {
  const char* op = options.op_name();
  const SymIntArrayRef shape = coords.sym_sizes();
  const int64_t dims = coords.dim();
  if (options.rule.has_matrix()) {
    const int64_t rows = rank + (options.rule.source == Source::Projective);
    TORCH_CHECK_VALUE(dims == 3 && shape[1] == rows && shape[2] == rank + 1, op, ": for ", rank,
                      " spatial axes ", coords_name(options.rule.source), " must have shape [N, ",
                      rows, ", ", rank + 1, "], but got ", shape);
    TORCH_CHECK_VALUE(static_cast<int64_t>(size.size()) == rank, op, ": size must have one entry ",
                      "for each of input's ", rank, " spatial axes, but got ", size);
    return size;
  }
  if (options.rule.source == Source::Flow) {
    TORCH_CHECK(dims == rank + 2 && shape[1] == rank, op, ": for ", rank,
                " spatial axes flow must have shape [N, ", rank, ", *size], with ", rank,
                " sizes, but got ", shape);
    return shape.slice(2);
  }
  const int64_t entries = options.rule.antialias ? 2 * rank : rank;
  TORCH_CHECK(dims >= 2 && shape.back() == entries, op, ": for ", rank,
              " spatial axes grid must have shape [N, ..., ", entries, "], but got ", shape);
  return shape.slice(1, dims - 2);
}

// Checks the image's shape against the coordinates, and returns the shape of the samples.
Shape samples_shape(const SamplerOptions& options, SymIntArrayRef image, const Tensor& coords,
                    SymIntArrayRef size) {
  const char *op = options.op_name(), *name = coords_name(options.rule.source);
  const int64_t rank = static_cast<int64_t>(image.size()) - 2;
  check_image_shape(op, image);
  for (const c10::SymInt& length : image.slice(2)) {
    TORCH_SYM_CHECK(length.sym_gt(2 * options.rule.margin), op, ": the margin leaves no image");
  }
  check_floating(op, name, coords);
  const SymIntArrayRef points = points_shape(options, rank, coords, size);
  const c10::SymInt& batch = coords.sym_sizes()[0];
  if (TORCH_GUARD_OR_FALSE(image[0].sym_eq(1))) return shape_of(batch, image[1], points);
  if (!TORCH_GUARD_OR_FALSE(batch.sym_eq(1))) {
    TORCH_SYM_CHECK(batch.sym_eq(image[0]), op, ": input and ", name,
                    " must have the same batch size, or one of them 1, but got ", image[0], " and ",
                    batch);
  }
  return shape_of(image[0], image[1], points);
}

void check_gradient(const SamplerOptions& options, const Tensor& grad, SymIntArrayRef image,
                    const Tensor& coords) {
  const char* op = options.op_name();
  check_floating(op, "grad", grad);
  TORCH_CHECK(options.rule.filter != Filter::Label, op, ": labels have no gradient");
  check_same_device(op, coords_name(options.rule.source), coords, grad);
  TORCH_CHECK(grad.dim() >= 2, op, ": grad must have at least 2 axes, but got ", grad.sym_sizes());
  const Shape expected = samples_shape(options, image, coords, grad.sym_sizes().slice(2));
  TORCH_CHECK(grad.sym_sizes() == SymIntArrayRef(expected), op, ": grad must have shape ",
              SymIntArrayRef(expected), ", but got ", grad.sym_sizes());
}

// A rounded or saturated fill would pass for a real pixel, such as class 0 of a label map.
void check_fill_value(const char* op, double fill, at::ScalarType type) {
  if (fill == 0 || !at::isIntegralType(type, /*includeBool=*/true)) return;
  const bool is_signed = at::isSignedType(type);
  const int bits = type == at::kBool ? 1 : 8 * at::elementSize(type) - is_signed;
  const uint64_t highest = UINT64_MAX >> (64 - bits);
  const double limit = std::ldexp(1, bits), lowest = is_signed ? -limit : 0;
  TORCH_CHECK_VALUE(fill == std::floor(fill) && fill >= lowest && fill < limit, op,
                    ": fill must be a whole number from ", static_cast<int64_t>(lowest), " to ",
                    highest, " for an input of type ", type, ", but got ", fill);
}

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

void check_image_type(const SamplerOptions& options, const Tensor& input) {
  const char* op = options.op_name();
  if (options.rule.filter == Filter::Label) {
    check_labels(op, input);
  } else if (options.rule.filter != Filter::Nearest || input.is_complex()) {
    check_blendable(op, input);
  }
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

void check_coords_gradient(const SamplerOptions& options, const Tensor& grad, const Tensor& input,
                           const Tensor& coords) {
  check_gradient(options, grad, input.sym_sizes(), coords);
  const SamplingRule& rule = options.rule;
  TORCH_CHECK(!rule.antialias && !rule.matrix_in_pixels && rule.source != Source::Projective,
              options.op_name(), ": no kernel differentiates these coordinates");
  check_same_device(options.op_name(), "grad", grad, input);
  TORCH_CHECK(grad.scalar_type() == input.scalar_type(), options.op_name(),
              ": grad must have input's type, ", input.scalar_type(), ", but got ",
              grad.scalar_type());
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

void check_image_shape(const char* op, SymIntArrayRef image) {
  TORCH_CHECK(image.size() >= 3 && image.size() <= kMaxRank + 2, op,
              ": input must have shape [N, C, *size] with 1 to 3 spatial axes, but got ", image);
  for (const c10::SymInt& length : image.slice(2)) {
    TORCH_SYM_CHECK(length.sym_gt(0), op,
                    ": input's spatial axes must not be empty, but got shape ", image);
  }
}

void check_fill(const char* op, const Fill& fill, const Tensor& image) {
  const int64_t count = fill.of_channels.size();
  TORCH_CHECK_VALUE(count == 0 || (image.dim() > 1 && image.sym_size(1) == count), op,
                    ": fill must be one value, or one for each channel of input, whose shape is ",
                    image.sym_sizes(), ", but got ", count);
  check_fill_value(op, fill.value, image.scalar_type());
  for (const double value : fill.of_channels) check_fill_value(op, value, image.scalar_type());
}

Shape check_sample(const SamplerOptions& options, const Tensor& input, const Tensor& coords,
                   SymIntArrayRef size, const Fill& fill) {
  check_image_type(options, input);
  const Shape shape = samples_shape(options, input.sym_sizes(), coords, size);
  check_fill(options.op_name(), fill, input);
  check_same_device(options.op_name(), coords_name(options.rule.source), coords, input);
  return shape;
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
