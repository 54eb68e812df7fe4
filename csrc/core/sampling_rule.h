// What a sampler is asked to do, apart from its tensors.
#pragma once

namespace torch_phi {

// Spatial axes are numbered from the innermost: 0 is W (x), 1 is H (y), 2 is D (z).
constexpr int kMaxRank = 3;

// The values of these enums are stored in exported programs: only ever append.
enum class Source { Grid, Pixels, Flow, Affine, Projective };
enum class Padding { Constant, Border, Reflection, Circular };
enum class Filter {
  Nearest = 1,
  Linear,
  Label,  // the label with the largest sum of linear weights
  Cubic,
  Spline,  // the cubic B-spline whose coefficients the image holds
};

struct SamplingRule {
  Source source;
  Filter filter;
  Padding padding;
  bool align_corners;
  int order[kMaxRank];  // how often the result is differentiated in each coordinate
  bool matrix_in_pixels = false;
  // A tensor of coordinates then holds each point's position in pixels, and then its widths.
  bool antialias = false;
  int margin = 0;                  // pixels on each side of the image that coordinates do not count
  int width_order[kMaxRank] = {};  // as `order`, for the widths

  // Along each axis.
  constexpr int taps() const {
    return filter == Filter::Nearest ? 1 : filter < Filter::Cubic ? 2 : 4;
  }
  constexpr bool is_differentiated() const {
    return order[0] || order[1] || order[2] || width_order[0] || width_order[1] || width_order[2];
  }
  constexpr bool has_matrix() const { return source >= Source::Affine; }
};

struct BoxRule {
  double scale;  // pixels per unit of a box's coordinates
  int samples;   // along each side of a bin. If not positive, the bin's length, rounded up.
  bool aligned;  // whether pixels' centres lie at halves, and not at whole numbers
};

}  // namespace torch_phi
