// From normalised coordinates and affine matrices to positions in pixels.
#pragma once

#include "core/lanes.h"
#include "core/sampling_rule.h"

namespace torch_phi::PHI_TARGET {

// An axis, and where the normalised range [-1, 1] lies on it.
template <class Real>
struct Extent {
  Real size, last, centre;
  Real radius;  // pixels per normalised unit
  Real edge;    // the position of -1, which is also the lower mirror of reflection

  Extent() = default;
  PHI_INLINE Extent(int64_t length, bool align_corners)
      : size(static_cast<Real>(length)),
        last(size - 1),
        centre(last / 2),
        radius(align_corners ? centre : size / 2),
        edge(align_corners ? Real(0) : Real(-0.5)) {}

  // The normalised coordinate of a pixel's centre.
  template <class L>
  PHI_INLINE L normalise(L index) const {
    return radius > 0 ? (index - centre) / radius : L{};
  }
};

// An axis of the image, and how a source's coordinates land on it.
template <class Real>
struct ImageAxis : Extent<Real> {
  Real before, scale, after;  // position = (coordinate + before) * scale + after
  Real gain;                  // d position / d coordinate
  OffsetFor<Real> stride;

  ImageAxis() = default;
  PHI_INLINE ImageAxis(int64_t length, int64_t step, const SamplingRule& rule)
      : Extent<Real>(length, rule.align_corners) {
    this->radius -= rule.margin, this->edge += rule.margin;
    const bool is_grid = rule.source == Source::Grid;
    before = is_grid ? 1 : 0;
    scale = is_grid ? this->radius : 1;
    after = is_grid ? this->edge : rule.has_matrix() ? 0 : rule.margin;
    gain = is_grid || rule.source == Source::Affine ? this->radius : 1;
    stride = length > 1 ? static_cast<OffsetFor<Real>>(step) : 0;
  }

  // For coordinates that are in pixels already: shows the compiler that `position` does nothing.
  PHI_INLINE void count_in_pixels() { before = after = Real(-0.0), scale = 1; }

  // For coordinates that run from 0 to 1 between the outer edges.
  PHI_INLINE void count_across() { scale = gain = this->size, after = Real(-0.5); }

  template <class L>
  PHI_INLINE L position(L coordinate) const {
    return (coordinate + before) * scale + after;
  }

  // Of the pixel at a whole position inside the image. CPUs multiply doubles faster than int64.
  template <class L>
  PHI_INLINE OffsetOf<L> offset(L index) const {
    if constexpr (std::is_same_v<Real, double>) {
      return Arithmetic<L>::to_offset(index * static_cast<Real>(stride));
    } else {
      return Arithmetic<L>::to_offset(index) * stride;
    }
  }
};

template <class Real>
PHI_INLINE ImageAxis<Real> pixel_axis(int64_t length, int64_t step) {
  ImageAxis<Real> axis(length, step,
                       {Source::Pixels, Filter::Linear, Padding::Constant, false, {}});
  axis.count_in_pixels();
  return axis;
}

// The last row of a projective matrix, as an index among the image's axes.
constexpr int kDivisor = kMaxRank;

template <class Real>
struct Geometry {
  SamplingRule rule;
  ImageAxis<Real> image[kMaxRank];
  Extent<Real> out[kMaxRank];
  // What a row of a matrix gives is multiplied by `unit`, and then has `shift` added.
  Real unit[kMaxRank + 1], shift[kMaxRank + 1];
  Real zoom[kMaxRank + 1][kMaxRank];  // that unit, over output pixels per unit along an axis

  Geometry(const SamplingRule& how, const int64_t* size, const int64_t* stride,
           const int64_t* out_size)
      : rule(how) {
    for (int a = 0; a < kMaxRank; ++a) {
      image[a] = {size[a], stride[a], rule};
      out[a] = {out_size[a], rule.align_corners};
    }
    for (int d = 0; d <= kDivisor; ++d) {
      const bool is_normalised = d < kDivisor && !rule.matrix_in_pixels;
      unit[d] = is_normalised ? image[d].radius : 1;
      shift[d] = is_normalised ? image[d].centre : d < kDivisor ? rule.margin : 0;
      for (int a = 0; a < kMaxRank; ++a) {
        zoom[d][a] = rule.matrix_in_pixels ? 1 : out[a].radius > 0 ? unit[d] / out[a].radius : 0;
      }
    }
  }
};

// One row of a matrix, rescaled to map output indices to image pixels. Working in pixels about the
// centres makes the identity exact, which a round trip through [-1, 1] is not.
template <class Real>
struct PixelMap {
  Real step[kMaxRank];
  Real origin;

  PixelMap() = default;
  // theta(a) reads column a of row d. The rows of a projective map leave out their shift.
  template <class Theta>
  PHI_INLINE PixelMap(const Geometry<Real>& geometry, int rank, int d, Theta theta) {
    PHI_UNROLL
    for (int a = 0; a < kMaxRank; ++a) step[a] = a < rank ? theta(a) * geometry.zoom[d][a] : 0;
    const Real shift = geometry.rule.source == Source::Projective ? 0 : geometry.shift[d];
    origin = theta(rank) * geometry.unit[d] + shift;
    if (!geometry.rule.matrix_in_pixels) return;
    PHI_UNROLL
    for (int a = 0; a < kMaxRank; ++a) origin = std::fma(step[a], geometry.out[a].centre, origin);
  }

  // The roundings are spelled out, so that forward and backward put a point on the same side of a
  // tie. `dx`, `dy` and `dz` count from the output's centre.
  template <class L>
  PHI_INLINE L row_start(L dy, Real dz) const {
    const L slice = Arithmetic<L>::multiply_add(splat<L>(step[2]), splat<L>(dz), splat<L>(origin));
    return Arithmetic<L>::multiply_add(splat<L>(step[1]), dy, slice);
  }

  template <class L>
  PHI_INLINE L along_row(L dx, L start) const {
    return Arithmetic<L>::multiply_add(splat<L>(step[0]), dx, start);
  }

  template <class L>
  PHI_INLINE L position(const Extent<Real>* out, L x, Real y, Real z) const {
    return along_row(x - out[0].centre, row_start(splat<L>(y - out[1].centre), z - out[2].centre));
  }
};

}  // namespace torch_phi::PHI_TARGET
