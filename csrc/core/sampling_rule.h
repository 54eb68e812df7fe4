// What a sampler is asked to do, apart from its tensors.
#pragma once

namespace torch_phi {

// Spatial axes are numbered from the innermost: 0 is W (x), 1 is H (y), 2 is D (z).
constexpr int kMaxRank = 3;

// The values of these enums are stored in exported programs: only ever append.
enum class Source { Grid, Pixels, Flow, Affine };
enum class Padding { Constant, Border, Reflection, Circular };

struct SamplingRule {
  Source source;
  int taps;  // per axis: 1 is nearest, 2 linear, 4 cubic
  Padding padding;
  bool align_corners;
  int order[kMaxRank];  // how often the result is differentiated in each coordinate

  constexpr bool is_differentiated() const { return order[0] || order[1] || order[2]; }
};

}  // namespace torch_phi
