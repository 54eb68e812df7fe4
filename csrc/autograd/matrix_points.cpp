#include "autograd/matrix_points.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

namespace torch_phi {
namespace {

using at::Tensor;

// Where the normalised range lies on each axis, x first, as in Extent.
struct Frame {
  Tensor radius, centre;

  Frame(c10::SymIntArrayRef size, int margin, bool align_corners,
        const at::TensorOptions& options) {
    std::vector<Tensor> lengths;
    for (size_t a = size.size(); a-- > 0;)
      lengths.push_back(at::full({}, size[a] - 2 * margin, options));
    const Tensor half = at::stack(lengths) / 2;
    centre = half - 0.5;
    radius = align_corners ? centre : half;
  }
};

// From [N, rows, rank + 1] that takes pixels, to one that takes normalised coordinates.
Tensor from_normalised(const Tensor& matrix, const Frame& frame) {
  const Tensor linear = matrix.slice(2, 0, -1);
  const Tensor origin = matrix.slice(2, -1) + (linear * frame.centre).sum(2, true);
  return at::cat({linear * frame.radius, origin}, 2);
}

}  // namespace

Tensor differentiable_coords(const Tensor& given, at::ScalarType image_type,
                             c10::SymIntArrayRef image_size, c10::SymIntArrayRef size,
                             SamplingRule& rule) {
  const int64_t rank = size.size();
  const bool is_double = image_type == at::kDouble || given.scalar_type() == at::kDouble;
  const bool in_pixels = std::exchange(rule.matrix_in_pixels, false);
  const bool aligned = rule.align_corners && !in_pixels,
             divides = rule.source == Source::Projective;
  Tensor matrix = given.to(is_double ? at::kDouble : at::kFloat);
  const Frame image(image_size, rule.margin, aligned, matrix.options());
  const Frame out(size, 0, aligned, matrix.options());

  // These two map the output's normalised coordinates to the image's pixels.
  if (in_pixels) matrix = from_normalised(matrix, out);
  const Tensor divisor =
      divides ? matrix.narrow(1, rank, 1) : at::eye(rank + 1, matrix.options()).narrow(0, rank, 1);
  const Tensor shift = image.centre.unsqueeze(1) * divisor, radius = image.radius.unsqueeze(1);
  Tensor rows = matrix.narrow(1, 0, rank);
  if (!in_pixels) rows = rows * radius + shift;
  if (!divides && !rule.antialias && !rule.align_corners) return (rows - shift) / radius;

  rule.source = Source::Pixels;
  Tensor points = make_grid(rows, size, aligned, Backend::Auto);
  Tensor finite_points = points, divisors;
  if (divides) {
    // A point on the horizon must not send NaN back to the matrix.
    const Tensor exact = make_grid(divisor.expand_as(rows), size, aligned, Backend::Auto);
    const Tensor is_defined = exact != 0;
    divisors = at::where(is_defined, exact, 1);
    finite_points = points / divisors;
    points = at::where(is_defined, finite_points, points.detach() / 0);
  }
  if (!rule.antialias) return points;

  // As in footprint_width.
  const Tensor per_pixel = at::where(out.radius > 0, out.radius.reciprocal(), 0);
  const auto slopes_of = [&](Tensor map) {
    map = map.slice(2, 0, -1) * per_pixel;
    for (int64_t a = 0; a < rank; ++a) map = map.unsqueeze(1);
    return map;
  };
  Tensor slopes = slopes_of(rows);
  if (divides)
    slopes = (slopes - finite_points.unsqueeze(-1) * slopes_of(divisor)) / divisors.unsqueeze(-1);
  // The bounds keep the root and its slope finite. Widths below 1 all filter alike.
  const Tensor widths = slopes.square().sum(-1).clamp(0.25, 1e30).sqrt();
  return at::cat({points, widths.expand_as(points)}, -1);
}

}  // namespace torch_phi
