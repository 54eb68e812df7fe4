// Tiles of sample points. Grids, flows and affine matrices all turn into the same tile, so nothing
// after this step knows where coordinates came from.
#pragma once

#include "core/coordinates.h"
#include "cpu/matrix_copy.h"
#include "cpu/simd/simd.h"
#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {

constexpr int kTile = 256;
static_assert(kTile % kLanes<float> == 0);

// The most channels that one task of the scatter takes: a cache line for each pixel.
constexpr int kScatterChannels = kCacheLine / sizeof(float);

// A number per axis for each point of a tile. Rows have room for one vector past the end.
template <class Real>
struct Points {
  static constexpr int kStride = kTile + kLanes<float>;
  alignas(kVectorBytes) Real along[kMaxRank][kStride];
  int count;

  Matrix as_matrix(int first = 0) const { return matrix(along[0] + first, kStride, 1); }
};

// Calls body(p, length, x, y, z) for each stretch of a row among `count` points from `begin`.
template <class Body>
PHI_INLINE void for_each_row_stretch(const int64_t* size, int64_t begin, int count, Body body) {
  int64_t x = begin, y = 0, z = 0;
  if (begin >= size[0]) {
    const int64_t row = begin / size[0];
    x -= row * size[0];
    z = row / size[1];
    y = row - z * size[1];
  }
  for (int p = 0; p < count; x = 0) {
    const int length = smaller<int64_t>(count - p, size[0] - x);
    body(p, length, x, y, z);
    p += length;
    if (++y == size[1]) y = 0, ++z;
  }
}

// Stores value(x) for x, x + 1, ... at `target`, in whole vectors.
template <class Real, class Value>
PHI_INLINE void tabulate(Real* target, int length, int64_t x, Value value) {
  Vec<Real> index = lane_numbers<Real>() + static_cast<Real>(x);
  for (int i = 0; i < length; i += kLanes<Real>, index += Real(kLanes<Real>)) {
    store(target + i, value(index, i));
  }
}

template <class Real>
Geometry<Real> geometry_of(const Sampling& job) {
  return {job.rule, job.image.size, job.image.stride, job.out_size};
}

// Where the points of an affine warp's batch item n lie along axis d.
template <class Real>
PHI_INLINE PixelMap<Real> pixel_map(const Sampling& job, const Geometry<Real>& geometry, int64_t n,
                                    int d) {
  const View& theta = job.coords;
  return {geometry, job.rank, d,
          [&](int a) { return load_any<Real>(theta.at(n, d), theta.dtype, a * theta.stride[0]); }};
}

// The coordinates of `count` points of batch item n.
template <class Real>
void read_points(const Sampling& job, const Geometry<Real>& geometry, int64_t n, int64_t begin,
                 int count, Points<Real>& points);

// Calls body(n, begin, count) for the tiles in [first, last) of all batch items' tiles.
template <class Body>
PHI_INLINE void for_each_tile(int64_t points, int64_t first, int64_t last, Body body) {
  const int64_t tiles = ceil_div(points, kTile);
  int64_t n = first / tiles, begin = (first - n * tiles) * kTile;
  for (int64_t tile = first; tile < last; ++tile) {
    body(n, begin, static_cast<int>(smaller<int64_t>(kTile, points - begin)));
    if ((begin += kTile) >= points) begin = 0, ++n;
  }
}

inline int taps_per_point(const Sampling& job) {
  const int k = job.rule.taps();
  return job.rank == 1 ? k : job.rank == 2 ? k * k : k * k * k;
}

// Warps wander between rows in a way that hardware prefetchers cannot follow. But what lies this
// far from a point's first tap, a little further along the outermost axis, will usually be needed
// soon. With few points to an image, that is the same place in the next plane.
template <class Real>
int64_t upcoming_offset(const Sampling& job, const Geometry<Real>& geometry) {
  const View& image = job.image;
  if (job.values.size[0] <= kTile)
    return image.channel_stride > 1 ? image.channel_stride : image.batch_stride;
  const int rank = job.rank;
  const int64_t steps = geometry.rule.taps() + (rank == 1 ? kTile : rank == 2);
  return steps * geometry.image[rank - 1].stride;
}

// The cost, for parallel_for, of sampling one point.
inline int64_t point_cost(const Sampling& job) {
  return (job.image.channels + 2) * (taps_per_point(job) + 1);
}

}  // namespace torch_phi::PHI_TARGET
