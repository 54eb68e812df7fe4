// Where the atomic additions of an image's gradient go.
//
// Floating-point sums depend on their order. In deterministic mode each channel of each image is
// therefore summed in 64-bit fixed point, scaled by its largest gradient so that it cannot
// overflow. NaN and infinity still go to the floating-point sums, where their order is no matter.
#pragma once

#include "cuda/launch.h"

namespace torch_phi::PHI_TARGET {

struct FixedPoint {
  static constexpr int kBias = 2000;  // keeps exponents positive, so that zero means none seen

  unsigned long long* sums;  // laid out as the image, or null if they are not used
  int* exponents;            // of each plane's largest finite gradient
  int headroom;              // bits by which a sum can outgrow that gradient
  int64_t planes_per_item;   // or 0, if all items add to one image

  PHI_DEVICE int64_t plane_of(int64_t n, int64_t channel) const {
    return n * planes_per_item + channel;
  }
  // A gradient is below 2^(exponent + 1), so this keeps every sum below 2^62.
  PHI_DEVICE int shift(int64_t plane) const { return 61 - headroom - (exponents[plane] - kBias); }
};

struct ImageSums {
  View reals;  // float32 or float64: the gradient itself where it has that type and layout
  FixedPoint fixed;
};

// Whether the gradient, job.image, is summed in fixed point.
bool needs_fixed_point(const Sampling& job, const Runtime& runtime);

// Zeroed sums for job.image. With `interleaved` they are channels-last for a planar image.
ImageSums start_sums(const Sampling& job, Dtype real, bool interleaved, Runtime& runtime);

void finish_sums(const ImageSums& sums, const View& image, Runtime& runtime);

}  // namespace torch_phi::PHI_TARGET
