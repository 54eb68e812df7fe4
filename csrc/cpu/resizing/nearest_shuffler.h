// Nearest resizing of a row of small pixels. Where each stretch of the output comes from one, two
// or four neighbouring tables of bytes, each table costs one load and one shuffle.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {

class NearestShuffler {
 public:
  NearestShuffler() = default;

  // Output pixel j lies offsets[j] bytes into the input row. Stays empty if that does not suit it.
  NearestShuffler(const int64_t* offsets, int64_t count, int64_t pixel_bytes) {
    const int64_t in_bytes = *std::max_element(offsets, offsets + count) + pixel_bytes;
    const int64_t out_bytes = count * pixel_bytes;
    if (out_bytes < kVectorBytes || larger(in_bytes, out_bytes) > INT32_MAX) return;
    // Past this, moving pixel by pixel is as fast.
    const int64_t most_tables = smaller<int64_t>(4, kTableBytes / pixel_bytes);
    if (most_tables == 0 || in_bytes > 2 * most_tables * out_bytes) return;
    std::vector<int32_t> sources(out_bytes);
    for (int64_t j = 0, i = 0; j < count; ++j) {
      for (int64_t byte = 0; byte < pixel_bytes; ++byte) sources[i++] = offsets[j] + byte;
    }
    for (tables_ = 1; tables_ <= most_tables && kTableBytes <= in_bytes; tables_ *= 2) {
      if (plan(sources, in_bytes)) return;
    }
  }

  bool empty() const { return places_.empty(); }

  // Writes the row to both targets. The next source lies `ahead` bytes on.
  PHI_INLINE void copy(const char* source, char* target, char* second, int64_t ahead) const {
    if (tables_ == 1) return run<1>(source, target, second, ahead);
    tables_ == 2 ? run<2>(source, target, second, ahead) : run<4>(source, target, second, ahead);
  }

 private:
  // Of a vector of the output. Each of its tables picks from a window of its own.
  struct Place {
    int32_t window[kTables], to;
  };
  struct Shuffle {
    Bytes bytes;
  };

  bool plan(const std::vector<int32_t>& sources, int64_t in_bytes) {
    const int32_t reach = tables_ * kTableBytes;
    bool fits = reach <= in_bytes;
    for_each_vector<kVectorBytes>(sources.size(), [&](int64_t to) {
      if (!fits) return;
      Place place{{}, static_cast<int32_t>(to)};
      uint8_t pick[kVectorBytes];
      for (int t = 0; t < kTables; ++t) {
        const int32_t* own = &sources[to + t * kTableBytes];
        int32_t lowest = in_bytes - reach, highest = 0;
        for (int i = 0; i < kTableBytes; ++i) lowest = smaller(lowest, own[i]);
        for (int i = 0; i < kTableBytes; ++i) highest = larger(highest, own[i]);
        for (int i = 0; i < kTableBytes; ++i) pick[t * kTableBytes + i] = own[i] - lowest;
        place.window[t] = lowest;
        fits &= highest - lowest < reach;
      }
      places_.push_back(place);
      shuffles_.push_back({load_bits<Bytes>(pick)});
    });
    if (!fits) places_.clear(), shuffles_.clear();
    return fits;
  }

  template <int Tables>
  void run(const char* source, char* target, char* second, int64_t ahead) const {
    const int pace = second == target ? 1 : 2;  // the second row follows the first
    const Shuffle* shuffle = shuffles_.data();
    for (const Place place : places_) {
      const Bytes pick = shuffle++->bytes;
      Bytes bytes{};
      PHI_UNROLL
      for (int n = 0; n < Tables; ++n) {
        const auto table = [&](int t)
                               PHI_LAMBDA { return source + place.window[t] + n * kTableBytes; };
        const Bytes found = isa::lookup_bytes(load_tables(table), pick);
        bytes = n == 0 ? found : pick >= uint8_t(n * kTableBytes) ? found : bytes;
        if (n * kTableBytes % kCacheLine == 0) prefetch(table(0), Tables == 1 ? kAhead : ahead);
      }
      prefetch(target, kAhead + pace * place.to);
      if (pace * kVectorBytes > kCacheLine) prefetch(target, kAhead + pace * place.to + kCacheLine);
      for (char* row : {target + place.to, second + place.to}) store_bits(row, bytes);
    }
  }

  std::vector<Place> places_;
  std::vector<Shuffle> shuffles_;
  int tables_ = 0;
};

}  // namespace torch_phi::PHI_TARGET
