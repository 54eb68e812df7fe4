// The samples of one sum of a SampleSums, wherever their places come from.
#pragma once

#include "core/boxes.h"
#include "core/stencil.h"
#include "cuda/channels.h"

namespace torch_phi::PHI_TARGET {

constexpr int kSampleTaps = kTapCount<2, 2>;

// Where a sum reads its first channel, and where that goes.
template <class Index>
struct SumPlace {
  Index item, image_channel, sums_channel, row;
};

template <class Real>
class PointSamples {
 public:
  using Index = OffsetFor<Real>;

  struct Sum : SumPlace<Index> {
    Index set;
    Real origin[2];  // the position of a filter's tap
  };

  struct Sample {
    Taps<Real, 2, 2> taps;  // their offsets count pixels through all levels
    Real weight;
    Index number;

    // An axis of -1 gives the plain weights.
    PHI_DEVICE void weights(int differentiated_axis, Real (&of_tap)[kSampleTaps]) const {
      const int order[kMaxRank] = {};
      const Stencil<Real, 2, 2> stencil(taps, order, differentiated_axis);
      PHI_UNROLL
      for (int t = 0; t < kSampleTaps; ++t) of_tap[t] = stencil.weight_of(t);
    }

    PHI_DEVICE void offsets(Index stride, Index (&of_tap)[kSampleTaps]) const {
      PHI_UNROLL
      for (int t = 0; t < kSampleTaps; ++t) of_tap[t] = taps.offset_of(t) * stride;
    }
  };

  explicit PointSamples(const SampleSums& job)
      : places_(job.places),
        weights_(job.weights),
        sets_(job.places.channels),
        taps_(job.taps()),
        taps_across_(job.filter[0].taps),
        outputs_across_(larger<int64_t>(job.filter[0].outputs, 1)),
        channels_(job.image.channels),
        group_channels_(job.group_channels()),
        points_(job.samples() / job.levels),
        levels_(job.levels),
        placement_(job.placement) {
    for (int l = 0; l < levels_; ++l) level_[l] = job.level[l];
    for (int a = 0; a < 2; ++a) filter_[a] = job.filter[a];
  }

  static int64_t sums_of_an_item(const SampleSums& job) { return job.rows() * job.places.channels; }
  static int64_t channels_of_a_sum(const SampleSums& job) { return job.group_channels(); }

  // The sets of a row are neighbours, as their channels are in the sums.
  PHI_DEVICE Sum sum(Index n, Index number) const {
    Sum sum{};
    sum.item = n;
    sum.set = sets_.take(number), sum.row = number;
    Index group = sum.set;
    const Index tap = taps_.take(group);
    sum.image_channel = group * group_channels_;
    sum.sums_channel = tap * channels_ + sum.image_channel;
    if (placement_ == Placement::Levels) return sum;
    Index tap_y = tap, y = sum.row;
    const Index along[] = {taps_across_.take(tap_y), tap_y},
                output[] = {outputs_across_.take(y), y};
    PHI_UNROLL
    for (int a = 0; a < 2; ++a) {
      sum.origin[a] =
          filter_[a].origin + output[a] * filter_[a].stride + along[a] * filter_[a].dilation;
    }
    return sum;
  }

  template <class Body>
  PHI_DEVICE void for_each_sample(const Sum& sum, Body body) const {
    Index number = 0;
    PHI_UNROLL_BY(1)
    for (int l = 0; l < levels_; ++l) {
      const Level level = level_[l];
      const ImageAxis<Real> axes[] = {level_axis<Real>(placement_, level, 0),
                                      level_axis<Real>(placement_, level, 1)};
      PHI_UNROLL_BY(1)
      for (const Index end = number + points_; number < end; ++number) {
        Real place[2];
        places_.visit([&](const auto* data) {
          PHI_UNROLL
          for (int a = 0; a < 2; ++a) {
            place[a] = sum.origin[a] + widen<Real>(*at(data, entry(places_, sum, number, a)));
          }
        });
        const Real weight =
            weights_.address ? weights_.template read<Real>(entry(weights_, sum, number)) : 1;
        Sample sample{{place, axes, Padding::Constant}, weight, number};
        sample.taps.offset[1][0] += level.first_pixel;
        sample.taps.offset[1][1] += level.first_pixel;
        body(sample);
      }
    }
  }

