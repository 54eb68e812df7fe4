// Theta's gradient. Each thread sums a few points, and further launches add up the threads' sums in
// a fixed order, so there are no atomics and the result is repeatable.
#pragma once

#include "core/coordinates.h"
#include "cuda/access.h"

namespace torch_phi::PHI_TARGET {

// One launch of the tree that adds up rows of partial sums. The last writes theta.
template <class Real>
struct AddPartials {
  static constexpr int kFanIn = 32;

  const Real* from;
  int64_t length, shorter;
  Real* to;
  View theta;

  PHI_INLINE void operator()(int64_t thread) const {
    const int64_t row = thread / shorter;
    Real sum[1] = {0};
    for (int64_t i = thread % shorter; i < length; i += shorter) sum[0] += from[row * length + i];
    if (shorter > 1) {
      to[thread] = sum[0];
    } else {
      const int64_t columns = theta.size[0], entry = row % (theta.channels * columns);
      Untyped<Real>::store(theta, row / (theta.channels * columns), entry / columns,
                           entry % columns * theta.stride[0], sum);
    }
  }
};

// Gradient::operator()(n, point, gradient) gives the gradient of one point's coordinates.
template <class Real, int Rank, class Gradient>
struct SumPoints {
  using Index = OffsetFor<Real>;

  Gradient gradient_of;
  Radix<Index> lanes;  // threads per batch item
  int64_t points;
  Raster<Index> raster;
  Extent<Real> out[kMaxRank];
  Real* partials;  // [batch, row, column, lane]

  PHI_INLINE void operator()(int64_t thread) const {
    auto n = static_cast<Index>(thread);
    const Index lane = lanes.take(n);
    Real sums[Rank][Rank + 1] = {};
    for (int64_t p = lane; p < points; p += lanes.base()) {
      Real gradient[Rank];
      gradient_of(n, static_cast<Index>(p), gradient);
      Index place[kMaxRank];
      raster.split(static_cast<Index>(p), place);
      PHI_UNROLL
      for (int a = 0; a <= Rank; ++a) {
        const Real factor = a < Rank ? out[a % Rank].normalise(Real(place[a % Rank])) : 1;
        PHI_UNROLL
        for (int d = 0; d < Rank; ++d) sums[d][a] += gradient[d] * factor;
      }
    }
    constexpr int kEntries = Rank * (Rank + 1);
    PHI_UNROLL
    for (int e = 0; e < kEntries; ++e) {
      partials[(int64_t{n} * kEntries + e) * lanes.base() + lane] =
          sums[e / (Rank + 1)][e % (Rank + 1)];
    }
  }
};

// Writes job.theta. Reads only the sizes of job.grid.
template <class Real, int Rank, class Gradient>
void sum_into_theta(const AffineGrid& job, const Gradient& gradient_of, Runtime& runtime) {
  using Index = OffsetFor<Real>;
  const int64_t batch = job.theta.batch, points = job.grid.size[0];
  const int64_t rows = batch * Rank * (Rank + 1);
  int64_t length = smaller(ceil_div(points, 8), ceil_div(kEnoughThreads, batch));
  Real* partials = allocate<Real>(rows * length, runtime);
  SumPoints<Real, Rank, Gradient> body{
      gradient_of, Radix<Index>(length), points, Raster<Index>(job.out_size), {}, partials};
  for (int a = 0; a < kMaxRank; ++a) body.out[a] = {job.out_size[a], job.align_corners};
  launch(batch * length, body, runtime);
  do {
    const int64_t shorter = ceil_div(length, AddPartials<Real>::kFanIn);
    Real* next = shorter > 1 ? allocate<Real>(rows * shorter, runtime) : nullptr;
    launch(rows * shorter, AddPartials<Real>{partials, length, shorter, next, job.theta}, runtime);
    partials = next;
    length = shorter;
  } while (length > 1);
}

}  // namespace torch_phi::PHI_TARGET
