// The prefilter of a cubic B-spline along one axis. Coefficient j of an endless line is
// sqrt(3) * (the sum over i of pole^|i - j| * pixel i).
#pragma once

#include "core/lanes.h"
#include "kernels/view.h"

namespace torch_phi {

// Both views are dense and float32 or float64. The lines run along y, and lie side by side along x
// and z.
struct SplineLines {
  View input, output;
  Padding padding;  // reflection or circular
  bool align_corners;
  bool transposed;
};

namespace PHI_TARGET {

constexpr double kSplineGain = 1.7320508075688772, kSplinePole = kSplineGain - 2;

// Pixels further away than this are lost in the rounding.
template <class Real>
constexpr int kSplineReach = std::is_same_v<Real, float> ? 13 : 28;

// The pixel that a line, extended by its padding, has at i.
PHI_INLINE int64_t extended_pixel(const SplineLines& job, int64_t i) {
  const int64_t length = job.input.size[1];
  if (i >= 0 && i < length) return i;
  const int64_t mirrored = larger<int64_t>(2 * (length - job.align_corners), 1);
  const int64_t period = job.padding == Padding::Circular ? length : mirrored;
  i = (i % period + period) % period;
  return i < length ? i : period - i - !job.align_corners;
}

// The filter is its own transpose, except with mirrors on the outer pixels, which occur half as
// often as the rest. There the transpose multiplies pixel i by this first, and divides afterwards.
PHI_INLINE int transposing_factor(const SplineLines& job, int64_t i) {
  const bool is_uneven = job.transposed && job.align_corners && job.padding == Padding::Reflection;
  return is_uneven && (i == 0 || i == job.input.size[1] - 1) ? 2 : 1;
}

}  // namespace PHI_TARGET
}  // namespace torch_phi
