// What the operators ask of a device. The CPU builds and CUDA each fill in one table of Kernels.
// Arguments are checked and outputs allocated before a kernel is called, and none is empty.
#pragma once

#include "core/conv_rule.h"
#include "core/resize_rule.h"
#include "kernels/sample_sums.h"
#include "kernels/spline_lines.h"
#include "kernels/view.h"

// For the builds of the kernels that tests load.
#define PHI_EXPORT __attribute__((visibility("default")))

namespace torch_phi {

constexpr int kMostColours = 4;

struct Sampling {
  SamplingRule rule;
  int rank;
  View image;
  // Grids and flows have a channel per coordinate. Theta has a channel per row, and its columns
  // along x.
  View coords;
  View values;  // the samples or their gradient, with all points along x
  int64_t out_size[kMaxRank];
  double fill;
  uint64_t fill_bits;     // the fill in the image's type, for the nearest and label filters
  bool double_precision;  // float64 coordinates and 64-bit offsets
  bool is_point_list;     // the grid is not shaped like an image, so neighbours may lie far apart
  // A finite fill for each of a few channels. `fill` is then 1.
  bool has_colour;
  double colour[kMostColours];
  uint64_t colour_bits[kMostColours];

  constexpr double fill_of(int64_t c) const { return has_colour ? colour[c] : fill; }
  constexpr uint64_t fill_bits_of(int64_t c) const {
    return has_colour ? colour_bits[c] : fill_bits;
  }
};

// The job for one channel, with a fill of its own.
constexpr Sampling only_channel(Sampling job, int64_t c, double fill, uint64_t fill_bits) {
  job.image.data = job.image.at(0, c), job.values.data = job.values.at(0, c);
  job.image.channels = job.values.channels = 1;
  job.image.channel_stride = job.values.channel_stride = 0;
  job.fill = fill, job.fill_bits = fill_bits, job.has_colour = false;
  return job;
}

// Where the gradients of a sampling go. `image` is dense. `coords` is shaped like the job's, but
// has all points along x.
struct SamplingGradients {
  View image, coords;
};

// The job whose scatter writes the image's gradient.
constexpr Sampling onto_image(Sampling job, const View& gradient) {
  job.image = gradient;
  return job;
}

struct AffineGrid {
  int rank;
  bool align_corners;
  View theta;
  View grid;  // a channel per coordinate, with all points along x
  int64_t out_size[kMaxRank];
};

// The sum that turns the gradients of an affine warp's points into `theta`'s.
constexpr AffineGrid onto_theta(const Sampling& job, const View& theta) {
  const int64_t* size = job.out_size;
  return {job.rank, job.rule.align_corners, theta, job.values, {size[0], size[1], size[2]}};
}

// Both tensors have the same type. `output` is dense. `input` has any strides, except that with
// `channels_last` the channels of a pixel are adjacent.
struct Resize {
  ResizeAxis axis[kMaxRank];
  bool transposed;  // from the axes' `out` lengths back to their `in` lengths
  bool channels_last;
  View input, output;
};

// `weight` and `bias` have the type that `conv_weight_type` asks for. `output` is dense.
struct ConvTranspose {
  View input, weight, output;
  int64_t groups;
  ConvAxis axis[kMaxRank];
  Activation activation;
  const void* bias;       // or null
  int32_t* largest_bits;  // a zeroed float that gets max |output|, or null
};

// The gradients of a layer without an activation, whose `output` holds the gradient that is given.
// All are float32 or all float64. The weight and its gradient are contiguous, and the input's
// gradient is dense. One that has no data is not wanted.
struct ConvBackward {
  ConvTranspose layer;
  View of_input, of_weight;
};

// What a kernel may borrow from torch for the length of a call.
class Runtime {
 public:
  virtual void* allocate(int64_t bytes) = 0;
  virtual void* stream() const = 0;
  virtual bool deterministic() const = 0;

 protected:
  ~Runtime() = default;
};

struct Kernels {
  const char* name;
  // These write `values`.
  void (*sample)(const Sampling&, Runtime&);
  void (*sample_nearest)(const Sampling&, Runtime&);
  // The transpose of sample. Writes `image`, which is dense.
  void (*scatter)(const Sampling&, Runtime&);
  // Writes `gradient`, which is shaped like `coords` but has all points along x.
  void (*coords_gradient)(const Sampling&, const View& gradient, Runtime&);
  // scatter and coords_gradient at once.
  void (*sample_backward)(const Sampling&, const SamplingGradients&, Runtime&);
  // Writes `grid`, which is contiguous.
  void (*affine_grid)(const AffineGrid&, Runtime&);
  // The transpose of affine_grid. Writes `theta`.
  void (*theta_gradient)(const AffineGrid&, Runtime&);
  // These write `output`. The second copies pixels, and is never transposed.
  void (*resize)(const Resize&, Runtime&);
  void (*resize_nearest)(const Resize&, Runtime&);
  // Writes `output`.
  void (*conv_transpose)(const ConvTranspose&, Runtime&);
  // Whether that is faster than torch's convolution. Reads no data.
  bool (*conv_beats_library)(const ConvTranspose&);
  // The weight's own type, or the one that it is summed in. Reads no data.
  c10::ScalarType (*conv_weight_type)(const ConvTranspose&);
  // Returns false, having done nothing, where torch's would be faster.
  bool (*conv_backward)(const ConvBackward&, Runtime&);
  // Writes `sums`.
  void (*sum_samples)(const SampleSums&, Runtime&);
  void (*sum_samples_backward)(const SampleSums&, const SumsGradients&, Runtime&);
  // Returns false, having done nothing, where torch's matrix product should take the samples.
  bool (*deform_conv)(const DeformConv&, Runtime&);
  // Writes `output`, one channel of int64: the first channel whose linear resize is the largest.
  // `input` has a floating type and any strides.
  void (*resize_argmax)(const Resize&, Runtime&);
  // As `sample`, for the label filter, in double precision.
  void (*sample_labels)(const Sampling&, Runtime&);
  // As `sample` and `scatter`, for a rule with antialiasing.
  void (*sample_antialiased)(const Sampling&, Runtime&);
  void (*scatter_antialiased)(const Sampling&, Runtime&);
  // Writes `output`.
  void (*spline_filter)(const SplineLines&, Runtime&);
};

// Sends CPU tensors to `kernels`. The tests use it to run the CUDA kernels' bodies on the host.
PHI_EXPORT void replace_cpu_kernels(const Kernels& kernels);

}  // namespace torch_phi
