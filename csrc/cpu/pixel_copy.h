// Copying pixels whose size in bytes is known only at run time.
#pragma once

#include <cstring>

#include "cpu/simd/simd.h"

namespace torch_phi::PHI_TARGET {

// Two moves of a fixed size, overlapping if need be, cost far less than a call to memcpy.
template <int Size, class PixelSource>
void move_pixels(char* target, int64_t bytes, int64_t count, const PixelSource& given) {
  const PixelSource source = given;  // a store of bytes could change anything held by reference
  if (bytes == Size) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * Size, source(i), Size);
    return;
  }
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; ++i, target += bytes) {
    const char* pixel = source(i);
    std::memcpy(target, pixel, Size);
    std::memcpy(target + bytes - Size, pixel + bytes - Size, Size);
  }
}

// Writes `count` consecutive pixels, the i-th from source(i).
template <class PixelSource>
PHI_INLINE void copy_pixels(char* target, int64_t bytes, int64_t count, PixelSource source) {
  if (bytes <= 64) {
    // The largest power of two that fits in a pixel, so that two moves cover it.
    const int size = smaller(32, 1 << (63 - __builtin_clzll(bytes)));
    return visit_constant<1, 2, 4, 8, 16, 32>(size, [&](auto constant) {
      move_pixels<decltype(constant)::value>(target, bytes, count, source);
    });
  }
  for (int64_t i = 0; i < count; ++i, target += bytes) {
    const char* pixel = source(i);
    for_each_vector<kCacheLine>(
        bytes, [=](int64_t j) PHI_LAMBDA { std::memcpy(target + j, pixel + j, kCacheLine); });
  }
}

}  // namespace torch_phi::PHI_TARGET
