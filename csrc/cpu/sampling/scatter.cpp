// The image's gradient. A thread owns some channels of one image and adds the points in order, so
// there are no atomics, and the sums have the same bits at any thread count.
#include <vector>

#include "cpu/parallel.h"
#include "cpu/sampling/scatter_kernels.h"
#include "cpu/sampling/tents.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kBlock = 16;  // channels per task: a cache line for each pixel

template <class Real>
class Scatter {
 public:
  explicit Scatter(const Sampling& job) : job_(job), geometry_(in_pixels(job)) {
    const View& image = job.image;
    const int64_t writes =
        job.values.size[0] * job.values.batch / image.batch * taps_per_point(job);
    // Vectors of channels need sums of their own layout, which few writes do not repay.
    const bool dense = writes >= image.pixels();
    interleaved_ = channels_last() ? dense || image.channels >= 8 : dense && image.channels > 2;
    const bool enough_tasks = image.batch * ceil_div(image.channels, kBlock) >= thread_count();
    block_ = enough_tasks ? kBlock : interleaved_ || channels_last() ? kBlock / 2 : 1;
  }

  void run() const {
    const View& image = job_.image;
    const int64_t blocks = ceil_div(image.channels, block_), tasks = image.batch * blocks;
    const int64_t cost = job_.values.batch * job_.values.size[0] * point_cost(job_) / tasks +
                         image.pixels() * smaller<int64_t>(block_, image.channels) / 4;
    parallel_for(tasks, cost, [&](int64_t first, int64_t last) {
      const int64_t widest = padded(smaller<int64_t>(block_, image.channels));
      const bool all_in_place = in_place(smaller<int64_t>(block_, image.channels)) &&
                                in_place((image.channels - 1) % block_ + 1);
      const Scratch<Real> slab(all_in_place ? 0 : image.pixels() * widest);
      for (int64_t task = first; task < last; ++task) {
        const int64_t c = task % blocks * block_;
        run_task(task / blocks, c, smaller<int64_t>(block_, image.channels - c), slab.get());
      }
    });
  }

 private:
  struct TileValues {
    alignas(64) Real data[(kTile + 1) * kBlock];
  };

  static Geometry<Real> in_pixels(const Sampling& job) {
    const int64_t* size = job.image.size;
    const int64_t stride[] = {1, size[0], size[0] * size[1]};
    return {job.rule, size, stride, job.out_size};
  }

  bool channels_last() const { return job_.image.channel_stride == 1; }

  int padded(int channels) const {
    if (!interleaved_) return channels;
    return channels <= 2 ? 2 : channels <= 4 ? 4 : channels <= 8 ? 8 : kBlock;
  }

  bool in_place(int channels) const {
    return job_.image.dtype == kDtypeOf<Real> && padded(channels) == channels &&
           (channels_last() || !interleaved_);
  }

  void run_task(int64_t n, int64_t c, int channels, Real* slab) const {
    const View& image = job_.image;
    const int64_t pixels = image.pixels(), width = padded(channels);
    const int64_t image_pixel_stride = channels_last() ? image.channels : 1;
    Sums<Real> sums =
        interleaved_ || channels_last() ? Sums<Real>{slab, 1, width} : Sums<Real>{slab, pixels, 1};
    if (in_place(channels)) {
      sums = {static_cast<Real*>(image.at(n, c)), image.channel_stride, image_pixel_stride};
    }
    if (sums.pixel_stride > width) {
      for (int64_t i = 0; i < pixels; ++i) {
        std::memset(sums.data + i * sums.pixel_stride, 0, width * sizeof(Real));
      }
    } else {
      std::memset(sums.data, 0, pixels * width * sizeof(Real));
    }

    const int64_t items = job_.values.batch / image.batch;  // a broadcast image gets them all
    const int64_t points = job_.values.size[0], tiles = ceil_div(points, kTile);
    add_in_stages(n * tiles, (n + items) * tiles, c, channels, sums);

    for (int64_t i = 0; !in_place(channels) && i < pixels; i += kTile) {
      copy_matrix(matrix(sums.data + i * sums.pixel_stride, sums.channel_stride, sums.pixel_stride),
                  {image.at(n, c, i * image_pixel_stride), image.dtype, image.channel_stride,
                   image_pixel_stride},
                  channels, smaller<int64_t>(kTile, pixels - i));
    }
  }

