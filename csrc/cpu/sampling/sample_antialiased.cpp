// Antialiased warps. Points whose taps along x are not one stretch of a row go tap by tap.
#include <algorithm>

#include "cpu/parallel.h"
#include "cpu/sampling/channels_last_copy.h"
#include "cpu/sampling/footprint_rows.h"
#include "cpu/sampling/footprint_scatter.h"
#include "cpu/sampling/paths.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real, class T>
class WideSampler {
 public:
  WideSampler(const Sampling& job, WideVectors vectors)
      : job_(job),
        vectors_(vectors),
        plan_(job, geometry_of<Real>(job)),
        rows_(job, plan_),
        channels_(job.image.channels),
        sums_(channels_ * kPitch),
        fills_(channels_) {
    for (int64_t c = 0; c < channels_; ++c) fills_[c] = job.fill_of(c);
  }

  void sample(int64_t n, int64_t begin, int count) {
    const T* image = static_cast<const T*>(job_.image.at(n, 0));
    plan_.read_tile(n, begin, count);
    for (int p = 0; p < count; p += kCount) {
      const bool reads_image = plan_.plan(p);
      if (reads_image) sum_vector(image, p, smaller(kCount, count - p));
      if (reads_image && job_.fill == 0) continue;
      for (int64_t c = 0; c < channels_; ++c) {
        const V sum = reads_image ? load(sums(c, p)) : V{};
        store(sums(c, p), sum + weighted(plan_.fill_weight, splat<V>(fills_[c])));
      }
    }
    copy_matrix(matrix(sums_.get(), kPitch, 1),
                channels_by_x(job_.values, n, 0, begin * job_.values.stride[0]), channels_, count);
  }

 private:
  using V = Vec<Real>;
  static constexpr int kCount = kLanes<Real>, kPitch = kTile + kCount;
  static constexpr bool kLoadsVectors = std::is_same_v<SumFor<T>, Real>;

  Real* sums(int64_t c, int p) const { return sums_.get() + c * kPitch + p; }

  void sum_vector(const T* image, int p, int count) {
    MaskOf<V> needs_taps = ~MaskOf<V>{};
    if constexpr (kLoadsVectors) {
      if (vectors_ == WideVectors::Rows) needs_taps = rows_.sum(image, sums(0, p), kPitch);
    }
    if (!any(needs_taps)) return;
    plan_.list_columns();
    for (int i = 0; i < count; ++i) {
      if (needs_taps[i]) by_taps(image, i, p + i);
    }
  }

  void by_taps(const T* image, int i, int p) const {
    if constexpr (kLoadsVectors) {
      if (vectors_ == WideVectors::Channels) {
        return for_each_vector<kCount>(channels_, [&](int64_t c) {
          V sum{};
          plan_.for_each_tap(i, [&](auto offset, Real weight)
                                    PHI_LAMBDA { sum += weight * load(image + offset + c); });
          for (int j = 0; j < kCount; ++j) *sums(c + j, p) = sum[j];
        });
      }
    }
    for (int64_t c = 0; c < channels_; ++c, image += job_.image.channel_stride) {
      double sum = 0;
      plan_.for_each_tap(i, [&](auto offset, Real weight)
                                PHI_LAMBDA { sum += weight * widen<Real>(image[offset]); });
      *sums(c, p) = sum;
    }
  }

  const Sampling& job_;
  const WideVectors vectors_;
  FootprintPlan<Real> plan_;
  FootprintRows<Real, T> rows_;
  const int64_t channels_;
  const Scratch<Real> sums_;
  std::vector<Real> fills_;
};

template <class Real, class T>
void sample_tiles(const Sampling& job) {
  const WideVectors vectors = choose_wide_vectors(job);
  const int64_t points = job.values.size[0];
  const int64_t cost = smaller<int64_t>(points, kTile) * wide_point_cost(job);
  parallel_for(job.values.batch * ceil_div(points, kTile), cost, [&](int64_t first, int64_t last) {
    WideSampler<Real, T> sampler(job, vectors);
    for_each_tile(points, first, last,
                  [&](int64_t n, int64_t begin, int count) { sampler.sample(n, begin, count); });
  });
}

// Whether the job is an affine warp that shrinks none of its images.
template <class Real>
bool widens_nothing(const Sampling& job) {
  if (job.rule.source != Source::Affine) return false;
  const Geometry<Real> geometry = geometry_of<Real>(job);
  const auto points = std::make_unique<Points<Real>>();
  for (int64_t n = 0; n < job.coords.batch; ++n) {
    read_theta(job, geometry, n, *points);
    for (int d = 0; d < job.rank; ++d) {
      const PixelMap<Real>& map = points->maps[d];
      if (footprint_width<Real>(geometry, map, map, d, 0, 0) > Real(kPlainWidth)) return false;
    }
  }
  return true;
}

bool is_plain(const Sampling& job) {
  return job.double_precision ? widens_nothing<double>(job) : widens_nothing<float>(job);
}

Sampling without_antialiasing(Sampling job) {
  job.rule.antialias = false;
  return job;
}

}  // namespace

void sample_antialiased(const Sampling& job, Runtime& runtime) {
  if (is_plain(job)) return sample(without_antialiasing(job), runtime);
  const auto sample_part = [](const Sampling& part, int64_t) {
    visit_blendable(part.image.dtype, [&](auto* type) {
      using T = Pointee<decltype(type)>;
      part.double_precision ? sample_tiles<double, T>(part) : sample_tiles<SumFor<T>, T>(part);
    });
  };
  if (!copies_for_antialiasing(job)) return sample_part(job, 0);
  // A large image is copied some channels at a time.
  const int64_t step = larger<int64_t>(most_copied_channels(job.image), kMostColours);
  for (int64_t c = 0; c < job.image.channels; c += step) {
    with_channels_last_copy(some_channels(job, c, step), /*keep_batch_whole=*/false, sample_part);
  }
}

void scatter_antialiased(const Sampling& job, Runtime& runtime) {
  if (is_plain(job)) return scatter(without_antialiasing(job), runtime);
  job.double_precision ? scatter_footprints<double>(job) : scatter_footprints<float>(job);
}

}  // namespace torch_phi::PHI_TARGET
