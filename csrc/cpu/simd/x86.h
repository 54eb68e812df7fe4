// The functions of portable.h for SSE4.1, AVX2 and AVX-512.
#pragma once

#include <immintrin.h>

#include "cpu/simd/vectors.h"

#if defined(__AVX512BW__)
#define PHI_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define PHI_X86(name) _mm256_##name
#else
#define PHI_X86(name) _mm_##name
#endif

namespace torch_phi::PHI_TARGET::isa {

using Bits = Vec<long long>;

inline bool can_look_up_bytes() {
  return kVectorBytes < 64 || __builtin_cpu_supports("avx512vbmi");
}

inline double library_advantage(Dtype dtype) {
  const int library_bytes = __builtin_cpu_supports("avx512f") ? 64
                            : __builtin_cpu_supports("avx2")  ? 32
                                                              : 16;
  const double wider = 1.0 * library_bytes / kVectorBytes;
  if (dtype == Dtype::BFloat16 && __builtin_cpu_supports("amx-bf16")) return 16 * wider;
  if (dtype == Dtype::BFloat16 && __builtin_cpu_supports("avx512bf16")) return 2.5 * wider;
  const bool is_emulated = library_bytes < 64 && (dtype == Dtype::Half || dtype == Dtype::BFloat16);
  return is_emulated ? 0.05 : wider;
}

template <int Mode, class V>
PHI_INLINE V round(V x) {
  constexpr bool kSingle = std::is_same_v<V, Floats>;
#ifdef __AVX512BW__
  return kSingle ? V(_mm512_roundscale_ps(Floats(x), Mode))
                 : V(_mm512_roundscale_pd(Doubles(x), Mode));
#else
  return kSingle ? V(PHI_X86(round_ps)(Floats(x), Mode)) : V(PHI_X86(round_pd)(Doubles(x), Mode));
#endif
}

template <class V>
PHI_INLINE V floor(V x) {
  return round<_MM_FROUND_FLOOR>(x);
}

template <class V>
PHI_INLINE V round_even(V x) {
  return round<_MM_FROUND_NINT>(x);
}

template <class V>
PHI_INLINE V multiply_add(V a, V b, V c) {
#ifdef __FMA__
  return std::is_same_v<V, Floats> ? V(PHI_X86(fmadd_ps)(Floats(a), Floats(b), Floats(c)))
                                   : V(PHI_X86(fmadd_pd)(Doubles(a), Doubles(b), Doubles(c)));
#else
  return a * b + c;
#endif
}

PHI_INLINE Floats square_root(Floats x) {
  return PHI_X86(sqrt_ps)(x);
}

PHI_INLINE Doubles square_root(Doubles x) {
  return PHI_X86(sqrt_pd)(x);
}

PHI_INLINE Floats min(Floats a, Floats b) {
  return PHI_X86(min_ps)(a, b);
}

PHI_INLINE Floats max(Floats a, Floats b) {
  return PHI_X86(max_ps)(a, b);
}

PHI_INLINE Doubles min(Doubles a, Doubles b) {
  return PHI_X86(min_pd)(a, b);
}

PHI_INLINE Doubles max(Doubles a, Doubles b) {
  return PHI_X86(max_pd)(a, b);
}

PHI_INLINE bool all(Ints mask) {
#ifdef __AVX512BW__
  return _mm512_movepi32_mask(Bits(mask)) == 0xffff;
#else
  return PHI_X86(movemask_ps)(Floats(mask)) == (1 << kLanes<float>)-1;
#endif
}

PHI_INLINE Ints round_to_ints(Floats x) {
  return Ints(PHI_X86(cvtps_epi32)(x));
}

// `x` in the smallest register that holds it.
template <class V>
PHI_INLINE auto in_register(V x) {
  if constexpr (sizeof x == 4) {
    return _mm_loadu_si32(&x);
  } else if constexpr (sizeof x == 8) {
    return _mm_loadu_si64(&x);
  } else {
    return Vec<long long, sizeof x>(x);
  }
}

template <class T>
PHI_INLINE Ints widen(Narrow<T> x) {
  const auto bits = in_register(x);
  if constexpr (sizeof(T) == 1) {
    return Ints(std::is_signed_v<T> ? PHI_X86(cvtepi8_epi32)(bits) : PHI_X86(cvtepu8_epi32)(bits));
  } else {
    return Ints(std::is_signed_v<T> ? PHI_X86(cvtepi16_epi32)(bits)
                                    : PHI_X86(cvtepu16_epi32)(bits));
  }
}

template <class T>
PHI_INLINE Narrow<T> saturate(Ints x) {
#ifdef __AVX512BW__
  const auto bits = Bits(std::is_signed_v<T> ? x : larger(x, Ints{}));
  if constexpr (sizeof(T) == 1) {
    return Narrow<T>(std::is_signed_v<T> ? _mm512_cvtsepi32_epi8(bits)
                                         : _mm512_cvtusepi32_epi8(bits));
  } else {
    return Narrow<T>(std::is_signed_v<T> ? _mm512_cvtsepi32_epi16(bits)
                                         : _mm512_cvtusepi32_epi16(bits));
  }
#else
  const __m128i low = part_of<16, 0>(Bits(x)), high = part_of<16, kBlocks - 1>(Bits(x));
  __m128i packed =
      std::is_same_v<T, uint16_t> ? _mm_packus_epi32(low, high) : _mm_packs_epi32(low, high);
  if constexpr (sizeof(T) == 1) {
    packed =
        std::is_signed_v<T> ? _mm_packs_epi16(packed, packed) : _mm_packus_epi16(packed, packed);
  }
  return load_bits<Narrow<T> >(&packed);
#endif
}

#ifdef __AVX2__

PHI_INLINE Floats from_halves(Narrow<uint16_t> bits) {
  return PHI_X86(cvtph_ps)(in_register(bits));
}

PHI_INLINE Narrow<uint16_t> to_halves(Floats x) {
  return Narrow<uint16_t>(PHI_X86(cvtps_ph)(x, _MM_FROUND_NINT));
}

#else

// SSE4 has no float16, so its fields are moved by hand. A subnormal one is a multiple of 2^-24.
PHI_INLINE Floats from_halves(Narrow<uint16_t> bits) {
  const Ints word = widen<uint16_t>(bits), magnitude = word & 0x7fff;
  const Ints normal = (magnitude << 13) + ((127 - 15) << 23);
  const auto subnormal = Ints(__builtin_convertvector(magnitude, Floats) * 0x1p-24f);
  const Ints finite = magnitude < 0x400 ? subnormal : normal;
  return Floats(Words(finite | ((magnitude >= 0x7c00) & 0x7f800000)) | Words(word & 0x8000) << 16);
}

// Adding a power of two makes the adder round, and leaves float16's digits at the end of the sum.
PHI_INLINE Narrow<uint16_t> to_halves(Floats x) {
  const auto magnitude = min(Floats(Ints(x) & INT32_MAX), 65536.0f - Floats{});
  const Ints exponent = Ints(max(magnitude, 0x1p-14f - Floats{})) & 0x7f800000;
  const Ints digits = Ints(magnitude + Floats(exponent + (13 << 23))) & 0xfff;
  const Ints finite = (exponent >> 13) - ((127 - 14) << 10) + digits;
  return saturate<uint16_t>((x == x ? finite : 0x7e00 + Ints{}) | (Ints(x) >> 16 & 0x8000));
}

#endif

PHI_INLINE Bytes pack_blocks(Ints a, Ints b, Ints c, Ints d) {
  return Bytes(PHI_X86(packus_epi16)(PHI_X86(packs_epi32)(Bits(a), Bits(b)),
                                     PHI_X86(packs_epi32)(Bits(c), Bits(d))));
}

PHI_INLINE Bytes average(Bytes a, Bytes b) {
  return Bytes(PHI_X86(avg_epu8)(Bits(a), Bits(b)));
}

PHI_INLINE Ints dot_pairs(Shorts a, Shorts b) {
  return Ints(PHI_X86(madd_epi16)(Bits(a), Bits(b)));
}

#ifdef __AVX512BW__

// In assembly, since with -mavx512vbmi the compiler could use VBMI in the convolutions too, which
// run on CPUs without it.
PHI_INLINE Bytes lookup_bytes(Bytes tables, Bytes index) {
  Bytes found;
  asm("vpermb %2, %1, %0" : "=v"(found) : "v"(index), "v"(tables));
  return found;
}

template <class T>
PHI_INLINE Vec<T> lookup_widened(Bytes tables, Bytes index) {
  constexpr __mmask64 kFirstByteOfEachLane = UINT64_MAX / ((1 << sizeof(T)) - 1);
  Vec<T> found;
  asm("vpermb %2, %1, %0%{%3%}%{z%}"
      : "=v"(found)
      : "v"(index), "v"(tables), "Yk"(kFirstByteOfEachLane));
  return found;
}

#else

PHI_INLINE Bytes lookup_bytes(Bytes tables, Bytes index) {
  return Bytes(PHI_X86(shuffle_epi8)(Bits(tables), Bits(index)));
}

template <class T>
PHI_INLINE Vec<T> lookup_widened(Bytes tables, Bytes index) {
  return Vec<T>(lookup_bytes(tables, index));
}

#endif

#if defined(__AVX512BW__)

PHI_INLINE Ints lookup_index(Ints lanes) {
  return lanes;
}

PHI_INLINE Floats lookup(Floats table, Ints index) {
  return _mm512_permutexvar_ps(Bits(index), table);
}

PHI_INLINE Floats lookup(Floats low, Floats high, Ints index) {
  return _mm512_permutex2var_ps(low, Bits(index), high);
}

#elif defined(__AVX2__)

// The sign says which of two vectors.
PHI_INLINE Ints lookup_index(Ints lanes) {
  return lanes | ((lanes >= kLanes<float>)&INT32_MIN);
}

PHI_INLINE Floats lookup(Floats table, Ints index) {
  return _mm256_permutevar8x32_ps(table, Bits(index));
}

PHI_INLINE Floats lookup(Floats low, Floats high, Ints index) {
  return _mm256_blendv_ps(lookup(low, index), lookup(high, index), Floats(index));
}

#else

// The numbers of each lane's bytes. Their top bit says which of two vectors, and zeroes the other.
PHI_INLINE Ints lookup_index(Ints lanes) {
  const auto bytes = Words(lanes & 3) * 0x04040404 + 0x03020100;
  return Ints(bytes | (Words(lanes >= kLanes<float>) & 0x80808080));
}

PHI_INLINE Floats lookup(Floats table, Ints index) {
  return Floats(lookup_bytes(Bytes(table), Bytes(index)));
}

PHI_INLINE Floats lookup(Floats low, Floats high, Ints index) {
  return Floats(Ints(lookup(low, index)) | Ints(lookup(high, Ints(Words(index) ^ 0x80808080))));
}

#endif

PHI_INLINE Floats lookup_in_blocks(Floats table, Ints index) {
#ifdef __AVX2__
  return PHI_X86(permutevar_ps)(table, Bits(index));
#else
  return lookup(table, index);
#endif
}

// Hardware gathers are not used: broadcast loads and blends are faster.
template <int Size, int Count, class Address>
PHI_INLINE Vec<uint32_t, Size * Count> load_pieces(Address address) {
  using Result = Vec<uint32_t, Size * Count>;
  if constexpr (Count == 1) {
    return load_bits<Result>(address(0));
#ifdef __AVX2__
  } else if constexpr (sizeof(Result) == 32 && Size == 4) {
    const auto at = [&](int i) PHI_LAMBDA { return _mm256_set1_ps(load_bits<float>(address(i))); };
    const __m256 a = _mm256_blend_ps(at(0), at(1), 0xaa), b = _mm256_blend_ps(at(2), at(3), 0xaa);
    const __m256 c = _mm256_blend_ps(at(4), at(5), 0xaa), d = _mm256_blend_ps(at(6), at(7), 0xaa);
    return Result(_mm256_blend_ps(_mm256_blend_ps(a, b, 0xcc), _mm256_blend_ps(c, d, 0xcc), 0xf0));
  } else if constexpr (sizeof(Result) == 32 && Size == 8) {
    const auto at = [&](int i) PHI_LAMBDA { return _mm256_set1_pd(load_bits<double>(address(i))); };
    return Result(_mm256_blend_pd(_mm256_blend_pd(at(0), at(1), 0xa),
                                  _mm256_blend_pd(at(2), at(3), 0xa), 0xc));
  } else if constexpr (sizeof(Result) == 32) {
    return Result(_mm256_blend_ps(_mm256_castps128_ps256(load_bits<__m128>(address(0))),
                                  _mm256_broadcast_ps(reinterpret_cast<const __m128*>(address(1))),
                                  0xf0));
#endif
#ifdef __AVX512BW__
  } else if constexpr (sizeof(Result) == 64) {
    const auto low = load_pieces<Size, Count / 2>(address);
    const auto high =
        load_pieces<Size, Count / 2>([&](int i) PHI_LAMBDA { return address(Count / 2 + i); });
    return Result(_mm512_inserti64x4(_mm512_castsi256_si512(__m256i(low)), __m256i(high), 1));
#endif
  } else {
    using Piece = std::conditional_t<Size == 4, uint32_t, uint64_t>;
    return Result(from_lanes<Piece, sizeof(Result)>(
        [&](int i) PHI_LAMBDA { return load_bits<Piece>(address(i)); }));
  }
}

}  // namespace torch_phi::PHI_TARGET::isa

#undef PHI_X86
