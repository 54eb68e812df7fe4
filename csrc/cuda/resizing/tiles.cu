// Any filter along x and y. A block resizes the input rows of a tile along x into shared memory,
// and then those along y. It repeats that on further planes, with the same tables.
//
// A tile has 32 columns, each of one pixel of one plane. Neighbouring columns are neighbours in
// memory: pixels of a planar tensor, and planes of a channels-last one.
#include "cuda/resizing/paths.h"
#include "cuda/resizing/tile_tables.h"
#include "kernels/paths.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kColumns = kWarpThreads, kTileThreads = kMostBlockThreads;

// sum + the dot product of four weights and four unsigned bytes.
template <bool WeightsAreSigned>
PHI_DEVICE int add_products(int sum, uint32_t weights, uint32_t bytes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
  if constexpr (WeightsAreSigned) {
    asm("dp4a.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(weights), "r"(bytes));
  } else {
    asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(weights), "r"(bytes));
  }
#else
  using Weight = std::conditional_t<WeightsAreSigned, int8_t, uint8_t>;
  for (int shift = 0; shift < 32; shift += 8)
    sum += Weight(weights >> shift) * uint8_t(bytes >> shift);
#endif
  return sum;
}

// The batch, the channels and the slices, numbered in the output's order.
struct Planes {
  struct Offsets {
    int input, output;
  };

  Radix<int> inner, middle;
  int count, input_stride[3], output_stride[3];

  explicit Planes(const Resize& job)
      : count(job.output.batch * job.output.channels * job.output.size[2]) {
    const int c = job.channels_last ? 0 : 1, z = 1 - c;
    (job.channels_last ? inner : middle) = Radix<int>(job.output.channels);
    (job.channels_last ? middle : inner) = Radix<int>(job.output.size[2]);
    const auto set = [&](int* stride, const View& view) {
      stride[c] = view.channel_stride, stride[z] = view.stride[2], stride[2] = view.batch_stride;
    };
    set(input_stride, job.input);
    set(output_stride, job.output);
  }

  PHI_DEVICE Offsets offsets(int plane) const {
    const int a = inner.take(plane), b = middle.take(plane);
    return {a * input_stride[0] + b * input_stride[1] + plane * input_stride[2],
            a * output_stride[0] + b * output_stride[1] + plane * output_stride[2]};
  }
};

template <class Real>
struct Tiles {
  using Types = std::conditional_t<std::is_same_v<Real, double>, double, AnyButDouble>;
  static constexpr int kRowsAtOnce = 4, kResident = sizeof(Real) == 4 ? 4 : 2;

  TileAxis<Real> along[2];
  Planes planes;
  Array<Types, int> input, output;
  Radix<int> run;  // of the columns that are neighbours in memory
  int tile_planes, rounds;
  int targets_place;  // in shared memory, of each column's offset in the output, or -1
  bool channels_last, stores_quads;

  PHI_DEVICE void operator()() const {
    int block = blockIdx.x;
    const int across = along[0].tiles.take(block), down = along[1].tiles.take(block);
    fill_tables(along, across, down);
    const TileTable<Real> x(along[0], across), y(along[1], down);
    int slow = threadIdx.x % kColumns;
    const int fast = run.take(slow);
    const int pixel = channels_last ? slow : fast, own_plane = channels_last ? fast : slow;
    const int first_plane = block * rounds * tile_planes;
    const int end_plane = smaller(first_plane + rounds * tile_planes, planes.count);
    PHI_UNROLL_BY(1)
    for (int plane = first_plane; plane < end_plane; plane += tile_planes) {
      const bool exists = pixel < x.count && own_plane < smaller(tile_planes, end_plane - plane);
      const auto offsets = planes.offsets(exists ? plane + own_plane : 0);
      if (threadIdx.x < kColumns) {
        targets()[threadIdx.x] =
            exists ? offsets.output + (x.origin + pixel) * output.stride[0] : -1;
      }
      if (exists)
        input.visit([&](const auto* data) { along_x(at(data, offsets.input), x, pixel, y); });
      __syncthreads();
      output.visit([&](auto* data) { along_y(data, y); });
      __syncthreads();
    }
  }

  PHI_DEVICE int* targets() const {
    return reinterpret_cast<int*>(shared_memory<char>() + targets_place);
  }

