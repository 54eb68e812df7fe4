// A grid row is the same pattern along x for every row of a batch item, plus a constant per
// coordinate. So the pattern is made once, and each output vector costs one addition.
#include "core/coordinates.h"
#include "cpu/matrix_copy.h"
#include "cpu/parallel.h"
#include "cpu/simd/simd.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kPatternPoints = 512;  // points along x that share a pattern

template <class T, int Rank>
void write_rows(const AffineGrid& job, int64_t n, int64_t first_row, int64_t last_row) {
  using Real = SumFor<T>;
  using V = Vec<Real>;
  constexpr int kCount = kLanes<Real>;
  const int64_t* size = job.out_size;
  const Extent<Real> along_x(size[0], job.align_corners), along_y(size[1], job.align_corners),
      along_z(size[2], job.align_corners);

  // Rank vectors hold kCount points, after which the order of the coordinates repeats.
  V column[kMaxRank + 1][Rank] = {}, point[Rank];
  for (int a = 0; a <= Rank; ++a) {
    Real entries[Rank];
    for (int d = 0; d < Rank; ++d) {
      entries[d] = widen<Real>(*static_cast<T*>(job.theta.at(n, d, a * job.theta.stride[0])));
    }
    PHI_UNROLL
    for (int v = 0; v < Rank; ++v) {
      column[a < Rank ? a : kMaxRank][v] =
          from_lanes<Real>([&](int i) { return entries[(v * kCount + i) % Rank]; });
      point[v] = from_lanes<Real>([&](int i) { return Real((v * kCount + i) / Rank); });
    }
  }

  V pattern[kPatternPoints * Rank / kCount];
  for (int64_t x = 0; x < size[0]; x += kPatternPoints) {
    const int width = smaller<int64_t>(kPatternPoints, size[0] - x), whole = width / kCount;
    for (int i = 0; i * kCount < width; ++i) {
      for (int v = 0; v < Rank; ++v) {
        pattern[i * Rank + v] = column[0][v] * along_x.normalise(point[v] + Real(x + i * kCount));
      }
    }
    int64_t y = first_row % size[1], z = first_row / size[1];
    for (int64_t row = first_row; row < last_row; ++row) {
      V constant[Rank];
      for (int v = 0; v < Rank; ++v) {
        constant[v] = column[1][v] * along_y.normalise(Real(y)) + column[kMaxRank][v];
        if (Rank == 3) constant[v] += column[2][v] * along_z.normalise(Real(z));
      }
      const auto write = [&](T* target, int i) PHI_LAMBDA {
        for (int v = 0; v < Rank; ++v)
          store(target + v * kCount, pattern[i * Rank + v] + constant[v]);
      };
      T* target = static_cast<T*>(job.grid.at(n, 0, (row * size[0] + x) * Rank));
      for (int i = 0; i < whole; ++i, target += kCount * Rank) write(target, i);
      if (width % kCount != 0) {
        T rest[kCount * Rank];
        write(rest, whole);
        std::memcpy(target, rest, width % kCount * Rank * sizeof(T));
      }
      if (++y == size[1]) y = 0, ++z;
    }
  }
}

}  // namespace

void affine_grid(const AffineGrid& job, Runtime&) {
  const auto write = visit_floating(job.grid.dtype, [&](auto* type) {
    return visit_constant<1, 2, 3>(job.rank, [](auto rank) {
      return &write_rows<Pointee<decltype(type)>, decltype(rank)::value>;
    });
  });
  const int64_t rows = job.out_size[1] * job.out_size[2];
  parallel_for(job.grid.batch * rows, job.out_size[0] + 16, [&](int64_t first, int64_t last) {
    for (int64_t n = first / rows; n * rows < last; ++n) {
      write(job, n, larger<int64_t>(first - n * rows, 0), smaller(last - n * rows, rows));
    }
  });
}

}  // namespace torch_phi::PHI_TARGET
