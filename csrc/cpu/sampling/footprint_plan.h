// The plan for an antialiased warp: the taps along x, and the rows, of a vector of points.
#pragma once

#include <vector>

#include "core/footprints.h"
#include "cpu/sampling/points.h"

namespace torch_phi::PHI_TARGET {

// Tap k of lane i is at k * kLanes + i. Lanes with fewer taps, and taps that read the fill, have
// weights of zero.
template <class Real>
struct WideTaps {
  int64_t count = 0;
  std::vector<OffsetFor<Real>> offsets;
  std::vector<Real> weights;

  void resize(int64_t taps) {
    count = taps;
    if (static_cast<int64_t>(weights.size()) >= taps * kLanes<Real>) return;
    offsets.resize(taps * kLanes<Real>), weights.resize(taps * kLanes<Real>);
  }
};

// For parallel_for.
inline int64_t wide_point_cost(const Sampling& job) {
  const double taps = 4.0 * job.image.pixels() / job.values.size[0];
  return job.image.channels * clamp(taps, 16, 1e6);
}

template <class Real>
class FootprintPlan {
 public:
  using V = Vec<Real>;

  FootprintPlan(const Sampling& job, const Geometry<Real>& geometry);

  void read_tile(int64_t n, int64_t begin, int count);

  // For the vector of the tile's points from p. Returns false, having set only `fill_weight`, if
  // they all read nothing but the fill.
  bool plan(int p);

  // Unless this is called, `columns` may have only its count.
  void list_columns();

  const WideTaps<Real>& columns() const { return along_[0]; }
  const WideTaps<Real>& rows() const { return job_.rank < 3 ? along_[1] : rows_; }

  // Calls body(offset, weight) for each tap of lane i that has a weight.
  template <class Body>
  PHI_INLINE void for_each_tap(int i, Body body) const {
    const WideTaps<Real>&down = rows(), &across = columns();
    for (int64_t r = i; r < down.count * kLanes<Real>; r += kLanes<Real>) {
      if (down.weights[r] == 0) continue;
      for (int64_t k = i; k < across.count * kLanes<Real>; k += kLanes<Real>) {
        if (across.weights[k] == 0) continue;
        body(down.offsets[r] + across.offsets[k], down.weights[r] * across.weights[k]);
      }
    }
  }

  // About how far from a pixel the one lies that the output's next row reads in its place.
  int64_t next_row_offset = 0;
  V fill_weight;
  WideSpan<V> spans[kMaxRank];
  V column_scale;  // makes the filter's weights along x sum to one

 private:
  template <int Rank, class Number>
  bool plan_as(int p);
  // Returns the sum of the weights inside the image, and marks the lanes that have others.
  template <class Number>
  V list_taps(int a, MaskOf<V>& reads_fill, bool may_skip = false);
  void combine_rows();

  const Sampling& job_;
  const Geometry<Real> geometry_;
  const FootprintLimit<Real> limit_;
  const std::unique_ptr<Points<Real>> centres_, widths_;
  WideTaps<Real> along_[kMaxRank], rows_;
  bool has_columns_ = false;
};

}  // namespace torch_phi::PHI_TARGET
