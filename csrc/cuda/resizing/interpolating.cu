// Linear and cubic resizing. A thread walks down its strip, with its columns' taps and the last K
// input rows, already resized along x, in registers.
#include "cuda/channels.h"
#include "cuda/resizing/band.h"
#include "cuda/resizing/paths.h"
#include "cuda/resizing/positions.h"
#include "cuda/resizing/strips.h"

namespace torch_phi::PHI_TARGET {
namespace {

// A packed thread takes one pack of a pixel's channels. A deep one also blends K slices.
template <class T, int K, bool IsPacked, bool IsDeep>
struct Interpolate {
  using Real = SumFor<T>;
  static constexpr int kWidth = IsPacked ? kPackWidth<T> : kStripColumns;
  static constexpr int kPixels = IsPacked ? 1 : kWidth, kSlices = IsDeep ? K : 1;
  static constexpr bool kOvershoots = K > 2;

  Strips<int> strips;
  Positions<Real> along_x, along_y, along_z;
  const T* input;
  T* output;
  bool copies_rows;

  struct Taps {
    int offset[kPixels][K];
    Real weight[kPixels][K];
    int slice[kSlices];
    Real slice_weight[kSlices];
  };

  PHI_DEVICE Taps find_taps(const Strips<int>::Share& mine) const {
    Taps taps;
    PHI_UNROLL
    for (int i = 0; i < kPixels; ++i) {
      int x = strips.column(mine, i, kWidth);
      const int channel = strips.pixel.take(x);
      const auto cell = along_x.template cell<K>(x);
      PHI_UNROLL
      for (int k = 0; k < K; ++k) {
        taps.offset[i][k] = along_x.inside(cell.first + k) * strips.stride[0] + channel;
        taps.weight[i][k] = cell.weight[k];
      }
    }
    const auto cell = along_z.template cell<K>(mine.z);
    PHI_UNROLL
    for (int s = 0; s < kSlices; ++s) {
      const int z = IsDeep ? along_z.inside(cell.first + s) : mine.z;
      taps.slice[s] = mine.input + z * strips.stride[2];
      taps.slice_weight[s] = cell.weight[s];
    }
    return taps;
  }

  PHI_DEVICE void resize_row(const Taps& taps, int y, Real (&row)[kWidth]) const {
    PHI_UNROLL
    for (int s = 0; s < kSlices; ++s) {
      const int start = taps.slice[s] + along_y.inside(y) * strips.stride[1];
      Real values[K][kWidth];
      PHI_UNROLL
      for (int t = 0; t < K * kPixels; ++t) {
        const int k = t % K, i = t / K;
        const T* address = at(input, start + taps.offset[i][k]);
        if constexpr (IsPacked) {
          load_reals(address, values[k]);
        } else {
          values[k][i] = to_real<Real>(*address);
        }
      }
      PHI_UNROLL
      for (int i = 0; i < kWidth; ++i) {
        Real sum = taps.weight[i % kPixels][0] * values[0][i];
        PHI_UNROLL
        for (int k = 1; k < K; ++k) sum += taps.weight[i % kPixels][k] * values[k][i];
        if (IsDeep) sum *= taps.slice_weight[s];
        row[i] = s == 0 ? between_passes<T, kOvershoots>(sum) : row[i] + sum;
      }
    }
  }

  // Brings `rows` from input rows `held` onwards to those from `first`.
  PHI_DEVICE void advance(const Taps& taps, int held, int first, Real (&rows)[K][kWidth]) const {
    const auto take = [&](int y) {
      PHI_UNROLL
      for (int t = 0; t < (K - 1) * kWidth; ++t) {
        rows[t / kWidth][t % kWidth] = rows[t / kWidth + 1][t % kWidth];
      }
      resize_row(taps, y, rows[K - 1]);
    };
    if constexpr (K > 2) {
      PHI_UNROLL_BY(1)
      for (int y = larger(held + K, first); y < first + K; ++y) take(y);
    } else if (first == held + 1) {
      take(first + 1);
    } else if (first != held) {  // with the loads of both rows in flight together
      take(first), take(first + 1);
    }
  }

