// The functions of portable.h for 64-bit ARM.
#pragma once

#include <arm_neon.h>

#include "cpu/simd/vectors.h"

namespace torch_phi::PHI_TARGET::isa {

static_assert(kVectorBytes == 16);

inline bool can_look_up_bytes() {
  return true;
}

inline double library_advantage(Dtype) {
  return 1;
}

PHI_INLINE Floats floor(Floats x) {
  return vrndmq_f32(x);
}

PHI_INLINE Doubles floor(Doubles x) {
  return vrndmq_f64(x);
}

PHI_INLINE Floats round_even(Floats x) {
  return vrndnq_f32(x);
}

PHI_INLINE Doubles round_even(Doubles x) {
  return vrndnq_f64(x);
}

PHI_INLINE Floats square_root(Floats x) {
  return vsqrtq_f32(x);
}

PHI_INLINE Doubles square_root(Doubles x) {
  return vsqrtq_f64(x);
}

PHI_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return vfmaq_f32(c, a, b);
}

PHI_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
  return vfmaq_f64(c, a, b);
}

// NEON's own instructions treat NaN otherwise.
template <class V>
PHI_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

template <class V>
PHI_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

PHI_INLINE bool all(Ints mask) {
  return vminvq_u32(Words(mask)) != 0;
}

PHI_INLINE Ints round_to_ints(Floats x) {
  return vcvtnq_s32_f32(x);
}

template <class T>
PHI_INLINE Ints widen(Narrow<T> x) {
  if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? Ints(vmovl_s16(int16x4_t(x))) : Ints(vmovl_u16(uint16x4_t(x)));
  } else {
    const uint32x2_t bytes = vdup_n_u32(load_bits<uint32_t>(&x));
    const int16x8_t shorts =
        std::is_signed_v<T> ? vmovl_s8(int8x8_t(bytes)) : int16x8_t(vmovl_u8(uint8x8_t(bytes)));
    return vmovl_s16(vget_low_s16(shorts));
  }
}

template <class T>
PHI_INLINE Narrow<T> saturate(Ints x) {
  if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? Narrow<T>(vqmovn_s32(x)) : Narrow<T>(vqmovun_s32(x));
  } else {
    const int16x8_t shorts = vcombine_s16(vqmovn_s32(x), vdup_n_s16(0));
    const uint8x8_t bytes =
        std::is_signed_v<T> ? uint8x8_t(vqmovn_s16(shorts)) : vqmovun_s16(shorts);
    return load_bits<Narrow<T>>(&bytes);
  }
}

PHI_INLINE Floats from_halves(Narrow<uint16_t> bits) {
  return vcvt_f32_f16(vreinterpret_f16_u16(bits));
}

PHI_INLINE Narrow<uint16_t> to_halves(Floats x) {
  return vreinterpret_u16_f16(vcvt_f16_f32(x));
}

PHI_INLINE Bytes pack_blocks(Ints a, Ints b, Ints c, Ints d) {
  return vqmovun_high_s16(vqmovun_s16(vqmovn_high_s32(vqmovn_s32(a), b)),
                          vqmovn_high_s32(vqmovn_s32(c), d));
}

PHI_INLINE Bytes average(Bytes a, Bytes b) {
  return vrhaddq_u8(a, b);
}

PHI_INLINE Ints dot_pairs(Shorts a, Shorts b) {
  return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}

PHI_INLINE Bytes lookup_bytes(Bytes tables, Bytes index) {
  return vqtbl1q_u8(tables, index & (kTableBytes - 1));
}

template <class T>
PHI_INLINE Vec<T> lookup_widened(Bytes tables, Bytes index) {
  return Vec<T>(vqtbl1q_u8(tables, index));
}

// The numbers of each lane's bytes.
PHI_INLINE Ints lookup_index(Ints lanes) {
  return lanes * 0x04040404 + 0x03020100;
}

PHI_INLINE Floats lookup(Floats table, Ints index) {
  return Floats(vqtbl1q_u8(Bytes(table), Bytes(index)));
}

PHI_INLINE Floats lookup(Floats low, Floats high, Ints index) {
  return Floats(vqtbl2q_u8({{Bytes(low), Bytes(high)}}, Bytes(index)));
}

PHI_INLINE Floats lookup_in_blocks(Floats table, Ints index) {
  return lookup(table, index);
}

template <int Size, int Count, class Address>
PHI_INLINE Vec<uint32_t, Size * Count> load_pieces(Address address) {
  using Result = Vec<uint32_t, Size * Count>;
  if constexpr (Count == 1) {
    return load_bits<Result>(address(0));
  } else {
    using Piece = std::conditional_t<Size == 4, uint32_t, uint64_t>;
    return Result(from_lanes<Piece, sizeof(Result)>(
        [&](int i) PHI_LAMBDA { return load_bits<Piece>(address(i)); }));
  }
}

}  // namespace torch_phi::PHI_TARGET::isa
