// What a resizer is asked to do along one axis.
#pragma once

#include <cstdint>

namespace torch_phi {

// The values of these enums are stored in exported programs: only ever append.
enum class ResizeFilter {
  Nearest,
  Linear,
  Cubic,
  Area,  // the mean of the pixels that an output touches
  Lanczos,
  Coverage,        // OpenCV's INTER_AREA: each pixel counts by how much of it an output covers
  TwoTapCoverage,  // its form once some axis grows: the second pixel gets all the rest
  Spline,          // the cubic B-spline whose coefficients the input holds
};

// Where output pixel j lies in the input, at r input pixels per output pixel.
enum class Alignment {
  Centres,       // r (j + 1/2) - 1/2
  Corners,       // r j, with r = (in - 1) / (out - 1)
  Origin,        // r j
  ExactCentres,  // as Centres with r = in / out, but the nearest pixel is found in integers
};

// Length, ratio and alignment are kept apart: torch and Paddle derive them in different ways.
struct ResizeAxis {
  int64_t in, out;
  double ratio;
  ResizeFilter filter;
  Alignment alignment;
  bool antialias;
  int margin = 0;  // a spline's coefficients at each end of `in` that positions do not count
};

// Each of `length` pixels, `times` over.
constexpr ResizeAxis repeated_axis(int64_t length, int64_t times) {
  return {length, length * times, 1.0 / times, ResizeFilter::Nearest, Alignment::ExactCentres,
          false};
}

constexpr ResizeAxis copied_axis(int64_t length) {
  return repeated_axis(length, 1);
}

}  // namespace torch_phi
