// The sampler's backward kernel. A thread locates a point once, and takes it through its channels
// for the image's gradient, the coordinates', or both.
#pragma once

#include "cuda/sampling/backward.h"
#include "cuda/sampling/point_source.h"
#include "cuda/sampling/theta_sums.h"

namespace torch_phi::PHI_TARGET {

// For each tap of a pass, the sum over channels of the given gradient times the tap's pixel. The
// slopes of a point are stencils of these.
template <class Real, int Rank, int K>
class TapProducts {
 public:
  using Located = Point<Real, Rank, K>;
  using Index = OffsetFor<Real>;

  PHI_DEVICE TapProducts(const Located& point, const Index* stride, int pass)
      : own_offset_(point.own_offset(stride)) {
    point.offsets(stride, pass, offsets_);
  }

  template <class B>
  PHI_DEVICE void add(const Channels<B>& channels, const Real (&given)[B::kWidth], Real fill) {
    Real own[B::kWidth], values[Located::kTaps][B::kWidth];
    channels.load(offsets_, values);
    if constexpr (Located::kPasses > 1) channels.load(own_offset_, own);
    PHI_UNROLL
    for (int i = 0; i < B::kWidth; ++i) {
      if constexpr (Located::kPasses == 1) own[i] = values[kOwnTap<Rank, K>][i];
      const Real baseline = baseline_from(own[i]);
      of_fill_ += given[i] * (fill - baseline);
      PHI_UNROLL
      for (int t = 0; t < Located::kTaps; ++t) of_tap_[t] += given[i] * (values[t][i] - baseline);
    }
  }

  PHI_DEVICE void add_slopes(const Located& point, const int* order, int pass,
                             Real (&slopes)[Rank]) {
    if (point.outside != 0) {
      PHI_UNROLL
      for (int t = 0; t < Located::kTaps; ++t) {
        if (point.reads_fill(pass, t)) of_tap_[t] = of_fill_;
      }
    }
    Real total = 0;
    PHI_UNROLL
    for (const Real product : of_tap_) total += product;
    // Only a product that is not finite must be kept from the slopes in which it has no weight.
    if (is_finite(total)) {
      apply(point, order, pass,
            [&](int d, Real weight, Real product) { slopes[d] += weight * product; });
    } else {
      apply(point, order, pass,
            [&](int d, Real weight, Real product) { add_weighted(slopes[d], weight, product); });
    }
  }

 private:
  template <class Add>
  PHI_DEVICE void apply(const Located& point, const int* order, int pass, Add add) const {
    PHI_UNROLL
    for (int d = 0; d < Rank; ++d) {
      const Stencil<Real, Rank, K> raised(point.taps, order, d);
      PHI_UNROLL
      for (int t = 0; t < Located::kTaps; ++t) add(d, Located::weight(raised, pass, t), of_tap_[t]);
    }
  }

  Index offsets_[Located::kTaps], own_offset_;
  Real of_tap_[Located::kTaps] = {}, of_fill_ = 0;
};

// A point's shares of the image's gradient, in one pass.
//
// In a smooth warp the next point's taps are mostly this one's, moved by a pixel along x. Shares
// are then handed down the warp, and one atomic addition does for a whole row of taps.
template <class Real, int Rank, int K, bool HandsDown>
class TapShares {
 public:
  using Located = Point<Real, Rank, K>;
  using Index = OffsetFor<Real>;

  PHI_DEVICE TapShares(const Located& point, const int* order, const Index* stride, int pass) {
    const auto stencil = point.stencil(order);
    point.offsets(stride, pass, offsets_);
    PHI_UNROLL
    for (int t = 0; t < Located::kTaps; ++t) weights_[t] = Located::weight(stencil, pass, t);
  }

  // The whole warp must call this and `add`. The point before is that of the `lanes` threads
  // before, and `follows` says that it is of the same image.
  PHI_DEVICE void link(const Located& point, int lanes, bool follows, bool is_idle) {
    is_idle_ = is_idle;
    if constexpr (HandsDown) {
      const bool all_weigh = weights_[0] * weights_[Located::kTaps - 1] != 0;
      const bool is_whole = point.is_interior && all_weigh && !is_idle;
      const int lane = threadIdx.x % kWarpThreads;
      const Index before = __shfl_up_sync(kWholeWarp, is_whole ? offsets_[1] : -1, lanes);
      takes_ = follows && is_whole && lane >= lanes && before == offsets_[0];
      gives_ = __shfl_down_sync(kWholeWarp, int{takes_}, lanes) && lane + lanes < kWarpThreads;
      lanes_ = lanes;
    }
  }

