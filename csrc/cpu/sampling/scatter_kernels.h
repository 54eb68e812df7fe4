// Adds a tile's values to the image's gradient, for each kind of plan. A value is Count vectors of
// Width channels, and the values of neighbouring points are `step` apart.
#pragma once

#include "core/stencil.h"
#include "cpu/off_stack.h"
#include "cpu/sampling/picks.h"
#include "cpu/sampling/tap_list.h"
#include "cpu/sampling/windows.h"

namespace torch_phi::PHI_TARGET {

// Where a task adds up its channels.
template <class Real>
struct Sums {
  Real* data;
  int64_t channel_stride, pixel_stride;
};

template <class Real, int Width, int Count>
void add_listed(const TapList<Real>& list, int count, const Real* values, int step,
                Sums<Real> sums) {
  using V = Vec<Real, Width * sizeof(Real)>;
  const int room = list.room, end = list.taps * room;
  for (int p = 0; p < count; ++p) {
    prefetch(sums.data, (list.offset[p] + list.upcoming) * sums.pixel_stride);
    V value[Count];
    PHI_UNROLL
    for (int j = 0; j < Count; ++j) value[j] = load_bits<V>(values + p * step + j * Width);
#pragma GCC unroll 4
    for (int i = p; i < end; i += room) {
      const Real weight = list.weight[0][i];
      if (weight == 0) continue;
      Real* pixel = sums.data + list.offset[i] * sums.pixel_stride;
      PHI_UNROLL
      for (int j = 0; j < Count; ++j) {
        store_bits(pixel + j * Width, load_bits<V>(pixel + j * Width) + weight * value[j]);
      }
    }
  }
}

// A row for each tap of a window, and then one of their sums.
template <class Real>
struct TapWeights {
  alignas(32) Real rows[kTapCount<kMaxRank, 2> + 1][kTile + 8];
};

// For windows of two taps a side. Taps without weight are added too, so `values` must be
// finite.
template <class Real, int Width, int Count, int Rank>
void add_windows(const Windows<Real>& windows, const int64_t* size, const Real* values, int step,
                 Sums<Real> sums) {
  using V = Vec<Real, Width * sizeof(Real)>;
  constexpr int kTaps = kTapCount<Rank, 2>;
  const int64_t x = sums.pixel_stride, y = x * size[0], z = y * size[1],
                upcoming = windows.upcoming * x;
  const int count = windows.count;
  auto& weights = off_stack<TapWeights<Real>>().rows;
  for (int p = 0; p < count; p += kLanes<Real>) {
    Vec<Real> total{};
    PHI_UNROLL
    for (int t = 0; t < kTaps; ++t) {
      Vec<Real> product = load(windows.weight[0][t % 2] + p);
      PHI_UNROLL
      for (int a = 1; a < Rank; ++a) product *= load(windows.weight[a][tap_along<2>(a, t)] + p);
      store(weights[t] + p, product);
      total += product;
    }
    store(weights[kTaps] + p, total);
  }
  for (int p = 0; p < count; ++p, values += step) {
    if (load_bits<OffsetFor<Real>>(weights[kTaps] + p) == 0) continue;
    Real* corner = sums.data + windows.start[p] * x;
    if (Width > 1) prefetch(corner, upcoming);
    V value[Count];
    PHI_UNROLL
    for (int j = 0; j < Count; ++j) value[j] = load_bits<V>(values + j * Width);
    PHI_UNROLL
    for (int t = 0; t < kTaps; ++t) {
      Real* pixel =
          corner + tap_along<2>(0, t) * x + tap_along<2>(1, t) * y + tap_along<2>(2, t) * z;
      const Real weight = weights[t][p];
      PHI_UNROLL
      for (int j = 0; j < Count; ++j)
        store_bits(pixel + j * Width, load_bits<V>(pixel + j * Width) + weight * value[j]);
    }
  }
}

template <class Real, int Width, int Count>
void add_picks(const Picks<Real>& picks, const Real* values, int step, Sums<Real> sums) {
  using V = Vec<Real, Width * sizeof(Real)>;
  // Points that picked the fill go to a spare pixel, which costs less than a branch.
  Real spare[Width * Count] = {};
#pragma GCC unroll 2
  for (int p = 0, count = picks.count; p < count; ++p, values += step) {
    Real* const choices[] = {sums.data + picks.offset[p] * sums.pixel_stride, spare};
    Real* pixel = choices[picks.inside[p] + 1];
    PHI_UNROLL
    for (int j = 0; j < Count * Width; j += Width) {
      store_bits(pixel + j, load_bits<V>(pixel + j) + load_bits<V>(values + j));
    }
  }
}

template <class Real>
struct Adders {
  decltype(&add_listed<Real, 1, 1>) listed;
  decltype(&add_windows<Real, 1, 1, 1>) windows;
  decltype(&add_picks<Real, 1, 1>) picks;
};

// For values of `channels` channels, a power of two up to 16.
template <class Real>
Adders<Real> adders_for(int channels, int rank) {
  return visit_constant<1, 2, 4, 8, 16>(channels, [&](auto constant) {
    constexpr int kAll = decltype(constant)::value;
    constexpr int kWidth = kAll < kLanes<Real> ? kAll : kLanes<Real>, kCount = kAll / kWidth;
    const auto windows = visit_constant<1, 2, 3>(
        rank, [](auto axes) { return &add_windows<Real, kWidth, kCount, decltype(axes)::value>; });
    return Adders<Real>{add_listed<Real, kWidth, kCount>, windows, add_picks<Real, kWidth, kCount>};
  });
}

}  // namespace torch_phi::PHI_TARGET