  // A thread takes its column through a few rows at once, which share the loads of the weights.
  template <class T>
  PHI_DEVICE void along_x(const T* plane, const TileTable<Real>& x, int pixel,
                          const TileTable<Real>& y) const {
    const int top = y.first(0), rows = y.end(y.count - 1) - top;
    const int first = x.first(pixel), taps = x.end(pixel) - first;
    const Real* weights = x.weights(pixel);
    const int corner = top * input.stride[1] + first * input.stride[0];
    PHI_UNROLL_BY(1)
    for (int row = threadIdx.x / kColumns * kRowsAtOnce; row < rows;
         row += kTileThreads / kColumns * kRowsAtOnce) {
      const T* starts[kRowsAtOnce];
      PHI_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        starts[r] = at(plane, corner + smaller(row + r, rows - 1) * input.stride[1]);
      }
      Real sums[kRowsAtOnce] = {};
      if (std::is_same_v<T, uint8_t> && along[0].weight_bits > 0) {
        add_bytes(starts, weights, taps, sums);
      } else {
        along[0].alignment > 1 ? add_quads(starts, weights, taps, sums)
                               : add_taps(starts, weights, taps, sums);
        PHI_UNROLL
        for (Real& sum : sums) sum = between_passes<T>(sum);
      }
      Real* const staged = shared_memory<Real>() + row * kColumns + threadIdx.x % kColumns;
      PHI_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) staged[r * kColumns] = sums[r];
    }
  }

  template <class T>
  PHI_DEVICE void add_taps(const T* (&starts)[kRowsAtOnce], const Real* weights, int taps,
                           Real (&sums)[kRowsAtOnce]) const {
    PHI_UNROLL_BY(2)
    for (int k = 0; k < taps; ++k) {
      PHI_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        sums[r] += weights[k] * to_real<Real>(*at(starts[r], k * input.stride[0]));
      }
    }
  }

  // Loads four neighbouring taps at once. The pixels that pad them have no weight.
  template <class T>
  PHI_DEVICE void add_quads(const T* (&starts)[kRowsAtOnce], const Real* weights, int taps,
                            Real (&sums)[kRowsAtOnce]) const {
    PHI_UNROLL_BY(1)
    for (int k = 0; k < taps; k += kQuad) {
      const auto quad = load_shared<kQuad>(weights + k);
      PHI_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        Real values[kQuad];
        load_reals(starts[r] + k, values);
        PHI_UNROLL
        for (int i = 0; i < kQuad; ++i) {
          if (std::is_integral_v<T> || quad.element[i] != 0) sums[r] += quad.element[i] * values[i];
        }
      }
    }
  }

  // The same for uint8, in fixed point, and rounded.
  template <class T>
  PHI_DEVICE void add_bytes(const T* (&starts)[kRowsAtOnce], const Real* weights, int taps,
                            Real (&sums)[kRowsAtOnce]) const {
    constexpr int kByteQuadsAtOnce = 4;
    int low[kRowsAtOnce] = {}, high[kRowsAtOnce] = {};
    PHI_UNROLL_BY(1)
    for (int first = 0; first * kQuad < taps; first += kByteQuadsAtOnce) {
      uint32_t bytes[kByteQuadsAtOnce][kRowsAtOnce] = {};
      PHI_UNROLL
      for (int t = 0; t < kByteQuadsAtOnce * kRowsAtOnce; ++t) {
        const int k = t / kRowsAtOnce, r = t % kRowsAtOnce;
        const auto* words = reinterpret_cast<const uint32_t*>(starts[r]) + first;
        if (k == 0 || (first + k) * kQuad < taps) bytes[k][r] = words[k];
      }
      PHI_UNROLL
      for (int k = 0; k < kByteQuadsAtOnce; ++k) {
        if (k > 0 && (first + k) * kQuad >= taps) break;
        const uint2 quad = reinterpret_cast<const uint2*>(weights)[first + k];
        PHI_UNROLL
        for (int r = 0; r < kRowsAtOnce; ++r) {
          low[r] = add_products<false>(low[r], quad.x, bytes[k][r]);
          high[r] = add_products<true>(high[r], quad.y, bytes[k][r]);
        }
      }
    }
    const int bits = along[0].weight_bits;
    PHI_UNROLL
    for (int r = 0; r < kRowsAtOnce; ++r) {
      sums[r] = smaller(larger((256 * high[r] + low[r] + (1 << bits >> 1)) >> bits, 0), 255);
    }
  }

  // A thread takes four columns of a row.
  template <class T>
  PHI_DEVICE void along_y(T* data, const TileTable<Real>& y) const {
    constexpr int kRowThreads = kColumns / kQuad;
    const int column = threadIdx.x % kRowThreads * kQuad, top = y.first(0);
    const auto target = load_shared<kQuad>(targets() + column);
    PHI_UNROLL_BY(1)
    for (int row = threadIdx.x / kRowThreads; row < y.count; row += kTileThreads / kRowThreads) {
      const int first = y.first(row), taps = y.end(row) - first;
      const Real* weights = y.weights(row);
      const Real* staged = shared_memory<Real>() + (first - top) * kColumns + column;
      Real sums[kQuad] = {};
      PHI_UNROLL_BY(2)
      for (int k = 0; k < taps; ++k) {
        const auto values = load_shared<kQuad>(staged + k * kColumns);
        PHI_UNROLL
        for (int i = 0; i < kQuad; ++i) sums[i] += weights[k] * values.element[i];
      }
      Pack<T, kQuad> pack;
      PHI_UNROLL
      for (int i = 0; i < kQuad; ++i) pack.element[i] = to_resized<T>(sums[i]);
      T* const out = at(data, (y.origin + row) * output.stride[1]);
      if (stores_quads) {
        if (target.element[0] >= 0) store_pack(at(out, target.element[0]), pack);
        continue;
      }
      PHI_UNROLL
      for (int i = 0; i < kQuad; ++i) {
        if (target.element[i] >= 0) *at(out, target.element[i]) = pack.element[i];
      }
    }
  }
};

