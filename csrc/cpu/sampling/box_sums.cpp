// A task takes a cache line of channels of one image through that image's boxes. It works on a
// slab: a channels-last copy of just the pixels that they read, which usually stays in the cache.
#include "cpu/sampling/box_sums.h"

#include "cpu/matrix_copy.h"
#include "cpu/sampling/box_plan.h"
#include "cpu/sampling/channel_runs.h"
#include "cpu/sampling/paths.h"

namespace torch_phi::PHI_TARGET {
namespace {

enum class Direction { ToBins, ToPixels };

constexpr int kMostRowsAtOnce = 4;

// Takes `Rows` taps along H, which are of one row of bins, with all the taps along W.
template <Direction Way, int Width, int Rows, class Real>
void move_rows(const BinTap<Real>* down, const std::vector<BinTap<Real>>& across, Real* slab,
               int64_t row_stride, Real* bins) {
  using Run = ChannelRun<Real, Width>;
  Real *rows[Rows], weights[Rows];
  PHI_UNROLL
  for (int r = 0; r < Rows; ++r) {
    rows[r] = slab + down[r].pixel * row_stride;
    weights[r] = down[r].weight;
  }
  for (const BinTap<Real> tap : across) {
    const int64_t x = int64_t{tap.pixel} * Width;
    Real* bin = bins + int64_t{tap.bin} * Width;
    if constexpr (Way == Direction::ToBins) {
      Run column = Run::at(rows[0] + x).times(weights[0]);
      PHI_UNROLL
      for (int r = 1; r < Rows; ++r) column.add(weights[r], Run::at(rows[r] + x));
      column.add_to(bin, tap.weight);
    } else {
      const Run column = Run::at(bin).times(tap.weight);
      PHI_UNROLL
      for (int r = 0; r < Rows; ++r) column.add_to(rows[r] + x, weights[r]);
    }
  }
}

// A pixel of the slab, and a staged bin, hold `Width` channels, of which the last may be spare.
template <Direction Way, class Real, int Width>
class Slab {
 public:
  using Plan = BoxPlan<Real>;

  Slab(const SampleSums& job, const View& images, const Plan& plan)
      : job_(job),
        images_(images),
        plan_(plan),
        row_stride_(images.size[0] * Width),
        staged_rows_(smaller(larger<int64_t>(kStagedBins / job.bins[0], 1), job.bins[1])),
        pixels_(images.size[1] * row_stride_),
        bins_(staged_rows_ * job.bins[0] * Width) {}

  // For boxes [first, last) of an image, and the channels from c.
  void run(const typename Plan::Image& image, int64_t first, int64_t last, int64_t c) const {
    const int64_t channels = smaller<int64_t>(Width, images_.channels - c);
    const auto in_image = [&](int64_t y, int64_t x) {
      return channels_by_x(images_, image.n, c, y * images_.stride[1] + x * images_.stride[0]);
    };
    plan_.for_each_stretch(image, [&](int64_t y, int64_t x, int64_t length) {
      if (Way == Direction::ToPixels || channels < Width) clear(pixel(y, x), length);
      if (Way == Direction::ToBins)
        copy_matrix(in_image(y, x), held(pixel(y, x)), channels, length);
    });
    for (int64_t k = first; k < last; ++k) {
      if (k + 1 < last) fetch_bins(image.boxes[k + 1], c, channels);
      take_box(image.boxes[k], c, channels);
    }
    if (Way == Direction::ToBins) return;
    plan_.for_each_stretch(image, [&](int64_t y, int64_t x, int64_t length) {
      copy_matrix(held(pixel(y, x)), in_image(y, x), channels, length);
    });
  }

 private:
  static constexpr int64_t kStagedBins = 256;

  Real* pixel(int64_t y, int64_t x) const { return pixels_.get() + y * row_stride_ + x * Width; }
  static Matrix held(Real* first) { return matrix(first, 1, Width); }
  static void clear(Real* first, int64_t count) { std::fill_n(first, count * Width, 0); }

  // A box's bins are too short a stream for the CPU's own prefetching.
  void fetch_bins(const typename Plan::Box& box, int64_t c, int64_t channels) const {
    const auto* first = static_cast<const char*>(job_.sums.at(box.number, c));
    const int64_t bytes = channels * smaller(job_.rows(), kStagedBins) * job_.sums.element_bytes;
    for (int64_t i = 0; i < bytes; i += kCacheLine) prefetch_far(first, i);
  }

