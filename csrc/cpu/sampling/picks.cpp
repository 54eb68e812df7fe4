#include "cpu/sampling/picks.h"

#include "core/boundaries.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real, int Rank, Padding Rule>
void pick(const Points<Real>& points, const Geometry<Real>& geometry, Picks<Real>& picks) {
  using V = Vec<Real>;
  ImageAxis<Real> image[Rank];
  for (int a = 0; a < Rank; ++a) image[a] = geometry.image[a];
  const int count = picks.count = points.count;
  MaskOf<V> outside{};
  for (int p = 0; p < count; p += kLanes<Real>) {
    OffsetOf<V> offset{};
    MaskOf<V> inside = ~MaskOf<V>{};
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) {
      const AxisTaps<V, 1> tap = locate<1>(load(points.along[a] + p), image[a], Rule);
      offset += image[a].offset(tap.index[0]);
      if (Rule == Padding::Constant) inside &= tap.inside[0];
    }
    store_bits(picks.offset + p, offset);
    store_bits(picks.inside + p, inside);
    outside |= ~inside;
  }
  picks.all_inside = !any(outside);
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
Picks<Real>::Picks(const Sampling& job, const Geometry<Real>& geometry)
    : geometry_(geometry), planner_(visit_rank_and_padding(job, [](auto rank, auto padding) {
        return &pick<Real, decltype(rank)::value, decltype(padding)::value>;
      })) {}

template struct Picks<float>;
template struct Picks<double>;

}  // namespace torch_phi::PHI_TARGET
