// The coordinates' gradient. Each tap's pixel is dotted with the output's gradient once, over the
// channels, and that one product serves the derivatives along all axes. Pixels are measured from a
// baseline, and the fill is one more tap.
#include "core/stencil.h"
#include "cpu/narrower.h"
#include "cpu/off_stack.h"
#include "cpu/parallel.h"
#include "cpu/sampling/channels_last_copy.h"
#include "cpu/sampling/linear_taps.h"
#include "cpu/sampling/paths.h"
#include "cpu/sampling/tap_list.h"
#include "cpu/sampling/theta_sums.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kStage = 8192;  // elements of the output's gradient that are held at once

// Some channels of the image, with the output's gradient for them.
template <class Real>
struct Block {
  const void* image;
  int64_t channel_stride;
  int channels;
  const Real* upstream;
  Real fill;
  Real* baselines;  // room for a vector for each channel
};

// `upstream` has a row of list.room points for each channel. Taps come in pairs along x, and where
// those are neighbours in memory, one load fetches both.
template <class Real, class T>
void dot_across_points(const TapList<Real>& list, int count, Block<Real> block, Real* dots) {
  using Offsets = OffsetOf<Vec<Real>>;
  const int room = list.room, end = list.taps * room;
  for (int p = 0; p < count; p += kLanes<Real>) {
    Vec<Real> fill_dot{};
    for (int c = 0; c < block.channels; ++c) {
      const T* plane = static_cast<const T*>(block.image) + c * block.channel_stride;
      const auto baseline =
          baseline_from(gather_at<Real>(plane, list.offset + list.own_tap * room + p));
      store(block.baselines + c * kLanes<Real>, baseline);
      fill_dot += load(block.upstream + c * room + p) * (block.fill - baseline);
    }
    store(dots + end + p, fill_dot);
    for (int i = p; i < end; i += 2 * room) {
      const auto *left = list.offset + i, *right = left + room;
      Vec<Real> dot[2] = {};
      const auto add_channels = [&](auto read_pair) PHI_LAMBDA {
        const T* plane = static_cast<const T*>(block.image);
        for (int c = 0; c < block.channels; ++c, plane += block.channel_stride) {
          Vec<Real> pair[2];
          if (i == p) prefetch(plane + left[0], list.upcoming);
          read_pair(plane, pair);
          const Vec<Real> upstream = load(block.upstream + c * room + p);
          const Vec<Real> baseline = load(block.baselines + c * kLanes<Real>);
          dot[0] += upstream * (pair[0] - baseline);
          dot[1] += upstream * (pair[1] - baseline);
        }
      };
      constexpr bool kCanPair = std::is_same_v<SumFor<T>, Real>;
      if (!kCanPair || any(load_bits<Offsets>(left) + 1 != load_bits<Offsets>(right))) {
        add_channels([&](const T* plane, Vec<Real>* pair) PHI_LAMBDA {
          pair[0] = gather_at<Real>(plane, left);
          pair[1] = gather_at<Real>(plane, right);
        });
      } else if constexpr (kCanPair) {
        add_channels([&](const T* plane, Vec<Real>* pair) PHI_LAMBDA {
          gather<2, T>([&](int lane) { return plane + left[lane]; }, pair);
        });
      }
      store(dots + i, dot[0]);
      store(dots + i + room, dot[1]);
    }
  }
}

// `upstream` has a row of channels, a whole number of vectors, for each point. Taps are taken
// `Group` at a time.
template <class Real, class T, int Group>
void dot_across_channels(const TapList<Real>& list, int count, Block<Real> block, Real* dots) {
  using V = Vec<Real>;
  constexpr int kCount = kLanes<Real>;
  const T* image = static_cast<const T*>(block.image);
  const int room = list.room;
  for (int p = 0; p < count; p += kCount) {
    for (int first = 0; first < list.taps; first += Group) {
      V sums[Group + 1][kCount];  // the last row is the fill's
      for (int j = 0; j < kCount; ++j) {
        const auto* offset = list.offset + p + j;
        const T *own = image + offset[list.own_tap * room], *taps[Group];
        PHI_UNROLL
        for (int t = 0; t < Group; ++t) taps[t] = image + offset[(first + t) * room];
        V dot[Group + 1] = {};
        for (int c = 0; c < block.channels; c += kCount) {
          const V upstream = load(block.upstream + (p + j) * block.channels + c);
          const V baseline = baseline_from(load(own + c));
          PHI_UNROLL
          for (int t = 0; t < Group; ++t) dot[t] += upstream * (load(taps[t] + c) - baseline);
          dot[Group] += upstream * (block.fill - baseline);
        }
        PHI_UNROLL
        for (int t = 0; t <= Group; ++t) sums[t][j] = dot[t];
      }
      for (int t = 0; t < Group; ++t) store(dots + (first + t) * room + p, sum_each(sums[t]));
      if (first == 0) store(dots + list.taps * room + p, sum_each(sums[Group]));
    }
  }
}

template <class Real>
class TileGradient {
 public:
  TileGradient(const Sampling& job, const Geometry<Real>& geometry, bool is_linear)
      : job_(job), is_linear_(is_linear), list_(job, geometry, true) {}

  // For the tile of item n of the coordinates, summed over the images that share them.
  void compute(int64_t n, int64_t begin, Points<Real>& gradient) {
    read_points(job_, list_.geometry, n, begin, gradient.count, points_);
    if (is_linear_ && compute_linear(n, begin, gradient)) return;
    std::memset(gradient.along, 0, job_.rank * sizeof gradient.along[0]);
    for (int first = 0; first < gradient.count; first += list_.room) {
      const int count = smaller(list_.room, gradient.count - first);
      list_.plan(points_, first, count);
      for (int64_t item = n; item < job_.values.batch; item += job_.coords.batch) {
        for (int64_t c = 0; c < job_.image.channels;) {
          c += dot_channels(item, c, begin + first, count);
          add_slopes(count, first, gradient);
        }
      }
    }
  }

