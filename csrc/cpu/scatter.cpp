// The image's gradient. A thread owns some channels of one image and adds the points in order, so
// there are no atomics, and the sums have the same bits at any thread count.
#include "cpu/parallel.h"
#include "cpu/tap_list.h"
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
    const auto add = visit_constant<1, 2, 4, 8, kBlock>(width, [](auto constant) {
      constexpr int kAll = decltype(constant)::value;
      constexpr int kWidth = kAll < kLanes<Real> ? kAll : kLanes<Real>;
      return &add_interleaved<Real, kWidth, kAll / kWidth>;
    });
    Points<Real> points;
    TapList<Real> list(job_, geometry_, false);
    // The spare lanes of a padded pixel add up the next point's values, and are never copied out.
    const int step = interleaved_ ? channels : 1;
    alignas(64) Real values[(kTile + 1) * kBlock];

    for_each_tile(given.size[0], first_tile, last_tile, [&](int64_t n, int64_t begin, int count) {
      read_points(job_, geometry_, n, begin, count, points);
      copy_matrix(channels_by_x(given, n, c, begin * given.stride[0]),
                  interleaved_ ? matrix(values, 1, channels) : matrix(values, kTile, 1), channels,
                  count);
      if (interleaved_) std::memset(values + count * channels, 0, kBlock * sizeof(Real));
      for (int first = 0; first < count; first += list.room) {
        const int length = smaller(list.room, count - first);
        list.plan(points, first, length);
        for (int i = 0; i < channels; i += width) {
          add(list, length, values + i * kTile + first * step, step,
              {sums.data + i * sums.channel_stride, 0, sums.pixel_stride});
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
