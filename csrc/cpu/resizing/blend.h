// The resizer's one piece of arithmetic: a weighted sum of runs of elements.
#pragma once

#include "core/resize_table.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {

template <int K, class From, class To, class Weight, class Run>
PHI_INLINE void blend_few(Run run, const Weight* weights, int64_t length, To* target) {
  using V = Vec<Weight>;
  const From* runs[K];
  V weight[K];
  PHI_UNROLL
  for (int k = 0; k < K; ++k) runs[k] = run(k), weight[k] = splat<V>(weights[k]);
  const auto one_vector = [&](int64_t i) PHI_LAMBDA {
    V sum = weight[0] * load(runs[0] + i);
    PHI_UNROLL
    for (int k = 1; k < K; ++k) sum += weight[k] * load(runs[k] + i);
    store(target + i, sum);
  };
  constexpr int kCount = kLanes<Weight>;
  if (length < 4 * kCount) return for_each_vector<kCount>(length, one_vector);
  for_each_vector<4 * kCount>(length, [&](int64_t i) PHI_LAMBDA {
    PHI_UNROLL
    for (int v = 0; v < 4; ++v) {
      if (v * kVectorBytes % kCacheLine == 0) {
        prefetch(target + i + v * kCount, kAhead / sizeof(To));
        prefetch(runs[K - 1] + i + v * kCount, kAhead / sizeof(From));
      }
      one_vector(i + v * kCount);
    }
  });
}

