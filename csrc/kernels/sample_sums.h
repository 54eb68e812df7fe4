// The sampler's job for operators that only add their samples up: each sum is a weighted sum of
// bilinear samples of an image, and no sample is stored.
#pragma once

#include "core/coordinates.h"
#include "kernels/view.h"

namespace torch_phi {

// What says where the samples of a sum lie.
enum class Placement {
  Levels,   // points from 0 to 1 across each level of a pyramid, with zeros padding
  Offsets,  // one offset in pixels from a filter's tap, y first, with zeros padding
  Boxes,    // an even grid in each bin of a box
};

constexpr int kMostLevels = 32;

struct Level {
  int32_t first_pixel, size[2];
};

// Along one axis, tap k of output j lies at origin + j * stride + k * dilation.
struct FilterAxis {
  int64_t origin, stride, dilation, taps, outputs;
};

// Except for boxes, the image's channels form groups. Each group has a set of places for each tap
// of the filter, and each set has a row of samples for each sum.
struct SampleSums {
  Placement placement;
  View image;    // its levels lie one after another along x. Boxes have plain images.
  View places;   // [N, sets, rows, samples, 2], or boxes [K, 5]
  View weights;  // [N, sets, rows, samples, 1], or without data
  View sums;     // or their gradient: [N, taps * channels, rows], or [K, channels, bins]
  int levels;
  Level level[kMostLevels];
  FilterAxis filter[2];  // a single tap, except for offsets
  BoxRule box_rule;
  int64_t bins[2];

  constexpr int64_t taps() const { return filter[0].taps * filter[1].taps; }
  constexpr int64_t groups() const { return places.channels / taps(); }
  constexpr int64_t group_channels() const { return image.channels / groups(); }
  constexpr int64_t rows() const { return sums.size[0]; }
  constexpr int64_t samples() const { return places.size[1]; }  // of a row, over all levels
};

// One that has no data is not wanted. `image` is dense and has the type of the sums' arithmetic.
// For boxes it holds zeros. Otherwise its channels are adjacent, and it is added to.
struct SumsGradients {
  View image, places, weights;
};

// The product of a filter with the sums of `samples`, which have only their sizes.
struct DeformConv {
  SampleSums samples;
  View weight;  // [outputs, channels of a group, taps], contiguous
  View bias;    // [1, outputs], or without data
  View output;  // [N, outputs, rows]
};

namespace PHI_TARGET {

// An axis of a level, with offsets in pixels.
template <class Real>
PHI_INLINE ImageAxis<Real> level_axis(Placement placement, const Level& level, int a) {
  ImageAxis<Real> axis = pixel_axis<Real>(level.size[a], a == 0 ? 1 : level.size[0]);
  if (placement == Placement::Levels) axis.count_across();
  return axis;
}

}  // namespace PHI_TARGET
}  // namespace torch_phi
