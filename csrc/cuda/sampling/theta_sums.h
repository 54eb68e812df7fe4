// Theta's gradient. Each block sums its points, and a second launch adds up the blocks' sums. The
// order is fixed, so the result is repeatable.
#pragma once

#include "core/coordinates.h"
#include "cuda/access.h"
#include "cuda/together.h"

namespace torch_phi::PHI_TARGET {

template <class Real>
class ThetaSums {
 public:
  using Index = OffsetFor<Real>;

  // Each batch item has `blocks` blocks of its own, in order. Reads only the sizes of job.grid.
  ThetaSums(const AffineGrid& job, int64_t blocks, Runtime& runtime)
      : theta_(job.theta), raster_(job.out_size), blocks_(blocks), rank_(job.rank) {
    if (blocks > 1) partials_ = allocate<Real>(job.theta.batch * entries() * blocks, runtime);
    for (int a = 0; a < kMaxRank; ++a) out_[a] = {job.out_size[a], job.align_corners};
  }

  size_t shared_bytes(int threads) const { return entries() * threads * sizeof(Real); }

  // Adds the share of one point, given the gradient of its coordinates.
  template <int Rank>
  PHI_DEVICE void add_point(Index point, const Real (&gradient)[Rank],
                            Real (&sums)[Rank * (Rank + 1)]) const {
    Index place[kMaxRank + 1] = {};
    raster_.template split<Rank>(point, place);
    PHI_UNROLL
    for (int e = 0; e < Rank * (Rank + 1); ++e) {
      const int d = e / (Rank + 1), a = e % (Rank + 1);
      sums[e] += gradient[d] * (a < Rank ? Real(place[a]) - out_[a % Rank].centre : 1);
    }
  }

  // Every thread of the block must call this, once.
  template <int N>
  PHI_DEVICE void add_block(const Real (&sums)[N]) const {
    Index n = blockIdx.x;
    const Index block = blocks_.take(n);
    sum_over_block(sums, [&](int e, Real sum) {
      if (partials_ == nullptr) return write(n, e, sum);
      partials_[(int64_t{n} * N + e) * blocks_.base() + block] = sum;
    });
  }

  void finish(int64_t batch, Runtime& runtime) const {
    if (partials_ == nullptr) return;
    const int threads = block_size_for(blocks_.base());
    launch({batch * entries(), threads, threads * sizeof(Real)}, *this, runtime);
  }

  // The second launch. A block adds up the partial sums of one entry of one theta.
  PHI_DEVICE void operator()() const {
    constexpr int kInFlight = 4;
    const Real* row = partials_ + int64_t{blockIdx.x} * blocks_.base();
    const int threads = blockDim.x;
    Real sums[kInFlight] = {};
    for (Index first = threadIdx.x; first < blocks_.base(); first += kInFlight * threads) {
      PHI_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * threads < blocks_.base()) sums[i] += row[first + i * threads];
      }
    }
    const Real total[] = {sums[0] + sums[1] + (sums[2] + sums[3])};
    sum_over_block(
        total, [&](int, Real sum) { write(blockIdx.x / entries(), blockIdx.x % entries(), sum); });
  }

 private:
  PHI_INLINE int entries() const { return rank_ * (rank_ + 1); }

  // The sums counted pixels from the centre, and are normalised only here.
  PHI_DEVICE void write(Index n, int entry, Real sum) const {
    const int row = entry / (rank_ + 1), column = entry % (rank_ + 1);
    PHI_UNROLL
    for (int a = 0; a < kMaxRank; ++a) {
      if (column == a && a < rank_) sum = out_[a].radius > 0 ? quotient(sum, out_[a].radius) : 0;
    }
    theta_.write(theta_.plane(n, row) + column * theta_.stride[0], sum);
  }

  Array<AnyFloating, Index> theta_;
  Raster<Index> raster_;
  Radix<Index> blocks_;
  int rank_;
  Extent<Real> out_[kMaxRank];
  Real* partials_ = nullptr;  // [batch, entry, block], unless one block has all
};

}  // namespace torch_phi::PHI_TARGET
