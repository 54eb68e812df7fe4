// The passes along W and H. Rows flow from one to the other through a small ring.
#pragma once

#include <c10/util/FunctionRef.h>

#include "cpu/resizing/halving.h"
#include "cpu/resizing/plan.h"

namespace torch_phi::PHI_TARGET {

// Counts through the rows of a stack of planes.
template <class T, class PlaneAt>
class RowCursor {
 public:
  RowCursor(PlaneAt plane_at, int64_t rows_per_plane, int64_t first)
      : plane(first / rows_per_plane),
        row(first % rows_per_plane),
        plane_at_(plane_at),
        rows_(rows_per_plane) {}

  const T* data() {
    if (data_ == nullptr) data_ = static_cast<const T*>(plane_at_(plane));
    return data_;
  }

  void advance() {
    if (++row == rows_) row = 0, ++plane, data_ = nullptr;
  }

  int64_t plane, row;

 private:
  PlaneAt plane_at_;
  int64_t rows_;
  const T* data_ = nullptr;
};

// All planes form one tall image, so small ones still fill the vectors.
template <class Work>
class PlaneResizer {
 public:
  using PlaneAt = c10::function_ref<const void*(int64_t)>;

  explicit PlaneResizer(const ResizePlan<Work>& plan)
      : plan_(plan),
        y_(*plan.y),
        along_x_(plan.along_x),
        slots_(along_x_.height + (plan.paths.planes == Planes::RowsFirst ? y_.longest : 0)),
        // The odd line keeps the rows of a batch out of each other's cache sets.
        pitch_(round_up(plan.paths.planes == Planes::RowsFirst ? plan.out_length : plan.in_length,
                        2 * kCacheLine / sizeof(Work)) +
               kCacheLine / sizeof(Work)),
        ring_(plan.along_x.is_copy || y_.is_identity || plan.paths.planes == Planes::Bilinear
                  ? 0
                  : slots_ * pitch_),
        taps_(y_.longest) {}

  // Writes rows [first, last) of the tall output, from `target` on.
  template <class From, class To>
  void resize(PlaneAt plane_at, int64_t first, int64_t last, To* target) {
    RowCursor<From, PlaneAt> cursor(plane_at, y_.rows(), first);
    if (plan_.paths.planes == Planes::Bilinear) {
      if constexpr (std::is_floating_point_v<Work>) both_ways(cursor, last - first, target);
    } else if (plan_.paths.planes == Planes::Halved) {
      if constexpr (std::is_integral_v<Work>) halve(cursor, last - first, target);
    } else if (plan_.along_x.is_copy) {
      for (int64_t r = first; r < last; ++r, target += plan_.out_length)
        down_columns(cursor, target);
    } else if (plan_.paths.planes == Planes::RowsFirst && !y_.is_identity) {
      rows_then_columns<From>(plane_at, first, last, target);
    } else {
      columns_then_rows(cursor, last - first, target);
    }
  }

 private:
  static constexpr int kRows = RowResizer<Work>::kMostRows;

  Work* slot(int64_t i) const { return ring_.get() + i * pitch_; }

  template <class From, class To>
  void down_columns(RowCursor<From, PlaneAt>& cursor, To* target) {
    const Span span = y_.spans[cursor.row];
    const auto rows = reinterpret_cast<const From**>(taps_.get());
    for (int64_t k = 0; k < span.count; ++k) {
      rows[k] = cursor.data() + (span.first + k) * plan_.row_stride;
    }
    blend_rows<Work>(y_, cursor.row, rows, plan_.in_length, target);
    cursor.advance();
  }

