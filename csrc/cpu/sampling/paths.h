// Every choice among the sampler's paths. docs/architecture.md has the map.
#pragma once

#include "core/lanes.h"
#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {

// How a tile's taps are found.
enum class Planner {
  TapList,  // an offset and a weight for each tap: any padding, derivative and size
  Windows,  // a block of neighbouring pixels for each point: any padding and fill
  Linear,   // windows with no special cases, for the linear filter with torch's paddings
  Affine,   // the same straight from a matrix, for images
};

// What the lanes of a window kernel's vectors run over.
enum class Vectorized {
  Points,    // any image; writes a row per channel
  Pixels,    // fewer interleaved channels than two blocks hold; writes a row per point
  Channels,  // at least a vector of interleaved channels; writes a row per point
  Bytes,     // points, for bilinear uint8 whose neighbouring pixels share a load; writes pixels
};

// What the lanes of an antialiased warp's vectors run over.
enum class WideVectors {
  None,      // any image and derivative
  Rows,      // a row's pixels, for planar images or a few interleaved channels
  Channels,  // at least a vector of interleaved channels
};

// What nearest sampling copies at a time.
enum class NearestCopy {
  Elements,  // any image
  Pixels,    // all the interleaved channels of a point
  Words,     // a vector of elements or pixels that have at most four bytes each
};

// How the image's gradient is summed.
struct ScatterPaths {
  bool interleaved;  // whether all channels of a point are added at once
  bool by_windows;   // whether tiles take the `linear` plan, and not a TapList
  int channels;      // in a task
  int64_t bands;     // into which an image is cut, each for a task of its own
};

// Whether the next narrower build of the kernels should take this job.
bool samples_narrower(const Sampling& job);
bool scatters_narrower(const Sampling& job);
bool sums_narrower(const SampleSums& job);

bool samples_a_channels_last_copy(const Sampling& job);
Planner choose_planner(const Sampling& job);
Vectorized choose_vectors(const Sampling& job);
// Whether roi_align goes sample by sample, and not by a plan and slabs.
bool takes_boxes_directly(const SampleSums& job);

// Whether an antialiased warp reads a channels-last copy of its image.
bool copies_for_antialiasing(const Sampling& job);
WideVectors choose_wide_vectors(const Sampling& job);
bool plans_nearest_from_theta(const Sampling& job);
NearestCopy choose_nearest_copy(const Sampling& job);
ScatterPaths choose_scatter(const Sampling& job);

// Whether the coordinates' gradient takes linear taps as differences, or else a TapList.
bool takes_linear_gradient(const Sampling& job);

}  // namespace torch_phi::PHI_TARGET
