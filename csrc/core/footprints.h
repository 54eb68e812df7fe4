// The antialiasing filter of a warp. A point has a centre and a width along each axis of the image,
// and its weights are the linear or cubic filter, stretched by that width and scaled to sum to one.
#pragma once

#include "core/boundaries.h"
#include "core/jets.h"

namespace torch_phi::PHI_TARGET {

// Up to this width, which a rotation reaches by rounding, nothing is widened.
constexpr double kPlainWidth = 1.0001;

// How far along axis d of the image an output pixel reaches: the length of that row of the map's
// Jacobian. `position` is the point's, and `divisor` is ignored for an affine map.
template <class L, class Real>
PHI_INLINE L footprint_width(const Geometry<Real>& geometry, const PixelMap<Real>& map,
                             const PixelMap<Real>& divisor_map, int d, L position, L divisor) {
  const bool divides = geometry.rule.source == Source::Projective;
  L squares{};
  PHI_UNROLL
  for (int a = 0; a < kMaxRank; ++a) {
    L slope = splat<L>(map.step[a]);
    if (divides) slope = (slope - (position - geometry.shift[d]) * divisor_map.step[a]) / divisor;
    squares += slope * slope;
  }
  return Arithmetic<L>::square_root(squares);
}

// Near a horizon, or for a vast matrix, a footprint could be of any size. These bound a call's
// work.
template <class Real>
struct FootprintLimit {
  static constexpr Real kWidest = 1 << 18;
  Real area;   // the product of a point's widths
  Real width;  // no axis is cut to less

  // Unless the padding repeats the image, few of the points with a wide footprint can reach it.
  FootprintLimit(Padding padding, int rank, double image_pixels, double points)
      : area(clamp(16 * image_pixels / points, padding <= Padding::Border ? 16384 : 1024, 1 << 28)),
        width(smaller<Real>(std::pow(area, 1.0 / rank), kWidest)) {}
};

// Where a point's taps lie along one axis.
template <class L>
struct WideSpan {
  L centre, width;
  L centre_gain, width_gain;  // 0 where they were moved or cut, and otherwise 1
  L first, count;             // of the taps, which may lie outside
};

template <class L>
PHI_INLINE void find_spans(const Geometry<RealOf<L>>& geometry, int rank,
                           const FootprintLimit<RealOf<L>>& limit, const L* position,
                           const L* width, WideSpan<L>* spans) {
  using Real = RealOf<L>;
  const L one = splat<L>(1);
  const Padding padding = geometry.rule.padding;
  const Real radius = geometry.rule.taps() / 2;
  L area = one, zero_or_nan{};
  for (int a = 0; a < rank; ++a) {
    const Real widest = clamp(2 * geometry.image[a].size, limit.width, limit.kWidest);
    spans[a].width = width[a] > Real(kPlainWidth) ? smaller(width[a], splat<L>(widest)) : one;
    area *= spans[a].width;
    zero_or_nan += position[a] * L{};
  }
  for (int a = 0; a < rank; ++a) {
    WideSpan<L>& span = spans[a];
    const ImageAxis<Real>& axis = geometry.image[a];
    if (!Arithmetic<L>::all(area <= limit.area)) {
      const L allowed = larger(span.width * (limit.area / area), splat<L>(limit.width));
      span.width = smaller(span.width, allowed);
    }
    span.centre = position[a];
    span.centre_gain = zero_or_nan == L{} ? one : L{};
    if (padding <= Padding::Border) {
      // Clear of the image, any filter gives the same.
      const L distance = larger(-span.centre, span.centre - axis.last);
      span.width = distance <= radius * span.width ? span.width : one;
      span.centre = distance <= radius * span.width
                        ? span.centre
                        : clamp(span.centre, -radius - 1, axis.size + radius);
    } else {
      zero_unless_finite(span.centre, span.centre_gain);
      const Real period =
          padding == Padding::Circular ? axis.size : larger<Real>(4 * axis.radius, 1);
      const L turns = Arithmetic<L>::floor(span.centre / period + Real(0.25));
      span.centre = clamp(span.centre - turns * period, -period, period);
    }
    span.width = zero_or_nan == L{} ? span.width : one;
    span.width_gain = ((span.width == width[a]) & (span.width > one)) ? one : L{};
    span.first = Arithmetic<L>::floor(span.centre - radius * span.width) + 1;
    span.count = Arithmetic<L>::floor(span.centre + radius * span.width) + 1 - span.first;
  }
}

// Number is L, or Jet<L> to carry the derivatives in the centre and the width that the rule asks
// for. Along each axis there may be two.
template <class L, class Number = L>
struct WideFilter {
  using Real = RealOf<L>;

  Number centre, inverse_width, sharpness;
  bool is_cubic;
  int order;

  WideFilter() = default;
  PHI_INLINE WideFilter(const WideSpan<L>& span, const SamplingRule& rule, int a)
      : is_cubic(rule.filter == Filter::Cubic), order(rule.order[a] + rule.width_order[a]) {
    const int moves = rule.order[a];
    centre = variable<Number>(span.centre, span.centre_gain, moves > 0, moves > 1);
    const Number width = variable<Number>(span.width, span.width_gain, moves == 0, moves < 2);
    inverse_width = reciprocal(width);
    // Keys' parameter: the sampler's -0.75 at width 1, rising to an antialiased resize's -0.5.
    sharpness = either(span.width < Real(1.25), width - Real(1.75), Number{} - Real(0.5));
  }

  // Before the division by their sum.
  PHI_INLINE Number weight(L pixel) const {
    const Number offset = (centre - pixel) * inverse_width;
    if constexpr (std::is_same_v<Number, L>) {
      if (!is_cubic) return larger(smaller(1 - offset, 1 + offset), L{});
    }
    const Number x = either(value_of(offset) < L{}, Number{} - offset, offset);
    // At the ends, the tap ahead of the centre counts and the one behind does not, as in `locate`.
    const Real reach = is_cubic ? 2 : 1;
    const auto is_tap = (value_of(offset) >= -reach) & (value_of(offset) < reach);
    const Number gap = x - Real(1);
    if (!is_cubic) return either(is_tap, Number{} - gap, Number{});
    const Number near = gap * (((sharpness + Real(2)) * x - Real(1)) * x - Real(1));
    const Number far = gap * sharpness * (gap - Real(1)) * (gap - Real(1));
    return either(is_tap, either(value_of(x) < Real(1), near, far), Number{});
  }

  PHI_INLINE L result(Number scaled_weight) const { return derivative_of(scaled_weight, order); }
};

}  // namespace torch_phi::PHI_TARGET
