// Every resize mode is a banded matrix per axis: each output pixel is a weighted sum of a run of
// input pixels. The transpose is banded too, so backward is the same gather on another table.
#pragma once

#include "core/filters.h"
#include "core/resize_rule.h"

namespace torch_phi::PHI_TARGET {

// A float32 sum of more terms than this loses digits that matter, and is made in float64.
constexpr int64_t kLongestPlainSum = 256;

// Neither end of a span ever moves backwards from one row of a table to the next.
struct Span {
  int64_t first, count;

  PHI_INLINE int64_t end() const { return first + count; }
};

template <class Weight>
struct Table {
  int64_t rows, width;
  Span* spans;
  Weight* weights;  // `width` for each row
};

// (a * b + c) / d, where the product may need more than 64 bits.
PHI_INLINE int64_t scaled(int64_t a, int64_t b, int64_t c, int64_t d) {
  if ((a | b | c) <= INT32_MAX) return (a * b + c) / d;
  return static_cast<int64_t>((static_cast<__int128>(a) * b + c) / d);
}

// torch's float32 formulas, on which trained models depend.
PHI_INLINE int64_t nearest_pixel(const ResizeAxis& axis, int64_t j) {
  if (axis.alignment == Alignment::ExactCentres) return scaled(2 * j + 1, axis.in, 0, 2 * axis.out);
  const float index = static_cast<float>(j) + (axis.alignment == Alignment::Centres ? 0.5f : 0);
  const float position = index * static_cast<float>(axis.ratio);
  const bool rounds = axis.alignment == Alignment::Corners;
  const int64_t pixel = static_cast<int64_t>(rounds ? std::round(position) : position);
  return smaller(pixel, axis.in - 1);
}

inline bool is_copy(const ResizeAxis& axis) {
  return axis.in == axis.out && axis.filter == ResizeFilter::Nearest && axis.ratio == 1;
}

// Half the width of an antialiasing filter, before it is stretched.
PHI_INLINE double filter_radius(ResizeFilter filter) {
  return filter == ResizeFilter::Linear ? 1 : filter == ResizeFilter::Cubic ? 2 : 3;
}

PHI_INLINE double antialias_weight(ResizeFilter filter, double distance) {
  constexpr double kPi = 3.14159265358979323846, kPillowCubic = -0.5;
  const double x = larger(distance, -distance);
  if (x >= filter_radius(filter)) return 0;
  if (filter == ResizeFilter::Linear) return 1 - x;
  if (filter == ResizeFilter::Cubic) {
    return x < 1 ? keys_near(kPillowCubic, x) : keys_far(kPillowCubic, x - 1);
  }
  return x == 0 ? 1 : 3 * std::sin(kPi * x) * std::sin(kPi * x / 3) / (kPi * kPi * x * x);
}

// The longest span of the axis, or a little more.
inline int64_t table_width(const ResizeAxis& axis) {
  double width = axis.filter == ResizeFilter::Nearest ? 1 : 2 * filter_radius(axis.filter);
  if (axis.antialias) width = width * larger(axis.ratio, 1.0) + 2;
  if (axis.filter == ResizeFilter::Area) width = axis.in / axis.out + 2;
  if (axis.filter == ResizeFilter::Coverage) width = axis.ratio + 2;
  if (axis.filter == ResizeFilter::TwoTapCoverage) width = 2;
  return static_cast<int64_t>(smaller<double>(width, axis.in));
}

inline int64_t transposed_table_width(const ResizeAxis& axis) {
  if (axis.ratio <= 0) return axis.out;
  const double float32_slack = axis.filter == ResizeFilter::Nearest ? axis.out * 0x1p-22 : 0;
  return static_cast<int64_t>(
      smaller<double>((table_width(axis) + 1) / axis.ratio + 2 + float32_slack, axis.out));
}

// Taps outside the input are folded onto its first or last pixel.
template <int K, class Weight>
PHI_INLINE Span interpolating_row(const ResizeAxis& axis, int64_t j, Weight* weights) {
  const bool centres =
      axis.alignment == Alignment::Centres || axis.alignment == Alignment::ExactCentres;
  double position = centres ? axis.ratio * (j + 0.5) - 0.5 : axis.ratio * j;
  position = clamp(position, K == 2 ? 0 : -1, axis.in - (K == 2 ? 1 : 0));
  const double cell = std::floor(position);
  double filter[K];
  filter_weights(position - cell, 0, filter);
  const int64_t start = static_cast<int64_t>(cell) - kLeadingTaps<K>;
  if (start >= 0 && start + K <= axis.in) {
    PHI_UNROLL
    for (int k = 0; k < K; ++k) weights[k] = static_cast<Weight>(filter[k]);
    return {start, K};
  }
  double folded[K] = {};
  const auto pixel = [&](int k) { return smaller(larger<int64_t>(start + k, 0), axis.in - 1); };
  const Span span{pixel(0), pixel(K - 1) - pixel(0) + 1};
  for (int k = 0; k < K; ++k) folded[pixel(k) - span.first] += filter[k];
  for (int k = 0; k < span.count; ++k) weights[k] = static_cast<Weight>(folded[k]);
  return span;
}

// Pillow's filters: stretched when shrinking, cut off at the edges, and scaled to sum to one.
template <class Weight>
PHI_INLINE Span antialiased_row(const ResizeAxis& axis, int64_t j, Weight* weights) {
  const double stretch = larger(axis.ratio, 1.0), reach = filter_radius(axis.filter) * stretch;
  const double centre = axis.ratio * (j + 0.5);
  const auto first = static_cast<int64_t>(clamp(centre - reach + 0.5, 0, axis.in - 1));
  const auto end = static_cast<int64_t>(clamp(centre + reach + 0.5, first + 1, axis.in));
  double total = 0;
  for (int64_t i = first; i < end; ++i) {
    weights[i - first] = antialias_weight(axis.filter, (i + 0.5 - centre) / stretch);
    total += weights[i - first];
  }
  for (int64_t i = first; total != 0 && i < end; ++i) weights[i - first] /= total;
  return {first, end - first};
}

template <class Weight>
PHI_INLINE Span area_row(const ResizeAxis& axis, int64_t j, Weight* weights) {
  const int64_t first = scaled(j, axis.in, 0, axis.out);
  const int64_t count = scaled(j + 1, axis.in, axis.out - 1, axis.out) - first;
  for (int64_t k = 0; k < count; ++k) weights[k] = static_cast<Weight>(1.0 / count);
  return {first, count};
}

// As in OpenCV, a sliver of a pixel is left out, and its weight with it.
template <class Weight>
PHI_INLINE Span coverage_row(const ResizeAxis& axis, int64_t j, Weight* weights) {
  constexpr double kSliver = 1e-3;
  const double begin = j * axis.ratio, end = smaller<double>(begin + axis.ratio, axis.in);
  const auto first = static_cast<int64_t>(smaller<double>(begin + kSliver, axis.in - 1));
  const auto last = larger(static_cast<int64_t>(std::ceil(end - kSliver)), first + 1);
  for (int64_t i = first; i < last; ++i) {
    const double covered = smaller<double>(i + 1, end) - larger<double>(i, begin);
    weights[i - first] = static_cast<Weight>(end > begin ? covered / (end - begin) : 1);
  }
  return {first, last - first};
}

template <class Weight>
PHI_INLINE Span two_tap_coverage_row(const ResizeAxis& axis, int64_t j, Weight* weights) {
  const auto first = static_cast<int64_t>(smaller<double>(j * axis.ratio, axis.in - 1));
  const auto beyond = static_cast<float>(j + 1 - (first + 1) / axis.ratio);
  // OpenCV keeps only the fraction, which is 0 where an output starts a rounding error early.
  const float share = first + 1 < axis.in && beyond > 0 ? beyond - std::floor(beyond) : 0;
  weights[0] = 1 - static_cast<Weight>(share);
  if (first + 1 < axis.in) weights[1] = share;
  return {first, first + 1 < axis.in ? 2 : 1};
}

// Writes the weights of output pixel j, and returns the input pixels that they belong to.
template <class Weight>
PHI_INLINE Span forward_row(const ResizeAxis& axis, int64_t j, Weight* weights) {
  if (axis.filter == ResizeFilter::Nearest) {
    weights[0] = 1;
    return {nearest_pixel(axis, j), 1};
  }
  if (axis.antialias) return antialiased_row(axis, j, weights);
  if (axis.filter == ResizeFilter::Linear) return interpolating_row<2>(axis, j, weights);
  if (axis.filter == ResizeFilter::Cubic) return interpolating_row<4>(axis, j, weights);
  if (axis.filter == ResizeFilter::Coverage) return coverage_row(axis, j, weights);
  if (axis.filter == ResizeFilter::TwoTapCoverage) return two_tap_coverage_row(axis, j, weights);
  return area_row(axis, j, weights);
}

// The first j below `rows` for which reached(j) holds, or `rows`. It must hold for later ones too.
template <class Reached>
PHI_INLINE int64_t first_row_where(int64_t rows, Reached reached) {
  int64_t low = 0, high = rows;
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    reached(middle) ? high = middle : low = middle + 1;
  }
  return low;
}

// The first row that does not end before input pixel i.
template <class Weight>
PHI_INLINE int64_t first_reader(const Table<Weight>& forward, int64_t i) {
  return first_row_where(forward.rows, [&](int64_t j) { return forward.spans[j].end() > i; });
}

// Row i of the transpose: writes the weights of the outputs that read input pixel i, and returns
// those, which may be none. `first` is its first_reader.
template <class Weight>
PHI_INLINE Span transposed_row(const Table<Weight>& forward, int64_t i, int64_t first,
                               int64_t width, Weight* weights) {
  int64_t count = 0;
  for (int64_t j = first; j < forward.rows && forward.spans[j].first <= i && count < width; ++j) {
    weights[count++] = forward.weights[j * forward.width + i - forward.spans[j].first];
  }
  return {first, count};
}

}  // namespace torch_phi::PHI_TARGET
