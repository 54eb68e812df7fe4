// Copying pixels whose size in bytes is known only at run time.
#pragma once

#include <cstring>

#include "kernels/elements.h"

namespace torch_phi::PHI_TARGET {

// Writes `count` consecutive pixels, the i-th from source(i).
template <class PixelSource>
PHI_INLINE void copy_pixels(char* target, int64_t bytes, int64_t count, PixelSource source) {
  // Two moves of a fixed size, overlapping if need be, cost far less than a call to memcpy.
  const auto by_moves = [&](auto size) {
    if (bytes == size) {
      for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * size, source(i), size);
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      const char* pixel = source(i);
      std::memcpy(target + i * bytes, pixel, size);
      std::memcpy(target + (i + 1) * bytes - size, pixel + bytes - size, size);
    }
  };
  if (bytes <= 64) {
    const int size = smaller(32, 1 << (63 - __builtin_clzll(bytes)));
    return visit_constant<1, 2, 4, 8, 16, 32>(size, by_moves);
  }
  for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * bytes, source(i), bytes);
}

}  // namespace torch_phi::PHI_TARGET
