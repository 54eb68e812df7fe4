// The plan for nearest sampling and its gradient: the pixel that each point of a tile picks.
#pragma once

#include "cpu/sampling/points.h"

namespace torch_phi::PHI_TARGET {

template <class Real>
struct Picks {
  Picks(const Sampling& job, const Geometry<Real>& geometry);

  void plan(const Points<Real>& points) { planner_(points, geometry_, *this); }

  alignas(32) OffsetFor<Real> offset[kTile];
  alignas(32) OffsetFor<Real> inside[kTile];  // all bits, or none where the fill is picked
  int count;
  bool all_inside;

 private:
  const Geometry<Real>& geometry_;
  void (*planner_)(const Points<Real>&, const Geometry<Real>&, Picks&);
};

}  // namespace torch_phi::PHI_TARGET
