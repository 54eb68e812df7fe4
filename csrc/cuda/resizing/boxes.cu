// Resizes that sum a box of pixels with equal weights. A thread finds the box of one output pixel,
// and takes it through some channels.
#include "cuda/channels.h"
#include "cuda/resizing/band.h"
#include "cuda/resizing/paths.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class A>
struct SumBoxes {
  using Real = typename A::Real;
  using Index = typename A::Index;

  PointThreads<Index> threads;
  Raster<Index> raster;
  Array<typename A::Element, Index> input, output;
  Index pixel_stride;  // the output's
  Band<float> bands[kMaxRank];
  int factor[kMaxRank];         // the length of all boxes, where they simply divide the axis, or 0
  Radix<int> spread[kMaxRank];  // for the area mode's transpose: the outputs that read each pixel
  Real spread_share;
  bool has_close_guesses[kMaxRank];  // and a nearest pixel that is the position, rounded down

  PHI_DEVICE SpanOf<int> span_along(int a, int o) const {
    if (factor[a] > 0) {
      spread[a].take(o);
      return {o * factor[a], factor[a]};
    }
    const Band<float>& band = bands[a];
    if (!band.transposed) return AreaRow<float>(band.axis, o).span;
    const ResizeAxis& axis = band.axis;
    int ends[2];
    if (has_close_guesses[a]) {
      PHI_UNROLL
      for (int side = 0; side < 2; ++side) {
        const float guess = std::ceil(float(o) * band.slope + band.lead[side]), pixel = o + side;
        const int row = int(guess) + (nearest_position(axis, guess) < pixel) -
                        (nearest_position(axis, guess - 1) >= pixel);
        ends[side] =
            o + side == int(axis.in) ? int(axis.out) : smaller(larger(row, 0), int(axis.out));
      }
    } else {
      PHI_UNROLL
      for (int side = 0; side < 2; ++side) {
        ends[side] = first_row_near<int>(band.guess(o, side), axis.out,
                                         [&](int j) { return nearest_pixel(axis, j) >= o + side; });
      }
    }
    return {ends[0], ends[1] - ends[0]};
  }

  PHI_DEVICE void operator()() const {
    const auto mine = threads.mine();
    if (mine.is_idle) return;
    Index place[kMaxRank], corner = 0;
    int counts[kMaxRank];
    raster.split(mine.point, place);
    PHI_UNROLL
    for (int a = 0; a < kMaxRank; ++a) {
      const SpanOf<int> span = span_along(a, place[a]);
      corner += span.first * input.stride[a];
      counts[a] = span.count;
    }
    const Real share =
        bands[0].transposed ? spread_share : quotient<Real>(1, counts[0] * counts[1] * counts[2]);
    PHI_UNROLL_BY(1)
    for (Index round = mine.first_round; round < threads.rounds; round += threads.groups.base()) {
      take_round<A>(round, input.channels, mine.lane, threads.lanes, [&](auto access, Index first) {
        using B = decltype(access);
        const Channels<B> channels(input, mine.n, first, threads.lanes);
        Real sum[B::kWidth] = {};
        PHI_UNROLL_BY(1)
        for (int z = 0; z < counts[2]; ++z) {
          PHI_UNROLL_BY(1)
          for (int y = 0; y < counts[1]; ++y) {
            const Index row = corner + z * input.stride[2] + y * input.stride[1];
            add_row(channels, row, counts[0], share, sum);
          }
        }
        Channels<B>(output, mine.n, first, threads.lanes).store(mine.point * pixel_stride, sum);
      });
    }
  }

  // Two pixels at a time, for more loads in flight.
  template <class B>
  PHI_DEVICE void add_row(const Channels<B>& channels, Index offset, int count, Real share,
                          Real (&sum)[B::kWidth]) const {
    PHI_UNROLL_BY(1)
    for (; count > 0; count -= 2, offset += 2 * input.stride[0]) {
      Real values[2][B::kWidth];
      channels.load({offset, count > 1 ? offset + input.stride[0] : offset}, values);
      PHI_UNROLL
      for (int i = 0; i < B::kWidth; ++i) {
        sum[i] += share * values[0][i];
        if (count > 1) sum[i] += share * values[1][i];
      }
    }
  }
};

// float32 finds the nearest pixel exactly where the ratio is a power of two.
int whole_factor(const ResizeAxis& axis, bool transposed) {
  const int64_t from = transposed ? axis.out : axis.in, to = transposed ? axis.in : axis.out;
  if (from % to != 0) return 0;
  const int64_t factor = from / to;
  if (!transposed || axis.alignment == Alignment::ExactCentres) return factor;
  const bool is_exact = (factor & (factor - 1)) == 0 && axis.ratio * factor == 1 && from < 1 << 22;
  return is_exact && axis.alignment != Alignment::Corners ? factor : 0;
}

bool spreads_evenly(const ResizeAxis& axis, bool transposed) {
  return transposed && axis.filter == ResizeFilter::Area && axis.in % axis.out == 0;
}

template <class A>
void launch_boxes(const Resize& job, Runtime& runtime) {
  using Index = typename A::Index;
  const View &input = job.input, &output = job.output;
  constexpr int kMostRounds = 4;
  const int lanes = job.channels_last ? lanes_for(input, output, A::kWidth) : 1;
  SumBoxes<A> body{
      {output.batch, output.channels, output.pixels(), {A::kWidth, lanes, kMostRounds}},
      Raster<Index>(output.size),
      input,
      output,
      Index(job.channels_last ? output.channels : 1),
      {},
      {},
      {},
      1,
      {}};
  for (int a = 0; a < kMaxRank; ++a) {
    body.bands[a] = {job.axis[a], job.transposed};
    body.factor[a] = whole_factor(job.axis[a], job.transposed);
    const Alignment alignment = job.axis[a].alignment;
    body.has_close_guesses[a] =
        (alignment == Alignment::Centres || alignment == Alignment::Origin) &&
        larger(job.axis[a].in, job.axis[a].out) <= kLongestGuessed;
    if (!spreads_evenly(job.axis[a], job.transposed)) continue;
    body.factor[a] = 1;
    body.spread[a] = Radix<int>(job.axis[a].in / job.axis[a].out);
    body.spread_share /= body.spread[a].base();
  }
  launch(threads_for(body.threads.count), body, runtime);
}

}  // namespace

int64_t box_size(const Resize& job) {
  int64_t size = 1;
  for (int a = 0; a < kMaxRank; ++a) size *= ceil_div(job.input.size[a], job.output.size[a]);
  return size;
}

bool boxes_apply(const Resize& job) {
  const Dtype type = job.input.dtype;
  bool applies = fits_32_bits(job) && is_floating(type) && type == job.output.dtype;
  for (const ResizeAxis& axis : job.axis) {
    applies &= is_copy(axis) || spreads_evenly(axis, job.transposed) ||
               axis.filter == (job.transposed ? ResizeFilter::Nearest : ResizeFilter::Area);
  }
  return applies && box_size(job) <= kLongestPlainSum;
}

void resize_boxes(const Resize& job, Runtime& runtime) {
  const auto run = [&](auto access) { launch_boxes<decltype(access)>(job, runtime); };
  if (job.input.dtype == Dtype::Double) return run(Apart<double>{});
  is_packed(job.output) ? visit_common_access<true>(job.input, run)
                        : visit_common_access<false>(job.input, run);
}

}  // namespace torch_phi::PHI_TARGET
