// Adds a tile's values to the image's gradient, for each kind of plan. A value is Count vectors of
// Width channels, and the values of neighbouring points are `step` apart.
#pragma once

#include "core/stencil.h"
#include "cpu/off_stack.h"
#include "cpu/sampling/bands.h"
#include "cpu/sampling/nearest_taps.h"
#include "cpu/sampling/tap_list.h"
#include "cpu/sampling/windows.h"

namespace torch_phi::PHI_TARGET {

// Where a task adds up its channels of a band. `data` is the band's first pixel.
template <class Real>
struct Sums {
  Real* data;
  int64_t channel_stride, pixel_stride;
  Band band;

  PHI_INLINE bool holds(int64_t pixel) const {
    return static_cast<uint64_t>(pixel - band.first) < static_cast<uint64_t>(band.pixels());
  }
  PHI_INLINE Real* at(int64_t pixel) const { return data + (pixel - band.first) * pixel_stride; }
};

template <class V, int Count, class Real>
PHI_INLINE void add_to(Real* pixel, Real weight, const V (&value)[Count]) {
  PHI_UNROLL
  for (int j = 0; j < Count; ++j, pixel += kLanesOf<V>) {
    store_bits(pixel, load_bits<V>(pixel) + weight * value[j]);
  }
}

template <class Real, int Width, int Count>
void add_listed(const TapList<Real>& list, int count, const Real* values, int step,
                Sums<Real> sums) {
  using V = Vec<Real, Width * sizeof(Real)>;
  const int room = list.room, end = list.taps * room;
  for (int p = 0; p < count; ++p) {
    prefetch(sums.data, (list.offset[p] - sums.band.first + list.upcoming) * sums.pixel_stride);
    V value[Count];
    PHI_UNROLL
    for (int j = 0; j < Count; ++j) value[j] = load_bits<V>(values + p * step + j * Width);
#pragma GCC unroll 4
    for (int i = p; i < end; i += room) {
      const Real weight = list.weight[0][i];
      if (weight != 0 && sums.holds(list.offset[i])) add_to(sums.at(list.offset[i]), weight, value);
    }
  }
}

// A row for each tap of a window, and then one of their sums.
template <class Real>
struct TapWeights {
  alignas(kVectorBytes) Real rows[kTapCount<kMaxRank, 2> + 1][kTile + kLanes<float>];
};

// For windows of two taps a side. Taps without weight are added too, so `values` must be
// finite.
template <class Real, int Width, int Count, int Rank>
void add_windows(const Windows<Real>& windows, const int64_t* size, const Real* values, int step,
                 Sums<Real> sums) {
  using V = Vec<Real, Width * sizeof(Real)>;
  constexpr int kTaps = kTapCount<Rank, 2>;
  const auto tap_offset = [&](int t) PHI_LAMBDA {
    return tap_along<2>(0, t) + (tap_along<2>(1, t) + tap_along<2>(2, t) * size[1]) * size[0];
  };
  const int64_t x = sums.pixel_stride, y = x * size[0], z = y * size[1];
  const int64_t upcoming = windows.lookahead.upcoming * x, span = tap_offset(kTaps - 1);
  const uint64_t whole_windows = larger<int64_t>(sums.band.pixels() - span, 0);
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
    if (load_bits<OffsetFor<Real>>(weights[kTaps] + p) == 0) continue;  // it reads only the fill
    const int64_t start = windows.start[p] - sums.band.first;
    V value[Count];
    PHI_UNROLL
    for (int j = 0; j < Count; ++j) value[j] = load_bits<V>(values + j * Width);
    if (__builtin_expect(static_cast<uint64_t>(start) < whole_windows, true)) {
      Real* corner = sums.data + start * x;
      if (Width > 1) prefetch(corner, upcoming);
      PHI_UNROLL
      for (int t = 0; t < kTaps; ++t) {
        add_to(corner + tap_along<2>(0, t) * x + tap_along<2>(1, t) * y + tap_along<2>(2, t) * z,
               weights[t][p], value);
      }
    } else if (start + span >= 0 && start < sums.band.pixels()) {
      PHI_UNROLL
      for (int t = 0; t < kTaps; ++t) {
        const int64_t pixel = windows.start[p] + tap_offset(t);
        if (sums.holds(pixel)) add_to(sums.at(pixel), weights[t][p], value);
      }
    }
  }
}

template <class Real, int Width, int Count>
void add_nearest(const NearestTaps<Real>& taps, const Real* values, int step, Sums<Real> sums) {
  using V = Vec<Real, Width * sizeof(Real)>;
  // Points that read the fill or another band go to a spare pixel, which costs less than a branch.
  Real spare[Width * Count] = {};
#pragma GCC unroll 2
  for (int p = 0, count = taps.count; p < count; ++p, values += step) {
    const int64_t is_ours = taps.inside[p] & sums.holds(taps.offset[p]);
    const int64_t place = (taps.offset[p] - sums.band.first) & -is_ours;
    Real* const choices[] = {spare, sums.data + place * sums.pixel_stride};
    Real* pixel = choices[is_ours];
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
  decltype(&add_nearest<Real, 1, 1>) nearest;
};

// For values of `channels` channels, a power of two up to 16.
template <class Real>
Adders<Real> adders_for(int channels, int rank) {
  return visit_constant<1, 2, 4, 8, 16>(channels, [&](auto constant) {
    constexpr int kAll = decltype(constant)::value;
    constexpr int kWidth = kAll < kLanes<Real> ? kAll : kLanes<Real>, kCount = kAll / kWidth;
    const auto windows = visit_constant<1, 2, 3>(
        rank, [](auto axes) { return &add_windows<Real, kWidth, kCount, decltype(axes)::value>; });
    return Adders<Real>{add_listed<Real, kWidth, kCount>, windows,
                        add_nearest<Real, kWidth, kCount>};
  });
}

}  // namespace torch_phi::PHI_TARGET