// The widest run of columns that wastes little at the end of `length`.
int run_for(int64_t length) {
  if (length <= kColumns && kColumns % length <= kColumns / 4) return length;
  int run = kColumns;
  while (run > 8 && round_up(length, run) * 4 > length * 5) run /= 2;
  return run;
}

// The input rows that `side` output rows may read, in whole steps of a thread.
int64_t staged_rows(const Resize& job, int64_t side) {
  const ResizeAxis& axis = job.axis[1];
  const double step = !job.transposed ? axis.ratio : axis.ratio > 0 ? 1 / axis.ratio : axis.out;
  const double rows = (side - 1) * step + longest_span(axis, job.transposed) + 2;
  return round_up(smaller<double>(rows, job.input.size[1]), kQuad);
}

constexpr int64_t kMostStagedBytes = 24 << 10, kMostTableBytes = 10 << 10;
constexpr int64_t kEnoughBlocks = kEnoughThreads / kTileThreads;

int64_t real_bytes(const Resize& job) {
  return job.input.dtype == Dtype::Double ? sizeof(double) : sizeof(float);
}

// As tall as fits, unless that leaves too few blocks while halving would repeat few rows.
int64_t tile_height(const Resize& job, int64_t tiles_in_a_row) {
  constexpr int64_t kTallest = 256;
  const int64_t height = job.output.size[1], taps = longest_span(job.axis[1], job.transposed);
  const auto fits = [&](int64_t side) {
    return staged_rows(job, side) * kColumns * real_bytes(job) <= kMostStagedBytes &&
           side * (taps | 1) * real_bytes(job) <= kMostTableBytes;
  };
  int64_t side = smaller(height, kTallest);
  while (side > 1 && !fits(side)) side -= ceil_div(side, 16);
  while (tiles_in_a_row * ceil_div(height, side) < kEnoughBlocks / 2 &&
         larger(staged_rows(job, side), side) > larger<int64_t>(6 * taps, 2 * kColumns)) {
    side -= ceil_div(side, 8);
  }
  return ceil_div(height, ceil_div(height, side));
}

enum class Taps { Single, Quads, Bytes };

Taps choose_taps(const Resize& job) {
  const View& input = job.input;
  const int64_t strides =
      input.batch_stride | input.channel_stride | input.stride[1] | input.stride[2];
  const bool applies = input.stride[0] == 1 && is_aligned(input, kQuad, strides | input.size[0]);
  const ResizeAxis& axis = job.axis[0];
  const bool pays = input.size[0] > 2 * job.output.size[0];
  // With aligned corners a row may be cut to almost nothing, and its weights have no bound.
  const bool has_bounded_weights = axis.antialias && axis.alignment == Alignment::Centres;
  const Path<Taps> paths[] = {
      {"single", Taps::Single, true, 1},
      {"quads", Taps::Quads, applies, pays ? 0.5 : 2.0},
      {"bytes", Taps::Bytes, applies && input.dtype == Dtype::Byte && has_bounded_weights, 0}};
  return choose("cuda.resize.taps", paths);
}

