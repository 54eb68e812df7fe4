// Transposes, and loads from scattered addresses. Hardware gathers are not used: broadcast loads
// and blends are faster, and one wide load fetches all of a point's neighbours along x.
#pragma once

#include "cpu/simd.h"

namespace torch_phi::PHI_TARGET {

#ifdef __AVX2__

PHI_INLINE Floats load_halves(const void* low, const void* high) {
  return _mm256_blend_ps(_mm256_castps128_ps256(load_bits<__m128>(low)),
                         _mm256_broadcast_ps(static_cast<const __m128*>(high)), 0xf0);
}

// Transposes the two 4x4 blocks that the halves of four vectors form.
PHI_INLINE void transpose_halves(Floats* v) {
  const __m256 a = _mm256_unpacklo_ps(v[0], v[1]), b = _mm256_unpackhi_ps(v[0], v[1]);
  const __m256 c = _mm256_unpacklo_ps(v[2], v[3]), d = _mm256_unpackhi_ps(v[2], v[3]);
  v[0] = _mm256_shuffle_ps(a, c, 0x44);
  v[1] = _mm256_shuffle_ps(a, c, 0xee);
  v[2] = _mm256_shuffle_ps(b, d, 0x44);
  v[3] = _mm256_shuffle_ps(b, d, 0xee);
}

// Lane i of words[w] is the w-th 32 bits at address(i).
template <int Count, class Address>
PHI_INLINE void gather_words(Address address, Floats* words) {
  if constexpr (Count == 1) {
    const auto at = [&](int i) { return _mm256_set1_ps(load_bits<float>(address(i))); };
    const __m256 a = _mm256_blend_ps(at(0), at(1), 0xaa), b = _mm256_blend_ps(at(2), at(3), 0xaa);
    const __m256 c = _mm256_blend_ps(at(4), at(5), 0xaa), d = _mm256_blend_ps(at(6), at(7), 0xaa);
    words[0] = _mm256_blend_ps(_mm256_blend_ps(a, b, 0xcc), _mm256_blend_ps(c, d, 0xcc), 0xf0);
  } else if constexpr (Count == 2) {
    const auto at = [&](int i) { return __m256(_mm256_set1_pd(load_bits<double>(address(i)))); };
    const auto pairs = [&](int i) {
      return _mm256_blend_ps(_mm256_blend_ps(at(i), at(i + 1), 0xcc),
                             _mm256_blend_ps(at(i + 4), at(i + 5), 0xcc), 0xf0);
    };
    const __m256 a = pairs(0), b = pairs(2);
    words[0] = _mm256_shuffle_ps(a, b, 0x88);
    words[1] = _mm256_shuffle_ps(a, b, 0xdd);
  } else {
    PHI_UNROLL
    for (int i = 0; i < 4; ++i) words[i] = load_halves(address(i), address(i + 4));
    transpose_halves(words);
  }
}

// The i-th element of type T in each 32-bit lane, widened.
template <class T>
PHI_INLINE Floats unpack(Floats word, int i) {
  constexpr int kBits = 8 * sizeof(T);
  if constexpr (std::is_same_v<T, float>) {
    return word;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return Floats(i == 0 ? Words(word) << 16 : Words(word) & 0xffff0000);
  } else if constexpr (std::is_same_v<T, Half>) {
    const __m128i order = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    const __m256i sorted = _mm256_permute4x64_epi64(
        _mm256_shuffle_epi8(__m256i(word), _mm256_broadcastsi128_si256(order)), 0xd8);
    return _mm256_cvtph_ps(i == 0 ? _mm256_castsi256_si128(sorted)
                                  : _mm256_extracti128_si256(sorted, 1));
  } else if constexpr (std::is_signed_v<T>) {
    return __builtin_convertvector(Ints(Words(word) << (32 - kBits * (i + 1))) >> (32 - kBits),
                                   Floats);
  } else {
    return __builtin_convertvector(Ints(Words(word) >> kBits * i & kHighest<T>), Floats);
  }
}

#else

PHI_INLINE void transpose_halves(Floats* v) {
  const Floats rows[] = {v[0], v[1], v[2], v[3]};
  for (int c = 0; c < 4; ++c)
    v[c] = from_lanes<float>([&](int i) { return rows[i % 4][(i & 4) + c]; });
}

#endif

// Lane i of values[k] is address(i)[k], widened. Reads nothing else.
template <int K, class T, class Address>
PHI_INLINE void gather(Address address, Vec<SumFor<T>>* values) {
#ifdef __AVX2__
  constexpr int kBytes = K * sizeof(T);
  if constexpr (sizeof(T) <= 4 && kBytes >= 4) {
    constexpr int kPerWord = 4 / sizeof(T);
    Floats words[kBytes / 4];
    gather_words<kBytes / 4>(address, words);
    PHI_UNROLL
    for (int k = 0; k < K; ++k) values[k] = unpack<T>(words[k / kPerWord], k % kPerWord);
    return;
  } else if constexpr (sizeof(T) <= 2) {
    using Bits = std::conditional_t<kBytes == 1, uint8_t, uint16_t>;
    const auto at = [&](int i) { return static_cast<short>(load_bits<Bits>(address(i))); };
    const __m128i halves = _mm_setr_epi16(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7));
    PHI_UNROLL
    for (int k = 0; k < K; ++k) {
      values[k] = std::is_same_v<T, Half> ? Floats(_mm256_cvtph_ps(halves))
                                          : unpack<T>(Floats(_mm256_cvtepu16_epi32(halves)), k);
    }
    return;
  }
#endif
  using Real = SumFor<T>;
  PHI_UNROLL
  for (int k = 0; k < K; ++k) {
    values[k] = from_lanes<Real>([&](int i) { return widen<Real>(address(i)[k]); });
  }
}

