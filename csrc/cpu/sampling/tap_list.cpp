#include "cpu/sampling/tap_list.h"

#include <algorithm>

#include "core/stencil.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real, int Rank, int K>
void list_taps(TapList<Real>& list, const Points<Real>& points, int first, int count) {
  using V = Vec<Real>;
  constexpr int kTaps = kTapCount<Rank, K>;
  constexpr int kRoom = std::min(kTile, TapList<Real>::kCapacity / kTaps);
  static_assert(kRoom % kLanes<Real> == 0);
  static_assert(kOwnTap<Rank, K> == (K == 4 ? (kTaps - 1) / 3 : 0));
  const Geometry<Real> geometry = list.geometry;
  for (int p = 0; p < count; p += kLanes<Real>) {
    V coordinate[Rank];
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) coordinate[a] = load(points.along[a] + first + p);
    const Taps<V, Rank, K> taps(coordinate, geometry);
    PHI_UNROLL
    for (int t = 0; t < kTaps; ++t) store_bits(list.offset + t * kRoom + p, taps.offset_of(t));
    for (int s = 0; s < list.stencils; ++s) {
      const Stencil<V, Rank, K> stencil(taps, geometry.rule.order, list.slopes ? s : -1);
      PHI_UNROLL
      for (int t = 0; t < kTaps; ++t) store(list.weight[s] + t * kRoom + p, stencil.weight_of(t));
      store(list.fill_weight[s] + p, stencil.fill_weight);
    }
  }
}

}  // namespace

template <class Real>
TapList<Real>::TapList(const Sampling& job, const Geometry<Real>& geometry, bool slopes)
    : geometry(geometry),
      taps(taps_per_point(job)),
      own_tap(job.rule.taps() == 4 ? (taps - 1) / 3 : 0),
      room(smaller(kTile, kCapacity / taps)),
      stencils(slopes ? job.rank : 1),
      upcoming(upcoming_offset(job, geometry)),
      slopes(slopes),
      planner_(visit_constant<1, 2, 3>(job.rank, [&](auto rank) {
        return visit_constant<2, 4>(job.rule.taps(), [](auto k) {
          return &list_taps<Real, decltype(rank)::value, decltype(k)::value>;
        });
      })) {}

template struct TapList<float>;
template struct TapList<double>;

}  // namespace torch_phi::PHI_TARGET
