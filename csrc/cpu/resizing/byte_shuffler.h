// Nearest resizing of a row of small pixels. Where every 16 bytes of the output come from one, two
// or four neighbouring blocks of 16 bytes, each block costs one load and one shuffle.
#pragma once

#include <vector>

#include "cpu/shuffles.h"

namespace torch_phi::PHI_TARGET {

class ByteShuffler {
 public:
  ByteShuffler() = default;

  // Output pixel j lies offsets[j] bytes into the input row. Stays empty if that does not suit it.
  ByteShuffler(const int64_t* offsets, int64_t count, int64_t pixel_bytes) {
    const int64_t in_bytes = offsets[count - 1] + pixel_bytes, out_bytes = count * pixel_bytes;
    if (pixel_bytes >= kBlock || out_bytes < 2 * kBlock || larger(in_bytes, out_bytes) > INT32_MAX)
      return;
    // Past this, moving pixel by pixel is as fast.
    const int64_t most_blocks = smaller(kMostBlocks, kBlock / pixel_bytes);
    for (blocks_ = 1; blocks_ <= most_blocks && blocks_ * kBlock <= in_bytes; blocks_ *= 2) {
      if (plan(offsets, pixel_bytes, in_bytes, out_bytes)) return;
    }
  }

  bool empty() const { return steps_.empty(); }

  // Writes the row twice. The next source lies `ahead` bytes on.
  PHI_INLINE void copy(const char* source, char* target, char* twin, int64_t ahead) const {
    if (blocks_ == 1) return run<1>(source, target, twin, ahead);
    blocks_ == 2 ? run<2>(source, target, twin, ahead) : run<4>(source, target, twin, ahead);
  }

 private:
  static constexpr int64_t kBlock = 16;
#ifdef __AVX2__
  static constexpr int64_t kMostBlocks = 4;
#else
  static constexpr int64_t kMostBlocks = 0;
#endif

  // A vector of the output. Each half picks its bytes from a window of its own.
  struct Step {
    int32_t window[2], to;
    uint8_t pick[2 * kBlock];
  };

  bool plan(const int64_t* offsets, int64_t pixel_bytes, int64_t in_bytes, int64_t out_bytes) {
    const int64_t reach = blocks_ * kBlock;
    bool fits = true;
    for_each_vector<2 * kBlock>(out_bytes, [&](int64_t to) {
      if (!fits) return;
      Step step{{}, static_cast<int32_t>(to), {}};
      int64_t j = to / pixel_bytes, byte = to % pixel_bytes;
      for (int i = 0; i < 2 * kBlock; ++i) {
        int32_t& window = step.window[i / kBlock];
        if (i % kBlock == 0) window = smaller(offsets[j], in_bytes - reach);
        fits &= offsets[j] + byte - window < reach;
        step.pick[i] = offsets[j] + byte - window;
        if (++byte == pixel_bytes) byte = 0, ++j;
      }
      steps_.push_back(step);
    });
    if (!fits) steps_.clear();
    return fits;
  }

  template <int Blocks>
  void run([[maybe_unused]] const char* source, [[maybe_unused]] char* target,
           [[maybe_unused]] char* twin, [[maybe_unused]] int64_t ahead) const {
#ifdef __AVX2__
    const int pace = twin == target ? 1 : 2;  // the twin follows the target
    for (const Step& step : steps_) {
      const char *low = source + step.window[0], *high = source + step.window[1];
      const int64_t to = step.to;
      const auto pick = load_bits<Bytes>(step.pick);
      __m256i bytes{};
      PHI_UNROLL
      for (int b = 0; b < Blocks; ++b) {
        // A pick from another block gets its top bit set, for which the shuffle gives zero.
        const Bytes own = Blocks == 1 ? pick : (pick ^ uint8_t(b * kBlock)) + 0x70;
        bytes |= _mm256_shuffle_epi8(__m256i(load_halves(low + b * kBlock, high + b * kBlock)),
                                     __m256i(own));
      }
      prefetch(low, Blocks == 1 ? kAhead : ahead);
      if (Blocks == 4) prefetch(high, ahead);
      prefetch(target, kAhead + pace * to);
      for (char* row : {target + to, twin + to}) store_bits(row, bytes);
    }
#endif
  }

  std::vector<Step> steps_;
  int blocks_ = 0;
};

}  // namespace torch_phi::PHI_TARGET
