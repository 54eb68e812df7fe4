// What each instruction set supplies, in plain C++. This is their definition, and serves any CPU
// that has no file of its own.
#pragma once

#include "cpu/simd/vectors.h"

namespace torch_phi::PHI_TARGET::isa {

// Whether this CPU has all that `lookup_bytes` and `lookup_widened` need.
inline bool can_look_up_bytes() {
  return true;
}

// How much faster than our float32 kernels torch's library can multiply this type.
inline double library_advantage(Dtype) {
  return 1;
}

template <class V>
PHI_INLINE V floor(V x) {
  for (int i = 0; i < kLanesOf<V>; ++i) x[i] = std::floor(x[i]);
  return x;
}

template <class V>
PHI_INLINE V round_even(V x) {
  for (int i = 0; i < kLanesOf<V>; ++i) x[i] = std::rint(x[i]);
  return x;
}

template <class V>
PHI_INLINE V square_root(V x) {
  for (int i = 0; i < kLanesOf<V>; ++i) x[i] = std::sqrt(x[i]);
  return x;
}

// Fused or not, but rounded alike wherever it is called.
template <class V>
PHI_INLINE V multiply_add(V a, V b, V c) {
  volatile V product = a * b;
  return product + c;
}

// As `smaller` and `larger`: with a NaN, the second.
template <class V>
PHI_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

template <class V>
PHI_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

PHI_INLINE bool all(Ints mask) {
  int32_t every = -1;
  for (int i = 0; i < kLanes<float>; ++i) every &= mask[i];
  return every != 0;
}

// To the nearest. NaN, and what is too low for an int, give 0 or less. Nothing may be too high.
PHI_INLINE Ints round_to_ints(Floats x) {
  return __builtin_convertvector(round_even(max(x, -0x1p30f - Floats{})), Ints);
}

// For 8- and 16-bit integers.
template <class T>
PHI_INLINE Ints widen(Narrow<T> x) {
  return __builtin_convertvector(x, Ints);
}

template <class T>
PHI_INLINE Narrow<T> saturate(Ints x) {
  return __builtin_convertvector(min(max(x, kLowest<T> + Ints{}), kHighest<T> + Ints{}), Narrow<T>);
}

PHI_INLINE Floats from_halves(Narrow<uint16_t> bits) {
  return from_lanes<float>([&](int i) { return float(Half(bits[i], Half::from_bits())); });
}

PHI_INLINE Narrow<uint16_t> to_halves(Floats x) {
  return from_lanes<uint16_t, kVectorBytes / 2>([&](int i) { return Half(x[i]).x; });
}

// Each block gets that block of a, b, c and d, saturated to bytes.
PHI_INLINE Bytes pack_blocks(Ints a, Ints b, Ints c, Ints d) {
  const Narrow<uint8_t> parts[] = {saturate<uint8_t>(a), saturate<uint8_t>(b), saturate<uint8_t>(c),
                                   saturate<uint8_t>(d)};
  Bytes packed{};
  for (int i = 0; i < kVectorBytes; ++i) packed[i] = parts[i / 4 % 4][i / kBlockBytes * 4 + i % 4];
  return packed;
}

// Halves round up.
PHI_INLINE Bytes average(Bytes a, Bytes b) {
  return (a | b) - ((a ^ b) >> 1);
}

// Lane i is a[2i] * b[2i] + a[2i + 1] * b[2i + 1].
PHI_INLINE Ints dot_pairs(Shorts a, Shorts b) {
  return from_lanes<int32_t>(
      [&](int i) { return a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1]; });
}

// Each byte picks from its own table, by its index modulo kTableBytes. Indices are below
// 4 * kTableBytes.
PHI_INLINE Bytes lookup_bytes(Bytes tables, Bytes index) {
  Bytes found{};
  for (int i = 0; i < kVectorBytes; ++i) {
    found[i] = tables[i / kTableBytes * kTableBytes + index[i] % kTableBytes];
  }
  return found;
}

// The same for the lowest byte of each lane of type T. The other bytes of `index` must be 0x80.
template <class T>
PHI_INLINE Vec<T> lookup_widened(Bytes tables, Bytes index) {
  return Vec<T>(lookup_bytes(tables, index)) & 0xff;
}

// Prepares the numbers of lanes for `lookup`.
PHI_INLINE Ints lookup_index(Ints lanes) {
  return lanes;
}

// Picks from all the lanes of a vector.
PHI_INLINE Floats lookup(Floats table, Ints index) {
  return from_lanes<float>([&](int i) { return table[index[i] % kLanes<float>]; });
}

// Picks from those of `low` and then `high`.
PHI_INLINE Floats lookup(Floats low, Floats high, Ints index) {
  return index < kLanes<float> ? lookup(low, index) : lookup(high, index);
}

// Picks from each lane's own block, by a `lookup_index` of numbers below kBlockLanes.
PHI_INLINE Floats lookup_in_blocks(Floats table, Ints index) {
  return from_lanes<float>([&](int i) { return table[i / kBlockLanes * kBlockLanes + index[i]]; });
}

// `Count` pieces of `Size` bytes, side by side, the i-th from address(i).
template <int Size, int Count, class Address>
PHI_INLINE Vec<uint32_t, Size * Count> load_pieces(Address address) {
  uint8_t bytes[Size * Count];
  for (int i = 0; i < Count; ++i) std::memcpy(bytes + i * Size, address(i), Size);
  return load_bits<Vec<uint32_t, Size * Count>>(bytes);
}

}  // namespace torch_phi::PHI_TARGET::isa
