// The innermost matrix product: a block of rows times a panel of columns, summed in registers.
#pragma once

#include "cpu/simd/simd.h"

namespace torch_phi::PHI_TARGET {

constexpr int kBlock = kRegisters == 32 ? 12 : 6, kPanelVectors = 2;
constexpr int kPanel = kPanelVectors * kLanes<float>;
static_assert((kBlock + 1) * kPanelVectors + 1 <= kRegisters);

// Blocks of rows are stored as [depth / lanes][kBlock][lanes]. This is where a row starts.
inline int64_t block_slot(int64_t row, int64_t depth) {
  return row / kBlock * kBlock * depth + row % kBlock * kLanes<float>;
}

// Writes `products`, [kBlock][kPanel], or adds to it. `weights` is [depth][kPanel].
__attribute__((noinline)) inline void multiply_block(const float* inputs, const float* weights,
                                                     int64_t depth, bool add, float* products) {
  constexpr int kCount = kLanes<float>, kLine = kCacheLine / sizeof(float);
  Floats sums[kBlock][kPanelVectors] = {};
  for (int64_t k = 0; k < depth; k += kCount, inputs += kBlock * kCount) {
    PHI_UNROLL
    for (int line = 0; line < kBlock * kCount; line += kLine) prefetch(inputs + line, 512);
    PHI_UNROLL
    for (int i = 0; i < kCount; ++i, weights += kPanel) {
      const Floats low = load(weights), high = load(weights + kCount);
      PHI_UNROLL
      for (int t = 0; t < kBlock; ++t) {
        sums[t][0] += inputs[t * kCount + i] * low;
        sums[t][1] += inputs[t * kCount + i] * high;
      }
    }
  }
  PHI_UNROLL
  for (int t = 0; t < kBlock; ++t) {
    PHI_UNROLL
    for (int v = 0; v < kPanelVectors; ++v, products += kCount) {
      store(products, add ? load(products) + sums[t][v] : sums[t][v]);
    }
  }
}

}  // namespace torch_phi::PHI_TARGET