  // Calls body(offsets, weights) for each sample's taps in `image`.
  template <class Image, class Body>
  PHI_DEVICE void for_each_stencil(const Sum& sum, const Image& image, Body body) const {
    for_each_sample(sum, [&](const Sample& sample) {
      Index offsets[kSampleTaps];
      Real weights[kSampleTaps];
      sample.offsets(image.stride[0], offsets);
      sample.weights(-1, weights);
      PHI_UNROLL
      for (Real& each : weights) each *= sample.weight;
      body(offsets, weights);
    });
  }

  // The offset of a sample's number in an array that is shaped like the places or the weights.
  PHI_DEVICE Index entry(const Array<AnyFloating, Index>& array, const Sum& sum, Index number,
                         int axis = 0) const {
    const int y_first = placement_ == Placement::Offsets;
    return array.plane(sum.item, sum.set) + sum.row * array.stride[2] + number * array.stride[1] +
           (axis ^ y_first) * array.stride[0];
  }

  PHI_DEVICE bool exists(const Sum&) const { return true; }

 private:
  Array<AnyFloating, Index> places_, weights_;
  Radix<Index> sets_, taps_, taps_across_, outputs_across_;
  Index channels_, group_channels_, points_;
  int levels_;
  Placement placement_;
  FilterAxis filter_[2];
  Level level_[kMostLevels];
};

template <class Real>
class BoxSamples {
 public:
  using Index = OffsetFor<Real>;

  struct Sum : SumPlace<Index> {
    Index box;
  };

  explicit BoxSamples(const SampleSums& job)
      : boxes_(job.places),
        bins_across_(job.bins[0]),
        bins_{Real(job.bins[0]), Real(job.bins[1])},
        size_{Index(job.image.size[0]), Index(job.image.size[1])},
        images_(job.image.batch),
        rule_(job.box_rule) {}

  static int64_t sums_of_an_item(const SampleSums& job) { return job.rows(); }
  static int64_t channels_of_a_sum(const SampleSums& job) { return job.image.channels; }

  // The item is negative if the box's image does not exist.
  PHI_DEVICE Sum sum(Index box, Index bin) const {
    const Real n = boxes_.template read<Real>(boxes_.plane(box, 0));
    const Index item = n > -1 && n < images_ ? smaller(Index(n), images_ - 1) : -1;
    return {{item, 0, 0, bin}, box};
  }

  PHI_DEVICE bool exists(const Sum& sum) const { return sum.item >= 0; }

  template <class Image, class Body>
  PHI_DEVICE void for_each_stencil(const Sum& sum, const Image& image, Body body) const {
    Real corners[4];
    boxes_.visit([&](const auto* data) {
      PHI_UNROLL
      for (int i = 0; i < 4; ++i) corners[i] = widen<Real>(*at(data, boxes_.plane(sum.box, 1 + i)));
    });
    const BoxSide<Real> across(corners[0], corners[2], bins_[0], size_[0], rule_);
    const BoxSide<Real> down(corners[1], corners[3], bins_[1], size_[1], rule_);
    Index bin_y = sum.row;
    const Index bin_x = bins_across_.take(bin_y);
    PHI_UNROLL_BY(1)
    for (int j = 0; j < down.count; ++j) {
      const BoxSample<Real> y = down.sample(bin_y, j);
      if (y.weight[0] == 0 && y.weight[1] == 0) continue;
      PHI_UNROLL_BY(1)
      for (int i = 0; i < across.count; ++i) {
        const BoxSample<Real> x = across.sample(bin_x, i);
        Index offsets[kSampleTaps];
        Real weights[kSampleTaps];
        PHI_UNROLL
        for (int t = 0; t < kSampleTaps; ++t) {
          offsets[t] = x.pixel[t % 2] * image.stride[0] + y.pixel[t / 2] * image.stride[1];
          weights[t] = x.weight[t % 2] * y.weight[t / 2];
        }
        body(offsets, weights);
      }
    }
  }

 private:
  Array<AnyFloating, Index> boxes_;
  Radix<Index> bins_across_;
  Real bins_[2];
  Index size_[2], images_;
  BoxRule rule_;
};

// Double precision is also how the kernels get 64-bit indices.
inline bool needs_double(const SampleSums& job) {
  // Idle lanes can double the threads of a sum's channels.
  const double most_threads =
      2.0 * job.sums.batch * job.sums.channels * (job.rows() + kWarpThreads);
  return job.image.dtype == Dtype::Double || most_threads > kMost32Bit ||
         !suits_32_bits(job.image) || !suits_32_bits(job.sums) || !suits_32_bits(job.places) ||
         !suits_32_bits(job.weights);
}

}  // namespace torch_phi::PHI_TARGET