 private:
  using V = Vec<Real>;

  // Returns false if the tile has to go the general way.
  bool compute_linear(int64_t n, int64_t begin, Points<Real>& gradient) {
    const View &image = job_.image, &upstream = job_.values;
    std::memset(gradient.along, 0, job_.rank * sizeof gradient.along[0]);
    for (int64_t item = n; item < upstream.batch; item += job_.coords.batch) {
      for (int64_t c = 0; c < image.channels; c += kStage / kTile) {
        const int channels = smaller<int64_t>(image.channels - c, kStage / kTile);
        // Lanes past the last point must not look like NaN.
        for (int i = 0; i < channels; ++i)
          store(upstream_ + i * kTile + (gradient.count - 1) / kLanes<Real> * kLanes<Real>, V{});
        copy_matrix(channels_by_x(upstream, item, c, begin * upstream.stride[0]),
                    matrix(upstream_, kTile, 1), channels, gradient.count);
        const bool met_nan = add_linear_gradients(job_, list_.geometry, points_, image.at(item, c),
                                                  channels, upstream_, gradient);
        if (met_nan) return false;
      }
    }
    return true;
  }

  // Takes as many channels from c as suit one kernel, and returns their number.
  int dot_channels(int64_t n, int64_t c, int64_t begin, int count) {
    const View &image = job_.image, &upstream = job_.values;
    int channels = smaller<int64_t>(image.channels - c, kStage / list_.room);
    visit_floating(image.dtype, [&](auto* type) {
      using T = Pointee<decltype(type)>;
      auto dot = &dot_across_points<Real, T>;
      Matrix staged = matrix(upstream_, list_.room, 1);
      if constexpr (std::is_same_v<SumFor<T>, Real>) {
        if (image.channel_stride == 1 && channels >= kLanes<Real>) {
          channels -= channels % kLanes<Real>;
          dot =
              list_.taps == 2 ? &dot_across_channels<Real, T, 2> : &dot_across_channels<Real, T, 4>;
          staged = matrix(upstream_, 1, channels);
        }
      }
      copy_matrix(channels_by_x(upstream, n, c, begin * upstream.stride[0]), staged, channels,
                  count);
      dot(list_, count,
          {image.at(n, c), image.channel_stride, channels, upstream_, Real(job_.fill), baselines_},
          dots_);
    });
    return channels;
  }

  void add_slopes(int count, int first, Points<Real>& gradient) const {
    const int room = list_.room, end = list_.taps * room;
    for (int d = 0; d < job_.rank; ++d) {
      for (int p = 0; p < count; p += kLanes<Real>) {
        V sum = weighted(load(list_.fill_weight[d] + p), load(dots_ + end + p));
        for (int i = p; i < end; i += room) {
          sum += weighted(load(list_.weight[d] + i), load(dots_ + i));
        }
        Real* target = gradient.along[d] + first + p;
        store(target, load(target) + sum);
      }
    }
  }

  const Sampling& job_;
  const bool is_linear_;
  TapList<Real> list_;
  Points<Real> points_;
  alignas(kCacheLine) Real upstream_[kStage];
  alignas(kCacheLine) Real baselines_[kStage];  // a list has room for at least a vector of points
  // By tap, and then the fill's.
  alignas(kVectorBytes) Real dots_[TapList<Real>::kCapacity + kTile];
};

template <class Real>
void write_gradient(const Sampling& job, View target) {
  const Geometry<Real> geometry = geometry_of<Real>(job);
  const int64_t points = job.values.size[0];
  const int64_t cost = 2 * point_cost(job) * (job.values.batch / job.coords.batch);
  const bool is_linear = takes_linear_gradient(job);
  const auto compute = [&](int64_t n, int64_t begin, Points<Real>& gradient) {
    off_stack<TileGradient<Real>>(job, geometry, is_linear).compute(n, begin, gradient);
  };
  target.batch = job.coords.batch;
  if (job.rule.source == Source::Affine) {
    return sum_into_theta<Real>(onto_theta(job, target), cost, compute);
  }
  parallel_for(target.batch * ceil_div(points, kTile), smaller<int64_t>(points, kTile) * cost,
               [&](int64_t first, int64_t last) {
                 Points<Real> gradient;
                 for_each_tile(points, first, last, [&](int64_t n, int64_t begin, int count) {
                   gradient.count = count;
                   compute(n, begin, gradient);
                   copy_matrix(gradient.as_matrix(),
                               channels_by_x(target, n, 0, begin * target.stride[0]), job.rank,
                               count);
                 });
               });
}

}  // namespace

void coords_gradient(const Sampling& job, const View& gradient, Runtime& runtime) {
  if (samples_narrower(job)) return narrower::kKernels.coords_gradient(job, gradient, runtime);
  const auto write_part = [&](const Sampling& part, int64_t n) {
    View target = gradient;
    target.data = gradient.at(n, 0);
    part.double_precision ? write_gradient<double>(part, target)
                          : write_gradient<float>(part, target);
  };
  if (!samples_a_channels_last_copy(job)) return write_part(job, 0);
  const bool shared_coords = job.coords.batch < job.values.batch;
  with_channels_last_copy(job, shared_coords, write_part);
}

}  // namespace torch_phi::PHI_TARGET
