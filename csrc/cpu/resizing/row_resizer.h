// The resizer's pass along W.
#pragma once

#include "cpu/matrix_copy.h"
#include "cpu/pixel_copy.h"
#include "cpu/resizing/passes.h"
#include "cpu/resizing/row_shuffler.h"
#include "cpu/resizing/transposed_rows.h"
#include "cpu/resizing/volumes.h"

namespace torch_phi::PHI_TARGET {

template <class Work>
struct RowPlan {
  RowPlan(const TableFor<Work>& table, const Volumes& volumes, int64_t rows)
      : table(table),
        pixel(volumes.pixel),
        step(volumes.step),
        pixel_bytes(pixel * volumes.input.element_bytes),
        is_copy(table.is_identity && !has_gaps()),
        shuffler(may_shuffle_rows(table, volumes, rows, kWorkType<Work>) ? plan_shuffler()
                                                                         : RowShuffler<Work>()),
        path(choose_rows(table, volumes, rows, kWorkType<Work>, !shuffler.empty())) {}

  bool has_gaps() const { return step != pixel; }

  const TableFor<Work>& table;
  const int64_t pixel, step, pixel_bytes;
  const bool is_copy;
  const RowShuffler<Work> shuffler;
  const RowChoice path;

 private:
  RowShuffler<Work> plan_shuffler() const {
    if constexpr (std::is_same_v<Work, float>) {
      return RowShuffler<float>(ElementTaps<float>(table, pixel, table.longest));
    } else if constexpr (std::is_integral_v<Work>) {
      return {ElementTaps<int16_t>(table, pixel, round_up(table.longest, 2)), table.fraction_bits};
    } else {
      return {};
    }
  }
};

// Makes dense copies of rows whose pixels lie apart.
class RowPacker {
 public:
  template <class Work>
  RowPacker(const RowPlan<Work>& plan, int height)
      : pixels_(plan.table.reach),
        bytes_(plan.pixel_bytes),
        step_(plan.step * bytes_ / plan.pixel),
        sources_(plan.has_gaps() && height > 1 ? height : 0),
        rows_(sources_.size() * pixels_ * bytes_) {}

  const void* pack(int slot, const void* row) {
    char* target = rows_.get() + slot * pixels_ * bytes_;
    if (std::exchange(sources_[slot], row) == row) return target;  // as in the gradient of a sum
    copy_pixels(target, bytes_, pixels_,
                [source = static_cast<const char*>(row), step = step_](int64_t i) {
                  return source + i * step;
                });
    return target;
  }

 private:
  const int64_t pixels_, bytes_, step_;
  std::vector<const void*> sources_;
  const Scratch<char> rows_;
};

// Resizes up to `height` rows at a time.
template <class Work>
class RowResizer {
 public:
  static constexpr int kRows = kLanes<Work>, kMostRows = std::max(kRows, kShuffledRows);

  explicit RowResizer(const RowPlan<Work>& plan)
      : height(plan.path.rows == Rows::Transposed ? kRows
               : plan.path.rows == Rows::Shuffled ? kShuffledRows
                                                  : 1),
        plan_(plan),
        room_(larger(kColumns / plan.pixel, smaller(4 * plan.table.longest, plan.table.reach))),
        columns_(plan.path.rows == Rows::Transposed
                     ? (room_ + smaller(room_, plan.table.rows())) * plan.pixel * kRows
                     : 0),
        packer_(plan, height) {}

  // Both lists have room for `height` rows. `soon` is where the output goes on.
  template <class From, class To>
  void resize(const From** sources, To** targets, int count, const void* soon) {
    if (plan_.path.rows == Rows::Pixels) return by_pixels(sources[0], targets[0]);
    for (int r = 0; plan_.has_gaps() && r < count; ++r) {
      sources[r] = static_cast<const From*>(packer_.pack(r, sources[r]));
    }
    for (int r = count; r < height; ++r) sources[r] = sources[0], targets[r] = targets[0];
    if constexpr (!std::is_same_v<Work, double>) {
      if (plan_.path.rows == Rows::Shuffled) return plan_.shuffler.resize(sources, targets, soon);
    }
    transposed(sources, targets);
  }

  // Any number of rows, from source(row) to target(row).
  template <class From, class To, class Source, class Target>
  void resize_all(int64_t rows, Source source, Target target) {
    const From* sources[kMostRows];
    To* targets[kMostRows];
    for (int64_t row = 0; row < rows; row += height) {
      const int count = smaller<int64_t>(height, rows - row);
      for (int r = 0; r < count; ++r) sources[r] = source(row + r), targets[r] = target(row + r);
      resize(sources, targets, count, targets[0]);
    }
  }

  const int height;

 private:
  static constexpr int64_t kColumns = (12 << 10) / kVectorBytes;  // twice this many stay in L1
  static constexpr auto kVector = kConstant<kRows>;

  template <class From, class To>
  void by_pixels(const From* source, To* target) const {
    const TableFor<Work>& table = plan_.table;
    const int64_t pixel = plan_.pixel, step = plan_.step;
    if (pixel == 1) {
      return blend_pixels<Work>(table, 0, table.rows(), source, 0, step, kConstant<1>, kConstant<1>,
                                target);
    }
    const int64_t with_slack =
        pixel < kRows && step >= pixel ? pixels_with_slack<Work>(table, pixel) : 0;
    blend_pixels<Work>(table, 0, with_slack, source, 0, step, pixel, kVector, target);
    blend_pixels<Work>(table, with_slack, table.rows(), source, 0, step, pixel, pixel,
                       target + with_slack * pixel);
  }

  template <class From, class To>
  void transposed(const From* const* sources, To* const* targets) const {
    const TableFor<Work>& table = plan_.table;
    const int64_t pixel = plan_.pixel;
    Work *in = columns_.get(), *out = in + room_ * pixel * kRows;
    const Span* spans = table.spans.data();
    for (int64_t first = 0, last; first < table.rows(); first = last) {
      const int64_t origin = spans[first].first;
      last = smaller(first + room_, table.rows());
      while (spans[last - 1].end() - origin > room_) last = first + (last - first) * 3 / 4;
      load_columns(sources, origin * pixel, (spans[last - 1].end() - origin) * pixel, in);
      if (pixel == 1) {
        blend_pixels<Work>(table, first, last, in, origin, kVector, kVector, kVector, out);
      } else {
        const int64_t length = pixel * kRows;
        blend_pixels<Work>(table, first, last, in, origin, length, length, length, out);
      }
      store_columns(out, first * pixel, (last - first) * pixel, targets);
    }
  }

  const RowPlan<Work>& plan_;
  const int64_t room_;
  const Scratch<Work> columns_;
  RowPacker packer_;
};

}  // namespace torch_phi::PHI_TARGET
