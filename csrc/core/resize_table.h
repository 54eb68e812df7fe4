// The rows of a resize, stored. The transpose is banded too, so backward is the same gather on
// another table.
#pragma once

#include "core/resize_rows.h"

namespace torch_phi::PHI_TARGET {

// A float32 sum of more terms than this loses digits that matter, and is made in float64.
constexpr int64_t kLongestPlainSum = 256;

using Span = SpanOf<int64_t>;

template <class Weight>
struct Table {
  int64_t rows, width;
  Span* spans;
  Weight* weights;  // `width` for each row
};

inline bool is_copy(const ResizeAxis& axis) {
  return axis.in == axis.out && axis.filter == ResizeFilter::Nearest && axis.ratio == 1;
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
  const bool in_float32 =
      axis.filter == ResizeFilter::Nearest && axis.alignment != Alignment::ExactCentres;
  const double float32_slack = in_float32 ? axis.out * 0x1p-22 : 0;
  return static_cast<int64_t>(
      smaller<double>((table_width(axis) + 1) / axis.ratio + 2 + float32_slack, axis.out));
}

template <class Row, class Weight>
void write_row(const Row& row, Weight* weights) {
  for (int64_t k = 0; k < row.span.count; ++k) weights[k] = row.weight(row.span.first + k);
}

template <int K, class Weight>
void write_row(const InterpolatingRow<double, K>& row, Weight* weights) {
  if (row.span.count < K) {  // some taps are folded onto an edge
    for (int k = 0; k < row.span.count; ++k) weights[k] = row.weight(row.span.first + k);
  } else {
    for (int k = 0; k < K; ++k) weights[k] = row.filter[k];
  }
}

// Writes the weights of output pixel j, and returns the input pixels that they belong to.
template <class Weight>
inline Span forward_row(const ResizeAxis& axis, int64_t j, Weight* weights) {
  const Span span = visit_row<double>(axis, j, [&](const auto& row) {
    write_row(row, weights);
    return row.span;
  });
  if (!axis.antialias) return span;
  double total = 0;
  for (int64_t k = 0; k < span.count; ++k) total += weights[k];
  for (int64_t k = 0; total != 0 && k < span.count; ++k) weights[k] /= total;
  return span;
}

// The first j below `rows` for which reached(j) holds, or `rows`. It must hold for later ones too.
template <class Reached>
int64_t first_row_where(int64_t rows, Reached reached) {
  int64_t low = 0, high = rows;
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    if (reached(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// The first row that does not end before input pixel i.
template <class Weight>
int64_t first_reader(const Table<Weight>& forward, int64_t i) {
  return first_row_where(forward.rows, [&](int64_t j) { return forward.spans[j].end() > i; });
}

// Row i of the transpose: writes the weights of the outputs that read input pixel i, and returns
// those, which may be none. `first` is its first_reader.
template <class Weight>
Span transposed_row(const Table<Weight>& forward, int64_t i, int64_t first, int64_t width,
                    Weight* weights) {
  int64_t count = 0;
  for (int64_t j = first; j < forward.rows && forward.spans[j].first <= i && count < width; ++j) {
    weights[count++] = forward.weights[j * forward.width + i - forward.spans[j].first];
  }
  return {first, count};
}

}  // namespace torch_phi::PHI_TARGET
