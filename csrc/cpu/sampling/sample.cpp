// Linear and cubic sampling. Threads take tiles of points; each tile is read, planned once, and
// then applied to every channel.
#include "core/stencil.h"
#include "cpu/narrower.h"
#include "cpu/off_stack.h"
#include "cpu/parallel.h"
#include "cpu/sampling/channels_last_copy.h"
#include "cpu/sampling/tap_list.h"
#include "cpu/sampling/windows.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kStagedChannels = 16;
static_assert(kStagedChannels >= kLanes<float>);

template <class Real, class T>
void blend_listed(const TapList<Real>& list, int count, const T* plane, Real fill, Real* target) {
  using V = Vec<Real>;
  const bool is_derivative = list.geometry.rule.is_differentiated();
  const auto* own_offsets = list.offset + list.own_tap * list.room;
  for (int p = 0; p < count; p += kLanes<Real>) {
    const V baseline = is_derivative ? baseline_from(gather_at<Real>(plane, own_offsets + p)) : V{};
    V sum = weighted(load(list.fill_weight[0] + p), fill - baseline);
    for (int i = p; i < list.taps * list.room; i += list.room) {
      sum += weighted(load(list.weight[0] + i), gather_at<Real>(plane, list.offset + i) - baseline);
    }
    store(target + p, sum);
  }
}

template <class Real, class Sum>
class TileSampler {
 public:
  TileSampler(const Sampling& job, Planner planner, Vectorized vectors)
      : job_(job),
        geometry_(geometry_of<Real>(job)),
        planner_(planner),
        vectors_(vectors),
        plan_windows_(window_planner<Real, Sum>(job, planner >= Planner::Linear)),
        kernel_(window_kernel<Sum>(job, vectors)),
        windows_(job, {job, geometry_}) {}

  void sample(int64_t n, int64_t begin, int count) {
    if constexpr (std::is_same_v<Real, float>) {
      if (planner_ == Planner::Affine) {
        read_theta(job_, geometry_, n, points_);
        plan_affine_image(job_, geometry_, points_, begin, count, windows_);
        const bool met_nan = apply_windows(n, begin);
        if (!met_nan) return;
        read_points(job_, geometry_, n, begin, count, points_);
        return sample_listed(n, begin, 0, count);
      }
    }
    read_points(job_, geometry_, n, begin, count, points_);
    if (planner_ == Planner::TapList) return sample_listed(n, begin, 0, count);
    plan_windows_(points_, geometry_, job_.fill, windows_);
    const bool met_nan = apply_windows(n, begin);
    if (met_nan) return sample_listed(n, begin, 0, count);
    for (uint32_t groups = windows_.wrapped; groups != 0; groups &= groups - 1) {
      const int first = __builtin_ctz(groups) * windows_.kGroup;
      sample_listed(n, begin, first, smaller(first + windows_.kGroup, count));
    }
  }

 private:
  // Returns whether a NaN turned up.
  bool apply_windows(int64_t n, int64_t begin) {
    const View &image = job_.image, &out = job_.values;
    if constexpr (std::is_same_v<Sum, float>) {
      if (vectors_ == Vectorized::Bytes) {
        const int together = image.stride[0];
        for (int64_t c = 0; c < image.channels; c += together) {
          sample_bytes(windows_, static_cast<uint8_t*>(image.at(n, c)), together,
                       windows_.colour + c % kMostColours,
                       static_cast<uint8_t*>(out.at(n, c, begin * together)));
        }
        return false;
      }
    }
    const bool by_channel = vectors_ == Vectorized::Points;
    const bool in_place =
        by_channel ? out.stride[0] <= 1 : out.channel_stride == 1 && out.stride[0] == out.channels;
    if (in_place && out.dtype == kDtypeOf<Sum>) {
      return kernel_(windows_, {image.at(n, 0), image.channels, image.channel_stride,
                                static_cast<Sum*>(out.at(n, 0, begin * out.stride[0])),
                                by_channel ? out.channel_stride : out.stride[0]});
    }
    bool nan = false;
    const int64_t width = smaller<int64_t>(image.channels, kStagedChannels);
    for (int64_t next = 0; next < image.channels; next += width) {
      const int64_t channels =
          smaller(width, larger<int64_t>(image.channels - next, by_channel ? 1 : kLanes<Sum>));
      const int64_t c = smaller(next, image.channels - channels);
      nan |= kernel_(windows_, {image.at(n, c), channels, image.channel_stride, stage_,
                                by_channel ? kTile : channels});
      copy_matrix(by_channel ? matrix(stage_, kTile, 1) : matrix(stage_, 1, channels),
                  channels_by_x(out, n, c, begin * out.stride[0]), channels, windows_.count);
    }
    return nan;
  }

