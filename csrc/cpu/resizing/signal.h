// The blending modes on the segments of a long signal.
#pragma once

#include "cpu/resizing/row_resizer.h"
#include "cpu/resizing/segments.h"

namespace torch_phi::PHI_TARGET {

template <class Work, class T>
void gather_segment(const Segment& segment, double largest) {
  const Resize& job = segment.job;
  const auto table = partial_table<WeightFor<Work>>(job.axis[0], job.transposed, segment.first,
                                                    segment.last, largest);
  const RowPlan<Work> plan(table, segment.volumes, segment.rows);
  RowResizer<Work>(plan).template resize_all<T, T>(
      segment.rows, [&](int64_t row) { return segment.source<T>(row, table.origin); },
      [&](int64_t row) { return segment.target<T>(row); });
}

// Adds a row's pixels to the pixels [first, last) that they read, of which `sums` holds the first.
template <class Work, class T, class Pixel>
void add_by_table(const HostTable<Work>& table, const T* given, int64_t step, Pixel pixel,
                  int64_t first, int64_t last, Work* sums) {
  const Work* weights = table.weights.data();
  for (const Span span : table.spans) {
    for (int64_t i = larger(span.first, first); i < smaller(span.end(), last); ++i) {
      for (int64_t c = 0; c < pixel; ++c)
        sums[(i - first) * pixel + c] += weights[i - span.first] * widen<Work>(given[c]);
    }
    weights += table.width, given += step;
  }
}

// The same for single nearest pixels, as a running sum, which need not wait for the store before.
template <class Work, class T>
void add_nearest(const ResizeAxis axis, Span readers, const T* given, int64_t step, int64_t first,
                 Work* sums) {
  double sum = 0;
  for (int64_t j = readers.first, i = first; j < readers.end(); ++j, given += step) {
    const int64_t before = std::exchange(i, nearest_pixel(axis, j));
    sums[i - first] = sum = (i == before ? sum : 0) + widen<Work>(*given);
  }
}

// The transpose without its table, for too few rows to repay one, or a result of mostly zeros.
template <class Work, class T>
void scatter_segment(const Segment& segment) {
  const ResizeAxis& axis = segment.job.axis[0];
  const int64_t pixel = segment.volumes.pixel, step = segment.volumes.step;
  const int64_t length = (segment.last - segment.first) * pixel;
  const Span readers = readers_of(axis, segment.first, segment.last);
  const bool has_table = readers.count > 0 && (axis.filter != ResizeFilter::Nearest || pixel > 1);
  const auto table = has_table ? partial_table<Work>(axis, false, readers.first, readers.end(), 0)
                               : HostTable<Work>{};
  const int64_t first = segment.first - table.origin, last = segment.last - table.origin;
  constexpr bool kInPlace = std::is_same_v<Work, T>;
  const Scratch<Work> staged(kInPlace ? 0 : length);
  for (int64_t row = 0; row < segment.rows; ++row) {
    Work* sums = kInPlace ? segment.target<Work>(row) : staged.get();
    std::memset(sums, 0, length * sizeof(Work));
    const T* given = segment.source<T>(row, readers.first);
    if (!has_table) {
      add_nearest(axis, readers, given, step, first, sums);
    } else if (pixel == 1) {
      add_by_table(table, given, step, kConstant<1>, first, last, sums);
    } else {
      add_by_table(table, given, step, pixel, first, last, sums);
    }
    if (!kInPlace) copy_matrix(matrix(sums, 0, 1), matrix(segment.target<T>(row), 0, 1), 1, length);
  }
}

// Returns false if the job is not one for segments.
template <class Work, class T>
bool resize_signal(const Resize& job) {
  const Signal path = choose_signal(job, /*can_scatter=*/!std::is_integral_v<T>);
  if (path == Signal::Whole) return false;
  if constexpr (!std::is_integral_v<T>) {
    if (path == Signal::Scattered) {
      for_each_segment(job, &scatter_segment<Work, T>);
      return true;
    }
  }
  // In fixed point, all segments must round alike.
  const double largest = std::is_integral_v<Work> ? largest_weight(job.axis[0]) : 0;
  for_each_segment(job, [&](const Segment& segment) { gather_segment<Work, T>(segment, largest); });
  return true;
}

}  // namespace torch_phi::PHI_TARGET
