// A vector's worth of rows, transposed, is one vector for each column. In that form a pass
// along the rows is plain vector arithmetic, whatever the ratio, filter or channel count.
#pragma once

#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {

// Fills `columns` from elements [first, first + length) of each row.
template <class T, class Work>
void load_columns(const T* const* rows, int64_t first, int64_t length, Work* columns) {
  constexpr int kRows = kLanes<Work>;
  if constexpr (std::is_floating_point_v<Work>) {
    if (length >= kRows) {
      const T* row[kRows];
      for (int r = 0; r < kRows; ++r) row[r] = rows[r] + first;
      return for_each_vector<kRows>(length, [&](int64_t i) PHI_LAMBDA {
        Vec<Work> square[kRows];
        PHI_UNROLL
        for (int r = 0; r < kRows; ++r) prefetch(row[r] + i, 2 * kCacheLine / sizeof(T));
        load_transposed<T>([&](int r) { return row[r] + i; }, square);
        PHI_UNROLL
        for (int c = 0; c < kRows; ++c) store(columns + (i + c) * kRows, square[c]);
      });
    }
  } else {
    if (length >= kBlockBytes) {
      return for_each_vector<kBlockBytes>(length, [&](int64_t i) PHI_LAMBDA {
        Bytes v[kBlockBytes];
        PHI_UNROLL
        for (int r = 0; r < kBlockBytes; ++r) {
          v[r] = Bytes(
              load_blocks([&](int b) PHI_LAMBDA { return rows[b * kBlockBytes + r] + first + i; }));
        }
        transpose_blocks(v);
        PHI_UNROLL
        for (int c = 0; c < kBlockBytes; ++c) store_bits(columns + (i + c) * kRows, v[c]);
      });
    }
  }
  for (int r = 0; r < kRows; ++r) {
    for (int64_t i = 0; i < length; ++i) columns[i * kRows + r] = widen<Work>(rows[r][first + i]);
  }
}

// The inverse of load_columns.
template <class T, class Work>
void store_columns(const Work* columns, int64_t first, int64_t length, T* const* rows) {
  constexpr int kRows = kLanes<Work>;
  if constexpr (std::is_floating_point_v<Work>) {
    if (length >= kRows) {
      T* row[kRows];
      for (int r = 0; r < kRows; ++r) row[r] = rows[r] + first;
      return for_each_vector<kRows>(length, [&](int64_t i) PHI_LAMBDA {
        Vec<Work> values[kRows];
        load_transposed<Work>([&](int c) { return columns + (i + c) * kRows; }, values);
        PHI_UNROLL
        for (int r = 0; r < kRows; ++r) store(row[r] + i, values[r]);
      });
    }
  } else {
    if (length >= kBlockBytes) {
      return for_each_vector<kBlockBytes>(length, [&](int64_t i) PHI_LAMBDA {
        Bytes v[kBlockBytes];
        PHI_UNROLL
        for (int c = 0; c < kBlockBytes; ++c) v[c] = load_bits<Bytes>(columns + (i + c) * kRows);
        transpose_blocks(v);
        PHI_UNROLL
        for (int r = 0; r < kBlockBytes; ++r) {
          unroll<kBlocks>([&](auto b) PHI_LAMBDA {
            store_bits(rows[b * kBlockBytes + r] + first + i,
                       part_of<kBlockBytes, decltype(b)::value>(Words(v[r])));
          });
        }
      });
    }
  }
  for (int r = 0; r < kRows; ++r) {
    for (int64_t i = 0; i < length; ++i) {
      rows[r][first + i] = narrow<T>(static_cast<SumFor<Work>>(columns[i * kRows + r]));
    }
  }
}

}  // namespace torch_phi::PHI_TARGET
