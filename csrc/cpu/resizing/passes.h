// The resizer's loops over a table: down the columns, along a row, and both at once.
#pragma once

#include "cpu/resizing/blend.h"
#include "cpu/resizing/paths.h"

namespace torch_phi::PHI_TARGET {

// Work is the type of what lies between passes: float, double, or uint8_t in fixed point.
template <class Work>
using WeightFor = std::conditional_t<std::is_integral_v<Work>, int16_t, Work>;
template <class Work>
using TableFor = HostTable<WeightFor<Work>>;
template <class Work>
constexpr WorkType kWorkType{kLanes<Work>, std::is_integral_v<Work>};

// Output row j, from the input rows that it reads.
template <class Work, class From, class To>
void blend_rows(const TableFor<Work>& table, int64_t j, const From* const* rows, int64_t length,
                To* target) {
  blend<From, To>([rows](int64_t k) { return rows[k]; }, table.row(j), table.fraction_bits,
                  table.spans[j].count, length, target);
}

// Output pixels [first, last) of a row whose pixel `origin` is at `source`. Its pixels lie `step`
// elements apart and the target's `pixel`, and `length` elements are blended for each.
template <class Work, class From, class To, class Step, class Pixel, class Length>
void blend_pixels(const TableFor<Work>& table, int64_t first, int64_t last, const From* source,
                  int64_t origin, Step step, Pixel pixel, Length length, To* target) {
  const Span* spans = table.spans.data();
  const auto* weights = table.row(first);
  const int64_t width = table.width;
  const int fraction_bits = table.fraction_bits;
  for (int64_t j = first; j < last; ++j, weights += width, target += pixel) {
    const From* start = source + (spans[j].first - origin) * step;
    blend<From, To>([=](int64_t k) { return start + k * step; }, weights, fraction_bits,
                    spans[j].count, length, target);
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
      prefetch_bytes<2 * kCount * sizeof(From)>(lower + second + line, kAhead / 2 / sizeof(From));
      PHI_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int64_t i = line + half * kCount;
        const V above =
            sides.first * load(upper + first + i) + sides.second * load(upper + second + i);
        const V below =
            sides.first * load(lower + first + i) + sides.second * load(lower + second + i);
        PHI_UNROLL
        for (int r = 0; r < Rows; ++r) {
          if (half * kVectorBytes % kCacheLine == 0)
            prefetch(target + r * row_length + i, kAhead / 2 / sizeof(To));
          store(target + r * row_length + i, top[r] * above + bottom[r] * below);
        }
      }
    });
    weights += width, target += pixel;
  }
}

// How many of a row's first output pixels can be blended as whole vectors, although they are
// narrower. The next pixels overwrite the spare lanes.
template <class Work>
int64_t pixels_with_slack(const TableFor<Work>& table, int64_t pixel) {
  const int64_t spare = (kLanes<Work> - 1) / pixel;
  int64_t with_slack = larger<int64_t>(table.rows() - spare, 0);
  while (with_slack > 0 && table.spans[with_slack - 1].end() + spare > table.reach) --with_slack;
  return with_slack;
}

// blend_both_ways for one row of pixels that are narrower than a vector.
template <class Work, class From, class To>
void blend_narrow_both_ways(const TableFor<Work>& x, const TableFor<Work>& y, int64_t j,
                            const From* upper, const From* lower, int64_t pixel, To* target) {
  const auto ends = two_weights(y.row(j), y.spans[j].count);
  const Span* spans = x.spans.data();
  const Work* weights = x.weights.data();
  const int64_t width = x.width, count = x.rows(), with_slack = pixels_with_slack<Work>(x, pixel);
  const auto blend_at = [&](int64_t i, auto read) PHI_LAMBDA {
    const auto column = [&](int64_t p) PHI_LAMBDA {
      return ends.first * read(upper + p * pixel) + ends.second * read(lower + p * pixel);
    };
    const auto sides = two_weights(weights + i * width, spans[i].count);
    return sides.first * column(spans[i].first) + sides.second * column(spans[i].end() - 1);
  };
  for (int64_t i = 0; i < with_slack; ++i) {
    for (const From* row : {upper, lower})
      prefetch(row + spans[i].first * pixel, kAhead / sizeof(From));
    store(target + i * pixel,
          blend_at(i, [](const From* source) PHI_LAMBDA { return load(source); }));
  }
  for (int64_t i = with_slack; i < count; ++i) {
    for (int64_t c = 0; c < pixel; ++c) {
      target[i * pixel + c] =
          narrow<To>(blend_at(i, [c](const From* source) { return widen<Work>(source[c]); }));
    }
  }
}

}  // namespace torch_phi::PHI_TARGET