// A single vector, as several partial sums that can run side by side.
template <class To, class Weight, class Run>
PHI_INLINE void blend_vector(Run run, const Weight* weights, int64_t count, int64_t i, To* target) {
  Vec<Weight> sums[4] = {};
  int64_t k = 0;
  for (; k + 4 <= count; k += 4) {
    PHI_UNROLL
    for (int j = 0; j < 4; ++j) sums[j] += weights[k + j] * load(run(k + j) + i);
  }
  for (; k < count; ++k) sums[0] += weights[k] * load(run(k) + i);
  store(target + i, (sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// Several vectors at once, which hides the latency of the long sums.
template <int Vectors, class To, class Weight, class Run>
PHI_INLINE void blend_many(Run run, const Weight* weights, int64_t count, int64_t length,
                           To* target) {
  constexpr int kCount = kLanes<Weight>;
  for_each_vector<Vectors * kCount>(length, [&](int64_t i) PHI_LAMBDA {
    Vec<Weight> sums[Vectors] = {};
    for (int64_t k = 0; k < count; ++k) {
      const auto* source = run(k) + i;
      PHI_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[v] += weights[k] * load(source + v * kCount);
    }
    PHI_UNROLL
    for (int v = 0; v < Vectors; ++v) store(target + i + v * kCount, sums[v]);
  });
}

template <class To, class Weight, class Run>
PHI_INLINE void blend_scalars(Run run, const Weight* weights, int64_t count, int64_t length,
                              To* target) {
  for (int64_t i = 0; i < length; ++i) {
    Weight sum = 0;
    for (int64_t k = 0; k < count; ++k) sum += weights[k] * widen<Weight>(run(k)[i]);
    target[i] = narrow<To>(sum);
  }
}

// Short sums of a few taps each, added up in float64.
template <class To, class Weight, class Run>
__attribute__((noinline)) void blend_long(Run run, const Weight* weights, int64_t count,
                                          int64_t length, To* target) {
  constexpr int64_t kTaps = 32, kElements = 256, kCount = kLanes<Weight>;
  for (int64_t first = 0; first < length; first += kElements) {
    const int64_t size = smaller(kElements, length - first);
    double totals[kElements];
    for (int64_t i = 0; i < size; ++i) totals[i] = 0;
    for (int64_t k = 0; k < count; k += kTaps) {
      const auto part = [&](int64_t tap) PHI_LAMBDA { return run(k + tap) + first; };
      const int64_t taps = smaller(kTaps, count - k);
      Weight sums[kElements];
      if (size >= kCount) {
        for_each_vector<kCount>(
            size, [&](int64_t i) PHI_LAMBDA { blend_vector(part, weights + k, taps, i, sums); });
      } else {
        blend_scalars(part, weights + k, taps, size, sums);
      }
      for (int64_t i = 0; i < size; ++i) totals[i] += sums[i];
    }
    for (int64_t i = 0; i < size; ++i)
      target[first + i] = narrow<To>(static_cast<Weight>(totals[i]));
  }
}

// target[i] = sum over k < count of weights[k] * run(k)[i], for i < length.
template <class From, class To, class Weight, class Run>
PHI_INLINE void blend(Run run, const Weight* weights, int /*fraction_bits*/, int64_t count,
                      int64_t length, To* target) {
  constexpr int kCount = kLanes<Weight>;
  if (count > kLongestPlainSum) {
    blend_long(run, weights, count, length, target);
  } else if (length < kCount) {
    blend_scalars(run, weights, count, length, target);
  } else if (count == 2) {
    blend_few<2, From>(run, weights, length, target);
  } else if (count == 4) {
    blend_few<4, From>(run, weights, length, target);
  } else if (length >= 6 * kCount) {
    blend_many<6>(run, weights, count, length, target);
  } else if (length >= 3 * kCount) {
    blend_many<3>(run, weights, count, length, target);
  } else {
    for_each_vector<kCount>(
        length, [&](int64_t i) PHI_LAMBDA { blend_vector(run, weights, count, i, target); });
  }
}

// The same in fixed point, rounded and clamped.
template <class From, class To, class Run>
PHI_INLINE void blend(Run run, const int16_t* weights, int fraction_bits, int64_t count,
                      int64_t length, uint8_t* target) {
  const int32_t half = (1 << fraction_bits) / 2;
  const Ints bits = fraction_bits + Ints{};
  // One instruction multiplies two taps of a vector of elements, and adds the pairs.
  const auto by_vectors = [&](auto taps, auto size) PHI_LAMBDA {
    constexpr int kSize = decltype(size)::value;
    const auto read = [](const uint8_t* source) PHI_LAMBDA {
      if constexpr (kSize == kVectorBytes) {
        return load_bits<Bytes>(source);
      } else {
        return Bytes(Vec<uint64_t>{load_bits<uint64_t>(source)});
      }
    };
    for_each_vector<kSize>(length, [&](int64_t i) PHI_LAMBDA {
      Ints sums[4] = {half + Ints{}, half + Ints{}, half + Ints{}, half + Ints{}};
      for (int64_t k = 0; k < taps; k += 2) {
        const auto pair = Shorts(load_bits<int32_t>(weights + k) + Ints{});
        const Bytes a = read(run(k) + i), b = read(run(smaller<int64_t>(k + 1, taps - 1)) + i);
        const Bytes low = zip_in_blocks<0>(a, b), high = zip_in_blocks<1>(a, b);
        sums[0] += isa::dot_pairs(Shorts(zip_in_blocks<0>(low, Bytes{})), pair);
        sums[1] += isa::dot_pairs(Shorts(zip_in_blocks<1>(low, Bytes{})), pair);
        if (kSize < kVectorBytes) continue;
        sums[2] += isa::dot_pairs(Shorts(zip_in_blocks<0>(high, Bytes{})), pair);
        sums[3] += isa::dot_pairs(Shorts(zip_in_blocks<1>(high, Bytes{})), pair);
      }
      const Bytes levels =
          isa::pack_blocks(sums[0] >> bits, sums[1] >> bits, sums[2] >> bits, sums[3] >> bits);
      store_bits(target + i, part_of<kSize, 0>(Vec<uint64_t>(levels)));
    });
  };
  constexpr auto kWhole = kConstant<kVectorBytes>;
  if (length >= kWhole)
    return count == 2 ? by_vectors(kConstant<2>, kWhole) : by_vectors(count, kWhole);
  if (length >= kBlockBytes / 2) return by_vectors(count, kConstant<kBlockBytes / 2>);
  for (int64_t i = 0; i < length; ++i) {
    int32_t sum = half;
    for (int64_t k = 0; k < count; ++k) sum += weights[k] * run(k)[i];
    target[i] = smaller(larger(sum >> fraction_bits, 0), 255);
  }
}

}  // namespace torch_phi::PHI_TARGET
