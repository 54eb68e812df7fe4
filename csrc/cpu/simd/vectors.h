// The vector types, on the compiler's vector extensions.
//
// A vector is 16, 32 or 64 bytes, and is made of 16-byte blocks. Shuffles are cheap within a block,
// so kernels are written for "four floats in each block", and never name the width. Only this
// folder may hold an intrinsic, or ask what the CPU is.
#pragma once

#include <cstring>
#include <utility>

#include "kernels/elements.h"

// Compilers stop inlining long before the lambdas of an inner loop are all gone.
#define PHI_LAMBDA __attribute__((always_inline))

namespace torch_phi::PHI_TARGET {

#if defined(PHI_PORTABLE_BYTES)  // so that tests can run the portable code at any width
constexpr int kVectorBytes = PHI_PORTABLE_BYTES, kRegisters = 16;
#elif defined(__AVX512BW__)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kVectorBytes = 16, kRegisters = 32;
#else  // without a fused multiply-add, one more register holds each product
constexpr int kVectorBytes = 16, kRegisters = 15;
#endif

constexpr int kBlockBytes = 16, kBlocks = kVectorBytes / kBlockBytes;
constexpr int kBlockLanes = kBlockBytes / sizeof(float);
constexpr int kCacheLine = 64;

// A byte can be looked up anywhere in a table of this size, and a vector holds whole tables.
constexpr int kTableBytes = kVectorBytes == 64 ? 64 : 16, kTables = kVectorBytes / kTableBytes;

template <class T, int Bytes>
struct VectorType {
  typedef T type __attribute__((vector_size(Bytes)));
};
template <class T, int Bytes = kVectorBytes>
using Vec = typename VectorType<T, Bytes>::type;
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

using Floats = Vec<float>;
using Doubles = Vec<double>;
using Ints = Vec<int32_t>;
using Words = Vec<uint32_t>;
using Shorts = Vec<int16_t>;
using Bytes = Vec<uint8_t>;

// As many narrow elements as a vector has floats.
template <class T>
using Narrow = Vec<T, kLanes<float> * sizeof(T)>;

template <int N>
constexpr std::integral_constant<int, N> kConstant{};

template <class Body, int... I>
PHI_INLINE void unroll(Body body, std::integer_sequence<int, I...>) {
  (body(kConstant<I>), ...);
}

// Calls body(i) for i in [0, N), as compile-time constants.
template <int N, class Body>
PHI_INLINE void unroll(Body body) {
  unroll(body, std::make_integer_sequence<int, N>{});
}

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

template <class V, class LaneValue, int... I>
PHI_INLINE V vector_of(LaneValue lane, std::integer_sequence<int, I...>) {
  return V{static_cast<std::decay_t<decltype(V{}[0])>>(lane(I))...};
}

// The vector whose lane i is lane(i).
template <class T, int Size = kVectorBytes, class LaneValue>
PHI_INLINE Vec<T, Size> from_lanes(LaneValue lane) {
  return vector_of<Vec<T, Size>>(lane, std::make_integer_sequence<int, Size / sizeof(T)>{});
}

template <class T>
PHI_INLINE Vec<T> lane_numbers() {
  return from_lanes<T>([](int i) PHI_LAMBDA { return i; });
}

template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(V{}[0]);

template <class V, class Order, int... I>
PHI_INLINE auto shuffle(V a, V b, Order order, std::integer_sequence<int, I...>) {
  return __builtin_shufflevector(a, b, order(I)...);
}

// Lane i of the result, which has `Count`, is lane order(i) of a and then b. The order is fixed.
template <int Count, class V, class Order>
PHI_INLINE auto shuffle(V a, V b, Order order) {
  return shuffle(a, b, order, std::make_integer_sequence<int, Count>{});
}

template <class V>
PHI_INLINE auto concatenate(V low, V high) {
  return shuffle<2 * kLanesOf<V>>(low, high, [](int i) { return i; });
}

// The I-th of the equal parts, of `Size` bytes each, into which a vector splits.
template <int Size, int I, class V>
PHI_INLINE auto part_of(V x) {
  constexpr int kCount = Size / sizeof(x[0]);
  return shuffle<kCount>(x, x, [](int i) { return I * kCount + i; });
}

}  // namespace torch_phi::PHI_TARGET
