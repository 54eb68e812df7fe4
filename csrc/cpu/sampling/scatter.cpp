// The image's gradient. A thread owns some channels of a band of one image, and adds the points in
// order. So there are no atomics, and the sums have the same bits at any thread count.
#include <vector>

#include "cpu/narrower.h"
#include "cpu/parallel.h"
#include "cpu/sampling/scatter_kernels.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real>
class Scatter {
 public:
  explicit Scatter(const Sampling& job)
      : job_(job),
        geometry_(dense_geometry_of<Real>(job)),
        paths_(choose_scatter(job)),
        bands_(job, paths_.bands) {}

  void run() const {
    const View& image = job_.image;
    const int64_t widest = smaller<int64_t>(paths_.channels, image.channels);
    const int64_t blocks = ceil_div(image.channels, widest);
    const int64_t tasks = image.batch * blocks * paths_.bands;
    const int64_t cost = job_.values.batch * job_.values.size[0] * point_cost(job_) / tasks +
                         image.pixels() / paths_.bands * widest / 4;
    const bool all_in_place = in_place(widest) && in_place((image.channels - 1) % widest + 1);
    parallel_for(tasks, cost, [&](int64_t first, int64_t last) {
      const auto band_of = [&](int64_t task) {
        return bands_.band(task / paths_.bands / blocks, task % paths_.bands);
      };
      int64_t most_pixels = 0;
      for (int64_t task = first; task < last; ++task) {
        most_pixels = larger(most_pixels, band_of(task).pixels());
      }
      const Scratch<Real> slab(all_in_place ? 0 : most_pixels * padded(widest));
      for (int64_t task = first; task < last; ++task) {
        const int64_t block = task / paths_.bands, c = block % blocks * widest;
        if (band_of(task).pixels() == 0) continue;
        run_task(block / blocks, c, smaller(widest, image.channels - c), band_of(task), slab.get());
      }
    });
  }

 private:
  struct TileValues {
    alignas(kCacheLine) Real data[(kTile + 1) * kScatterChannels];
  };

  bool channels_last() const { return job_.image.channel_stride == 1; }

  int padded(int channels) const {
    if (!paths_.interleaved) return channels;
    return channels <= 2 ? 2 : channels <= 4 ? 4 : channels <= 8 ? 8 : kScatterChannels;
  }

  bool in_place(int channels) const {
    return job_.image.dtype == kDtypeOf<Real> && padded(channels) == channels &&
           (channels_last() || !paths_.interleaved);
  }

  void run_task(int64_t n, int64_t c, int channels, Band band, Real* slab) const {
    const View& image = job_.image;
    const int64_t pixels = band.pixels(), width = padded(channels);
    const int64_t image_pixel_stride = channels_last() ? image.channels : 1;
    Sums<Real> sums = paths_.interleaved || channels_last() ? Sums<Real>{slab, 1, width, band}
                                                            : Sums<Real>{slab, pixels, 1, band};
    if (in_place(channels)) {
      sums = {static_cast<Real*>(image.at(n, c, band.first * image_pixel_stride)),
              image.channel_stride, image_pixel_stride, band};
    }
    if (sums.pixel_stride > width) {
      for (int64_t i = 0; i < pixels; ++i) {
        std::memset(sums.data + i * sums.pixel_stride, 0, width * sizeof(Real));
      }
    } else if (sums.channel_stride > pixels) {
      for (int64_t i = 0; i < width; ++i) {
        std::memset(sums.data + i * sums.channel_stride, 0, pixels * sizeof(Real));
      }
    } else {
      std::memset(sums.data, 0, pixels * width * sizeof(Real));
    }

    const int64_t items = job_.values.batch / image.batch;  // a broadcast image gets them all
    const int64_t points = job_.values.size[0], tiles = ceil_div(points, kTile);
    add_in_stages(n * tiles, (n + items) * tiles, c, channels, sums);

    for (int64_t i = 0; !in_place(channels) && i < pixels; i += kTile) {
      copy_matrix(matrix(sums.data + i * sums.pixel_stride, sums.channel_stride, sums.pixel_stride),
                  {image.at(n, c, (band.first + i) * image_pixel_stride), image.dtype,
                   image.channel_stride, image_pixel_stride},
                  channels, smaller<int64_t>(kTile, pixels - i));
    }
  }

  // A pixel that very many points add to would lose their digits, so its sum is moved into a
  // float64 total after every so many.
  void add_in_stages(int64_t first_tile, int64_t last_tile, int64_t c, int channels,
                     Sums<Real> sums) const {
    constexpr int64_t kPointsPerPixel = 256;
    const int64_t stage = ceil_div(job_.image.pixels() * kPointsPerPixel, kTile);
    const int64_t pixels = sums.band.pixels();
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
    const int width = paths_.interleaved ? padded(channels) : 1;
    const Adders<Real> add = adders_for<Real>(width, job_.rank);
    auto& points = off_stack<Points<Real>>();
    auto& list = off_stack<TapList<Real>>(job_, geometry_, false);
    auto& windows = off_stack<Windows<Real>>(job_, Lookahead(job_, geometry_));
    NearestTaps<Real> nearest(job_, geometry_);
    // The spare lanes of a padded pixel add up the next point's values, and are never copied out.
    const int step = paths_.interleaved ? channels : 1;
    Real* values = off_stack<TileValues>().data;

    int64_t tile = first_tile;
    for_each_tile(given.size[0], first_tile, last_tile, [&](int64_t n, int64_t begin, int count) {
      if (!bands_.may_reach(tile++, sums.band)) return;
      read_points(job_, geometry_, n, begin, count, points);
      copy_matrix(channels_by_x(given, n, c, begin * given.stride[0]),
                  paths_.interleaved ? matrix(values, 1, channels) : matrix(values, count, 1),
                  channels, count);
      std::memset(values + count * channels, 0, kScatterChannels * sizeof(Real));
      const auto part = [&](int i) {
        return Sums<Real>{sums.data + i * sums.channel_stride, 0, sums.pixel_stride, sums.band};
      };
      if (job_.rule.filter == Filter::Nearest) {
        nearest.plan(points);
        for (int i = 0; i < channels; i += width)
          add.nearest(nearest, values + i * count, step, part(i));
        return;
      }
      if (paths_.by_windows && all_finite(values, count * channels)) {
        window_planner<Real, Real>(job_, /*is_linear=*/true)(points, geometry_, 0, windows);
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
  const ScatterPaths paths_;
  const Bands bands_;
};

}  // namespace

void scatter(const Sampling& job, Runtime& runtime) {
  if (scatters_narrower(job)) return narrower::kKernels.scatter(job, runtime);
  job.double_precision ? Scatter<double>(job).run() : Scatter<float>(job).run();
}

// One after the other, since they share the work among threads in different ways.
void sample_backward(const Sampling& job, const SamplingGradients& gradients, Runtime& runtime) {
  scatter(onto_image(job, gradients.image), runtime);
  const View& coords = gradients.coords;
  if (job.rule.filter != Filter::Nearest) return coords_gradient(job, coords, runtime);
  std::memset(coords.data, 0, coords.elements() * coords.element_bytes);
}

}  // namespace torch_phi::PHI_TARGET
