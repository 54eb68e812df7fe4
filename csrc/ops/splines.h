// From an image to the coefficients of the cubic B-spline through its pixels.
#pragma once

#include "ops/sampler.h"

namespace torch_phi {

// They are float32 or float64. Past `margin` further ones on each side, they follow the padding.
struct SplineCoefficients {
  at::Tensor values;
  int margin;
};

// Of the rule, only the padding and its mirrors matter.
SplineCoefficients spline_coefficients(const char* op, const at::Tensor& image, SamplingRule rule,
                                       const Fill& fill);

// Rounds a result to an image's type. Integers saturate.
at::Tensor rounded_to(const at::Tensor& values, at::ScalarType type);

// The inner operator, which is linear. `padding` is reflection or circular.
at::Tensor spline_filter(const at::Tensor& image, int64_t padding, bool align_corners,
                         bool transposed);

}  // namespace torch_phi
