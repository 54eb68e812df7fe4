// Every resize mode is a banded matrix per axis: each output pixel is a weighted sum of a run of
// input pixels. This file defines the rows of that matrix.
//
// A row has a `span`, and a `weight(i)` for each pixel in it. Positions are always float64. Weights
// are worked out in Real, which also sets the width of the indices.
#pragma once

#include "core/filters.h"
#include "core/resize_rule.h"

namespace torch_phi::PHI_TARGET {

// Neither end of a span ever moves backwards from one row to the next.
template <class Index>
struct SpanOf {
  Index first, count;

  PHI_INLINE Index end() const { return first + count; }
};

// (a * b + c) / d, where the product may need twice the bits.
template <class Index>
PHI_INLINE Index scaled(int64_t a, int64_t b, int64_t c, int64_t d) {
  if (sizeof(Index) == 4 || (a | b | c) <= INT32_MAX) return (a * b + c) / d;
  return static_cast<Index>((static_cast<__int128>(a) * b + c) / d);
}

// torch's float32 formulas, on which trained models depend.
PHI_INLINE float nearest_position(const ResizeAxis& axis, float j) {
  return (j + (axis.alignment == Alignment::Centres ? 0.5f : 0)) * static_cast<float>(axis.ratio);
}

template <class Index>
PHI_INLINE Index nearest_pixel(const ResizeAxis& axis, Index j) {
  if (axis.alignment == Alignment::ExactCentres) {
    return axis.in == axis.out ? j : scaled<Index>(2 * int64_t{j} + 1, axis.in, 0, 2 * axis.out);
  }
  const float position = nearest_position(axis, static_cast<float>(j));
  const bool rounds = axis.alignment == Alignment::Corners;
  const auto pixel = static_cast<Index>(rounds ? std::round(position) : position);
  return smaller<Index>(pixel, axis.in - 1);
}

// A kernel works out a span in several places, and needs the same in each. So the compiler may not
// fuse this product with an addition in some of them.
PHI_INLINE double rounded_product(double a, double b) {
#ifdef __CUDA_ARCH__
  return __dmul_rn(a, b);
#else
  return a * b;
#endif
}

// Where the linear and cubic filters put output pixel j.
PHI_INLINE double position_of(const ResizeAxis& axis, double j) {
  const bool centres =
      axis.alignment == Alignment::Centres || axis.alignment == Alignment::ExactCentres;
  return centres ? rounded_product(axis.ratio, j + 0.5) - 0.5 : rounded_product(axis.ratio, j);
}

// Half the width of a filter, before it is stretched.
PHI_INLINE int filter_radius(ResizeFilter filter) {
  return filter == ResizeFilter::Linear ? 1 : filter == ResizeFilter::Lanczos ? 3 : 2;
}

template <class Real>
struct NearestRow {
  using Index = OffsetFor<Real>;
  SpanOf<Index> span;

  PHI_INLINE NearestRow(const ResizeAxis& axis, Index j) : span{nearest_pixel(axis, j), 1} {}
  PHI_INLINE Real weight(Index) const { return 1; }
};

// Taps outside the input are folded onto its first or last pixel.
template <class Real, int K>
struct InterpolatingRow {
  using Index = OffsetFor<Real>;
  SpanOf<Index> span;
  Index start, last;
  Real filter[K];

  PHI_INLINE InterpolatingRow(const ResizeAxis& axis, Index j) : last(axis.in - 1) {
    const double position = K == 2 ? clamp(position_of(axis, j), 0, last)
                                   : clamp(position_of(axis, j) + axis.margin, -1, last + 1);
    const double cell = std::floor(position);
    filter_weights(static_cast<Real>(position - cell), 0, filter,
                   axis.filter == ResizeFilter::Spline);
    start = static_cast<Index>(cell) - kLeadingTaps<K>;
    span = {pixel(0), pixel(K - 1) - pixel(0) + 1};
  }

  PHI_INLINE Index pixel(int k) const { return smaller(larger<Index>(start + k, 0), last); }

  PHI_INLINE Real weight(Index i) const {
    Real sum = 0;
    PHI_UNROLL
    for (int k = 0; k < K; ++k) sum += pixel(k) == i ? filter[k] : 0;
    return sum;
  }
};

// Pillow's filters: stretched when shrinking, and cut off at the edges. Unlike the other rows',
// these weights must still be divided by their sum.
template <class Real>
struct AntialiasedRow {
  using Index = OffsetFor<Real>;
  SpanOf<Index> span;
  ResizeFilter filter;
  Real stretch, first_offset;  // of the first pixel from the filter's centre

