// 32-byte vectors, on the compiler's vector extensions. The few operations that compilers do not
// find by themselves have an AVX2 form; the other branch is what every other CPU runs.
#pragma once

#include <cstring>

#include "kernels/elements.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

// Compilers stop inlining long before the lambdas of an inner loop are all gone.
#define PHI_LAMBDA __attribute__((always_inline))

namespace torch_phi::PHI_TARGET {

template <class T, int Bytes>
struct VectorType {
  typedef T type __attribute__((vector_size(Bytes)));
};
template <class T, int Bytes = 32>
using Vec = typename VectorType<T, Bytes>::type;
template <class T>
constexpr int kLanes = 32 / sizeof(T);

template <int N>
constexpr std::integral_constant<int, N> kConstant{};

using Floats = Vec<float>;
using Doubles = Vec<double>;
using Ints = Vec<int32_t>;
using Words = Vec<uint32_t>;
using Bytes = Vec<uint8_t>;

template <class V>
PHI_INLINE V load_bits(const void* source) {
  V bits;
  std::memcpy(&bits, source, sizeof bits);
  return bits;
}

template <class V>
PHI_INLINE void store_bits(void* target, V bits) {
  std::memcpy(target, &bits, sizeof bits);
}

// The vector whose lane i is lane(i).
template <class Real, class LaneValue>
PHI_INLINE Vec<Real> from_lanes(LaneValue lane) {
  Vec<Real> result{};
  PHI_UNROLL
  for (int i = 0; i < kLanes<Real>; ++i) result[i] = lane(i);
  return result;
}

template <class Real>
PHI_INLINE Vec<Real> lane_numbers() {
  return from_lanes<Real>([](int i) { return static_cast<Real>(i); });
}

#ifdef __AVX2__

template <>
struct Lane<Floats> {
  using Real = float;
  using Offset = Ints;
  static PHI_INLINE Floats floor(Floats x) { return _mm256_floor_ps(x); }
  static PHI_INLINE Floats round_even(Floats x) { return _mm256_round_ps(x, _MM_FROUND_NINT); }
  static PHI_INLINE Offset to_offset(Floats whole) { return Ints(_mm256_cvttps_epi32(whole)); }
  static PHI_INLINE bool all(Offset mask) { return _mm256_movemask_ps(__m256(mask)) == 0xff; }
};

template <>
struct Lane<Doubles> {
  using Real = double;
  using Offset = Vec<int64_t>;
  static PHI_INLINE Doubles floor(Doubles x) { return _mm256_floor_pd(x); }
  static PHI_INLINE Doubles round_even(Doubles x) { return _mm256_round_pd(x, _MM_FROUND_NINT); }
  // AVX2 has no such conversion, but adding 2^52 leaves an index in the mantissa.
  static PHI_INLINE Offset to_offset(Doubles whole) {
    const Doubles magic = 0x1p52 - Doubles{};
    return Offset(whole + magic) - Offset(magic);
  }
  static PHI_INLINE bool all(Offset mask) { return Lane<Floats>::all(Ints(mask)); }
};

template <>
PHI_INLINE Floats smaller(Floats a, Floats b) {
  return _mm256_min_ps(a, b);
}

template <>
PHI_INLINE Floats larger(Floats a, Floats b) {
  return _mm256_max_ps(a, b);
}

template <>
PHI_INLINE Doubles smaller(Doubles a, Doubles b) {
  return _mm256_min_pd(a, b);
}

template <>
PHI_INLINE Doubles larger(Doubles a, Doubles b) {
  return _mm256_max_pd(a, b);
}

#else

template <class T>
struct PortableLanes {
  using Real = T;
  using Offset = Vec<OffsetFor<T>>;
  static PHI_INLINE Vec<T> floor(Vec<T> x) {
    return from_lanes<T>([&](int i) { return std::floor(x[i]); });
  }
  static PHI_INLINE Vec<T> round_even(Vec<T> x) {
    return from_lanes<T>([&](int i) { return std::rint(x[i]); });
  }
  static PHI_INLINE Offset to_offset(Vec<T> whole) {
    return __builtin_convertvector(whole, Offset);
  }
  static PHI_INLINE bool all(Offset mask) {
    const auto bits = Vec<int64_t>(mask);
    return (bits[0] & bits[1] & bits[2] & bits[3]) == -1;
  }
};

template <>
struct Lane<Floats> : PortableLanes<float> {};
template <>
struct Lane<Doubles> : PortableLanes<double> {};

#endif

template <class Mask>
PHI_INLINE bool any(Mask mask) {
  return !Lane<Floats>::all(~Ints(mask));
}

// A vector's worth of consecutive elements, widened.
template <class T>
PHI_INLINE Vec<SumFor<T>> load(const T* source) {
  if constexpr (std::is_floating_point_v<T>) {
    return load_bits<Vec<T>>(source);
  } else {
#ifdef __AVX2__
    if constexpr (sizeof(T) == 1) {
      const __m128i bytes = _mm_loadu_si64(source);
      return _mm256_cvtepi32_ps(std::is_signed_v<T> ? _mm256_cvtepi8_epi32(bytes)
                                                    : _mm256_cvtepu8_epi32(bytes));
    } else {
      const auto halves = load_bits<__m128i>(source);
      if (std::is_same_v<T, Half>) return _mm256_cvtph_ps(halves);
      if (std::is_same_v<T, int16_t>) return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(halves));
      const __m256i words = _mm256_cvtepu16_epi32(halves);
      return std::is_same_v<T, BFloat16> ? Floats(Words(words) << 16) : _mm256_cvtepi32_ps(words);
    }
#else
    return from_lanes<float>([&](int i) { return widen<float>(source[i]); });
#endif
  }
}

