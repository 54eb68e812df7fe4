// The tables of a tile, which its block works out for itself in shared memory.
#pragma once

#include "cuda/resizing/band.h"
#include "cuda/together.h"

namespace torch_phi::PHI_TARGET {

// How one axis is cut into tiles, and where its table lies in shared memory.
template <class Real>
struct TileAxis {
  Band<Real> band;
  Radix<int> tiles;
  int length, side;  // of the output, and of a tile
  int pitch;         // of the rows of weights
  int alignment;     // a row's weights start at a multiple of this many pixels, after zeros
  int weight_bits;   // after the point, if a row holds ByteWeights, and otherwise 0
  int bounds_place, weights_place;  // in bytes
};

constexpr int kQuad = 4;

// Four weights of 16 bits, as the two words that a dot product of bytes takes.
struct alignas(8) ByteWeights {
  uint8_t low[kQuad];
  int8_t high[kQuad];
};

template <class Real>
class TileTable {
 public:
  int origin, count;  // the tile's outputs

  PHI_DEVICE TileTable(const TileAxis<Real>& along, int tile)
      : origin(tile * along.side),
        count(smaller(along.side, along.length - origin)),
        along_(along) {}

  // The input pixels of the tile's output o.
  PHI_DEVICE int first(int o) const { return bounds()[2 * o] & -along_.alignment; }
  PHI_DEVICE int end(int o) const { return bounds()[2 * o + 1]; }
  PHI_DEVICE Real* weights(int o) const {
    return reinterpret_cast<Real*>(shared_memory<char>() + along_.weights_place) + o * along_.pitch;
  }

  // The two steps that fill the table. Each is a number of tasks, and ends in a barrier.
  PHI_DEVICE int bound_tasks() const { return 2 * count; }
  PHI_DEVICE void find_bound(int task) const {
    bounds()[task] = static_cast<int>(along_.band.bound(origin + task / 2, task % 2));
  }

  // There is one for each row of the forward matrix that has a weight in the tile.
  PHI_DEVICE int weight_tasks() const {
    return along_.band.transposed ? end(count - 1) - bounds()[0] : count;
  }
  PHI_DEVICE void find_weights(int task) const {
    const Band<Real>& band = along_.band;
    const int j = task + (band.transposed ? bounds()[0] : origin);
    visit_row<Real>(band.axis, j, [&](const auto& row) {
      const int begin = row.span.first, end = row.span.end();
      Real scale = 1;
      if constexpr (std::is_same_v<decltype(row), const AntialiasedRow<Real>&>) {
        Real total = 0;
        for (int i = begin; i < end; ++i) total += row.weight(i);
        if (total != 0) scale = quotient<Real>(1, total);
      }
      if (band.transposed) {
        PHI_UNROLL_BY(1)
        for (int o = larger(begin - origin, 0); o < smaller(end - origin, count); ++o) {
          weights(o)[j - first(o)] = row.weight(origin + o) * scale;
        }
      } else {
        const int first_pixel = first(task);
        PHI_UNROLL_BY(1)
        for (int i = begin; i < end; ++i)
          set_weight(weights(task), i - first_pixel, row.weight(i) * scale);
      }
    });
  }

 private:
  PHI_DEVICE void set_weight(Real* row, int k, Real weight) const {
    if (along_.weight_bits == 0) {
      row[k] = weight;
      return;
    }
    const int fixed = to_element<int16_t>(weight * (1 << along_.weight_bits));
    ByteWeights& quad = reinterpret_cast<ByteWeights*>(row)[k / kQuad];
    quad.low[k % kQuad] = fixed & 0xff;
    quad.high[k % kQuad] = fixed >> 8;
  }

  PHI_DEVICE int* bounds() const {
    return reinterpret_cast<int*>(shared_memory<char>() + along_.bounds_place);
  }

  const TileAxis<Real>& along_;
};

// The block's threads share the tasks of both axes, and no warp mixes the two.
template <class Real>
PHI_DEVICE void fill_tables(const TileAxis<Real> (&along)[2], int across, int down) {
  const TileTable<Real> x(along[0], across), y(along[1], down);
  const auto share = [&](int x_tasks, int y_tasks, auto run) {
    const int y_start = (x_tasks + kWarpThreads - 1) & -kWarpThreads;
    PHI_UNROLL_BY(1)
    for (int task = threadIdx.x; task < y_start + y_tasks; task += blockDim.x) {
      const bool is_y = task >= y_start;
      const TileTable<Real> table(along[is_y], is_y ? down : across);
      if (is_y || task < x_tasks) run(table, is_y ? task - y_start : task);
    }
    __syncthreads();
  };
  if (along[0].alignment > 1) {
    for (int i = threadIdx.x; i < x.count * along[0].pitch; i += blockDim.x) x.weights(0)[i] = 0;
  }
  share(x.bound_tasks(), y.bound_tasks(), [](const auto& table, int i) { table.find_bound(i); });
  share(x.weight_tasks(), y.weight_tasks(),
        [](const auto& table, int i) { table.find_weights(i); });
}

}  // namespace torch_phi::PHI_TARGET
