// Where roi_align puts the samples of a box. The rules are torchvision's.
#pragma once

#include "core/boundaries.h"

namespace torch_phi::PHI_TARGET {

// The two pixels of a sample along one axis. Both weights are zero if it lies outside.
template <class Real>
struct BoxSample {
  OffsetFor<Real> pixel[2];
  Real weight[2];
};

// One side of a box, cut into bins. The two sides are independent, and a bin's weights are the
// products of theirs.
template <class Real>
class BoxSide {
 public:
  PHI_INLINE BoxSide(Real low, Real high, Real bins, int64_t pixels, const BoxRule& rule)
      : axis_(pixel_axis<Real>(pixels, 1)) {
    const Real scale = rule.scale, shift = rule.aligned ? 0.5 : 0;
    start_ = product(low, scale) - shift;
    const Real length = product(high, scale) - shift - start_;
    bin_ = (length < 1 && !rule.aligned ? 1 : length) / bins;
    const bool adapts = rule.samples <= 0;
    samples_ = adapts ? std::ceil(bin_) : Real(rule.samples);
    // Adaptive samples are over half a pixel apart, so only this many can lie in the image.
    count = adapts ? clamp(samples_, 0, 2 * axis_.size + 8) : rule.samples;
  }

  // Sample i of those, `count` in all, that a bin may have in the image.
  PHI_INLINE BoxSample<Real> sample(Real bin, Real i) const {
    const Real origin = start_ + product(bin, bin_);
    if (samples_ > count) i += clamp(std::floor((-1 - origin) / bin_ * samples_) - 1, 0, samples_);
    const Real position = origin + (i + Real(0.5)) * bin_ / samples_;
    const bool is_inside = position >= -1 && position <= axis_.size && i < samples_;
    const AxisTaps<Real, 2> taps = locate<2>(position, axis_, Padding::Border);
    const Real share = is_inside ? 1 / samples_ : 0;
    return {{axis_.offset(taps.index[0]), axis_.offset(taps.index[1])},
            {share * (1 - taps.fraction), share * taps.fraction}};
  }

  PHI_INLINE Real bin_length() const { return bin_; }

  int count;

 private:
  // Rounded before anything is added, since the last bit can change the number of samples.
  static PHI_INLINE Real product(Real a, Real b) { return std::fma(a, b, Real(0)); }

  ImageAxis<Real> axis_;
  Real start_, bin_, samples_;
};

}  // namespace torch_phi::PHI_TARGET
