// The image's gradient. A thread owns some channels of one image and adds the points in order, so
// there are no atomics, and the sums have the same bits at any thread count.
#include <utility>

#include "core/stencil.h"
#include "cpu/parallel.h"
#include "cpu/tap_list.h"
#include "cpu/tents.h"
#include "cpu/windows.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kBlock = 16;  // channels per task: a cache line for each pixel

// Where a task adds up its channels.
template <class Real>
struct Sums {
  Real* data;
  int64_t channel_stride, pixel_stride;
};

// Adds Count vectors of Width channels at each tap. Points are `step` apart in `values`.
template <class Real, int Width, int Count>
void add_interleaved(const TapList<Real>& list, int count, const Real* values, int step,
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

// The same sums from windows of two taps a side. Taps without weight are added too, so `values`
// must be finite.
template <class Real, int Width, int Count, int Rank>
void add_windows(const Windows<Real>& windows, const int64_t* size, const Real* values, int step,
                 Sums<Real> sums) {
  using V = Vec<Real, Width * sizeof(Real)>;
  constexpr int kTaps = kTapCount<Rank, 2>;
  const int64_t x = sums.pixel_stride, y = x * size[0], z = y * size[1],
                upcoming = windows.upcoming * x;
  const int count = windows.count;
  alignas(32) Real weights[kTaps + 1][kTile + 8];  // the last row is their sum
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

// Reads up to a vector past `count`.
template <class Real>
bool all_finite(const Real* values, int count) {
  MaskOf<Vec<Real>> bad{};
  for (int i = 0; i < count; i += kLanes<Real>) bad |= ~is_finite(load(values + i));
  return !any(bad);
}

template <class Real>
class Scatter {
 public:
  explicit Scatter(const Sampling& job) : job_(job), geometry_(in_pixels(job)) {
    const View& image = job.image;
    const int64_t writes =
        job.values.size[0] * job.values.batch / image.batch * taps_per_point(job);
    interleaved_ = image.channel_stride == 1 || (image.channels > 2 && writes >= image.pixels());
    const bool enough_tasks = image.batch * ceil_div(image.channels, kBlock) >= thread_count();
    block_ = enough_tasks ? kBlock : !interleaved_ ? 1 : kBlock / 2;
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
  static Geometry<Real> in_pixels(const Sampling& job) {
    const int64_t* size = job.image.size;
    const int64_t stride[] = {1, size[0], size[0] * size[1]};
    return {job.rule, size, stride, job.out_size};
  }

  int padded(int channels) const {
    if (!interleaved_) return channels;
    return channels <= 2 ? 2 : channels <= 4 ? 4 : channels <= 8 ? 8 : kBlock;
  }

  bool in_place(int channels) const {
    return job_.image.dtype == kDtypeOf<Real> && padded(channels) == channels &&
           interleaved_ == (job_.image.channel_stride == 1);
  }

  void run_task(int64_t n, int64_t c, int channels, Real* slab) const {
    const View& image = job_.image;
    const int64_t pixels = image.pixels(), width = padded(channels);
    const int64_t image_pixel_stride = image.channel_stride == 1 ? image.channels : 1;
    Sums<Real> sums = interleaved_ ? Sums<Real>{slab, 1, width} : Sums<Real>{slab, pixels, 1};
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
    add_tiles(n * tiles, (n + items) * tiles, c, channels, sums);

    for (int64_t i = 0; !in_place(channels) && i < pixels; i += kTile) {
      copy_matrix(matrix(sums.data + i * sums.pixel_stride, sums.channel_stride, sums.pixel_stride),
                  {image.at(n, c, i * image_pixel_stride), image.dtype, image.channel_stride,
                   image_pixel_stride},
                  channels, smaller<int64_t>(kTile, pixels - i));
    }
  }

  void add_tiles(int64_t first_tile, int64_t last_tile, int64_t c, int channels,
                 Sums<Real> sums) const {
    const View& given = job_.values;
    const int width = interleaved_ ? padded(channels) : 1;
    const auto adders = visit_constant<1, 2, 4, 8, kBlock>(width, [&](auto constant) {
      constexpr int kAll = decltype(constant)::value;
      constexpr int kWidth = kAll < kLanes<Real> ? kAll : kLanes<Real>, kCount = kAll / kWidth;
      return std::pair(&add_interleaved<Real, kWidth, kCount>,
                       visit_constant<1, 2, 3>(job_.rank, [](auto rank) {
                         return &add_windows<Real, kWidth, kCount, decltype(rank)::value>;
                       }));
    });
    const auto add_listed = adders.first;
    const auto add_in_windows = adders.second;
    const bool tents = has_tents(job_) && job_.image.pixels() <= INT32_MAX;
    Points<Real> points;
    TapList<Real> list(job_, geometry_, false);
    Windows<Real> windows(job_, list.upcoming);
    // The spare lanes of a padded pixel add up the next point's values, and are never copied out.
    const int step = interleaved_ ? channels : 1;
    alignas(64) Real values[(kTile + 1) * kBlock];

    for_each_tile(given.size[0], first_tile, last_tile, [&](int64_t n, int64_t begin, int count) {
      read_points(job_, geometry_, n, begin, count, points);
      copy_matrix(channels_by_x(given, n, c, begin * given.stride[0]),
                  interleaved_ ? matrix(values, 1, channels) : matrix(values, count, 1), channels,
                  count);
      std::memset(values + count * channels, 0, kBlock * sizeof(Real));
      const auto part = [&](int i) {
        return Sums<Real>{sums.data + i * sums.channel_stride, 0, sums.pixel_stride};
      };
      if (tents && all_finite(values, count * channels)) {
        window_planner<Real, Real>(job_)(points, geometry_, 0, windows);
        for (int i = 0; i < channels; i += width)
          add_in_windows(windows, job_.image.size, values + i * count, step, part(i));
        return;
      }
      for (int first = 0; first < count; first += list.room) {
        const int length = smaller(list.room, count - first);
        list.plan(points, first, length);
        for (int i = 0; i < channels; i += width) {
          add_listed(list, length, values + i * count + first * step, step, part(i));
        }
      }
    });
  }

  const Sampling& job_;
  const Geometry<Real> geometry_;
  bool interleaved_;  // whether sums are kept channels-last
  int block_;
};

}  // namespace

void scatter(const Sampling& job, Runtime&) {
  job.double_precision ? Scatter<double>(job).run() : Scatter<float>(job).run();
}

}  // namespace torch_phi::PHI_TARGET
