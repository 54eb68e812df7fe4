#include "cpu/sampling/nearest_taps.h"

#include "core/boundaries.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real, int Rank, Padding Rule>
void plan_nearest(const Points<Real>& points, const Geometry<Real>& geometry,
                  NearestTaps<Real>& taps) {
  using V = Vec<Real>;
  ImageAxis<Real> image[Rank];
  for (int a = 0; a < Rank; ++a) image[a] = geometry.image[a];
  const int count = taps.count = points.count;
  OffsetOf<V> farthest{};
  for (int p = 0; p < count; p += kLanes<Real>) {
    OffsetOf<V> offset{};
    MaskOf<V> inside = ~MaskOf<V>{};
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) {
      const AxisTaps<V, 1> tap = locate<1>(load(points.along[a] + p), image[a], Rule);
      offset += image[a].offset(tap.index[0]);
      if (Rule == Padding::Constant) inside &= tap.inside[0];
    }
    offset &= inside;
    store_bits(taps.offset + p, offset);
    store_bits(taps.inside + p, inside);
    farthest = larger(farthest, offset);
  }
  taps.farthest = largest_lane(farthest);
}

// Calls visitor(rank, padding) with compile-time constants.
template <class Visitor>
auto visit_rank_and_padding(const Sampling& job, Visitor visitor) {
  return visit_constant<1, 2, 3>(job.rank, [&](auto rank) {
    return visit_constant<Padding::Constant, Padding::Border, Padding::Reflection,
                          Padding::Circular>(job.rule.padding,
                                             [&](auto padding) { return visitor(rank, padding); });
  });
}

}  // namespace

template <class Real>
NearestTaps<Real>::NearestTaps(const Sampling& job, const Geometry<Real>& geometry)
    : geometry_(geometry), planner_(visit_rank_and_padding(job, [](auto rank, auto padding) {
        return &plan_nearest<Real, decltype(rank)::value, decltype(padding)::value>;
      })) {}

template struct NearestTaps<float>;
template struct NearestTaps<double>;

}  // namespace torch_phi::PHI_TARGET
