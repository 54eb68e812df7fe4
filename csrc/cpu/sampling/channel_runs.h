// Adjacent channels of a pixel, held in registers.
#pragma once

#include "cpu/simd/simd.h"

namespace torch_phi::PHI_TARGET {

template <class Real, int Channels>
struct ChannelRun {
  static constexpr int kChannels = Channels;
  static constexpr int kWidth = Channels < kLanes<Real> ? Channels : kLanes<Real>;
  static constexpr int kParts = Channels / kWidth;
  using Part = Vec<Real, kWidth * sizeof(Real)>;

  Part part[kParts];

  static PHI_INLINE ChannelRun at(const Real* pixel) {
    ChannelRun run;
    PHI_UNROLL
    for (int i = 0; i < kParts; ++i) run.part[i] = load_bits<Part>(pixel + i * kWidth);
    return run;
  }

  PHI_INLINE void store(Real* pixel) const {
    PHI_UNROLL
    for (int i = 0; i < kParts; ++i) store_bits(pixel + i * kWidth, part[i]);
  }

  PHI_INLINE ChannelRun times(Real weight) const {
    ChannelRun product;
    PHI_UNROLL
    for (int i = 0; i < kParts; ++i) product.part[i] = weight * part[i];
    return product;
  }

  PHI_INLINE void add(Real weight, const ChannelRun& other) {
    PHI_UNROLL
    for (int i = 0; i < kParts; ++i) part[i] += weight * other.part[i];
  }

  PHI_INLINE void add_to(Real* pixel, Real weight) const {
    ChannelRun sum = at(pixel);
    sum.add(weight, *this);
    sum.store(pixel);
  }

  // The lanes of the result add up to the dot product.
  PHI_INLINE Part dot(const ChannelRun& other) const {
    Part sum = part[0] * other.part[0];
    PHI_UNROLL
    for (int i = 1; i < kParts; ++i) sum += part[i] * other.part[i];
    return sum;
  }
};

// Calls body(run, first channel) with zeroed runs that cover the channels, the longest first.
template <class Real, class Body>
PHI_INLINE void for_each_run(int64_t channels, Body body) {
  int64_t c = 0;
  const auto take = [&](auto run) PHI_LAMBDA {
    for (; c + run.kChannels <= channels; c += run.kChannels) body(run, c);
  };
  take(ChannelRun<Real, 4 * kLanes<Real>>{});
  take(ChannelRun<Real, 2 * kLanes<Real>>{});
  take(ChannelRun<Real, kLanes<Real>>{});
  if constexpr (kLanes<Real> > 8) take(ChannelRun<Real, 8>{});
  if constexpr (kLanes<Real> > 4) take(ChannelRun<Real, 4>{});
  take(ChannelRun<Real, 1>{});
}

}  // namespace torch_phi::PHI_TARGET
