// The commonest sampler, linear with any of torch's paddings, has a plan with no special cases.
//
// Linear weights fall to zero a pixel away. With the two taps moved inside the image, that is
// already zeros padding, and border and reflection only move the position first.
#pragma once

#include "core/boundaries.h"
#include "cpu/sampling/points.h"

namespace torch_phi::PHI_TARGET {

// Whether a run of taps fits in the image, and there takes the filter's own weights.
inline bool has_plain_interior(const Sampling& job) {
  for (int a = 0; a < job.rank; ++a) {
    if (job.rule.order[a] > 0 || job.image.size[a] < job.rule.taps()) return false;
  }
  return true;
}

inline bool has_linear_taps(const Sampling& job) {
  return job.rule.filter == Filter::Linear && job.fill == 0 && has_plain_interior(job) &&
         job.rule.padding != Padding::Circular;
}

template <class V>
struct LinearTaps {
  OffsetOf<V> offset;  // of the first tap
  V weight[2];
  V slope[2];  // by the position: 0, 1 or -1
  V gain;      // d position / d coordinate

  // For a position in pixels that is known to lie between two centres. Leaves the slopes zero.
  static PHI_INLINE LinearTaps inside(V position, const ImageAxis<RealOf<V>>& axis) {
    LinearTaps taps{};
    const V first = Arithmetic<V>::floor(position);
    taps.offset = axis.offset(first);
    filter_weights(position - first, 0, taps.weight);
    return taps;
  }

  LinearTaps() = default;
  PHI_INLINE LinearTaps(V coordinate, const ImageAxis<RealOf<V>>& axis, Padding padding) {
    V position = axis.position(coordinate);
    gain = splat<V>(axis.gain);
    const bool is_moved = padding != Padding::Constant;
    if (is_moved) bound_position<2>(position, gain, axis, padding);
    const V first = Arithmetic<V>::floor(clamp(position, 0, axis.last - 1));
    offset = axis.offset(first);
    const V t = position - first;
    weight[0] = is_moved ? 1 - t : larger(smaller(1 - t, 1 + t), V{});
    weight[1] = is_moved ? t : larger(smaller(t, 2 - t), V{});
    const V cell = Arithmetic<V>::floor(t), one = splat<V>(1);
    slope[0] = cell == 0 ? -one : cell == -1 ? one : V{};
    slope[1] = cell == 0 ? one : cell == 1 ? -one : V{};
  }
};

// Adds the gradient of a tile's coordinates through some channels, of which `upstream` has a row of
// kTile each. Returns whether a NaN turned up, which may come from a tap that has no weight.
template <class Real>
bool add_linear_gradients(const Sampling& job, const Geometry<Real>& geometry,
                          const Points<Real>& points, const void* image, int channels,
                          const Real* upstream, Points<Real>& gradient);

}  // namespace torch_phi::PHI_TARGET
