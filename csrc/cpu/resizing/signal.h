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
  RowResizer<Work> resizer(plan);
  const T* sources[kLanes<Work>];
  T* targets[kLanes<Work>];
  for (int64_t row = 0; row < segment.rows; row += resizer.height) {
    const int count = smaller<int64_t>(resizer.height, segment.rows - row);
    for (int r = 0; r < count; ++r) {
      sources[r] = segment.source<T>(row + r, table.origin);
      targets[r] = segment.target<T>(row + r);
    }
    resizer.resize(sources, targets, count, targets[0]);
  }
}

// The transpose with no table, for too few rows to repay one.
template <class Work, class T>
void scatter_segment(const Segment& segment) {
  const ResizeAxis axis = segment.job.axis[0];
  const int64_t first = segment.first, last = segment.last;
  const int64_t pixel = segment.volumes.pixel, step = segment.volumes.step;
  const int64_t length = (last - first) * pixel;
  const Span readers = readers_of(axis, first, last);
  const Scratch<Work> row_weights(table_width(axis)), row_sums(length);
  Work *weights = row_weights.get(), *sums = row_sums.get();
  for (int64_t row = 0; row < segment.rows; ++row) {
    std::memset(sums, 0, length * sizeof(Work));
    const T* given = segment.source<T>(row, readers.first);
    int64_t j = readers.first;
    if (axis.filter == ResizeFilter::Nearest && pixel == 1) {
      // A running sum, since adding to memory would wait for the store before.
      Work sum = 0;
      for (int64_t i = first; j < readers.end(); ++j, given += step) {
        const int64_t before = std::exchange(i, nearest_pixel(axis, j));
        sums[i - first] = sum = (i == before ? sum : 0) + widen<Work>(*given);
      }
    }
    for (; j < readers.end(); ++j, given += step) {
      const Span span = forward_row(axis, j, weights);
      for (int64_t i = larger(span.first, first); i < smaller(span.end(), last); ++i) {
        for (int64_t c = 0; c < pixel; ++c) {
          sums[(i - first) * pixel + c] += weights[i - span.first] * widen<Work>(given[c]);
        }
      }
    }
    copy_matrix(matrix(sums, 0, 1), matrix(segment.target<T>(row), 0, 1), 1, length);
  }
}

// With few rows, making tables is most of the work, so a whole one that can be kept is better.
inline bool suits_segments(const Resize& job) {
  const Volumes volumes(job);
  return is_long_signal(job) &&
         (volumes.rows() * volumes.pixel >= 16 || table_entries(job) > 800'000);
}

template <class Work, class T>
void resize_signal(const Resize& job) {
  if constexpr (!std::is_integral_v<T>) {
    const ResizeAxis& axis = job.axis[0];
    const Volumes volumes(job);
    const double taps = static_cast<double>(axis.out) * table_width(axis);
    const double scatter = volumes.rows() * (2.0 * axis.out + taps * volumes.pixel);
    const double table = 6.0 * axis.in + 2.0 * axis.out + 3 * taps;
    if (job.transposed && scatter < table) return for_each_segment(job, &scatter_segment<Work, T>);
  }
  // In fixed point, all segments must round alike.
  const double largest = std::is_integral_v<Work> ? largest_weight(job.axis[0]) : 0;
  for_each_segment(job, [&](const Segment& segment) { gather_segment<Work, T>(segment, largest); });
}

}  // namespace torch_phi::PHI_TARGET
