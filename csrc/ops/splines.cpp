#include "ops/splines.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/eye.h>

#include "ops/devices.h"
#include "ops/outputs.h"

namespace torch_phi {
namespace {

using at::Tensor;

// A dense tensor, with `dim` along y.
View lines_of(const Tensor& tensor, int64_t dim) {
  const int64_t inner = tensor.stride(dim), length = tensor.size(dim);
  return {tensor.data_ptr(),
          tensor.scalar_type(),
          int(tensor.element_size()),
          1,
          0,
          1,
          0,
          {inner, length, tensor.numel() / (inner * length)},
          {1, inner, inner * length}};
}

Tensor filter_kernel(const Tensor& image, int64_t padding, bool align_corners, bool transposed) {
  const at::ScalarType type = image.scalar_type();
  TORCH_CHECK(image.dim() >= 3 && (type == at::kFloat || type == at::kDouble) &&
                  (padding == int(Padding::Reflection) || padding == int(Padding::Circular)),
              "torch_phi: the spline's prefilter takes float32 or float64 images, with reflection ",
              "or circular padding");
  const bool channels_last = is_channels_last(image);
  const auto another = [&] { return allocate_like(image, image.sym_sizes(), channels_last); };
  if (!has_data(image)) return another();
  Tensor current = has_dense_strides(image, channels_last) ? image : another().copy_(image), spare;
  Device device(image);
  for (int64_t dim = 2; dim < image.dim(); ++dim) {
    if (image.size(dim) == 1) continue;
    Tensor next = spare.defined() && !spare.is_same(image) ? spare : another();
    device.kernels().spline_filter({lines_of(current, dim), lines_of(next, dim),
                                    static_cast<Padding>(padding), align_corners, transposed},
                                   device);
    spare = std::exchange(current, next);
  }
  return current.is_same(image) ? another().copy_(image) : current;
}

// The image, extended on each side by its padding.
Tensor extended(const Tensor& image, int margin, Padding padding, const Fill& fill) {
  const int64_t rank = image.dim() - 2;
  Shape size;
  for (const c10::SymInt& length : image.sym_sizes().slice(2)) size.push_back(length + 2 * margin);
  const Tensor identity = at::eye(rank + 1, image.options().dtype(at::kFloat));
  const Tensor shift = identity.narrow(0, 0, rank) - margin * identity[rank];
  SamplerOptions options{{Source::Affine, Filter::Nearest, padding, false, {}},
                         is_channels_last(image),
                         Backend::Auto};
  options.rule.matrix_in_pixels = true;
  return sample(image, shift.unsqueeze(0), size, options, fill);
}

}  // namespace

SplineCoefficients spline_coefficients(const char* op, const Tensor& image, SamplingRule rule,
                                       const Fill& fill) {
  check_blendable(op, image);
  check_fill(op, fill, image);
  check_image_shape(op, image.sym_sizes());
  const auto is_finite = [](double value) { return std::isfinite(value); };
  TORCH_CHECK_VALUE(is_finite(fill.value) &&
                        std::all_of(fill.of_channels.begin(), fill.of_channels.end(), is_finite),
                    op, ": mode 'bspline' needs a finite fill, since the spline passes through it");
  const bool is_double = image.scalar_type() == at::kDouble;
  const Tensor wide = image.to(is_double ? at::kDouble : at::kFloat);
  if (rule.padding > Padding::Border) {
    return {spline_filter(wide, int(rule.padding), rule.align_corners, false), 0};
  }
  // Outside the image, coefficients come nearer to the padding by a factor of 3.7 with each step.
  const int margin = is_double ? 20 : 12;
  const Tensor padded = extended(wide, margin, rule.padding, fill);
  return {spline_filter(padded, int(Padding::Reflection), false, false), margin};
}

Tensor rounded_to(const Tensor& values, at::ScalarType type) {
  if (is_floating(type)) return values.to(type);
  const int bits = 8 * at::elementSize(type),
            lowest = at::isSignedType(type) ? -(1 << (bits - 1)) : 0;
  return values.clamp(lowest, lowest + (1 << bits) - 1).round_().to(type);
}

Tensor spline_filter(const Tensor& image, int64_t padding, bool align_corners, bool transposed) {
  return dispatch<filter_kernel>("phi::_spline_filter", image, padding, align_corners, transposed);
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  define_kernel<filter_kernel>(
      library,
      "_spline_filter(Tensor image, int padding, bool align_corners, bool transposed) -> Tensor");
}

}  // namespace torch_phi