template <class T>
PHI_INLINE void store(T* target, Vec<SumFor<T>> x) {
  if constexpr (std::is_floating_point_v<T>) {
    store_bits(target, x);
  } else {
#ifdef __AVX2__
    const auto pack = [](auto words) {
      const auto both = __m256i(words);
      const __m128i low = _mm256_castsi256_si128(both), high = _mm256_extracti128_si256(both, 1);
      constexpr bool kUnsigned = std::is_same_v<T, uint16_t> || std::is_same_v<T, BFloat16>;
      return kUnsigned ? _mm_packus_epi32(low, high) : _mm_packs_epi32(low, high);
    };
    if constexpr (std::is_same_v<T, Half>) {
      store_bits(target, _mm256_cvtps_ph(x, _MM_FROUND_NINT));
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      const Words rounded = (Words(x) + 0x7fff + (Words(x) >> 16 & 1)) >> 16;
      store_bits(target, pack(x == x ? rounded : 0x7fc0 + Words{}));
    } else {
      // Packing saturates, but a value past the range of int32 would saturate the wrong way.
      const __m128i halves = pack(_mm256_cvtps_epi32(smaller(x, splat<Floats>(kHighest<T>))));
      if constexpr (sizeof(T) == 2) {
        store_bits(target, halves);
      } else {
        _mm_storeu_si64(target, std::is_signed_v<T> ? _mm_packs_epi16(halves, halves)
                                                    : _mm_packus_epi16(halves, halves));
      }
    }
#else
    for (int i = 0; i < kLanes<float>; ++i) target[i] = narrow<T>(x[i]);
#endif
  }
}

template <class V>
PHI_INLINE RealOf<V> sum_of_lanes(V x) {
  RealOf<V> sum = 0;
  PHI_UNROLL
  for (int i = 0; i < kLanes<RealOf<V>>; ++i) sum += x[i];
  return sum;
}

PHI_INLINE int32_t largest_lane(Ints x) {
  x = larger(x, Ints{x[4], x[5], x[6], x[7], x[0], x[1], x[2], x[3]});
  x = larger(x, Ints{x[2], x[3], x[0], x[1], x[6], x[7], x[4], x[5]});
  return larger(x[0], x[1]);
}

template <class Real>
bool all_finite(const Real* values, int64_t count) {
  MaskOf<Vec<Real>> bad{};
  int64_t i = 0;
  for (; i + kLanes<Real> <= count; i += kLanes<Real>) bad |= ~is_finite(load(values + i));
  for (; i < count; ++i) {
    if (!is_finite(values[i])) return false;
  }
  return !any(bad);
}

constexpr int kAhead = 2048;  // bytes by which the prefetches of a stream lead it

// Asks for the cache line `ahead` elements on, which need not exist.
template <class T>
PHI_INLINE void prefetch(const T* address, int64_t ahead) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + ahead * sizeof(T)));
}

// Calls body(i) for vectors that cover [0, count), where count is at least one vector. The last one
// overlaps its neighbour rather than running past the end.
template <int Lanes, class Body>
PHI_INLINE void for_each_vector(int64_t count, Body body) {
  for (int64_t i = 0; i < count - Lanes; i += Lanes) body(i);
  body(count - Lanes);
}

}  // namespace torch_phi::PHI_TARGET
