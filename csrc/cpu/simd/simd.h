// Arithmetic, loads and stores on vectors of any width.
#pragma once

#if defined(__SSE4_1__) && !defined(PHI_PORTABLE_BYTES)
#include "cpu/simd/x86.h"
#elif defined(__aarch64__) && !defined(PHI_PORTABLE_BYTES)
#include "cpu/simd/neon.h"
#else
#include "cpu/simd/portable.h"
#endif

namespace torch_phi::PHI_TARGET {

template <class T>
struct VectorArithmetic {
  using Real = T;
  using Offset = Vec<OffsetFor<T>>;
  static PHI_INLINE Vec<T> floor(Vec<T> x) { return isa::floor(x); }
  static PHI_INLINE Vec<T> round_even(Vec<T> x) { return isa::round_even(x); }
  static PHI_INLINE Vec<T> square_root(Vec<T> x) { return isa::square_root(x); }
  static PHI_INLINE Vec<T> multiply_add(Vec<T> a, Vec<T> b, Vec<T> c) {
    return isa::multiply_add(a, b, c);
  }
  static PHI_INLINE bool all(Offset mask) { return isa::all(Ints(mask)); }

  static PHI_INLINE Offset to_offset(Vec<T> whole) {
    if constexpr (std::is_same_v<T, float>) {
      return __builtin_convertvector(whole, Offset);
    } else {
      // Few CPUs have this conversion, but adding 2^52 leaves an index in the mantissa.
      const Doubles magic = 0x1p52 - Doubles{};
      return Offset(whole + magic) - Offset(magic);
    }
  }
};

template <>
struct Arithmetic<Floats> : VectorArithmetic<float> {};
template <>
struct Arithmetic<Doubles> : VectorArithmetic<double> {};

template <>
PHI_INLINE Floats smaller(Floats a, Floats b) {
  return isa::min(a, b);
}

template <>
PHI_INLINE Floats larger(Floats a, Floats b) {
  return isa::max(a, b);
}

template <>
PHI_INLINE Doubles smaller(Doubles a, Doubles b) {
  return isa::min(a, b);
}

template <>
PHI_INLINE Doubles larger(Doubles a, Doubles b) {
  return isa::max(a, b);
}

template <class Mask>
PHI_INLINE bool any(Mask mask) {
  return !isa::all(~Ints(mask));
}

// 0 <= x < limit, for a positive limit. As unsigned bits, negative numbers and NaN lie above it.
PHI_INLINE Ints lies_below(Floats x, float limit) {
  const auto bound = Words(splat<Floats>(limit));
  return Ints(smaller(Words(x), bound) - bound) >> 31;
}

PHI_INLINE Floats to_floats(Ints x) {
  return __builtin_convertvector(x, Floats);
}

// A vector's worth of consecutive elements, widened.
template <class T>
PHI_INLINE Vec<SumFor<T>> load(const T* source) {
  if constexpr (std::is_floating_point_v<T>) {
    return load_bits<Vec<T>>(source);
  } else if constexpr (std::is_same_v<T, Half>) {
    return isa::from_halves(load_bits<Narrow<uint16_t>>(source));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return Floats(Words(isa::widen<uint16_t>(load_bits<Narrow<uint16_t>>(source))) << 16);
  } else {
    return to_floats(isa::widen<T>(load_bits<Narrow<T>>(source)));
  }
}

template <class T>
PHI_INLINE void store(T* target, Vec<SumFor<T>> x) {
  if constexpr (std::is_floating_point_v<T>) {
    store_bits(target, x);
  } else if constexpr (std::is_same_v<T, Half>) {
    store_bits(target, isa::to_halves(x));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    // To the nearest, with ties to even. That could turn a NaN into a number, so NaN is set apart.
    const Words rounded = (Words(x) + 0x7fff + (Words(x) >> 16 & 1)) >> 16;
    store_bits(target, isa::saturate<uint16_t>(Ints(x == x ? rounded : 0x7fc0 + Words{})));
  } else {
    store_bits(target,
               isa::saturate<T>(isa::round_to_ints(smaller(x, splat<Floats>(kHighest<T>)))));
  }
}

// Combines all lanes, half with half.
template <class V, class Combine>
PHI_INLINE auto reduce(V x, Combine combine) {
  if constexpr (kLanesOf<V> == 2) {
    return combine(x[0], x[1]);
  } else {
    return reduce(combine(part_of<sizeof x / 2, 0>(x), part_of<sizeof x / 2, 1>(x)), combine);
  }
}

template <class V>
PHI_INLINE auto sum_of_lanes(V x) {
  return reduce(x, [](auto a, auto b) PHI_LAMBDA { return a + b; });
}

template <class V>
PHI_INLINE auto largest_lane(V x) {
  return reduce(x, [](auto a, auto b) PHI_LAMBDA { return a > b ? a : b; });
}

template <class V>
PHI_INLINE auto smallest_lane(V x) {
  return reduce(x, [](auto a, auto b) PHI_LAMBDA { return a < b ? a : b; });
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

// The same, but only as far as the second cache.
template <class T>
PHI_INLINE void prefetch_far(const T* address, int64_t ahead) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + ahead * sizeof(T)), 0,
      2);
}

// A `prefetch` for each cache line of `Size` bytes.
template <int Size, class T>
PHI_INLINE void prefetch_bytes(const T* address, int64_t ahead) {
  PHI_UNROLL
  for (int line = 0; line < Size; line += kCacheLine) prefetch(address, ahead + line / sizeof(T));
}

// Makes the compiler read a vector's offsets anew. It would otherwise keep them for their next use,
// in more registers than there are.
template <class T>
PHI_INLINE const T* read_anew(const T* offsets) {
  if (kLanes<float> > 8) asm volatile("" : "+r"(offsets));
  return offsets;
}

// Calls body(i) for vectors that cover [0, count), where count is at least one vector. The last one
// overlaps its neighbour rather than running past the end.
template <int Lanes, class Body>
PHI_INLINE void for_each_vector(int64_t count, Body body) {
  for (int64_t i = 0; i < count - Lanes; i += Lanes) body(i);
  body(count - Lanes);
}

}  // namespace torch_phi::PHI_TARGET
