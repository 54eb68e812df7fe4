// A strip is a vector's worth of rows, transposed: one vector for each column. In that form a pass
// along the rows is plain vector arithmetic, whatever the ratio, filter or channel count.
#pragma once

#include "cpu/shuffles.h"

namespace torch_phi::PHI_TARGET {

#ifdef __AVX2__
// Transposes the two 16x16 blocks of bytes that the halves of 16 vectors form. Interleaving vector
// i with vector i + 8, four times over, rotates the bits of (row, column) into (column, row).
PHI_INLINE void transpose_byte_halves(__m256i (&v)[16]) {
  PHI_UNROLL
  for (int stage = 0; stage < 4; ++stage) {
    __m256i next[16];
    PHI_UNROLL
    for (int i = 0; i < 8; ++i) {
      next[2 * i] = _mm256_unpacklo_epi8(v[i], v[i + 8]);
      next[2 * i + 1] = _mm256_unpackhi_epi8(v[i], v[i + 8]);
    }
    PHI_UNROLL
    for (int i = 0; i < 16; ++i) v[i] = next[i];
  }
}
#endif

// Fills `strip` from elements [first, first + length) of each row.
template <class T, class Work>
void load_strip(const T* const* rows, int64_t first, int64_t length, Work* strip) {
  constexpr int kRows = kLanes<Work>;
  if constexpr (std::is_floating_point_v<Work>) {
    if (length >= kRows) {
      const T* row[kRows];
      for (int r = 0; r < kRows; ++r) row[r] = rows[r] + first;
      return for_each_vector<kRows>(length, [&](int64_t i) PHI_LAMBDA {
        Vec<Work> columns[kRows];
        PHI_UNROLL
        for (int r = 0; r < kRows; ++r) prefetch(row[r] + i, 32);
        load_transposed<T>([&](int r) { return row[r] + i; }, columns);
        PHI_UNROLL
        for (int c = 0; c < kRows; ++c) store(strip + (i + c) * kRows, columns[c]);
      });
    }
  } else {
#ifdef __AVX2__
    if (length >= 16) {
      return for_each_vector<16>(length, [&](int64_t i) PHI_LAMBDA {
        __m256i v[16];
        PHI_UNROLL
        for (int r = 0; r < 16; ++r) {
          v[r] = __m256i(load_halves(rows[r] + first + i, rows[r + 16] + first + i));
        }
        transpose_byte_halves(v);
        PHI_UNROLL
        for (int c = 0; c < 16; ++c) store_bits(strip + (i + c) * kRows, v[c]);
      });
    }
#endif
  }
  for (int r = 0; r < kRows; ++r) {
    for (int64_t i = 0; i < length; ++i) strip[i * kRows + r] = widen<Work>(rows[r][first + i]);
  }
}

// The inverse of load_strip.
template <class T, class Work>
void store_strip(const Work* strip, int64_t first, int64_t length, T* const* rows) {
  constexpr int kRows = kLanes<Work>;
  if constexpr (std::is_floating_point_v<Work>) {
    if (length >= kRows) {
      T* row[kRows];
      for (int r = 0; r < kRows; ++r) row[r] = rows[r] + first;
      return for_each_vector<kRows>(length, [&](int64_t i) PHI_LAMBDA {
        Vec<Work> values[kRows];
        load_transposed<Work>([&](int c) { return strip + (i + c) * kRows; }, values);
        PHI_UNROLL
        for (int r = 0; r < kRows; ++r) store(row[r] + i, values[r]);
      });
    }
  } else {
#ifdef __AVX2__
    if (length >= 16) {
      return for_each_vector<16>(length, [&](int64_t i) PHI_LAMBDA {
        __m256i v[16];
        PHI_UNROLL
        for (int c = 0; c < 16; ++c) v[c] = load_bits<__m256i>(strip + (i + c) * kRows);
        transpose_byte_halves(v);
        PHI_UNROLL
        for (int r = 0; r < 16; ++r) {
          store_bits(rows[r] + first + i, _mm256_castsi256_si128(v[r]));
          store_bits(rows[r + 16] + first + i, _mm256_extracti128_si256(v[r], 1));
        }
      });
    }
#endif
  }
  for (int r = 0; r < kRows; ++r) {
    for (int64_t i = 0; i < length; ++i) {
      rows[r][first + i] = narrow<T>(static_cast<SumFor<Work>>(strip[i * kRows + r]));
    }
  }
}

}  // namespace torch_phi::PHI_TARGET
