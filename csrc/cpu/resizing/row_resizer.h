// The resizer's pass along W.
#pragma once

#include "cpu/matrix_copy.h"
#include "cpu/pixel_copy.h"
#include "cpu/resizing/passes.h"
#include "cpu/resizing/row_shuffler.h"
#include "cpu/resizing/strips.h"
#include "cpu/resizing/volumes.h"

namespace torch_phi::PHI_TARGET {

// How rows are resized: by shuffles, in strips, or else pixel by pixel.
template <class Work>
struct RowPlan {
  RowPlan(const TableFor<Work>& table, const Volumes& volumes, int64_t rows)
      : table(table),
        pixel(volumes.pixel),
        step(volumes.step),
        pixel_bytes(pixel * volumes.input.element_bytes),
        is_copy(table.is_identity && !has_gaps()) {
    const bool narrow_pixels = pixel < kLanes<Work> && !is_copy;
    if constexpr (std::is_same_v<Work, float>) {
      if (narrow_pixels && rows >= kRowsToRepayPlan) shuffler = {table, pixel};
    }
    // In units of an element of the pass down the columns, of which a vector takes about a cycle.
    constexpr int kCount = kLanes<Work>, kSlower = std::is_integral_v<Work> ? 3 : 1;
    const int64_t moved = (table.reach * (has_gaps() ? 3 : 1) + table.rows()) * pixel;
    const int64_t by_vectors = moved + table.taps * pixel;
    const int64_t by_pixels = (3 * table.rows() + 3 * table.taps / 2) * kCount * kSlower;
    const int64_t by_strips = (by_vectors + 3 * moved) * round_up(rows, kCount) / rows;
    const bool narrow = narrow_pixels && shuffler.empty();
    in_strips = narrow && by_strips < by_pixels;
    cost = narrow ? smaller(by_strips, by_pixels) : by_vectors;
  }

  bool has_gaps() const { return step != pixel; }

  const TableFor<Work>& table;
  const int64_t pixel, step, pixel_bytes;
  const bool is_copy;
  RowShuffler shuffler;
  bool in_strips;
  int64_t cost;  // of a row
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
  static constexpr int kRows = kLanes<Work>;

  explicit RowResizer(const RowPlan<Work>& plan)
      : height(plan.in_strips          ? kRows
               : plan.shuffler.empty() ? 1
                                       : RowShuffler::kRows),
        plan_(plan),
        room_(larger(kStripColumns / plan.pixel, 2 * plan.table.longest)),
        strips_(plan.in_strips ? 2 * room_ * plan.pixel * kRows : 0),
        packer_(plan, height) {}

  // Both lists have room for `height` rows. `soon` is where the output goes on.
  template <class From, class To>
  void resize(const From** sources, To** targets, int count, const void* soon) {
    if (height == 1) return by_pixels(sources[0], targets[0]);
    for (int r = 0; plan_.has_gaps() && r < count; ++r) {
      sources[r] = static_cast<const From*>(packer_.pack(r, sources[r]));
    }
    for (int r = count; r < height; ++r) sources[r] = sources[0], targets[r] = targets[0];
    if constexpr (std::is_same_v<Work, float>) {
      if (!plan_.shuffler.empty()) return plan_.shuffler.resize(sources, targets, soon);
    }
    by_strips(sources, targets);
  }

  const int height;

 private:
  static constexpr int64_t kStripColumns = 384;  // two strips of this many vectors stay in L1
  static constexpr auto kVector = kConstant<kRows>;

  template <class From, class To>
  void by_pixels(const From* source, To* target) const {
    const TableFor<Work>& table = plan_.table;
    const int64_t pixel = plan_.pixel, step = plan_.step;
    if (pixel == 1) {
      return blend_pixels<Work>(table, 0, table.rows(), source, 0, step, kConstant<1>, kConstant<1>,
                                target);
    }
    const int64_t roomy = pixel < kRows && step >= pixel ? roomy_pixels<Work>(table, pixel) : 0;
    blend_pixels<Work>(table, 0, roomy, source, 0, step, pixel, kVector, target);
    blend_pixels<Work>(table, roomy, table.rows(), source, 0, step, pixel, pixel,
                       target + roomy * pixel);
  }

  template <class From, class To>
  void by_strips(const From* const* sources, To* const* targets) const {
    const TableFor<Work>& table = plan_.table;
    const int64_t pixel = plan_.pixel;
    Work *in = strips_.get(), *out = in + room_ * pixel * kRows;
    const Span* spans = table.spans.data();
    for (int64_t first = 0, last; first < table.rows(); first = last) {
      const int64_t origin = spans[first].first;
      last = smaller(first + room_, table.rows());
      while (spans[last - 1].end() - origin > room_) last = first + (last - first) * 3 / 4;
      load_strip(sources, origin * pixel, (spans[last - 1].end() - origin) * pixel, in);
      if (pixel == 1) {
        blend_pixels<Work>(table, first, last, in, origin, kVector, kVector, kVector, out);
      } else {
        const int64_t length = pixel * kRows;
        blend_pixels<Work>(table, first, last, in, origin, length, length, length, out);
      }
      store_strip(out, first * pixel, (last - first) * pixel, targets);
    }
  }

  const RowPlan<Work>& plan_;
  const int64_t room_;
  const Scratch<Work> strips_;
  RowPacker packer_;
};

}  // namespace torch_phi::PHI_TARGET
