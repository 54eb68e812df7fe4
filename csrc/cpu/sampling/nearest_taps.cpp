#include "cpu/sampling/nearest_taps.h"

#include "core/boundaries.h"

namespace torch_phi::PHI_TARGET {
namespace {

// Plans the vector of points from p, and returns their offsets.
template <Padding Rule, int Rank, class V, class Real>
PHI_INLINE OffsetOf<V> plan_vector(const V (&coordinate)[Rank], const ImageAxis<Real>* image, int p,
                                   NearestTaps<Real>& taps) {
  OffsetOf<V> offset{};
  MaskOf<V> inside = ~MaskOf<V>{};
  PHI_UNROLL
  for (int a = 0; a < Rank; ++a) {
    const AxisTaps<V, 1> tap = locate<1>(coordinate[a], image[a], Rule);
    offset += image[a].offset(tap.index[0]);
    if (Rule == Padding::Constant) inside &= tap.inside[0];
  }
  offset &= inside;
  store_bits(taps.offset + p, offset);
  store_bits(taps.inside + p, inside);
  return offset;
}

template <class Real, int Rank, Padding Rule>
void plan_nearest(const Points<Real>& points, const Geometry<Real>& geometry,
                  NearestTaps<Real>& taps) {
  ImageAxis<Real> image[Rank];
  for (int a = 0; a < Rank; ++a) image[a] = geometry.image[a];
  const int count = taps.count = points.count;
  OffsetOf<Vec<Real>> farthest{};
  for (int p = 0; p < count; p += kLanes<Real>) {
    Vec<Real> coordinate[Rank];
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) coordinate[a] = load(points.along[a] + p);
    farthest = larger(farthest, plan_vector<Rule>(coordinate, image, p, taps));
  }
  taps.farthest = largest_lane(farthest);
}

template <class Visitor>
auto visit_padding(const Sampling& job, Visitor visitor) {
  return visit_constant<Padding::Constant, Padding::Border, Padding::Reflection, Padding::Circular>(
      job.rule.padding, visitor);
}

// Calls visitor(rank, padding) with compile-time constants.
template <class Visitor>
auto visit_rank_and_padding(const Sampling& job, Visitor visitor) {
  return visit_constant<1, 2, 3>(job.rank, [&](auto rank) {
    return visit_padding(job, [&](auto padding) { return visitor(rank, padding); });
  });
}

}  // namespace

template <class Real>
NearestTaps<Real>::NearestTaps(const Sampling& job, const Geometry<Real>& geometry)
    : geometry_(geometry), planner_(visit_rank_and_padding(job, [](auto rank, auto padding) {
        return &plan_nearest<Real, decltype(rank)::value, decltype(padding)::value>;
      })) {}

template <class Real>
void NearestTaps<Real>::plan_affine(const Sampling& job, const Points<Real>& points, int64_t begin,
                                    int length) {
  if constexpr (std::is_same_v<Real, float>) {
    visit_padding(job, [&](auto padding) {
      ImageAxis<float> image[] = {geometry_.image[0], geometry_.image[1]};
      for (ImageAxis<float>& axis : image) axis.count_in_pixels();
      Ints reach{};
      for_each_matrix_vector(
          job, geometry_, points, begin, length, [&](int p, Floats x, Floats y) PHI_LAMBDA {
            reach = larger(reach, plan_vector<decltype(padding)::value>({x, y}, image, p, *this));
          });
      count = length;
      farthest = largest_lane(reach);
    });
  }
}

template struct NearestTaps<float>;
template struct NearestTaps<double>;

}  // namespace torch_phi::PHI_TARGET
