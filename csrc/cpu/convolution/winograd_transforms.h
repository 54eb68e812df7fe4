// Winograd's F(4, 2): a 4x4 tile of a convolution with 2x2 taps, in 25 products instead of 64. The
// filter is evaluated at 0, -1, 2, 1/2 and infinity, which rounds a third less than the usual 0, 1,
// -1 and 2.
#pragma once

#include "cpu/simd/simd.h"

namespace torch_phi::PHI_TARGET::winograd {

constexpr int kOut = 4, kIn = 5;  // the sides of a tile, in the output and in the input
constexpr float kPoints[] = {0, -1, 2, 0.5};

PHI_INLINE void transform_input(Floats (&d)[kIn]) {
  const Floats v[] = {d[0] + d[3] - 1.5f * (d[1] + d[2]), (d[3] + d[1] - 2.5f * d[2]) * (-2.0f / 9),
                      (d[3] + 0.5f * (d[2] - d[1])) * (1.0f / 9),
                      (d[3] - d[2] - 2 * d[1]) * (-8.0f / 9), d[4] + d[1] - 1.5f * (d[2] + d[3])};
  PHI_UNROLL
  for (int i = 0; i < kIn; ++i) d[i] = v[i];
}

PHI_INLINE void transform_output(Floats (&m)[kIn]) {
  const Floats minus_one = m[1], two = m[2], half = m[3];
  m[0] += minus_one + two + half;
  m[1] = 2 * two - minus_one + 0.5f * half;
  m[2] = 4 * two + minus_one + 0.25f * half;
  m[3] = 8 * two - minus_one + 0.125f * half + m[4];
}

// Applies a transform along y and then x. read(y, x) and write(y, x, value) move the elements.
template <int Side, class Transform, class Read, class Write>
PHI_INLINE void transform_tile(Transform transform, Read read, Write write) {
  Floats tile[Side][kIn];
  PHI_UNROLL
  for (int x = 0; x < kIn; ++x) {
    Floats column[] = {read(0, x), read(1, x), read(2, x), read(3, x), read(4, x)};
    transform(column);
    PHI_UNROLL
    for (int y = 0; y < Side; ++y) tile[y][x] = column[y];
  }
  PHI_UNROLL
  for (int y = 0; y < Side; ++y) {
    transform(tile[y]);
    PHI_UNROLL
    for (int x = 0; x < Side; ++x) write(y, x, tile[y][x]);
  }
}

}  // namespace torch_phi::PHI_TARGET::winograd
