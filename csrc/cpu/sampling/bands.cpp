#include "cpu/sampling/bands.h"

#include "core/boundaries.h"
#include "cpu/parallel.h"

namespace torch_phi::PHI_TARGET {
namespace {

// The rows, or slices of a volume, that a tile's taps lie in. Each filter's taps lie among the
// cubic one's, whose outer two also allow for rounding.
template <class Real>
Band reach_of(const Sampling& job, const Geometry<Real>& geometry, Points<Real>& points) {
  using V = Vec<Real>;
  const int outermost = job.rank - 1;
  const ImageAxis<Real> axis = geometry.image[outermost];
  Real* coordinates = points.along[outermost];
  store(coordinates + points.count, splat<V>(coordinates[0]));
  V lowest = splat<V>(axis.last), highest{};
  for (int p = 0; p < points.count; p += kLanes<Real>) {
    const AxisTaps<V, 4> taps = locate<4>(load(coordinates + p), axis, job.rule.padding);
    PHI_UNROLL
    for (const V index : taps.index) {
      lowest = smaller(lowest, index);
      highest = larger(highest, index);
    }
  }
  const int64_t row = job.image.pixels() / job.image.size[outermost];
  return {static_cast<int64_t>(smallest_lane(lowest)) * row,
          static_cast<int64_t>(largest_lane(highest) + 1) * row};
}

template <class Real>
void find_reaches(const Sampling& job, std::vector<Band>& reaches) {
  const Geometry<Real> geometry = geometry_of<Real>(job);
  parallel_for(reaches.size(), 4 * kTile, [&](int64_t first, int64_t last) {
    Points<Real> points;
    Band* reach = &reaches[first];
    for_each_tile(job.values.size[0], first, last, [&](int64_t n, int64_t begin, int count) {
      read_points(job, geometry, n, begin, count, points);
      *reach++ = reach_of(job, geometry, points);
    });
  });
}

}  // namespace

Bands::Bands(const Sampling& job, int64_t count) : count_(count), pixels_(job.image.pixels()) {
  if (count == 1) return;
  reaches_.resize(job.values.batch * ceil_div(job.values.size[0], kTile));
  job.double_precision ? find_reaches<double>(job, reaches_) : find_reaches<float>(job, reaches_);
  for (int64_t n = 0; n < job.image.batch; ++n) cut(job, n);
}

// A tile's work counts as spread evenly over its reach, and each pixel has to be cleared.
void Bands::cut(const Sampling& job, int64_t n) {
  constexpr int kBins = 1024;
  constexpr double kClearing = 0.25;  // the work of clearing a pixel, in taps
  const int64_t bin = ceil_div(pixels_, kBins), tiles = reaches_.size() / job.image.batch;
  const double tile_work = smaller<int64_t>(job.values.size[0], kTile) * taps_per_point(job);
  std::vector<double> steps(kBins + 1);  // of the work in a bin, from the one before
  steps[0] = kClearing * bin;
  for (int64_t tile = n * tiles; tile < (n + 1) * tiles; ++tile) {
    const int64_t first = reaches_[tile].first / bin, last = ceil_div(reaches_[tile].last, bin);
    steps[first] += tile_work / (last - first);
    steps[last] -= tile_work / (last - first);
  }
  const double share = (tiles * tile_work + kClearing * pixels_) / count_;
  double in_bin = 0, done = 0;
  for (int64_t band = 0, next_bin = 0; band < count_; ++band) {
    while (done < band * share && next_bin < kBins) {
      in_bin += steps[next_bin++];
      done += in_bin;
    }
    cuts_.push_back(smaller(next_bin * bin, pixels_));
  }
  cuts_.push_back(pixels_);
}

}  // namespace torch_phi::PHI_TARGET
