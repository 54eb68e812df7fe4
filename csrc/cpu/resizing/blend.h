// The resizer's one piece of arithmetic: a weighted sum of runs of elements.
#pragma once

#include "core/resize_table.h"
#include "cpu/simd.h"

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
      if (v % 2 == 0) prefetch(target + i + v * kCount, kAhead / sizeof(To));
      if (v % 2 == 0) prefetch(runs[K - 1] + i + v * kCount, kAhead / sizeof(From));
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
#ifdef __AVX2__
  // One instruction multiplies two taps of eight elements and adds the pairs.
  const auto by_vectors = [&](auto taps, auto bytes) PHI_LAMBDA {
    using Part = Vec<int64_t, decltype(bytes)::value>;
    const auto read = [](const uint8_t* source) PHI_LAMBDA {
      if constexpr (sizeof(Part) == 32) return load_bits<__m256i>(source);
      return _mm256_castsi128_si256(_mm_loadu_si64(source));
    };
    for_each_vector<sizeof(Part)>(length, [&](int64_t i) PHI_LAMBDA {
      const __m256i zero = _mm256_setzero_si256();
      Ints sums[4] = {half + Ints{}, half + Ints{}, half + Ints{}, half + Ints{}};
      for (int64_t k = 0; k < taps; k += 2) {
        const __m256i pair = _mm256_set1_epi32(load_bits<int32_t>(weights + k));
        const auto a = read(run(k) + i);
        const auto b = read(run(smaller<int64_t>(k + 1, taps - 1)) + i);
        const __m256i low = _mm256_unpacklo_epi8(a, b), high = _mm256_unpackhi_epi8(a, b);
        sums[0] += Ints(_mm256_madd_epi16(_mm256_unpacklo_epi8(low, zero), pair));
        sums[1] += Ints(_mm256_madd_epi16(_mm256_unpackhi_epi8(low, zero), pair));
        sums[2] += Ints(_mm256_madd_epi16(_mm256_unpacklo_epi8(high, zero), pair));
        sums[3] += Ints(_mm256_madd_epi16(_mm256_unpackhi_epi8(high, zero), pair));
      }
      const auto whole = [&](int v) {
        return _mm256_srav_epi32(__m256i(sums[v]), _mm256_set1_epi32(fraction_bits));
      };
      const __m256i first = _mm256_packs_epi32(whole(0), whole(1));
      const __m256i levels = _mm256_packus_epi16(
          first, sizeof(Part) == 32 ? _mm256_packs_epi32(whole(2), whole(3)) : first);
      store_bits(target + i, load_bits<Part>(&levels));
    });
  };
  if (length >= 32) {
    return count == 2 ? by_vectors(kConstant<2>, kConstant<32>) : by_vectors(count, kConstant<32>);
  }
  if (length >= 8) return by_vectors(count, kConstant<8>);
#endif
  constexpr int kBlock = 32;
  for (int64_t first = 0; first < length; first += kBlock) {
    const int size = smaller<int64_t>(kBlock, length - first);
    int32_t sums[kBlock] = {};
    for (int64_t k = 0; k < count; ++k) {
      const uint8_t* source = run(k) + first;
      for (int i = 0; i < size; ++i) sums[i] += weights[k] * source[i];
    }
    for (int i = 0; i < size; ++i) {
      target[first + i] = smaller(larger((sums[i] + half) >> fraction_bits, 0), 255);
    }
  }
}

}  // namespace torch_phi::PHI_TARGET