  // Calls add_at(i, offset, amount) for each value i and each tap.
  template <int Width, class Add>
  PHI_DEVICE void add(const Real (&values)[Width], Add add_at) const {
    Real amounts[Width];
    PHI_UNROLL
    for (int t = Located::kTaps - 1; t >= 0; --t) {
      PHI_UNROLL
      for (int i = 0; i < Width; ++i) {
        const bool is_handed = HandsDown && t % K < K - 1;
        const Real handed = is_handed ? __shfl_up_sync(kWholeWarp, amounts[i], lanes_) : 0;
        amounts[i] = weights_[t] * values[i];
        if (is_handed && takes_) amounts[i] += handed;
      }
      if ((weights_[t] == 0 && !takes_) || is_idle_ || (t % K > 0 && gives_)) continue;
      PHI_UNROLL
      for (int i = 0; i < Width; ++i) add_at(i, offsets_[t], amounts[i]);
    }
  }

 private:
  Index offsets_[Located::kTaps];
  Real weights_[Located::kTaps];
  int lanes_ = 1;
  bool is_idle_ = false, takes_ = false, gives_ = false;
};

template <class A, int Rank, int K, Sources Which>
struct Backward {
  using Real = typename A::Real;
  using Index = typename A::Index;
  using Located = Point<Real, Rank, K>;
  using Share = typename PointThreads<Index>::Share;
  using Shares = TapShares<Real, Rank, K, (A::kIsTyped && sizeof(Real) == 4 && K > 1)>;

  PointSource<Real> source;
  PointThreads<Index> threads;
  Array<typename A::Element, Index> image, upstream;
  Array<Real, Index> sums;
  FixedPoint fixed;
  Array<AnyFloating, Index> coords;
  ThetaSums<Real> theta;
  Index items;
  Real fill;
  bool wants_image, wants_coords;

  PHI_DEVICE void operator()() const {
    Real of_theta[Rank * (Rank + 1)] = {};
    const bool sums_theta = wants_coords && source.template has_matrix<Which>();
    source.template for_each_point<Rank, K, Which>(
        threads, [&](const Located& point, const Share& mine) {
          Real slopes[Rank] = {};
          take_point(point, mine, slopes);
          if (sums_theta && !mine.is_idle) theta.add_point(mine.point, slopes, of_theta);
          if (wants_coords && !sums_theta) write_slopes(mine, slopes);
        });
    if (sums_theta) theta.add_block(of_theta);
  }

  PHI_DEVICE void take_point(const Located& point, const Share& mine, Real (&slopes)[Rank]) const {
    const Order<A> order(source.rule());
    const bool has_slopes = K > 1 && wants_coords && !point.reads_only_fill();
    PHI_UNROLL_BY(1)
    for (int pass = 0; pass < Located::kPasses; ++pass) {
      TapProducts<Real, Rank, K> products(point, image.stride, pass);
      if (wants_image) {
        Shares shares(point, order.along, sums.stride, pass);
        shares.link(point, threads.lanes, mine.point > 0, mine.is_idle);
        for_each_round(mine, [&](auto access, Index n, Index first, const auto& given) {
          if (has_slopes)
            products.add(Channels<decltype(access)>(image, n, first, threads.lanes), given, fill);
          spread(shares, n, first, given);
        });
      } else if (has_slopes) {
        for_each_round(mine, [&](auto access, Index n, Index first, const auto& given) {
          products.add(Channels<decltype(access)>(image, n, first, threads.lanes), given, fill);
        });
      }
      if (has_slopes) products.add_slopes(point, order.along, pass, slopes);
    }
  }

  // Calls body(access, n, first channel, given gradients).
  template <class Body>
  PHI_DEVICE void for_each_round(const Share& mine, Body body) const {
    // Where the images share their coordinates, a thread may sum over several.
    Index n = mine.n, round = mine.first_round;
    PHI_UNROLL_BY(1)
    do {
      take_round<A>(round, upstream.channels, mine.lane, threads.lanes,
                    [&](auto access, Index first) {
                      using B = decltype(access);
                      constexpr int kLast = B::kWidth - 1;
                      Real given[B::kWidth];
                      Channels<B>(upstream, n, first, threads.lanes)
                          .load(mine.point * upstream.stride[0], given);
                      if (first + kLast * threads.lanes >= upstream.channels) given[kLast] = 0;
                      body(access, n, first, given);
                    });
      round += threads.groups.base();
      if (round >= threads.rounds) round = 0, n += threads.batch;
    } while (n < items);
  }

