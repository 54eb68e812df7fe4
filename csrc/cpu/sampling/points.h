// Tiles of sample points. Grids, flows and matrices all turn into the same tile, so nothing
// after this step knows where coordinates came from.
#pragma once

#include <array>

#include "core/coordinates.h"
#include "cpu/matrix_copy.h"
#include "cpu/simd/simd.h"
#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {

constexpr int kTile = kLanes<float> > 8 ? 512 : 256;
static_assert(kTile % kLanes<float> == 0);

// The most channels that one task of the scatter takes: a cache line for each pixel.
constexpr int kScatterChannels = kCacheLine / sizeof(float);

// A number per axis for each point of a tile. Rows have room for one vector past the end.
template <class Real>
struct Points {
  static constexpr int kStride = kTile + kLanes<float>;
  alignas(kVectorBytes) Real along[kMaxRank][kStride];
  int count;
  alignas(kVectorBytes) Real divisors[kStride];  // of a projective map
  // A matrix's maps are kept from tile to tile of a batch item.
  PixelMap<Real> maps[kDivisor + 1];
  int64_t mapped_item = -1;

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

// Stores value(xs, i) at target + i, in whole vectors, where the lanes of xs count on from x + i.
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

// The same with offsets that number the image's pixels, whatever its strides.
template <class Real>
Geometry<Real> dense_geometry_of(const Sampling& job) {
  const int64_t* size = job.image.size;
  const int64_t stride[] = {1, size[0], size[0] * size[1]};
  return {job.rule, size, stride, job.out_size};
}

// Sets points.maps to the matrix of batch item n.
template <class Real>
void read_theta(const Sampling& job, const Geometry<Real>& geometry, int64_t n,
                Points<Real>& points);

// Calls body(p, x, y) with each vector of positions in a tile of a matrix's warp of an image, whose
// output rows are at least a vector long.
template <bool Divides, class Body>
PHI_INLINE void for_each_mapped_vector(const Sampling& job, const Geometry<float>& geometry,
                                       const Points<float>& points, int64_t begin, int count,
                                       Body body) {
  const PixelMap<float> maps[] = {points.maps[0], points.maps[1],
                                  points.maps[Divides ? kDivisor : 0]};
  const float shift[] = {geometry.shift[0], geometry.shift[1]};
  const Extent<float> across = geometry.out[0];
  const int width = job.out_size[0];
  int column = begin % width;
  // These count from the output's centre.
  Floats columns = lane_numbers<float>() + (float(column) - across.centre);
  Floats rows = splat<Floats>(float(begin / width) - geometry.out[1].centre);
  const auto row_starts = [&](Floats dy) PHI_LAMBDA {
    return std::array{maps[0].row_start(dy, 0), maps[1].row_start(dy, 0), maps[2].row_start(dy, 0)};
  };
  const auto take = [&](int p, Floats dx, const auto& starts) PHI_LAMBDA {
    const Floats x = maps[0].along_row(dx, starts[0]), y = maps[1].along_row(dx, starts[1]);
    if (!Divides) return body(p, x, y);
    const Floats divisor = maps[2].along_row(dx, starts[2]);
    body(p, x / divisor + shift[0], y / divisor + shift[1]);
  };
  for (int p = 0; p < count;) {
    const auto starts = row_starts(rows);
    const int end = smaller(count, p + (width - column) / kLanes<float> * kLanes<float>);
    for (; p < end; p += kLanes<float>, column += kLanes<float>, columns += float{kLanes<float>}) {
      take(p, columns, starts);
    }
    if (p < count && column < width) {  // this vector runs into the next row
      const Ints is_past = columns > across.centre;
      take(p, is_past ? columns - across.size : columns, row_starts(is_past ? rows + 1 : rows));
      p += kLanes<float>, column += kLanes<float>, columns += float{kLanes<float>};
    }
    column -= width, columns -= across.size, rows += 1;
  }
}

template <class... Arguments>
PHI_INLINE void for_each_matrix_vector(const Sampling& job, const Arguments&... arguments) {
  job.rule.source == Source::Projective ? for_each_mapped_vector<true>(job, arguments...)
                                        : for_each_mapped_vector<false>(job, arguments...);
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

// write(place) stores the pixels, of `Size` bytes, for the vector of points from p. This keeps
// those past the tile's `count` out of it.
template <int Size, class Write>
PHI_INLINE void store_points(uint8_t* tile, int p, int count, Write write) {
  if (__builtin_expect(p + kLanes<float> <= count, true)) return write(tile + p * Size);
  uint8_t rest[kLanes<float> * Size];
  write(rest);
  std::memcpy(tile + p * Size, rest, (count - p) * Size);
}

// Prefetches the pixels that the points after a vector of them will read.
struct Lookahead {
  int64_t upcoming;  // see upcoming_offset
  bool is_steep;     // whether points may cross a row every few pixels, as in a rotation

  template <class Real>
  Lookahead(const Sampling& job, const Geometry<Real>& geometry)
      : upcoming(upcoming_offset(job, geometry)),
        is_steep(job.rule.has_matrix() && job.rank == 2 && job.image.element_bytes > 1) {}

  // From one point in `Every`, or from twice as many if the warp is steep.
  template <int Every = 8, class T, class Offset>
  PHI_INLINE void fetch(const T* image, const Offset* offsets) const {
    PHI_UNROLL
    for (int i = 0; i < kLanes<SumFor<T>>; i += Every) prefetch(image + offsets[i], upcoming);
    if (!is_steep) return;
    PHI_UNROLL
    for (int i = Every / 2; i < kLanes<SumFor<T>>; i += Every)
      prefetch(image + offsets[i], upcoming);
  }
};

// The cost, for parallel_for, of sampling one point.
inline int64_t point_cost(const Sampling& job) {
  return (job.image.channels + 2) * (taps_per_point(job) + 1);
}

}  // namespace torch_phi::PHI_TARGET
