// Shares a SampleSums among threads. Sums and the gradients of places go by tiles of rows. For the
// image's gradient a thread owns some channels and adds all rows in order, so it is repeatable.
#include "cpu/narrower.h"
#include "cpu/parallel.h"
#include "cpu/sampling/box_sums.h"
#include "cpu/sampling/channels_last_copy.h"
#include "cpu/sampling/paths.h"
#include "cpu/sampling/sums_tile.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

// The rows of a tile, and a place for their sums in the kernels' type and layout.
template <class Real>
class StagedTile : public SumsTile<Real> {
 public:
  static int64_t rows_of(const SampleSums& job) {
    constexpr int64_t kSamples = 512, kSums = 8192;
    const int64_t fitting = smaller(kSamples / job.samples(), kSums / job.group_channels());
    return smaller(larger<int64_t>(fitting, 1), job.rows());
  }

  explicit StagedTile(const SampleSums& job)
      : SumsTile<Real>(job, rows_of(job)),
        job_(job),
        is_in_place_(job.sums.dtype == kDtypeOf<Real> && has_adjacent_channels(job.sums)),
        stage_(is_in_place_ ? 0 : rows_of(job) * job.group_channels()) {}

  void plan(int64_t n, int64_t set, int64_t tile) {
    const int64_t most = rows_of(job_);
    n_ = n, first_row_ = tile * most, rows_ = smaller(most, job_.rows() - first_row_);
    image_channel = set / job_.taps() * job_.group_channels();
    sums_channel_ = set % job_.taps() * job_.image.channels + image_channel;
    SumsTile<Real>::plan(n, set, first_row_, rows_);
  }

  void write_sums(Interleaved<Real> image) const {
    const int64_t channels = job_.group_channels();
    this->sum(image, channels, place(0, channels));
    if (!is_in_place_) copy_matrix(staged(channels), in_tensor(0), channels, rows_);
  }

  // The gradient of the sums, for some channels of the group.
  Interleaved<Real> given(int64_t first, int64_t channels) const {
    if (!is_in_place_) copy_matrix(in_tensor(first), staged(channels), channels, rows_);
    return place(first, channels);
  }

  int64_t image_channel = 0;  // the group's first

 private:
  Interleaved<Real> place(int64_t first, int64_t channels) const {
    if (!is_in_place_) return {stage_.get(), channels};
    return channels_from<Real>(job_.sums, n_, sums_channel_ + first, first_row_);
  }

  Matrix staged(int64_t channels) const { return matrix(stage_.get(), 1, channels); }

  Matrix in_tensor(int64_t first) const {
    return channels_by_x(job_.sums, n_, sums_channel_ + first, first_row_ * job_.sums.stride[0]);
  }

  const SampleSums& job_;
  const bool is_in_place_;
  const Scratch<Real> stage_;
  int64_t n_ = 0, first_row_ = 0, rows_ = 0, sums_channel_ = 0;
};

// Calls body(tile, its group of the image) for every tile, planned.
template <class Real, class Body>
void for_each_planned_tile(const SampleSums& job, Body body) {
  const int64_t rows = StagedTile<Real>::rows_of(job), tiles = ceil_div(job.rows(), rows);
  const int64_t sets = job.places.channels;
  const int64_t cost = rows * job.samples() * (job.group_channels() + 16);
  with_interleaved_images(job.image, [&](const View& images, int64_t first_item) {
    parallel_for(images.batch * tiles * sets, cost, [&](int64_t first, int64_t last) {
      StagedTile<Real> tile(job);
      for (int64_t task = first; task < last; ++task) {
        const int64_t n = task / sets / tiles;
        tile.plan(first_item + n, task % sets, task / sets % tiles);
        body(tile, channels_from<Real>(images, n, tile.image_channel));
      }
    });
  });
}

template <class Real>
void add_to_image(const SampleSums& job, const View& gradient) {
  constexpr int64_t kLine = kCacheLine / sizeof(Real);
  const int64_t channels = job.group_channels(), groups = gradient.batch * job.groups();
  const int64_t width = round_up(ceil_div(channels, ceil_div(thread_count(), groups)), kLine);
  const int64_t blocks = ceil_div(channels, width);
  const int64_t tiles = ceil_div(job.rows(), StagedTile<Real>::rows_of(job));
  const int64_t cost = job.taps() * job.rows() * job.samples() * (width + 16);
  parallel_for(groups * blocks, cost, [&](int64_t first, int64_t last) {
    StagedTile<Real> tile(job);
    for (int64_t task = first; task < last; ++task) {
      const int64_t n = task / blocks / job.groups(), group = task / blocks % job.groups();
      const int64_t c = task % blocks * width, count = smaller(width, channels - c);
      for (int64_t i = 0; i < tiles * job.taps(); ++i) {
        tile.plan(n, group * job.taps() + i % job.taps(), i / job.taps());
        tile.scatter(tile.given(c, count), count,
                     channels_from<Real>(gradient, n, tile.image_channel + c));
      }
    }
  });
}

template <class Real>
void sum_points(const SampleSums& job) {
  for_each_planned_tile<Real>(job, [](auto& tile, auto image) { tile.write_sums(image); });
}

template <class Real>
void differentiate_points(const SampleSums& job, const SumsGradients& gradients) {
  if (gradients.image.data) add_to_image<Real>(job, gradients.image);
  if (!gradients.places.data && !gradients.weights.data) return;
  const int64_t channels = job.group_channels();
  for_each_planned_tile<Real>(job, [&](auto& tile, auto image) {
    tile.differentiate(tile.given(0, channels), channels, image, gradients);
  });
}

}  // namespace

void sum_samples(const SampleSums& job, Runtime& runtime) {
  if (job.placement == Placement::Boxes) return sum_boxes(job);
  if (sums_narrower(job)) return narrower::kKernels.sum_samples(job, runtime);
  job.image.dtype == Dtype::Double ? sum_points<double>(job) : sum_points<float>(job);
}

void sum_samples_backward(const SampleSums& job, const SumsGradients& gradients, Runtime& runtime) {
  if (job.placement == Placement::Boxes) return scatter_boxes(job, gradients.image);
  if (sums_narrower(job)) return narrower::kKernels.sum_samples_backward(job, gradients, runtime);
  job.image.dtype == Dtype::Double ? differentiate_points<double>(job, gradients)
                                   : differentiate_points<float>(job, gradients);
}

}  // namespace torch_phi::PHI_TARGET
