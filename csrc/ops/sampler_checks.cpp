// What the sampler's operators refuse, and the shapes of their results.
#include <cmath>

#include "ops/outputs.h"
#include "ops/sampler.h"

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

void check_image_type(const SamplerOptions& options, const Tensor& input) {
  const char* op = options.op_name();
  if (options.rule.filter == Filter::Label) {
    check_labels(op, input);
  } else if (options.rule.filter != Filter::Nearest || input.is_complex()) {
    check_blendable(op, input);
  }
}

}  // namespace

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

}  // namespace torch_phi
