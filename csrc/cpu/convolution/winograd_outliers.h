// Finds the tiles in which Winograd's method would let a large pixel drown the outputs around it.
// Magnitudes are the bits of floats, which order like the numbers, with NaN on top.
#pragma once

#include "cpu/convolution/winograd_plan.h"

namespace torch_phi::PHI_TARGET::winograd {

// The largest magnitude among the `depth` channels of each pixel.
inline void measure_pixels(const float* pixels, int64_t count, int64_t depth, int32_t* magnitudes) {
  for (int64_t i = 0; i < count; ++i, pixels += depth) {
    Ints largest{};
    for (int64_t c = 0; c < depth; c += kLanes<float>) {
      largest = larger(largest, load_bits<Ints>(pixels + c) & INT32_MAX);
    }
    magnitudes[i] = largest_lane(largest);
  }
}

// Whether the tile holds a pixel that is not finite, or that dwarfs all that one of its outputs
// reads. Its first output is number (column, row) of the phase.
inline bool has_outlier(const int32_t* magnitudes, int64_t pitch, const PhaseAxis& x,
                        const PhaseAxis& y, int64_t column, int64_t row) {
  constexpr int32_t kInfinity = 0x7f800000, kSixteenTimes = 4 << 23;  // 4 in the exponent
  int32_t largest = 0, quietest_output = kInfinity;
  for (int r = 0; r < kIn; ++r) {
    for (int c = 0; c < kIn; ++c) largest = larger(largest, magnitudes[r * pitch + c]);
  }
  const int64_t right = x.taps - 1, down = (y.taps - 1) * pitch;
  for (int r = 0; r < kOut && row + r < y.count; ++r) {
    for (int c = 0; c < kOut && column + c < x.count; ++c) {
      const int32_t* read = magnitudes + r * pitch + c;
      const int32_t loudest =
          larger(larger(read[0], read[right]), larger(read[down], read[down + right]));
      quietest_output = smaller(quietest_output, loudest);
    }
  }
  return largest >= kInfinity || largest - quietest_output > kSixteenTimes;
}

}  // namespace torch_phi::PHI_TARGET::winograd