  PHI_DEVICE void store(const Strips<int>::Share& mine, int y, const Real (&sums)[kWidth]) const {
    Pack<T, kWidth> pack;
    PHI_UNROLL
    for (int i = 0; i < kWidth; ++i) pack.element[i] = to_resized<T, kOvershoots>(sums[i]);
    strips.store(output, mine, y, pack);
  }

  PHI_DEVICE void operator()() const {
    const int thread = thread_number<int>();
    if (thread >= strips.count) return;
    const auto mine = strips.share(thread);
    const Taps taps = find_taps(mine);
    Real rows[K][kWidth] = {}, sums[kWidth];
    if (copies_rows) {
      PHI_UNROLL_BY(1)
      for (int y = mine.first_row; y < mine.end_row; ++y) {
        resize_row(taps, y, sums);
        store(mine, y, sums);
      }
      return;
    }
    int held = -2 * K;  // so far back that no row counts as held
    PHI_UNROLL_BY(1)
    for (int y = mine.first_row; y < mine.end_row; ++y) {
      const auto cell = along_y.template cell<K>(y);
      advance(taps, held, cell.first, rows);
      held = cell.first;
      PHI_UNROLL
      for (int i = 0; i < kWidth; ++i) {
        sums[i] = cell.weight[0] * rows[0][i];
        PHI_UNROLL
        for (int k = 1; k < K; ++k) sums[i] += cell.weight[k] * rows[k][i];
      }
      store(mine, y, sums);
    }
  }
};

template <class T, int K, bool IsDeep>
void launch_interpolate(const Resize& job, Runtime& runtime) {
  const auto run = [&](auto is_packed) {
    using Body = Interpolate<T, K, decltype(is_packed)::value, IsDeep>;
    using Axis = Positions<typename Body::Real>;
    constexpr int kMostRows = 8 * K;
    const Body body{{job.input, job.output, job.channels_last, Body::kWidth, kMostRows, is_packed},
                    Axis(job.axis[0]),
                    Axis(job.axis[1]),
                    Axis(job.axis[2]),
                    static_cast<const T*>(job.input.data),
                    static_cast<T*>(job.output.data),
                    is_copy(job.axis[1])};
    launch(threads_for(body.strips.count), body, runtime);
  };
  if constexpr (sizeof(T) == 2 || sizeof(T) == 4) {
    if (job.channels_last && is_packed(job.input) && is_packed(job.output)) {
      return run(std::true_type{});
    }
  }
  run(std::false_type{});
}

}  // namespace

bool interpolating_applies(const Resize& job) {
  const ResizeFilter filter = job.axis[0].filter;
  const Dtype type = job.input.dtype;
  const bool is_deep = !is_copy(job.axis[2]);
  bool applies = !job.transposed && fits_32_bits(job) && type == job.output.dtype;
  applies &= filter == ResizeFilter::Linear || (filter == ResizeFilter::Cubic && !is_deep);
  applies &= is_floating(type) || (type == Dtype::Byte && !is_deep);
  for (const ResizeAxis& axis : job.axis) {
    applies &= is_copy(axis) || (axis.filter == filter && !axis.antialias);
  }
  return applies;
}

void resize_interpolating(const Resize& job, Runtime& runtime) {
  visit_if_among<float, Half, BFloat16, double, uint8_t>(job.input.dtype, [&](auto* type) {
    using T = Pointee<decltype(type)>;
    if constexpr (!std::is_integral_v<T>) {
      if (!is_copy(job.axis[2])) return launch_interpolate<T, 2, true>(job, runtime);
    }
    job.axis[0].filter == ResizeFilter::Linear ? launch_interpolate<T, 2, false>(job, runtime)
                                               : launch_interpolate<T, 4, false>(job, runtime);
  });
}

}  // namespace torch_phi::PHI_TARGET
