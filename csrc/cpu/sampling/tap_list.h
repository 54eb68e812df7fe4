// The general plan for blending: an offset and a weight for every tap of every point. It can
// express any padding and derivative, and its users depend on neither rank nor filter.
#pragma once

#include "cpu/sampling/points.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {

template <class Real>
struct TapList {
  static constexpr int kCapacity = 1024;

  // Lists the sampler's weights, or with `slopes` their derivative along each axis.
  TapList(const Sampling& job, const Geometry<Real>& geometry, bool slopes);

  // Plans at most `room` points. `first` is a multiple of the vector length.
  void plan(const Points<Real>& points, int first, int count) {
    planner_(*this, points, first, count);
  }

  const Geometry<Real>& geometry;
  const int taps, own_tap;  // see kTapCount and kOwnTap
  const int room;           // points
  const int stencils;       // sets of weights: one, or with `slopes` one for each axis
  const int64_t upcoming;   // see upcoming_offset
  // Tap t of point p is at t * room + p.
  alignas(kVectorBytes) OffsetFor<Real> offset[kCapacity];
  alignas(kVectorBytes) Real weight[kMaxRank][kCapacity];
  alignas(kVectorBytes) Real fill_weight[kMaxRank][kTile];
  const bool slopes;

 private:
  void (*planner_)(TapList&, const Points<Real>&, int, int);
};

// One element at each of a vector's worth of offsets.
template <class Real, class T>
PHI_INLINE Vec<Real> gather_at(const T* plane, const OffsetFor<Real>* offset) {
  if constexpr (std::is_same_v<SumFor<T>, Real>) {
    Vec<Real> values;
    gather<1, T>([&](int i) { return plane + offset[i]; }, &values);
    return values;
  } else {
    return from_lanes<Real>([&](int i) { return widen<Real>(plane[offset[i]]); });
  }
}

}  // namespace torch_phi::PHI_TARGET
