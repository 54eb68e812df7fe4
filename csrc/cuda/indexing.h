// From a thread's number to its elements.
#pragma once

#include "cuda/launch.h"

namespace torch_phi::PHI_TARGET {

// Takes digits off a non-negative number. GPUs have no integer divider, so the 32-bit form
// multiplies by a reciprocal, which is exact for numbers of 31 bits.
template <class Index>
class Radix {
 public:
  Radix() = default;
  explicit Radix(int64_t base) : base_(static_cast<Index>(base)), negated_(-base_) {
    if constexpr (sizeof(Index) == 4) {
      while ((int64_t{1} << (shift_ - 31)) < base) ++shift_;
      reciprocal_ = ceil_div(int64_t{1} << shift_, base);
    }
  }

  PHI_INLINE Index base() const { return base_; }

  // Returns number % base, and leaves number / base.
  PHI_INLINE Index take(Index& number) const {
    const Index whole = number;
    if constexpr (sizeof(Index) == 4) {
      number = static_cast<Index>(uint64_t{static_cast<uint32_t>(whole)} * reciprocal_ >> shift_);
    } else {
      number = whole / base_;
    }
    return whole + number * negated_;
  }

 private:
  Index base_ = 1, negated_ = -1;
  uint32_t reciprocal_ = 1u << 31, shift_ = 31;
};

// Turns a flat index into x, y and z.
template <class Index>
struct Raster {
  Radix<Index> width, height;

  explicit Raster(const int64_t* size) : width(size[0]), height(size[1]) {}

  template <int Rank = kMaxRank>
  PHI_INLINE void split(Index flat, Index* place) const {
    place[0] = Rank > 1 ? width.take(flat) : flat;
    place[1] = Rank > 2 ? height.take(flat) : Rank > 1 ? flat : 0;
    place[2] = Rank > 2 ? flat : 0;
  }
};

// The first power of two that reaches the smaller of `least` and `most`.
inline int power_of_two_from(int64_t least, int most) {
  int power = 1;
  while (power < least && power < most) power *= 2;
  return power;
}

// How many of `available` pieces of work a thread takes, where `in_all` are to be done. They are
// shared evenly.
inline int64_t pieces_per_thread(int64_t available, int64_t in_all, int64_t most) {
  const int64_t wanted = larger<int64_t>(smaller(in_all / kEnoughThreads, most), 1);
  return ceil_div(available, ceil_div(available, wanted));
}

constexpr int64_t kAllRounds = 0;

struct PointSharing {
  int width;                // channels of one lane in one round
  int lanes = 1;            // a power of two
  int64_t most_rounds = 8;  // of one thread
  int most_steps = 1;       // points of one thread
  int alignment = 1;        // an item's threads are padded to a multiple of this
};

// Shares [batch, channels, points] among threads. A point's channels are taken in rounds, by
// `lanes` neighbouring threads. The rounds are dealt out to `groups` such sets of lanes, each of
// which locates the point once.
template <class Index>
struct PointThreads {
  struct Share {
    Index n, point, first_round;
    int lane;
    bool is_idle;  // past the end, and given a valid point so that it can keep step with its warp
  };

  int lanes, lane_bits = 0, steps;
  Index batch, points, rounds, count;
  Radix<Index> places, groups;

  PointThreads(int64_t items, int64_t channels, int64_t point_count, const PointSharing& how)
      : lanes(how.lanes),
        batch(items),
        points(point_count),
        rounds(ceil_div(channels, how.width * lanes)) {
    while (1 << lane_bits < lanes) ++lane_bits;
    const int64_t step_threads = larger(how.alignment, lanes), threads = point_count * lanes;
    steps = pieces_per_thread(ceil_div(threads, step_threads), items * threads, how.most_steps);
    places = Radix<Index>(round_up(ceil_div(point_count, steps) * lanes, step_threads) / lanes);
    const int64_t in_a_group = items * places.base() * lanes;
    const int64_t each = how.most_rounds == kAllRounds
                             ? rounds
                             : pieces_per_thread(rounds, in_a_group * rounds, how.most_rounds);
    groups = Radix<Index>(ceil_div(rounds, each));
    count = in_a_group * groups.base();
  }

  PHI_DEVICE Share mine(int step = 0) const {
    Share share;
    const Index thread = thread_number<Index>();
    share.lane = thread & (lanes - 1);
    share.n = smaller(thread, count - 1) >> lane_bits;
    const Index point = places.take(share.n) + step * places.base();
    share.first_round = groups.take(share.n);
    share.point = smaller(point, points - 1);
    share.is_idle = thread >= count || point >= points;
    return share;
  }
};

}  // namespace torch_phi::PHI_TARGET
