// The resizer's passes over whole rows: down the columns, and along W.
#pragma once

#include "cpu/blend.h"
#include "cpu/matrix_copy.h"
#include "cpu/resize_tables.h"
#include "cpu/row_shuffler.h"
#include "cpu/strips.h"

namespace torch_phi::PHI_TARGET {

// Work is the type of what lies between passes: float, double, or uint8_t in fixed point.
template <class Work>
using TableFor = HostTable<std::conditional_t<std::is_integral_v<Work>, int16_t, Work>>;

// Output row j, from the input rows that it reads.
template <class Work, class From, class To>
void blend_rows(const TableFor<Work>& table, int64_t j, const From* const* rows, int64_t length,
                To* target) {
  blend<From, To>([rows](int64_t k) { return rows[k]; }, table.row(j), table.fraction_bits,
                  table.spans[j].count, length, target);
}

// Output pixels [first, last) of a row whose pixel `origin` is at `source`.
template <class Work, class From, class To, class Length>
void blend_pixels(const TableFor<Work>& table, int64_t first, int64_t last, const From* source,
                  int64_t origin, Length pixel, To* target) {
  const Span* spans = table.spans.data();
  const auto* weights = table.row(first);
  const int64_t width = table.width;
  const int fraction_bits = table.fraction_bits;
  for (int64_t j = first; j < last; ++j, weights += width, target += pixel) {
    const From* start = source + (spans[j].first - origin) * pixel;
    blend<From, To>([=](int64_t k) { return start + k * pixel; }, weights, fraction_bits,
                    spans[j].count, pixel, target);
  }
}

// A single tap is read twice at half its weight, since zero times infinity is NaN.
template <class Work>
PHI_INLINE std::pair<Work, Work> two_weights(const Work* weights, int64_t count) {
  return count > 1 ? std::pair(weights[0], weights[1]) : std::pair(weights[0] / 2, weights[0] / 2);
}

// `Rows` bilinear rows of wide pixels in one pass. They start at row j, and all lie between the
// same two input rows.
template <int Rows, class Work, class From, class To>
void blend_both_ways(const TableFor<Work>& x, const TableFor<Work>& y, int64_t j, const From* upper,
                     const From* lower, int64_t pixel, To* target) {
  using V = Vec<Work>;
  constexpr int kCount = kLanes<Work>;
  const int64_t row_length = x.rows() * pixel, width = x.width;
  V top[Rows], bottom[Rows];
  for (int r = 0; r < Rows; ++r) {
    const auto weights = two_weights(y.row(j + r), y.spans[j].count);
    top[r] = splat<V>(weights.first), bottom[r] = splat<V>(weights.second);
  }
  const Work* weights = x.weights.data();
  for (const Span span : x.spans) {
    const int64_t first = span.first * pixel, second = (span.end() - 1) * pixel;
    const auto sides = two_weights(weights, span.count);
    for_each_vector<2 * kCount>(pixel, [&](int64_t line) PHI_LAMBDA {
      prefetch(lower + second + line, kAhead / 2 / sizeof(From));
      PHI_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int64_t i = line + half * kCount;
        const V above =
            sides.first * load(upper + first + i) + sides.second * load(upper + second + i);
        const V below =
            sides.first * load(lower + first + i) + sides.second * load(lower + second + i);
        PHI_UNROLL
        for (int r = 0; r < Rows; ++r) {
          if (half == 0) prefetch(target + r * row_length + i, kAhead / 2 / sizeof(To));
          store(target + r * row_length + i, top[r] * above + bottom[r] * below);
        }
      }
    });
    weights += width, target += pixel;
  }
}

// The pass along W, for up to `height` rows at a time.
template <class Work>
class RowResizer {
 public:
  static constexpr int kRows = kLanes<Work>;

  RowResizer(const TableFor<Work>& table, const RowShuffler& shuffler, int64_t pixel,
             bool in_strips)
      : height(in_strips          ? kRows
               : shuffler.empty() ? 1
                                  : shuffler.kRows),
        table_(table),
        shuffler_(shuffler),
        pixel_(pixel),
        room_(larger(kStripColumns / pixel, 2 * table.longest)),
        strips_(in_strips ? 2 * room_ * pixel * kRows : 0) {}

  // Both lists have room for `height` rows.
  template <class From, class To>
  void resize(const From** sources, To** targets, int count) const {
    if (height == 1) {
      return blend_pixels<Work>(table_, 0, table_.rows(), sources[0], 0, pixel_, targets[0]);
    }
    for (int r = count; r < height; ++r) sources[r] = sources[0], targets[r] = targets[0];
    if constexpr (std::is_same_v<Work, float>) {
      if (!shuffler_.empty()) return shuffler_.resize(sources, targets);
    }
    Work *in = strips_.get(), *out = in + room_ * pixel_ * kRows;
    const Span* spans = table_.spans.data();
    for (int64_t first = 0, last; first < table_.rows(); first = last) {
      const int64_t origin = spans[first].first;
      last = smaller(first + room_, table_.rows());
      while (spans[last - 1].end() - origin > room_) last = first + (last - first) * 3 / 4;
      load_strip(sources, origin * pixel_, (spans[last - 1].end() - origin) * pixel_, in);
      if (pixel_ == 1) {
        blend_pixels<Work>(table_, first, last, in, origin, std::integral_constant<int, kRows>{},
                           out);
      } else {
        blend_pixels<Work>(table_, first, last, in, origin, pixel_ * kRows, out);
      }
      store_strip(out, first * pixel_, (last - first) * pixel_, targets);
    }
  }

  const int height;

 private:
  static constexpr int64_t kStripColumns = 384;  // two strips of this many vectors stay in L1

  const TableFor<Work>& table_;
  const RowShuffler& shuffler_;
  const int64_t pixel_, room_;
  const Scratch<Work> strips_;
};

}  // namespace torch_phi::PHI_TARGET
