// The image's gradient of an antialiased warp. A task owns a few channels of an image, and adds the
// points in order, each as whole vectors of its rows.
#pragma once

#include <algorithm>

#include "cpu/parallel.h"
#include "cpu/sampling/footprint_plan.h"

namespace torch_phi::PHI_TARGET {

template <class Real>
class FootprintScatter {
 public:
  FootprintScatter(const Sampling& job, int64_t most_channels)
      : job_(job),
        plan_(job, dense_geometry_of<Real>(job)),
        pitch_(job.image.pixels() + kCount),  // a vector may run past the last row
        planes_(most_channels * pitch_),
        values_(most_channels * kTile) {}

  // For some channels from c.
  void run(int64_t item, int64_t c, int64_t channels) {
    const View &image = job_.image, &given = job_.values;
    const int64_t tiles = given.batch / image.batch * ceil_div(given.size[0], kTile);
    std::fill_n(planes_.get(), channels * pitch_, 0);
    const auto add_tile = [&](int64_t n, int64_t begin, int count) {
      plan_.read_tile(n, begin, count);
      copy_matrix(channels_by_x(given, n, c, begin * given.stride[0]),
                  matrix(values_.get(), kTile, 1), channels, count);
      for (int p = 0; p < count; p += kCount) {
        if (!plan_.plan(p)) continue;
        plan_.list_columns();
        for (int i = 0; i < smaller(kCount, count - p); ++i) add_point(i, p + i, channels);
      }
    };
    for_each_tile(given.size[0], item * tiles, (item + 1) * tiles, add_tile);
    const int64_t step = image.channel_stride == 1 ? image.channels : 1;
    copy_matrix(matrix(planes_.get(), pitch_, 1),
                {image.at(item, c), image.dtype, image.channel_stride, step}, channels,
                image.pixels());
  }

 private:
  static constexpr int kCount = kLanes<Real>;

  // Sets `stretch_` to lane i's weights along x, from the column `first_`. Returns its length,
  // which is negative if the taps lie far apart, as they may with circular padding.
  int64_t collect_columns(int i) {
    const WideTaps<Real>& columns = plan_.columns();
    const int64_t end = columns.count * kCount;
    int64_t last = -1;
    first_ = INT64_MAX;
    for (int64_t k = i; k < end; k += kCount) {
      if (columns.weights[k] == 0) continue;
      first_ = smaller<int64_t>(first_, columns.offsets[k]);
      last = larger<int64_t>(last, columns.offsets[k]);
    }
    if (last < 0) return 0;
    if (last - first_ >= columns.count) return -1;
    const int64_t length = round_up(last + 1 - first_, kCount);
    if (static_cast<int64_t>(stretch_.size()) < length) stretch_.resize(length);
    for (int64_t x = 0; x < length; x += kCount) store(&stretch_[x], Vec<Real>{});
    for (int64_t k = i; k < end; k += kCount) {
      if (columns.weights[k] != 0) stretch_[columns.offsets[k] - first_] += columns.weights[k];
    }
    return length;
  }

  void add_point(int i, int p, int64_t channels) {
    const int64_t length = collect_columns(i), end = plan_.rows().count * kCount;
    const Real* weights = plan_.rows().weights.data();
    const OffsetFor<Real>* offsets = plan_.rows().offsets.data();
    for (int64_t c = 0; c < channels && length != 0; ++c) {
      const Real value = values_.get()[c * kTile + p];
      Real* plane = planes_.get() + c * pitch_;
      if (length < 0 || !is_finite(value)) {  // which must not reach pixels without weight
        plan_.for_each_tap(
            i, [=](auto offset, Real weight) PHI_LAMBDA { plane[offset] += weight * value; });
        continue;
      }
      for (int64_t x = 0; x < length; x += kCount) {
        const Vec<Real> across = value * load(&stretch_[x]);
        Real* column = plane + first_ + x;
        for (int64_t r = i; r < end; r += kCount) {
          if (weights[r] == 0) continue;
          store(column + offsets[r], load(column + offsets[r]) + weights[r] * across);
        }
      }
    }
  }

  const Sampling& job_;
  FootprintPlan<Real> plan_;
  const int64_t pitch_;
  const Scratch<Real> planes_, values_;
  std::vector<Real> stretch_;
  int64_t first_ = 0;
};

template <class Real>
void scatter_footprints(const Sampling& job) {
  constexpr int64_t kMostSums = 1 << 22;
  const View& image = job.image;
  const int64_t shares = ceil_div(thread_count(), image.batch);
  const int64_t fitting = clamp<int64_t>(kMostSums / image.pixels(), 1, kScatterChannels);
  const int64_t width = smaller(fitting, ceil_div(image.channels, shares));
  const int64_t groups = ceil_div(image.channels, width);
  const int64_t points = job.values.batch / image.batch * job.values.size[0];
  parallel_for(image.batch * groups, points * wide_point_cost(job) / groups,
               [&](int64_t first, int64_t last) {
                 FootprintScatter<Real> scatter(job, width);
                 for (int64_t task = first; task < last; ++task) {
                   const int64_t c = task % groups * width;
                   scatter.run(task / groups, c, smaller(width, image.channels - c));
                 }
               });
}

}  // namespace torch_phi::PHI_TARGET
