// A long signal is resized in segments, each with a table of its own. The whole table would be
// several times the size of the signal, and a single row could not be shared among threads.
#pragma once

#include "core/resize_table.h"
#include "cpu/parallel.h"
#include "cpu/resizing/volumes.h"

namespace torch_phi::PHI_TARGET {

inline int64_t table_entries(const Resize& job) {
  const ResizeAxis& axis = job.axis[0];
  return axis.out * table_width(axis) + (job.transposed ? axis.in : 0);
}

inline bool is_signal(const Resize& job) {
  return is_copy(job.axis[1]) && is_copy(job.axis[2]);
}

inline bool is_long_signal(const Resize& job) {
  constexpr int64_t kMostEntries = 1 << 16;
  return is_signal(job) && table_entries(job) > kMostEntries;
}

// Output pixels [first, last) of some rows.
struct Segment {
  const Resize& job;
  const Volumes& volumes;
  int64_t first, last, first_row, rows;

  template <class T>
  const T* source(int64_t row, int64_t x) const {
    return static_cast<const T*>(volumes.pixel_at(first_row + row, x));
  }

  template <class T>
  T* target(int64_t row) const {
    const int64_t pixel = (first_row + row) * job.output.size[0] + first;
    return static_cast<T*>(job.output.at(0, 0, pixel * volumes.pixel));
  }
};

inline void for_each_segment(const Resize& job, c10::function_ref<void(const Segment&)> body) {
  constexpr int64_t kSegmentEntries = 4096, kSegmentRows = 128;
  const Volumes volumes(job);
  // Neighbouring segments of a transposed table both make the forward rows that they share.
  const int64_t entries = larger(kSegmentEntries, 16 * table_width(job.axis[0]) * job.transposed);
  const int64_t length = job.output.size[0], rows = volumes.rows();
  const int64_t pixels = ceil_div(length, ceil_div(table_entries(job), entries));
  const int64_t across = ceil_div(length, pixels);
  const int64_t cost = entries * (8 + smaller(rows, kSegmentRows) * volumes.pixel);
  parallel_for(across * ceil_div(rows, kSegmentRows), cost, [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t x = task % across * pixels, row = task / across * kSegmentRows;
      body({job, volumes, x, smaller(x + pixels, length), row, smaller(kSegmentRows, rows - row)});
    }
  });
}

}  // namespace torch_phi::PHI_TARGET
