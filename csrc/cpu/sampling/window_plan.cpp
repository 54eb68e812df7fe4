#include "core/stencil.h"
#include "cpu/sampling/linear_taps.h"
#include "cpu/sampling/windows.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class To, class V>
PHI_INLINE void store_as(To* target, V x) {
  store_bits(target, __builtin_convertvector(x, Vec<To, kLanesOf<V> * sizeof(To)>));
}

// Plans a vector of points of which some have taps outside the image.
template <class Real, class Sum, int Rank, int K>
__attribute__((noinline)) void plan_at_edge(const Points<Real>& points,
                                            const Geometry<Real>& geometry, Real fill, int p,
                                            Windows<Sum>& windows) {
  using V = Vec<Real>;
  V coordinate[Rank];
  for (int a = 0; a < Rank; ++a) coordinate[a] = load(points.along[a] + p);
  const Taps<V, Rank, K> taps(coordinate, geometry);
  const Stencil<V, Rank, K> stencil(taps, geometry.rule.order);
  OffsetOf<V> start{};
  MaskOf<V> wraps{};
  PHI_UNROLL
  for (int a = 0; a < Rank; ++a) {
    const V* index = taps.axis[a].index;
    V first = splat<V>(larger<Real>(geometry.image[a].size - K, 0));
    PHI_UNROLL
    for (int k = 0; k < K; ++k) first = smaller(first, index[k]);
    start += geometry.image[a].offset(first);
    PHI_UNROLL
    for (int slot = 0; slot < K; ++slot) {
      V weight{};
      PHI_UNROLL
      for (int k = 0; k < K; ++k) {
        weight += index[k] - first == Real(slot) ? stencil.weight[a][k] : V{};
      }
      store_as(windows.weight[a][slot] + p, weight);
      wraps |= index[slot] - first >= Real(K);
    }
  }
  store_as(windows.start + p, start);
  if (windows.has_fill) store_as(windows.fill + p, weighted(stencil.fill_weight, splat<V>(fill)));
  windows.wrapped |= uint32_t{any(wraps)} << p / windows.kGroup;
}

template <class Real, class Sum, int Rank, Padding Rule>
void plan_linear(const Points<Real>& points, const Geometry<Real>& geometry, Real,
                 Windows<Sum>& windows) {
  using V = Vec<Real>;
  const int count = windows.count = points.count;
  windows.wrapped = 0;
  ImageAxis<Real> image[Rank];
  for (int a = 0; a < Rank; ++a) image[a] = geometry.image[a];
  for (int p = 0; p < round_up(count, kLanes<Sum>); p += kLanes<Real>) {
    OffsetOf<V> start{};
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) {
      const LinearTaps<V> taps(load(points.along[a] + p), image[a], Rule);
      start += taps.offset;
      store_as(windows.weight[a][0] + p, taps.weight[0]);
      store_as(windows.weight[a][1] + p, taps.weight[1]);
    }
    store_as(windows.start + p, start);
  }
}

template <class Real, class Sum, int Rank, int K>
void plan_all_at_edge(const Points<Real>& points, const Geometry<Real>& geometry, Real fill,
                      Windows<Sum>& windows) {
  windows.count = points.count;
  windows.wrapped = 0;
  for (int p = 0; p < round_up(points.count, kLanes<Sum>); p += kLanes<Real>) {
    plan_at_edge<Real, Sum, Rank, K>(points, geometry, fill, p, windows);
  }
}

template <class Real, class Sum, int Rank, int K>
void plan(const Points<Real>& points, const Geometry<Real>& geometry, Real fill,
          Windows<Sum>& windows) {
  using V = Vec<Real>;
  const int count = windows.count = points.count;
  windows.wrapped = 0;
  if (windows.has_fill) std::memset(windows.fill, 0, sizeof windows.fill);
  ImageAxis<Real> image[Rank];
  for (int a = 0; a < Rank; ++a) image[a] = geometry.image[a];

  const bool is_spline = geometry.rule.filter == Filter::Spline;
  // Every vector is first planned as if it lay inside the image, in a loop free of branches.
  int at_edge[kTile / kLanes<Real> + 1], edges = 0;
  for (int p = 0; p < round_up(count, kLanes<Sum>); p += kLanes<Real>) {
    OffsetOf<V> start{};
    MaskOf<V> outside{};
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) {
      const V position = image[a].position(load(points.along[a] + p));
      const V cell = cell_of<K>(position);
      const V first = clamp(cell - Real(kLeadingTaps<K>), 0, image[a].size - K);
      outside |= first + Real(kLeadingTaps<K>) != cell;
      start += image[a].offset(first);
      V weight[K];
      filter_weights(position - cell, 0, weight, is_spline);
      PHI_UNROLL
      for (int k = 0; k < K; ++k) store_as(windows.weight[a][k] + p, weight[k]);
    }
    store_as(windows.start + p, start);
    at_edge[edges] = p;
    edges += any(outside);
  }
  for (int i = 0; i < edges; ++i) {
    plan_at_edge<Real, Sum, Rank, K>(points, geometry, fill, at_edge[i], windows);
  }
}

}  // namespace

void plan_affine_image(const Sampling& job, const Geometry<float>& geometry,
                       const Points<float>& points, int64_t begin, int count,
                       Windows<float>& windows) {
  windows.count = count;
  windows.wrapped = 0;
  const ImageAxis<float> image[] = {geometry.image[0], geometry.image[1]};
  const Padding padding = job.rule.padding;
  const auto write = [&](int p, const LinearTaps<Floats>& x, const LinearTaps<Floats>& y)
                         PHI_LAMBDA {
                           store_bits(windows.start + p, x.offset + y.offset);
                           PHI_UNROLL
                           for (int k = 0; k < 2; ++k) {
                             store(windows.weight[0][k] + p, x.weight[k]);
                             store(windows.weight[1][k] + p, y.weight[k]);
                           }
                         };
  for_each_matrix_vector(
      job, geometry, points, begin, count, [&](int p, Floats x, Floats y) PHI_LAMBDA {
        // A row enters and leaves the image once, so this branch is well predicted.
        if (isa::all(lies_below(x, image[0].last) & lies_below(y, image[1].last))) {
          write(p, LinearTaps<Floats>::inside(x, image[0]),
                LinearTaps<Floats>::inside(y, image[1]));
        } else {
          write(p, {x, image[0], padding}, {y, image[1], padding});
        }
      });
}

template <class Real, class Sum>
WindowPlanner<Real, Sum> window_planner(const Sampling& job, bool is_linear) {
  return visit_constant<1, 2, 3>(job.rank, [&](auto rank) {
    constexpr int kRank = decltype(rank)::value;
    const bool plain = has_plain_interior(job);
    if (is_linear) {
      return visit_constant<Padding::Constant, Padding::Border, Padding::Reflection>(
          job.rule.padding,
          [](auto padding) { return &plan_linear<Real, Sum, kRank, decltype(padding)::value>; });
    }
    return visit_constant<2, 4>(job.rule.taps(), [&](auto k) {
      constexpr int kK = decltype(k)::value;
      return plain ? &plan<Real, Sum, kRank, kK> : &plan_all_at_edge<Real, Sum, kRank, kK>;
    });
  });
}

template WindowPlanner<float, float> window_planner(const Sampling&, bool);
template WindowPlanner<double, float> window_planner(const Sampling&, bool);
template WindowPlanner<double, double> window_planner(const Sampling&, bool);

}  // namespace torch_phi::PHI_TARGET
