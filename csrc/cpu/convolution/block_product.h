// The innermost matrix product: a block of rows times a panel of columns, summed in registers.
#pragma once

#include "cpu/simd.h"

namespace torch_phi::PHI_TARGET {

constexpr int kBlock = 6, kPanel = 16;

// Blocks of rows are stored as [depth / 8][kBlock][8]. This is where a row starts.
inline int64_t block_slot(int64_t row, int64_t depth) {
  return row / kBlock * kBlock * depth + row % kBlock * 8;
}

// Writes `products`, [kBlock][kPanel], or adds to it. `weights` is [depth][kPanel].
__attribute__((noinline)) inline void multiply_block(const float* inputs, const float* weights,
                                                     int64_t depth, bool add, float* products) {
  Floats sums[kBlock][2] = {};
  for (int64_t k = 0; k < depth; k += 8, inputs += kBlock * 8) {
    for (int line = 0; line < kBlock * 8; line += 16) prefetch(inputs + line, 512);
    PHI_UNROLL
    for (int i = 0; i < 8; ++i, weights += kPanel) {
      const Floats low = load(weights), high = load(weights + 8);
      PHI_UNROLL
      for (int t = 0; t < kBlock; ++t) {
        sums[t][0] += inputs[t * 8 + i] * low;
        sums[t][1] += inputs[t * 8 + i] * high;
      }
    }
  }
  PHI_UNROLL
  for (int i = 0; i < 2 * kBlock; ++i) {
    store(products + i * 8, add ? load(products + i * 8) + sums[i / 2][i % 2] : sums[i / 2][i % 2]);
  }
}

}  // namespace torch_phi::PHI_TARGET
