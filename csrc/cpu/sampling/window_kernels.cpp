#include "cpu/sampling/windows.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <int Rank, int K>
struct Steps {
  int64_t along[Rank][K];

  template <class Sum>
  explicit Steps(const Windows<Sum>& windows) {
    for (int a = 0; a < Rank; ++a) {
      for (int k = 0; k < K; ++k) along[a][k] = k == 0 ? 0 : windows.step[a][k];
    }
  }

  // The weighted sum of a window. read_row(pixel, values) loads the K taps along x from a pixel.
  template <class V, int Axis = Rank - 1, class T, class Weight, class ReadRow>
  PHI_INLINE V sum(const T* pixel, Weight weight, ReadRow read_row) const {
    V values[K];
    if constexpr (Axis == 0) read_row(pixel, values);
    V total{};
    PHI_UNROLL
    for (int k = 0; k < K; ++k) {
      if constexpr (Axis > 0)
        values[k] = sum<V, Axis - 1>(pixel + along[Axis][k], weight, read_row);
      total += weight(Axis, k) * values[k];
    }
    return total;
  }
};

template <class T, class V>
PHI_INLINE void note_nan(MaskOf<V>& seen, V x) {
  if constexpr (!std::is_integral_v<T>) seen |= x != x;
}

// The same as a running sum, which is cheaper where each result takes longer than an addition.
template <class T, class V>
PHI_INLINE void add_for_nan(V& total, V x) {
  if constexpr (!std::is_integral_v<T>) total += x;
}

template <class T, int Rank, int K, bool Adjacent>
bool across_points(const Windows<SumFor<T>>& windows, const WindowBlock<SumFor<T>>& block) {
  using Sum = SumFor<T>;
  using V = Vec<Sum>;
  const Steps<Rank, K> steps(windows);
  const int count = windows.count;
  const bool has_fill = windows.has_fill;
  const Lookahead lookahead = windows.lookahead;
  V total{};
  Sum rest[kLanes<Sum>];
  for (int64_t c = 0; c < block.channels; ++c) {
    const T* plane = static_cast<const T*>(block.image) + c * block.channel_stride;
    Sum* target = block.target + c * block.target_stride;
    for (int p = 0; p < count; p += kLanes<Sum>) {
      const uint32_t* start = reinterpret_cast<const uint32_t*>(windows.start) + p;
      lookahead.fetch(plane, start);
      prefetch(target + p, kTile);
      V result = steps.template sum<V>(
          plane, [&](int a, int k) PHI_LAMBDA { return load(windows.weight[a][k] + p); },
          [&](const T* row, V* values) PHI_LAMBDA {
            // Over more rows, keeping them wherever they fit is faster.
            const uint32_t* offsets = Rank == 2 && K == 2 ? read_anew(start) : start;
            if constexpr (Adjacent) {
              gather<K, T>([&](int i) PHI_LAMBDA { return row + offsets[i]; }, values);
            } else {
              for (int k = 0; k < K; ++k) {
                gather<1, T>([&](int i) PHI_LAMBDA { return row + steps.along[0][k] + offsets[i]; },
                             values + k);
              }
            }
          });
      add_for_nan<T>(total, result);
      if (has_fill) result += load(windows.fill + p) * windows.colour[c % kMostColours];
      store(p + kLanes<Sum> <= count ? target + p : rest, result);
    }
    const int whole = count / kLanes<Sum> * kLanes<Sum>;
    PHI_UNROLL
    for (int i = 0; i < kLanes<Sum> - 1; ++i) {
      if (whole + i >= count) break;
      target[whole + i] = rest[i];
    }
  }
  return any(total != total);
}