  void take_box(const typename Plan::Box& box, int64_t c, int64_t channels) const {
    const int64_t across = job_.bins[0];
    const BinTap<Real>*tap = box.side[1].data(), *end = tap + box.side[1].size();
    for (int64_t top = 0; top < job_.bins[1]; top += staged_rows_) {
      const int64_t rows = smaller(staged_rows_, job_.bins[1] - top), count = rows * across;
      const Matrix sums =
          channels_by_x(job_.sums, box.number, c, top * across * job_.sums.stride[0]);
      if (Way == Direction::ToBins || channels < Width) clear(bins_.get(), count);
      if (Way == Direction::ToPixels) copy_matrix(sums, held(bins_.get()), channels, count);
      while (tap != end && tap->bin < top + rows) {
        int together = 1;
        while (together < kMostRowsAtOnce && tap + together != end && tap[together].bin == tap->bin)
          ++together;
        visit_constant<4, 3, 2, 1>(together, [&](auto constant) {
          move_rows<Way, Width, decltype(constant)::value>(
              tap, box.side[0], pixels_.get(), row_stride_,
              bins_.get() + (tap->bin - top) * across * Width);
        });
        tap += together;
      }
      if (Way == Direction::ToBins) copy_matrix(held(bins_.get()), sums, channels, count);
    }
  }

  const SampleSums& job_;
  const View& images_;
  const Plan& plan_;
  const int64_t row_stride_, staged_rows_;
  const Scratch<Real> pixels_, bins_;
};

template <Direction Way, class Real, int Width>
void share_slabs(const SampleSums& job, const View& images) {
  const BoxPlan<Real> plan(job);
  const int64_t count = plan.images.size(), slabs = ceil_div(images.channels, Width) * count;
  // Sums can also share out a slab's boxes. Gradients would then depend on the number of threads.
  const int64_t parts = Way == Direction::ToBins ? ceil_div(thread_count(), slabs) : 1;
  const int64_t cost = (plan.taps + job.sums.batch * job.rows()) * (Width + 8) / (count * parts);
  parallel_for(slabs * parts, cost, [&](int64_t first, int64_t last) {
    const Slab<Way, Real, Width> slab(job, images, plan);
    for (int64_t task = first; task < last; ++task) {
      const auto& image = plan.images[task / parts % count];
      const int64_t boxes = image.boxes.size(), part = task % parts;
      const int64_t from = boxes * part / parts, to = boxes * (part + 1) / parts;
      if (from < to) slab.run(image, from, to, task / parts / count * Width);
    }
  });
}

// Sample by sample, for boxes that have too few to repay a plan. All tensors hold `Real`.
template <Direction Way, class Real>
void move_box_directly(const SampleSums& job, const View& images, int64_t box) {
  const BoxSide<Real> across = side_of<Real>(job, box, 0), down = side_of<Real>(job, box, 1);
  Real* const image = static_cast<Real*>(images.at(image_of(job, box), 0));
  const int64_t channels = images.channels, sums_step = job.sums.channel_stride;
  const auto move = [&](const BoxSample<Real>& x, const BoxSample<Real>& y, Real* sums) PHI_LAMBDA {
    PHI_UNROLL
    for (int tap = 0; tap < 4; ++tap) {
      const Real weight = x.weight[tap % 2] * y.weight[tap / 2];
      if (weight == 0) continue;
      Real* pixel =
          image + x.pixel[tap % 2] * images.stride[0] + y.pixel[tap / 2] * images.stride[1];
      for (int64_t c = 0; c < channels; ++c, pixel += images.channel_stride) {
        if constexpr (Way == Direction::ToBins) {
          sums[c * sums_step] += weight * *pixel;
        } else {
          *pixel += weight * sums[c * sums_step];
        }
      }
    }
  };
  for (int64_t bin = 0; bin < job.rows(); ++bin) {
    Real* sums = static_cast<Real*>(job.sums.at(box, 0, bin * job.sums.stride[0]));
    for (int64_t c = 0; Way == Direction::ToBins && c < channels; ++c) sums[c * sums_step] = 0;
    const int row = bin / job.bins[0], column = bin % job.bins[0];
    for (int j = 0; j < down.count; ++j) {
      const BoxSample<Real> y = down.sample(row, j);
      for (int i = 0; i < across.count; ++i) move(across.sample(column, i), y, sums);
    }
  }
}

template <Direction Way, class Real>
void move_directly(const SampleSums& job, const View& images) {
  const auto move = [&](int64_t first, int64_t last) {
    for (int64_t box = first; box < last; ++box) move_box_directly<Way, Real>(job, images, box);
  };
  Way == Direction::ToBins ? parallel_for(job.places.batch, 1000, move) : move(0, job.places.batch);
}

template <Direction Way>
void move_boxes(const SampleSums& job, const View& images) {
  const auto run = [&](auto real) {
    using Real = decltype(real);
    if (takes_boxes_directly(job)) return move_directly<Way, Real>(job, images);
    constexpr int kLine = kCacheLine / sizeof(Real);
    const int width = images.channels == 1 ? 1 : images.channels <= 4 ? 4 : kLine;
    visit_constant<1, 4, kLine>(width, [&](auto constant) {
      share_slabs<Way, Real, decltype(constant)::value>(job, images);
    });
  };
  images.dtype == Dtype::Double ? run(double{}) : run(float{});
}

}  // namespace

void sum_boxes(const SampleSums& job) {
  move_boxes<Direction::ToBins>(job, job.image);
}

void scatter_boxes(const SampleSums& job, const View& gradient) {
  move_boxes<Direction::ToPixels>(job, gradient);
}

}  // namespace torch_phi::PHI_TARGET
