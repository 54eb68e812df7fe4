// affine_grid and its transpose.
#include "cuda/sampling/theta_sums.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

// A thread writes one column of a few rows.
template <class Real, int Rank>
struct WriteGrid {
  using Index = OffsetFor<Real>;

  Array<AnyFloating, Index> theta, grid;
  Radix<Index> width, height, strips;
  Index rows, strip_rows, count;
  Extent<Real> out[kMaxRank];

  PHI_DEVICE void operator()() const {
    Index n = thread_number<Index>();
    if (n >= count) return;
    const Index x = width.take(n), first = strips.take(n) * strip_rows;
    theta.visit([&](auto* matrices) {
      auto* points = static_cast<decltype(matrices)>(grid.address);
      write_column(at(matrices, theta.plane(n, 0)), at(points, grid.plane(n, 0)), x, first);
    });
  }

  template <class T>
  PHI_DEVICE void write_column(const T* matrix, T* points, Index x, Index first) const {
    Real entry[Rank][Rank + 1], unit[kMaxRank] = {out[0].normalise(Real(x))};
    PHI_UNROLL
    for (int e = 0; e < Rank * (Rank + 1); ++e) {
      const int d = e / (Rank + 1), a = e % (Rank + 1);
      entry[d][a] = widen<Real>(matrix[d * theta.channel_stride + a * theta.stride[0]]);
    }
    PHI_UNROLL_BY(1)
    for (Index row = first; row < smaller(first + strip_rows, rows); ++row) {
      Index z = row;
      if (Rank > 1) unit[1] = out[1].normalise(Real(Rank > 2 ? height.take(z) : row));
      if (Rank > 2) unit[2] = out[2].normalise(Real(z));
      Real point[Rank];
      PHI_UNROLL
      for (int d = 0; d < Rank; ++d) {
        point[d] = entry[d][Rank];
        PHI_UNROLL
        for (int a = Rank - 1; a >= 0; --a) point[d] += entry[d][a] * unit[a];
      }
      T* const target = at(points, (row * width.base() + x) * Rank);
      if constexpr (Rank == 2) {
        store_reals(target, point);
      } else {
        PHI_UNROLL
        for (int d = 0; d < Rank; ++d) target[d] = narrow<T>(point[d]);
      }
    }
  }
};

// A block sums a run of an item's points.
template <class Real, int Rank>
struct SumGrid {
  using Index = OffsetFor<Real>;
  static constexpr int kInFlight = 4;

  Array<AnyFloating, Index> grid;
  ThetaSums<Real> theta;
  Radix<Index> blocks;
  Index points, run;

  PHI_DEVICE void operator()() const {
    Index n = blockIdx.x;
    const Index begin = blocks.take(n) * run, end = smaller(begin + run, points);
    const int threads = blockDim.x;
    Real sums[Rank * (Rank + 1)] = {};
    for (Index first = begin + threadIdx.x; first < end; first += kInFlight * threads) {
      Real gradients[kInFlight][Rank];
      grid.visit([&](const auto* data) {
        PHI_UNROLL
        for (int t = 0; t < kInFlight * Rank; ++t) {
          const Index point = smaller(first + t / Rank * threads, end - 1);
          gradients[t / Rank][t % Rank] =
              widen<Real>(*at(data, grid.plane(n, t % Rank) + point * grid.stride[0]));
        }
      });
      PHI_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * threads < end) theta.add_point(first + i * threads, gradients[i], sums);
      }
    }
    theta.add_block(sums);
  }
};

template <class Real, int Rank>
void launch_write(const AffineGrid& job, Runtime& runtime) {
  using Index = OffsetFor<Real>;
  constexpr int kMostRows = 16;
  const int64_t width = job.out_size[0], rows = job.out_size[1] * job.out_size[2];
  const int64_t strip_rows = pieces_per_thread(rows, job.grid.batch * rows * width, kMostRows);
  const Radix<Index> strips(ceil_div(rows, strip_rows));
  WriteGrid<Real, Rank> body{
      job.theta, job.grid,    Radix<Index>(width), Radix<Index>(job.out_size[1]),
      strips,    Index(rows), Index(strip_rows),   Index(job.grid.batch * strips.base() * width),
      {}};
  for (int a = 0; a < kMaxRank; ++a) body.out[a] = {job.out_size[a], job.align_corners};
  launch(threads_for(body.count), body, runtime);
}

template <class Real, int Rank>
void launch_sum(const AffineGrid& job, Runtime& runtime) {
  using Index = OffsetFor<Real>;
  constexpr int kMostRounds = 8;
  const int64_t batch = job.grid.batch, points = job.grid.size[0];
  const int64_t shares = ceil_div(points, SumGrid<Real, Rank>::kInFlight);
  const int threads = block_size_for(shares);
  const int64_t rounds = ceil_div(shares, threads);
  // A short item stays with one block, which saves the second launch.
  const int64_t each =
      rounds <= 4 ? rounds : pieces_per_thread(rounds, batch * shares, kMostRounds);
  const Radix<Index> blocks(ceil_div(rounds, each));
  const ThetaSums<Real> theta(job, blocks.base(), runtime);
  const Index run = each * threads * SumGrid<Real, Rank>::kInFlight;
  launch({batch * blocks.base(), threads, theta.shared_bytes(threads)},
         SumGrid<Real, Rank>{job.grid, theta, blocks, Index(points), run}, runtime);
  theta.finish(batch, runtime);
}

// Calls visitor(Real{}, rank).
template <class Visitor>
void visit_grid(const AffineGrid& job, Visitor visitor) {
  const View& grid = job.grid;
  const bool wide =
      grid.dtype == Dtype::Double || !suits_32_bits(grid) || !suits_32_bits(job.theta);
  visit_constant<1, 2, 3>(job.rank,
                          [&](auto rank) { wide ? visitor(0.0, rank) : visitor(0.0f, rank); });
}

}  // namespace

void affine_grid(const AffineGrid& job, Runtime& runtime) {
  visit_grid(job, [&](auto real, auto rank) {
    launch_write<decltype(real), decltype(rank)::value>(job, runtime);
  });
}

void theta_gradient(const AffineGrid& job, Runtime& runtime) {
  visit_grid(job, [&](auto real, auto rank) {
    launch_sum<decltype(real), decltype(rank)::value>(job, runtime);
  });
}

}  // namespace torch_phi::PHI_TARGET