  // Samples the points in [first, last) of the tile the general way.
  void sample_listed(int64_t n, int64_t begin, int first, int last) {
    const View &image = job_.image, &out = job_.values;
    auto& list = off_stack<TapList<Real>>(job_, geometry_, false);
    for (; first < last; first += list.room) {
      const int count = smaller(list.room, last - first);
      list.plan(points_, first, count);
      for (int64_t c = 0; c < image.channels; c += kStagedChannels) {
        const int channels = smaller<int64_t>(kStagedChannels, image.channels - c);
        visit_blendable(image.dtype, [&](auto* type) {
          for (int i = 0; i < channels; ++i) {
            blend_listed<Real>(list, count, static_cast<decltype(type)>(image.at(n, c + i)),
                               job_.fill_of(c + i), listed_[i]);
          }
        });
        copy_matrix(matrix(listed_[0], kTile, 1),
                    channels_by_x(out, n, c, (begin + first) * out.stride[0]), channels, count);
      }
    }
  }

  const Sampling& job_;
  const Geometry<Real> geometry_;
  const Planner planner_;
  const Vectorized vectors_;
  const WindowPlanner<Real, Sum> plan_windows_;
  const WindowKernel<Sum> kernel_;
  Points<Real> points_;
  Windows<Sum> windows_;
  alignas(kCacheLine) Sum stage_[kStagedChannels * kTile];
  alignas(kCacheLine) Real listed_[kStagedChannels][kTile];
};

template <class Real, class Sum>
void sample_tiles(const Sampling& job) {
  const Planner planner = choose_planner(job);
  const Vectorized vectors = planner == Planner::TapList ? Vectorized::Points : choose_vectors(job);
  const int64_t points = job.values.size[0];
  parallel_for(job.values.batch * ceil_div(points, kTile),
               smaller<int64_t>(points, kTile) * point_cost(job), [&](int64_t first, int64_t last) {
                 auto& sampler = off_stack<TileSampler<Real, Sum>>(job, planner, vectors);
                 for_each_tile(points, first, last, [&](int64_t n, int64_t begin, int count) {
                   sampler.sample(n, begin, count);
                 });
               });
}

void sample_part(const Sampling& part, int64_t) {
  if (part.image.dtype == Dtype::Double) return sample_tiles<double, double>(part);
  part.double_precision ? sample_tiles<double, float>(part) : sample_tiles<float, float>(part);
}

}  // namespace

void sample(const Sampling& job, Runtime& runtime) {
  if (samples_narrower(job)) return narrower::kKernels.sample(job, runtime);
  if (!samples_a_channels_last_copy(job)) return sample_part(job, 0);
  // A large image is copied a few channels at a time.
  const int64_t most = most_copied_channels(job.image);
  const int64_t step = most >= job.image.channels ? most
                       : most >= kStagedChannels  ? kStagedChannels
                                                  : kFewestCopiedChannels;
  for (int64_t c = 0; c < job.image.channels; c += step) {
    const Sampling some = some_channels(job, c, step);
    if (some.image.channels < kLanes<float> && kHasNarrower) {
      narrower::kKernels.sample(some, runtime);
    } else if (some.image.channels < kFewestCopiedChannels) {
      sample_part(some, 0);
    } else {
      with_channels_last_copy(some, false, &sample_part);
    }
  }
}

}  // namespace torch_phi::PHI_TARGET