template <class Real>
void launch_tiles(const Resize& job, Runtime& runtime) {
  const View& output = job.output;
  const int64_t adjacent = job.channels_last ? output.channels : output.size[0];
  const int run = run_for(adjacent);
  Tiles<Real> body{{}, Planes(job), job.input,         output, Radix<int>(run), 0,
                   0,  0,           job.channels_last, false};
  body.tile_planes = job.channels_last ? run : kColumns / run;
  body.stores_quads = run % kQuad == 0 && is_aligned(output, kQuad, adjacent);
  const int64_t stacks = ceil_div(body.planes.count, body.tile_planes);
  const int64_t width = job.channels_last ? kColumns / run : run;
  const int64_t sides[] = {width, tile_height(job, ceil_div(output.size[0], width) * stacks)};

  int bytes = staged_rows(job, sides[1]) * kColumns * sizeof(Real);
  const auto place = [&](int64_t size) {
    return std::exchange(bytes, bytes + round_up(size, kPackBytes));
  };
  const Taps loads = choose_taps(job);
  // The more a filter is stretched, the smaller are its weights.
  if (loads == Taps::Bytes)
    body.along[0].weight_bits = 14 + std::ilogb(larger(job.axis[0].ratio, 1.0));
  body.targets_place = place(kColumns * sizeof(int));
  for (int a = 0; a < 2; ++a) {
    TileAxis<Real>& along = body.along[a];
    along.band = {job.axis[a], job.transposed};
    along.tiles = Radix<int>(ceil_div(output.size[a], sides[a]));
    along.length = output.size[a];
    along.side = sides[a];
    along.alignment = a == 0 && loads != Taps::Single ? kQuad : 1;
    // Odd, to spread the rows over the banks.
    const int64_t taps = longest_span(job.axis[a], job.transposed) + along.alignment - 1;
    along.pitch = (ceil_div(taps, along.alignment) | 1) * along.alignment;
    along.bounds_place = place(2 * along.side * sizeof(int));
    along.weights_place = place(along.side * along.pitch * sizeof(Real));
  }
  constexpr int64_t kMostRounds = 8;
  const int64_t tiles = int64_t{body.along[0].tiles.base()} * body.along[1].tiles.base();
  body.rounds = pieces_per_thread(stacks, tiles * stacks * kTileThreads / 2, kMostRounds);
  launch({tiles * ceil_div(stacks, body.rounds), kTileThreads, size_t(bytes)}, body, runtime);
}

}  // namespace

bool tiles_apply(const Resize& job) {
  constexpr int64_t kLongestRow = 256;  // a thread sums a whole row of an antialiasing filter
  const int64_t across = longest_span(job.axis[0], job.transposed) + 3 * kQuad;
  return fits_32_bits(job) && is_copy(job.axis[2]) &&
         (job.input.dtype == Dtype::Double) == (job.output.dtype == Dtype::Double) &&
         across * kColumns * real_bytes(job) <= kMostTableBytes &&
         staged_rows(job, 1) * kColumns * real_bytes(job) <= kMostStagedBytes &&
         larger(table_width(job.axis[0]), table_width(job.axis[1])) <= kLongestRow;
}

// A tile needs work for most of its threads, and its columns' taps must share cache lines.
bool tiles_pay(const Resize& job) {
  const View &input = job.input, &output = job.output;
  constexpr int64_t kFewestRows = 4, kWidestStep = 16;
  const bool shares_lines =
      (job.channels_last && output.channels >= 8) || input.size[0] <= kWidestStep * output.size[0];
  return shares_lines && larger(input.size[1], output.size[1]) >= kFewestRows;
}

void resize_tiles(const Resize& job, Runtime& runtime) {
  job.input.dtype == Dtype::Double ? launch_tiles<double>(job, runtime)
                                   : launch_tiles<float>(job, runtime);
}

}  // namespace torch_phi::PHI_TARGET