// Four elements at `low` and four at `high`, widened.
template <class T>
PHI_INLINE Floats load_two_pixels(const T* low, const T* high) {
#ifdef __AVX2__
  if constexpr (sizeof(T) == 4) {
    return load_halves(low, high);
  } else {
    using Pixel = std::conditional_t<sizeof(T) == 1, int32_t, int64_t>;
    const Vec<Pixel, 16> both = {load_bits<Pixel>(low), load_bits<Pixel>(high)};
    return load(reinterpret_cast<const T*>(&both));
  }
#else
  return from_lanes<float>([&](int i) { return widen<float>(i < 4 ? low[i] : high[i - 4]); });
#endif
}

// Lane i of each half takes lane pick[i] % 4 of that half.
PHI_INLINE Floats permute_halves(Floats x, Ints pick) {
#ifdef __AVX2__
  return _mm256_permutevar_ps(x, __m256i(pick));
#else
  return from_lanes<float>([&](int i) { return x[(i & 4) + (pick[i] & 3)]; });
#endif
}

template <int I>
PHI_INLINE Floats broadcast_in_halves(Floats x) {
#ifdef __AVX2__
  return _mm256_permute_ps(x, I * 0x55);
#else
  return permute_halves(x, I + Ints{});
#endif
}

template <class T>
PHI_INLINE void store_half(T* target, Floats x, int half) {
  const int i = 4 * half;
  if constexpr (std::is_same_v<T, float>) {
    store_bits(target, Vec<float, 16>{x[i], x[i + 1], x[i + 2], x[i + 3]});
  } else {
    T narrowed[8];
    store(narrowed, x);
    std::memcpy(target, narrowed + i, 4 * sizeof(T));
  }
}

// Reads a square block, row(i) being its i-th row, as columns.
template <class T, class Row>
PHI_INLINE void load_transposed(Row row, Vec<SumFor<T>>* columns) {
#ifdef __AVX2__
  if constexpr (sizeof(T) <= 4) {
    PHI_UNROLL
    for (int i = 0; i < 8; ++i) {
      columns[i] = load_two_pixels<T>(row(i % 4) + i / 4 * 4, row(i % 4 + 4) + i / 4 * 4);
    }
    transpose_halves(columns);
    transpose_halves(columns + 4);
    return;
  }
#endif
  gather<kLanes<SumFor<T>>, T>(row, columns);
}

// Lane i is the sum of all lanes of rows[i].
template <class V>
PHI_INLINE V sum_each(const V* rows) {
#ifdef __AVX2__
  if constexpr (std::is_same_v<V, Floats>) {
    const auto fold = [](__m256 a, __m256 b) {
      return _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd);
    };
    const __m256 a = fold(fold(rows[0], rows[1]), fold(rows[2], rows[3]));
    const __m256 b = fold(fold(rows[4], rows[5]), fold(rows[6], rows[7]));
    return _mm256_blend_ps(a, b, 0xf0) + _mm256_permute2f128_ps(a, b, 0x21);
  }
#endif
  return from_lanes<RealOf<V>>([&](int i) { return sum_of_lanes(rows[i]); });
}

// The even and the odd lanes of a and then b.
template <class V>
PHI_INLINE void deinterleave(V a, V b, V& even, V& odd) {
#ifdef __AVX2__
  if constexpr (std::is_same_v<V, Floats>) {
    even = Floats(_mm256_permute4x64_pd(__m256d(_mm256_shuffle_ps(a, b, 0x88)), 0xd8));
    odd = Floats(_mm256_permute4x64_pd(__m256d(_mm256_shuffle_ps(a, b, 0xdd)), 0xd8));
    return;
  }
#endif
  constexpr int kCount = kLanes<RealOf<V>>;
  const auto lane = [&](int i) { return i < kCount ? a[i] : b[i - kCount]; };
  even = from_lanes<RealOf<V>>([&](int i) { return lane(2 * i); });
  odd = from_lanes<RealOf<V>>([&](int i) { return lane(2 * i + 1); });
}

// The inverse of deinterleave.
template <class V>
PHI_INLINE void interleave(V even, V odd, V& a, V& b) {
#ifdef __AVX2__
  if constexpr (std::is_same_v<V, Floats>) {
    const __m256 low = _mm256_unpacklo_ps(even, odd), high = _mm256_unpackhi_ps(even, odd);
    a = _mm256_permute2f128_ps(low, high, 0x20);
    b = _mm256_permute2f128_ps(low, high, 0x31);
    return;
  }
#endif
  const auto lane = [&](int i) { return i % 2 ? odd[i / 2] : even[i / 2]; };
  a = from_lanes<RealOf<V>>(lane);
  b = from_lanes<RealOf<V>>([&](int i) { return lane(i + kLanes<RealOf<V>>); });
}

}  // namespace torch_phi::PHI_TARGET