  template <class From, class To>
  void both_ways(RowCursor<From, PlaneAt>& cursor, int64_t rows, To* target) {
    while (rows > 0) {
      const int64_t j = cursor.row;
      const Span span = y_.spans[j];
      const bool is_narrow = plan_.volumes.pixel < kLanes<Work>;
      const bool takes_two = !is_narrow && rows > 1 && j + 1 < y_.rows() &&
                             y_.spans[j + 1].first == span.first &&
                             y_.spans[j + 1].count == span.count;
      const auto blend = is_narrow   ? blend_narrow_both_ways<Work, From, To>
                         : takes_two ? blend_both_ways<2, Work, From, To>
                                     : blend_both_ways<1, Work, From, To>;
      blend(*plan_.x, y_, j, cursor.data() + span.first * plan_.row_stride,
            cursor.data() + (span.end() - 1) * plan_.row_stride, plan_.volumes.pixel, target);
      for (int r = 0; r <= takes_two; ++r, --rows, target += plan_.out_length) cursor.advance();
    }
  }

  void halve(RowCursor<uint8_t, PlaneAt>& cursor, int64_t rows, uint8_t* target) {
    const auto halve_one = visit_constant<1, 2, 3, 4>(
        plan_.volumes.pixel, [](auto size) { return &halve_row<decltype(size)::value>; });
    for (; rows > 0; --rows, cursor.advance(), target += plan_.out_length) {
      const uint8_t* upper = cursor.data() + 2 * cursor.row * plan_.row_stride;
      halve_one(upper, upper + plan_.row_stride, plan_.out_length, target);
    }
  }

  template <class From, class To>
  void columns_then_rows(RowCursor<From, PlaneAt>& cursor, int64_t rows, To* target) {
    const From* inputs[kRows];
    const Work* blended[kRows];
    To* targets[kRows];
    for (; rows > 0; rows -= along_x_.height) {
      const int count = smaller<int64_t>(along_x_.height, rows);
      for (int r = 0; r < count; ++r, target += plan_.out_length) {
        targets[r] = target;
        if (y_.is_identity) {
          inputs[r] = cursor.data() + cursor.row * plan_.row_stride;
          cursor.advance();
        } else {
          blended[r] = slot(r);
          down_columns(cursor, slot(r));
        }
      }
      y_.is_identity ? along_x_.resize(inputs, targets, count, target)
                     : along_x_.resize(blended, targets, count, target);
    }
  }

  // Input rows are numbered among those in use, through all planes.
  template <class From, class To>
  void rows_then_columns(PlaneAt plane_at, int64_t first, int64_t last, To* target) {
    const int64_t used = y_.used.size(), height = y_.rows();
    const auto first_input = [&](int64_t row) {
      return row / height * used + y_.first_used[row % height];
    };
    const int64_t end = first_input(last - 1) + y_.spans[(last - 1) % height].count;
    int64_t made = first_input(first), next_slot = 0;
    RowCursor<From, PlaneAt> cursor(plane_at, used, made);
    const From* sources[kRows];
    Work* resized[kRows];
    const auto rows = reinterpret_cast<const Work**>(taps_.get());

    int64_t j = first % height, plane_start = first / height * used;
    for (int64_t row = first; row < last; ++row, target += plan_.out_length) {
      const int64_t start = plane_start + y_.first_used[j], count = y_.spans[j].count;
      while (made < start + count) {
        const int batch = smaller<int64_t>(along_x_.height, end - made);
        for (int r = 0; r < batch; ++r, cursor.advance()) {
          sources[r] = cursor.data() + y_.used[cursor.row] * plan_.row_stride;
          resized[r] = slot(next_slot);
          if (++next_slot == slots_) next_slot = 0;
        }
        along_x_.resize(sources, resized, batch, target);
        made += batch;
      }
      for (int64_t k = 0, i = next_slot - (made - start); k < count; ++k, ++i) {
        rows[k] = slot(i < 0 ? i + slots_ : i);
      }
      blend_rows<Work>(y_, j, rows, plan_.out_length, target);
      if (++j == height) j = 0, plane_start += used;
    }
  }

  const ResizePlan<Work>& plan_;
  const TableFor<Work>& y_;
  RowResizer<Work> along_x_;
  const int64_t slots_, pitch_;
  const Scratch<Work> ring_;
  const Scratch<const void*> taps_;
};

}  // namespace torch_phi::PHI_TARGET
