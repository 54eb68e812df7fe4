#include "cuda/theta_sums.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class T, class Real, int Rank>
struct WriteGrid {
  using Index = OffsetFor<Real>;

  View theta;
  T* grid;
  Radix<Index> points;
  Raster<Index> raster;
  Extent<Real> out[kMaxRank];

  PHI_INLINE void operator()(int64_t thread) const {
    auto n = static_cast<Index>(thread);
    Index place[kMaxRank];
    raster.split(points.take(n), place);
    constexpr int kWidth = Rank == 2 ? 2 : 1;
    Pack<T, kWidth> packs[Rank / kWidth];
    PHI_UNROLL
    for (int d = 0; d < Rank; ++d) {
      const T* row = element<T>(theta, n, d);
      Real sum = widen<Real>(row[Rank * theta.stride[0]]);
      PHI_UNROLL
      for (int a = Rank - 1; a >= 0; --a) {
        sum += widen<Real>(row[a * theta.stride[0]]) * out[a].normalise(Real(place[a]));
      }
      packs[d / kWidth].element[d % kWidth] = narrow<T>(sum);
    }
    PHI_UNROLL
    for (int i = 0; i < Rank / kWidth; ++i) {
      reinterpret_cast<Pack<T, kWidth>*>(grid + thread * Rank)[i] = packs[i];
    }
  }
};

template <class Real, int Rank>
struct ReadGrid {
  View grid;

  PHI_INLINE void operator()(int64_t n, int64_t point, Real (&gradient)[Rank]) const {
    PHI_UNROLL
    for (int d = 0; d < Rank; ++d) {
      gradient[d] = Untyped<Real>::read(grid, n, d, point * grid.stride[0]);
    }
  }
};

// Calls visitor(Real{}, rank).
template <class Visitor>
void visit_grid(const AffineGrid& job, Visitor visitor) {
  const View& grid = job.grid;
  const bool wide = grid.dtype == Dtype::Double || grid.batch * grid.size[0] > kMost32BitThreads;
  visit_constant<1, 2, 3>(job.rank,
                          [&](auto rank) { wide ? visitor(0.0, rank) : visitor(0.0f, rank); });
}

template <class Real, int Rank>
void launch_write(const AffineGrid& job, Runtime& runtime) {
  using Index = OffsetFor<Real>;
  visit_floating(job.grid.dtype, [&](auto* type) {
    using T = Pointee<decltype(type)>;
    WriteGrid<T, Real, Rank> body{job.theta,
                                  static_cast<T*>(job.grid.data),
                                  Radix<Index>(job.grid.size[0]),
                                  Raster<Index>(job.out_size),
                                  {}};
    for (int a = 0; a < kMaxRank; ++a) body.out[a] = {job.out_size[a], job.align_corners};
    launch(job.grid.batch * job.grid.size[0], body, runtime);
  });
}

}  // namespace

void affine_grid(const AffineGrid& job, Runtime& runtime) {
  visit_grid(job, [&](auto real, auto rank) {
    launch_write<decltype(real), decltype(rank)::value>(job, runtime);
  });
}

void theta_gradient(const AffineGrid& job, Runtime& runtime) {
  visit_grid(job, [&](auto real, auto rank) {
    using Real = decltype(real);
    constexpr int kRank = decltype(rank)::value;
    sum_into_theta<Real, kRank>(job, ReadGrid<Real, kRank>{job.grid}, runtime);
  });
}

}  // namespace torch_phi::PHI_TARGET
