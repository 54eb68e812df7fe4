// The plan for nearest sampling and its gradient: the pixel that each point of a tile reads.
#pragma once

#include "cpu/sampling/points.h"

namespace torch_phi::PHI_TARGET {

template <class Real>
struct NearestTaps {
  NearestTaps(const Sampling& job, const Geometry<Real>& geometry);

  void plan(const Points<Real>& points) { planner_(points, geometry_, *this); }

  // The same for an affine warp of an image, straight from points.maps.
  void plan_affine(const Sampling& job, const Points<Real>& points, int64_t begin, int length);

  alignas(kVectorBytes) OffsetFor<Real> offset[kTile];
  alignas(kVectorBytes) OffsetFor<Real> inside[kTile];  // all bits, or none where the fill is read
  int count;
  int64_t farthest;  // of the offsets

 private:
  const Geometry<Real>& geometry_;
  void (*planner_)(const Points<Real>&, const Geometry<Real>&, NearestTaps&);
};

}  // namespace torch_phi::PHI_TARGET
