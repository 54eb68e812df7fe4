// From a thread's number to its elements.
#pragma once

#include "cuda/launch.h"

namespace torch_phi::PHI_TARGET {

// Takes digits off a non-negative number. GPUs have no integer divider, so the 32-bit form
// multiplies by a reciprocal.
template <class Index>
class Radix {
 public:
  Radix() = default;
  explicit Radix(int64_t base) : base_(static_cast<Index>(base)) {
    if constexpr (sizeof(Index) == 4) {
      while ((int64_t{1} << shift_) < base) ++shift_;
      magic_ = (uint64_t{1} << 32) * ((int64_t{1} << shift_) - base) / base + 1;
    }
  }

  PHI_INLINE Index base() const { return base_; }

  // Returns number % base, and leaves number / base.
  PHI_INLINE Index take(Index& number) const {
    const Index whole = number;
    if constexpr (sizeof(Index) == 4) {
      const auto bits = static_cast<uint32_t>(whole);
      number = (static_cast<uint32_t>(uint64_t{bits} * magic_ >> 32) + bits) >> shift_;
    } else {
      number = whole / base_;
    }
    return whole - number * base_;
  }

 private:
  Index base_ = 1;
  uint32_t magic_ = 1, shift_ = 0;
};

// Turns a flat index into x, y and z.
template <class Index>
struct Raster {
  Radix<Index> width, height;

  explicit Raster(const int64_t* size) : width(size[0]), height(size[1]) {}

  PHI_INLINE void split(Index flat, Index (&place)[kMaxRank]) const {
    place[0] = width.take(flat);
    place[1] = height.take(flat);
    place[2] = flat;
  }
};

// Shares [batch, units of channels, points] among threads. A thread takes one point, and every
// groups-th unit, so that the work of locating the point is shared. Neighbouring threads touch
// neighbouring memory in both layouts.
template <class Index>
struct PointThreads {
  struct Share {
    Index n, point, first_unit;
  };

  bool channels_last;
  int64_t units, count;
  Radix<Index> points, groups;

  PointThreads(int64_t batch, int64_t channel_units, int64_t point_count, bool interleaved)
      : channels_last(interleaved), units(channel_units), points(point_count) {
    const int64_t most = units <= 4 || !channels_last ? 8 : 2;
    const int64_t spare = batch * point_count * units / kEnoughThreads;
    groups = Radix<Index>(ceil_div(units, larger<int64_t>(smaller(most, spare), 1)));
    count = batch * point_count * groups.base();
  }

  PHI_INLINE Share share(int64_t thread) const {
    Share mine;
    mine.n = static_cast<Index>(thread);
    if (channels_last) mine.first_unit = groups.take(mine.n);
    mine.point = points.take(mine.n);
    if (!channels_last) mine.first_unit = groups.take(mine.n);
    return mine;
  }
};

}  // namespace torch_phi::PHI_TARGET
