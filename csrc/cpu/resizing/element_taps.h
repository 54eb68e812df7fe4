// A table spelled out for each element of a row, with the same number of taps for all.
#pragma once

#include "cpu/resizing/tables.h"

namespace torch_phi::PHI_TARGET {

template <class Weight>
struct ElementTaps {
  int taps;
  int64_t in_length, out_length;
  // Tap k of output element i is at k * out_length + i. Indices never fall from tap to tap.
  std::vector<int32_t> index;
  std::vector<Weight> weight;

  // For pixels of `pixel` elements. No span may be empty.
  ElementTaps(const HostTable<Weight>& table, int64_t pixel, int tap_count)
      : ElementTaps(tap_count, table.reach * pixel, table.rows() * pixel) {
    for (int64_t j = 0; j < table.rows(); ++j) {
      const Span span = table.spans[j];
      Weight rest = table.row(j)[span.count - 1];
      for (int k = 0; k < taps; ++k) {
        // Spare taps share a short span's last weight. Zero would turn an infinite pixel into NaN.
        const Weight share = k + 1 < taps ? rest / 2 : rest;
        const bool is_own = k < span.count - 1;
        if (!is_own) rest -= share;
        const int64_t first = (span.first + smaller<int64_t>(k, span.count - 1)) * pixel;
        for (int64_t c = 0, place = k * out_length + j * pixel; c < pixel; ++c, ++place) {
          index[place] = first + c;
          weight[place] = is_own ? table.row(j)[k] : share;
        }
      }
    }
  }

  // For a whole plane as one row.
  ElementTaps(const ElementTaps& x, const ElementTaps& y)
      : ElementTaps(x.taps * y.taps, x.in_length * y.in_length, x.out_length * y.out_length) {
    int64_t place = 0;
    for (int k = 0; k < taps; ++k) {
      const int64_t down = k / x.taps * y.out_length, along = k % x.taps * x.out_length;
      for (int64_t j = down; j < down + y.out_length; ++j) {
        for (int64_t i = along; i < along + x.out_length; ++i, ++place) {
          index[place] = y.index[j] * x.in_length + x.index[i];
          weight[place] = y.weight[j] * x.weight[i];
        }
      }
    }
  }

 private:
  ElementTaps(int tap_count, int64_t from, int64_t to)
      : taps(tap_count), in_length(from), out_length(to), index(taps * to), weight(taps * to) {}
};

}  // namespace torch_phi::PHI_TARGET
