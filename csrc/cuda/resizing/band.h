// Which input pixels an output reads along one axis, forward or transposed, without a table.
#pragma once

#include "core/resize_table.h"
#include "cuda/access.h"

namespace torch_phi::PHI_TARGET {

// The first j below `rows` for which reached(j) holds, or `rows`. It must hold for later ones too.
// A right guess takes two trials, and a wrong one few more than bisection.
template <class Index, class Reached>
PHI_DEVICE Index first_row_near(Index guess, Index rows, Reached reached) {
  Index low = 0, high = rows, step = 1;
  while (low < high) {
    const Index trial = smaller(larger(guess, low), high - 1);
    if (reached(trial)) {
      high = trial;
      guess = larger(trial - step, low + (high - low) / 2);
    } else {
      low = trial + 1;
      guess = smaller(trial + step, low + (high - low) / 2);
    }
    step = smaller(2 * step, high - low);
  }
  return low;
}

// Up to this length, float32 guesses the ends of a span to within a pixel.
constexpr int64_t kLongestGuessed = 1 << 21;

template <class Real>
struct Band {
  using Index = OffsetFor<Real>;

  ResizeAxis axis;
  bool transposed;
  // Pixel i's readers begin near row i * slope + lead[0], and end near i * slope + lead[1].
  Real slope, lead[2];

  Band() = default;
  Band(const ResizeAxis& along, bool is_transposed) : axis(along), transposed(is_transposed) {
    const bool is_nearest = axis.filter == ResizeFilter::Nearest;
    const bool is_area = axis.filter == ResizeFilter::Area ||
                         axis.filter == ResizeFilter::Coverage ||
                         axis.filter == ResizeFilter::TwoTapCoverage;
    const double stretch = axis.antialias ? larger(axis.ratio, 1.0) : 1;
    const double reach = is_nearest ? 0.5
                         : is_area  ? (axis.ratio + 1) / 2
                                    : filter_radius(axis.filter) * stretch;
    const double first_position = axis.antialias ? (axis.ratio - 1) / 2
                                  : is_nearest && axis.alignment == Alignment::Origin
                                      ? -0.5
                                      : position_of(axis, 0) + axis.margin;
    const double inverse = axis.ratio > 0 ? 1 / axis.ratio : 0;
    slope = inverse;
    lead[0] = (-reach - first_position) * inverse;
    lead[1] = (reach - first_position) * inverse;
  }

  PHI_DEVICE Index guess(Index i, int side) const {
    const Real row = std::ceil(Real(i) * slope + (side == 0 ? lead[0] : lead[1]));
    return static_cast<Index>(clamp(row, 0, Real(Index(axis.out))));
  }

  // Where output o's span begins (side 0) or ends (side 1).
  PHI_DEVICE Index bound(Index o, int side) const {
    if (!transposed) {
      const auto span = span_of_row<Real>(axis, o);
      return side == 0 ? span.first : span.end();
    }
    return first_row_near<Index>(guess(o, side), axis.out, [&](Index j) {
      const auto span = span_of_row<Real>(axis, j);
      return (side == 0 ? span.end() : span.first + 1) > o + side;
    });
  }

  PHI_DEVICE SpanOf<Index> span(Index o) const {
    if (!transposed) return span_of_row<Real>(axis, o);
    SpanOf<Index> span{};
    PHI_UNROLL_BY(1)
    for (int side = 0; side < 2; ++side) {
      const Index end = bound(o, side);
      span = {side == 0 ? end : span.first, end - span.first};
    }
    return span;
  }
};

inline int64_t longest_span(const ResizeAxis& axis, bool transposed) {
  if (is_copy(axis)) return 1;
  return transposed ? transposed_table_width(axis) : table_width(axis);
}

// A sum as the resizer stores it. uint8 rounds halves up, as fixed point does.
template <class T, bool MayOverflow = true, class Real>
PHI_DEVICE T to_resized(Real sum) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    if (MayOverflow) sum = clamp(sum, 0, 255);
    return __float_as_int(__fadd_rd(sum + Real(0.5), kIntegerCarrier));
  } else {
    return to_element<T>(sum);
  }
}

// What the next pass takes of a sum of T's: uint8 is rounded after every pass.
template <class T, bool MayOverflow = true, class Real>
PHI_DEVICE Real between_passes(Real sum) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    if (MayOverflow) sum = clamp(sum, 0, 255);
    return __fadd_rd(sum + Real(0.5), kIntegerCarrier) - kIntegerCarrier;
  } else {
    return sum;
  }
}

}  // namespace torch_phi::PHI_TARGET
