// What a sampler is asked to do, apart from its tensors.
#pragma once

namespace torch_phi {

// Spatial axes are numbered from the innermost: 0 is W (x), 1 is H (y), 2 is D (z).
constexpr int kMaxRank = 3;

// The values of these enums are stored in exported programs: only ever append.
enum class Source { Grid, Pixels, Flow, Affine };
enum class Padding { Constant, Border, Reflection, Circular };
enum class Filter { Nearest = 1, Linear = 2, Cubic = 4 };

struct SamplingRule {
  Source source;
  Filter filter;
  Padding padding;
  bool align_corners;
  int order[kMaxRank];  // how often the result is differentiated in each coordinate

  // Along each axis.
  constexpr int taps() const {
    return filter == Filter::Nearest ? 1 : filter == Filter::Linear ? 2 : 4;
  }
  constexpr bool is_differentiated() const { return order[0] || order[1] || order[2]; }
};

struct BoxRule {
  double scale;  // pixels per unit of a box's coordinates
  int samples;   // along each side of a bin. If not positive, the bin's length, rounded up.
  bool aligned;  // whether pixels' centres lie at halves, and not at whole numbers
};

}  // namespace torch_phi
