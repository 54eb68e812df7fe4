// The fast plan for sampling: each point reads a block of neighbouring pixels, its window.
//
// The window is moved inside the image and the padding rule goes into the weights, so kernels load
// whole rows of taps with no test. Two things do not fit, and are sampled again from a TapList:
// taps that wrap around the image, and tiles where a NaN turns up, since it may come from a
// non-finite pixel that has no weight.
#pragma once

#include <algorithm>

#include "cpu/sampling/paths.h"
#include "cpu/sampling/points.h"

namespace torch_phi::PHI_TARGET {

template <class Sum>
struct Windows {
  alignas(kVectorBytes) int32_t start[kTile];
  alignas(kVectorBytes) Sum weight[kMaxRank][4][kTile + kCacheLine / sizeof(float)];
  alignas(kVectorBytes) Sum fill[kTile];
  // Channel c multiplies `fill` by entry c % kMostColours, from which a vector can be loaded.
  Sum colour[kMostColours + kLanes<float>];
  int64_t step[kMaxRank][4];  // from a window's start to each of its taps
  Lookahead lookahead;
  bool has_fill;
  int count;
  uint32_t wrapped;  // a bit for each group of points that needs a TapList
  static constexpr int kGroup = std::max(kTile / 32, kLanes<float>);

  Windows(const Sampling& job, Lookahead soon) : lookahead(soon), has_fill(job.fill != 0) {
    std::fill(std::begin(colour), std::end(colour), 1);
    if (job.has_colour) std::copy_n(job.colour, job.image.channels, colour);
    for (int a = 0; a < kMaxRank; ++a) {
      for (int k = 0; k < 4; ++k) {
        step[a][k] = smaller<int64_t>(k, job.image.size[a] - 1) * job.image.stride[a];
      }
    }
  }
};

template <class Real, class Sum>
using WindowPlanner = void (*)(const Points<Real>&, const Geometry<Real>&, Real fill,
                               Windows<Sum>&);

template <class Real, class Sum>
WindowPlanner<Real, Sum> window_planner(const Sampling& job, bool is_linear);

// Plans a tile of a warp of an image straight from its matrix. It needs has_linear_taps(job).
void plan_affine_image(const Sampling& job, const Geometry<float>& geometry,
                       const Points<float>& points, int64_t begin, int count,
                       Windows<float>& windows);

template <class Sum>
struct WindowBlock {
  const void* image;
  int64_t channels, channel_stride;
  Sum* target;
  int64_t target_stride;
};

// Returns whether it met a NaN.
template <class Sum>
using WindowKernel = bool (*)(const Windows<Sum>&, const WindowBlock<Sum>&);

template <class Sum>
WindowKernel<Sum> window_kernel(const Sampling& job, Vectorized vectors);

// Bilinear sampling of uint8 pixels with up to four channels, straight into the output.
void sample_bytes(const Windows<float>& windows, const uint8_t* image, int channels,
                  const float* colour, uint8_t* target);

}  // namespace torch_phi::PHI_TARGET
