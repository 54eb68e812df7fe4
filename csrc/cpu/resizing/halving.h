// Halving an 8-bit image. Each pass is then the rounded mean of two pixels, which is one
// instruction.
#pragma once

#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {

// Writes `length` elements, in pixels of `Size`.
template <int Size>
void halve_row(const uint8_t* upper, const uint8_t* lower, int64_t length, uint8_t* target) {
  constexpr int kHalf = kTableBytes / 2, kStep = kHalf / Size * Size;
  static_assert(kStep > 0);
  const auto even_pixels = from_lanes<uint8_t>([](int i) PHI_LAMBDA {
    return i % kHalf % kStep / Size * 2 * Size + i % kHalf % kStep % Size;
  });
  const int64_t next_rows = 2 * (lower - upper);
  int64_t i = 0;
  for (; i + (kTables - 1) * kStep + kHalf + Size <= length; i += kTables * kStep) {
    const auto along = [&](const uint8_t* row) PHI_LAMBDA {
      const auto from = [&](int offset) PHI_LAMBDA {
        return load_tables([&](int t) PHI_LAMBDA { return row + 2 * (i + t * kStep) + offset; });
      };
      prefetch(row + 2 * i, next_rows);
      return isa::average(from(0), from(Size));
    };
    const auto means =
        Words(isa::lookup_bytes(isa::average(along(upper), along(lower)), even_pixels));
    unroll<kTables>([&](auto t) PHI_LAMBDA {
      store_bits(target + i + t * kStep, part_of<kHalf, 2 * decltype(t)::value>(means));
    });
  }
  const auto mean = [](int a, int b) { return (a + b + 1) / 2; };
  for (; i < length; i += Size) {
    for (int64_t c = 0, left = 2 * i; c < Size; ++c, ++left) {
      target[i + c] =
          mean(mean(upper[left], upper[left + Size]), mean(lower[left], lower[left + Size]));
    }
  }
}

}  // namespace torch_phi::PHI_TARGET