  // A pixel that very many points add to would lose their digits, so its sum is moved into a
  // float64 total after every so many.
  void add_in_stages(int64_t first_tile, int64_t last_tile, int64_t c, int channels,
                     Sums<Real> sums) const {
    constexpr int64_t kPointsPerPixel = 256;
    const int64_t pixels = job_.image.pixels(), stage = ceil_div(pixels * kPointsPerPixel, kTile);
    if (last_tile - first_tile <= 4 * stage)
      return add_tiles(first_tile, last_tile, c, channels, sums);
    std::vector<double> totals(channels * pixels);
    for (int64_t tile = first_tile; tile < last_tile; tile += stage) {
      const int64_t end = smaller(tile + stage, last_tile);
      add_tiles(tile, end, c, channels, sums);
      for (int64_t i = 0; i < channels; ++i) {
        for (int64_t pixel = 0; pixel < pixels; ++pixel) {
          Real& sum = sums.data[i * sums.channel_stride + pixel * sums.pixel_stride];
          double& total = totals[i * pixels + pixel];
          total += sum;
          sum = end < last_tile ? 0 : total;
        }
      }
    }
  }

  void add_tiles(int64_t first_tile, int64_t last_tile, int64_t c, int channels,
                 Sums<Real> sums) const {
    const View& given = job_.values;
    const int width = interleaved_ ? padded(channels) : 1;
    const Adders<Real> add = adders_for<Real>(width, job_.rank);
    const bool tents = has_tents(job_) && job_.image.pixels() <= INT32_MAX;
    Points<Real> points;
    auto& list = off_stack<TapList<Real>>(job_, geometry_, false);
    auto& windows = off_stack<Windows<Real>>(job_, list.upcoming);
    Picks<Real> picks(job_, geometry_);
    // The spare lanes of a padded pixel add up the next point's values, and are never copied out.
    const int step = interleaved_ ? channels : 1;
    Real* values = off_stack<TileValues>().data;

    for_each_tile(given.size[0], first_tile, last_tile, [&](int64_t n, int64_t begin, int count) {
      read_points(job_, geometry_, n, begin, count, points);
      copy_matrix(channels_by_x(given, n, c, begin * given.stride[0]),
                  interleaved_ ? matrix(values, 1, channels) : matrix(values, count, 1), channels,
                  count);
      std::memset(values + count * channels, 0, kBlock * sizeof(Real));
      const auto part = [&](int i) {
        return Sums<Real>{sums.data + i * sums.channel_stride, 0, sums.pixel_stride};
      };
      if (job_.rule.taps == 1) {
        picks.plan(points);
        for (int i = 0; i < channels; i += width)
          add.picks(picks, values + i * count, step, part(i));
        return;
      }
      if (tents && all_finite(values, count * channels)) {
        window_planner<Real, Real>(job_)(points, geometry_, 0, windows);
        for (int i = 0; i < channels; i += width)
          add.windows(windows, job_.image.size, values + i * count, step, part(i));
        return;
      }
      for (int first = 0; first < count; first += list.room) {
        const int length = smaller(list.room, count - first);
        list.plan(points, first, length);
        for (int i = 0; i < channels; i += width) {
          add.listed(list, length, values + i * count + first * step, step, part(i));
        }
      }
    });
  }

  const Sampling& job_;
  const Geometry<Real> geometry_;
  bool interleaved_;  // whether all channels of a point are added at once
  int block_;
};

}  // namespace

void scatter(const Sampling& job, Runtime&) {
  job.double_precision ? Scatter<double>(job).run() : Scatter<float>(job).run();
}

}  // namespace torch_phi::PHI_TARGET