// Each block of a vector holds four channels of a point. With fewer than four, a load runs into the
// next pixel, so the last tap of a row is loaded from further back and shifted down instead.
template <class T, int Rank, int K>
bool across_pixels(const Windows<float>& windows, const WindowBlock<float>& block) {
  constexpr int kCount = kLanes<float>;
  Steps<Rank, K> steps(windows);
  const int channels = block.channels, count = windows.count;
  const int back = larger(kBlockLanes - channels, 0);
  steps.along[0][K - 1] -= back;
  const Ints shift_down = isa::lookup_index((lane_numbers<int32_t>() + back) & (kBlockLanes - 1));
  const bool has_fill = windows.has_fill;
  const Floats colour = load_pixels<float>([&](int) { return windows.colour; });
  const Lookahead lookahead = windows.lookahead;
  Floats total{};
  float rest[kCount * 2 * kBlockLanes];
  const int last_group = (count - 1) / kCount * kCount;

  // With more channels than a block holds, a second pass takes the last four.
  for (int pass = 0; pass < ceil_div(channels, kBlockLanes); ++pass) {
    const int c = pass * (channels - kBlockLanes);
    const T* image = static_cast<const T*>(block.image) + c;
    float* const first_target = block.target + c;
    for (int p = 0; p < count; p += kCount) {
      const uint32_t* start = reinterpret_cast<const uint32_t*>(windows.start) + p;
      lookahead.fetch<kBlockLanes>(image, start);
      PHI_UNROLL
      for (int i = 0; i < kCount; i += kBlockLanes)
        prefetch(first_target + (p + i) * channels, kTile * channels);
      Floats pixels[kBlockLanes];
      unroll<kBlockLanes>([&](auto lane) PHI_LAMBDA {
        constexpr int kI = decltype(lane)::value;
        const uint32_t* offsets = read_anew(start);
        const auto spread = [&](const float* all)
                                PHI_LAMBDA { return broadcast_in_blocks<kI>(load(all + p)); };
        const Floats result = steps.template sum<Floats>(
            image, [&](int a, int k) PHI_LAMBDA { return spread(windows.weight[a][k]); },
            [&](const T* row, Floats* values) PHI_LAMBDA {
              PHI_UNROLL
              for (int k = 0; k < K; ++k) {
                const T* tap = row + steps.along[0][k];
                values[k] = load_pixels<T>(
                    [&](int b) PHI_LAMBDA { return tap + offsets[b * kBlockLanes + kI]; });
              }
              values[K - 1] = isa::lookup_in_blocks(values[K - 1], shift_down);
            });
        add_for_nan<T>(total, result);
        pixels[kI] = has_fill ? result + spread(windows.fill) * colour : result;
      });
      // Each store overwrites the spare lanes of the one before.
      float* target = p < last_group ? first_target + p * channels : rest + c;
      store_pixels<float>([&](int i) PHI_LAMBDA { return target + i * channels; }, pixels);
    }
  }
  std::memcpy(block.target + last_group * channels, rest,
              (count - last_group) * channels * sizeof(float));
  return any(total != total);
}

template <class T, int Rank, int K>
bool across_channels(const Windows<SumFor<T>>& windows, const WindowBlock<SumFor<T>>& given) {
  using Sum = SumFor<T>;
  using V = Vec<Sum>;
  const WindowBlock<Sum> block = given;
  const Steps<Rank, K> steps(windows);
  const bool has_fill = windows.has_fill;
  MaskOf<V> nan{};
  for (int p = 0, count = windows.count; p < count; ++p) {
    V weight[Rank][K];
    PHI_UNROLL
    for (int i = 0; i < Rank * K; ++i) {
      weight[i / K][i % K] = splat<V>(windows.weight[i / K][i % K][p]);
    }
    const T* corner = static_cast<const T*>(block.image) + windows.start[p];
    Sum* target = block.target + p * block.target_stride;
    if constexpr (Rank * K <= 6) {
      // Points may be anywhere, and a cache miss takes as long as several of them.
      constexpr int kPointsAhead = 12;
      const T* later =
          static_cast<const T*>(block.image) + windows.start[smaller(p + kPointsAhead, count - 1)];
      steps.template sum<V>(
          later, [](int, int) { return V{}; },
          [&](const T* row, V* values) PHI_LAMBDA {
            PHI_UNROLL
            for (int k = 0; k < K; ++k) prefetch(row, steps.along[0][k]), values[k] = V{};
          });
    }
    for_each_vector<kLanes<Sum>>(block.channels, [&](int64_t c) PHI_LAMBDA {
      const V result = steps.template sum<V>(
          corner + c, [&](int a, int k) PHI_LAMBDA { return weight[a][k]; },
          [&](const T* row, V* values) PHI_LAMBDA {
            PHI_UNROLL
            for (int k = 0; k < K; ++k) values[k] = load(row + steps.along[0][k]);
          });
      note_nan<T>(nan, result);
      store(target + c,
            has_fill ? result + windows.fill[p] * load(windows.colour + c % kMostColours) : result);
    });
  }
  return any(nan);
}

template <class T, int Rank, int K>
WindowKernel<SumFor<T>> kernel_for(const View& image, Vectorized vectors) {
  if (vectors == Vectorized::Channels) return across_channels<T, Rank, K>;
  if constexpr (!std::is_same_v<T, double>) {
    if (vectors == Vectorized::Pixels) return across_pixels<T, Rank, K>;
  }
  const bool adjacent = image.stride[0] == 1 && image.size[0] >= K;
  return adjacent ? across_points<T, Rank, K, true> : across_points<T, Rank, K, false>;
}

}  // namespace

template <class Sum>
WindowKernel<Sum> window_kernel(const Sampling& job, Vectorized vectors) {
  return visit_blendable(job.image.dtype, [&](auto* type) -> WindowKernel<Sum> {
    using T = Pointee<decltype(type)>;
    if constexpr (std::is_same_v<SumFor<T>, Sum>) {
      return visit_constant<1, 2, 3>(job.rank, [&](auto rank) {
        return visit_constant<2, 4>(job.rule.taps(), [&](auto k) {
          return kernel_for<T, decltype(rank)::value, decltype(k)::value>(job.image, vectors);
        });
      });
    }
    return nullptr;
  });
}

template WindowKernel<float> window_kernel(const Sampling&, Vectorized);
template WindowKernel<double> window_kernel(const Sampling&, Vectorized);

}  // namespace torch_phi::PHI_TARGET