  template <int Width>
  PHI_DEVICE void spread(const Shares& shares, Index n, Index first,
                         const Real (&given)[Width]) const {
    if constexpr (!A::kIsTyped) {
      if (given[0] == 0) return;
      if (fixed.sums != nullptr && is_finite(given[0])) {
        auto* plane = fixed.sums + sums.plane(n, first);
        const Real scaled[] = {std::ldexp(given[0], fixed.shift(fixed.plane_of(n, first)))};
        return shares.add(scaled, [&](int, Index offset, Real amount) {
          atomic_add<unsigned long long>(plane + offset, std::llrint(amount));
        });
      }
    }
    const Channels<Apart<Real, Width>> channels(sums, n, first, threads.lanes);
    shares.add(given, [&](int i, Index offset, Real amount) {
      atomic_add(at(static_cast<Real*>(sums.address), channels.plane(i) + offset), amount);
    });
  }

  PHI_DEVICE void write_slopes(const Share& mine, Real (&slopes)[Rank]) const {
    for (int step = 1; step < threads.lanes; step *= 2) {
      PHI_UNROLL
      for (int d = 0; d < Rank; ++d) slopes[d] += __shfl_xor_sync(kWholeWarp, slopes[d], step);
    }
    if (mine.is_idle || mine.lane > 0) return;
    coords.visit([&](auto* data) {
      PHI_UNROLL
      for (int d = 0; d < Rank; ++d) {
        *at(data, coords.plane(mine.n, d) + mine.point * coords.stride[0]) =
            narrow<Pointee<decltype(data)>>(slopes[d]);
      }
    });
  }
};

// Atomics cost by the sector, so lanes lie along adjacent channels even of a planar `values`. Where
// points are few, lanes also share the channels of a point that one thread would otherwise sum.
inline int backward_lanes(const BackwardJob& job, int64_t points, int width) {
  const View& image = job.wants_image() ? job.sums.reals : job.sampling.image;
  const int64_t shares = ceil_div(image.channels, width);
  const int adjacent = image.channel_stride == 1 ? power_of_two_from(shares, 16) : 1;
  const int64_t spare = job.wants_coords() ? kEnoughThreads / 4 / points : 1;
  return larger(adjacent, power_of_two_from(smaller(shares, spare), kWarpThreads));
}

template <class A, int Rank, int K, Sources Which = Sources::All>
void launch_backward(const BackwardJob& job, Runtime& runtime) {
  using Real = typename A::Real;
  const Sampling& sampling = job.sampling;
  const View& values = sampling.values;
  const int64_t batch = job.wants_coords() ? job.coords.batch : values.batch;
  const int lanes = backward_lanes(job, batch * values.size[0], A::kWidth);
  const bool sums_theta = job.wants_coords() && sampling.rule.source == Source::Affine;
  const int block = sums_theta ? block_size_for(values.size[0] * lanes) : kBlockThreads;
  PointSharing sharing{A::kWidth, lanes};
  if (job.wants_coords()) sharing.most_rounds = kAllRounds;
  sharing.most_steps = kMostSteps<Which>;
  // A block sums for one theta. A warp shuffles, so it must make as many rounds in all its lanes.
  sharing.alignment = sums_theta                                    ? block
                      : job.wants_coords() && batch == values.batch ? 1
                                                                    : kWarpThreads;
  const PointThreads<typename A::Index> threads(batch, values.channels, values.size[0], sharing);
  const int64_t blocks = ceil_div(threads.count, block);
  const ThetaSums<Real> theta(onto_theta(sampling, job.coords), sums_theta ? blocks / batch : 1,
                              runtime);
  const Backward<A, Rank, K, Which> body{PointSource<Real>(sampling),
                                         threads,
                                         sampling.image,
                                         values,
                                         job.sums.reals,
                                         job.sums.fixed,
                                         job.coords,
                                         theta,
                                         typename A::Index(values.batch),
                                         Real(sampling.fill),
                                         job.wants_image(),
                                         job.wants_coords()};
  launch({blocks, block, sums_theta ? theta.shared_bytes(block) : 0}, body, runtime);
  theta.finish(batch, runtime);
}

}  // namespace torch_phi::PHI_TARGET