  PHI_INLINE AntialiasedRow(const ResizeAxis& axis, Index j) : filter(axis.filter) {
    const double wide = larger(axis.ratio, 1.0),
                 reach = rounded_product(filter_radius(filter), wide);
    const double centre = rounded_product(axis.ratio, j + 0.5),
                 length = static_cast<Index>(axis.in);
    const auto first = static_cast<Index>(clamp(centre - reach + 0.5, 0, length - 1));
    const auto end = static_cast<Index>(clamp(centre + reach + 0.5, first + 1, length));
    span = {first, end - first};
    stretch = static_cast<Real>(wide);
    first_offset = static_cast<Real>(first + 0.5 - centre);
  }

  PHI_INLINE Real weight(Index i) const {
    const Real pi = 3.14159265358979323846, pillow_cubic = -0.5;
    const Real x = std::abs(quotient(first_offset + static_cast<Real>(i - span.first), stretch));
    if (filter == ResizeFilter::Linear) return larger<Real>(1 - x, 0);
    if (filter == ResizeFilter::Cubic) {
      return x < 1 ? keys_near(pillow_cubic, x) : x < 2 ? keys_far(pillow_cubic, x - 1) : 0;
    }
    if (x >= 3) return 0;
    // Below this the weight rounds to 1, and a float32 square could underflow.
    return x < Real(1e-9) ? 1 : quotient(3 * sin_pi(x) * sin_pi(x, 3), pi * pi * x * x);
  }
};

template <class Real>
struct AreaRow {
  using Index = OffsetFor<Real>;
  SpanOf<Index> span;
  Real share;

  PHI_INLINE AreaRow(const ResizeAxis& axis, Index j) {
    span.first = scaled<Index>(j, axis.in, 0, axis.out);
    span.count = scaled<Index>(j + 1, axis.in, axis.out - 1, axis.out) - span.first;
    share = 1 / static_cast<Real>(span.count);
  }

  PHI_INLINE Real weight(Index) const { return share; }
};

// As in OpenCV, a sliver of a pixel is left out, and its weight with it.
template <class Real>
struct CoverageRow {
  using Index = OffsetFor<Real>;
  SpanOf<Index> span;
  double begin, end;

  PHI_INLINE CoverageRow(const ResizeAxis& axis, Index j)
      : begin(rounded_product(j, axis.ratio)), end(smaller<double>(begin + axis.ratio, axis.in)) {
    constexpr double kSliver = 1e-3;
    span.first = static_cast<Index>(smaller<double>(begin + kSliver, axis.in - 1));
    span.count = larger<Index>(static_cast<Index>(std::ceil(end - kSliver)) - span.first, 1);
  }

  PHI_INLINE Real weight(Index i) const {
    const double covered = smaller<double>(i + 1, end) - larger<double>(i, begin);
    return end > begin ? quotient<Real>(covered, end - begin) : 1;
  }
};

template <class Real>
struct TwoTapCoverageRow {
  using Index = OffsetFor<Real>;
  SpanOf<Index> span;
  Real second;

  PHI_INLINE TwoTapCoverageRow(const ResizeAxis& axis, Index j) {
    const auto first = static_cast<Index>(smaller<double>(j * axis.ratio, axis.in - 1));
    span = {first, first + 1 < axis.in ? 2 : 1};
    const auto beyond = static_cast<float>(j + 1 - (first + 1) / axis.ratio);
    // OpenCV keeps only the fraction, which is 0 where an output starts a rounding error early.
    second = span.count == 2 && beyond > 0 ? beyond - std::floor(beyond) : 0;
  }

  PHI_INLINE Real weight(Index i) const { return i == span.first ? 1 - second : second; }
};

// Calls `visitor` with the row of output pixel j.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Real, class Visitor>
PHI_INLINE auto visit_row(const ResizeAxis& axis, OffsetFor<Real> j, Visitor visitor) {
  if (axis.filter == ResizeFilter::Nearest) return visitor(NearestRow<Real>(axis, j));
  if (axis.antialias) return visitor(AntialiasedRow<Real>(axis, j));
  if (axis.filter == ResizeFilter::Linear) return visitor(InterpolatingRow<Real, 2>(axis, j));
  if (axis.filter == ResizeFilter::Cubic || axis.filter == ResizeFilter::Spline) {
    return visitor(InterpolatingRow<Real, 4>(axis, j));
  }
  if (axis.filter == ResizeFilter::Area) return visitor(AreaRow<Real>(axis, j));
  if (axis.filter == ResizeFilter::Coverage) return visitor(CoverageRow<Real>(axis, j));
  return visitor(TwoTapCoverageRow<Real>(axis, j));
}

template <class Real>
PHI_INLINE SpanOf<OffsetFor<Real>> span_of_row(const ResizeAxis& axis, OffsetFor<Real> j) {
  return visit_row<Real>(axis, j, [](const auto& row) { return row.span; });
}

}  // namespace torch_phi::PHI_TARGET
