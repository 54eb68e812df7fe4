// A faster pass along W for rows that grow, or shrink to no less than about half: neighbouring
// outputs then read neighbouring inputs, so a tap of eight outputs is one shuffle of a loaded
// window.
#pragma once

#include "cpu/resizing/tables.h"
#include "cpu/simd.h"

namespace torch_phi::PHI_TARGET {

class RowShuffler {
 public:
  static constexpr int kRows = 4;  // rows that share each load of the plan

  RowShuffler() = default;
  // Stays empty if the table does not suit it. A pixel has `pixel` elements.
  RowShuffler(const HostTable<float>& table, int64_t pixel);

  bool empty() const { return taps_.empty(); }

  // Memory would be idle meanwhile, so this also fetches the rows that will be written `soon`.
  template <class From, class To>
  void resize(const From* const* sources, To* const* targets, const void* soon) const {
    if (taps_per_vector_ == 2) {
      shared_ ? run<2, true>(sources, targets, soon) : run<2, false>(sources, targets, soon);
    } else {
      shared_ ? run<0, true>(sources, targets, soon) : run<0, false>(sources, targets, soon);
    }
  }

 private:
  // One tap of a vector of outputs. Each half of the vector picks from a window of its own.
  struct Tap {
    int32_t pick[8];
    float weight[8];
    int64_t window[2];
  };

  bool place_windows(bool shared, int64_t in_length);

  // K is the tap count, or 0 if it is not known at compile time.
  template <int K, bool Shared, class From, class To>
  void run([[maybe_unused]] const From* const* sources, [[maybe_unused]] To* const* targets,
           [[maybe_unused]] const void* soon) const {
#ifdef __AVX2__
    const From* from[kRows];
    To* to[kRows];
    for (int r = 0; r < kRows; ++r) from[r] = sources[r], to[r] = targets[r];
    const int64_t upcoming = 2 * (sources[kRows - 1] - sources[0]);
    const int count = K > 0 ? K : taps_per_vector_;
    const Tap* tap = taps_.data();
    for_each_vector<8>(out_length_, [&](int64_t i) PHI_LAMBDA {
      prefetch(static_cast<const float*>(soon), kRows * i);
      prefetch(static_cast<const float*>(soon), kRows * i + 16);
      Floats sums[kRows] = {}, windows[kRows] = {};
      PHI_UNROLL
      for (int r = 0; r < kRows; ++r) {
        if (Shared) windows[r] = load(from[r] + tap->window[0]);
        if (Shared) prefetch(from[r] + tap->window[0], upcoming);
      }
#pragma GCC unroll 2
      for (int k = 0; k < count; ++k, ++tap) {
        const auto pick = load_bits<__m256i>(tap->pick);
        const auto picked = [&](const From* row, int half) {
          return _mm256_permutevar8x32_ps(load(row + tap->window[half]), pick);
        };
        PHI_UNROLL
        for (int r = 0; r < kRows; ++r) {
          sums[r] += load(tap->weight) *
                     (Shared ? _mm256_permutevar8x32_ps(windows[r], pick)
                             : _mm256_blend_ps(picked(from[r], 0), picked(from[r], 1), 0xf0));
        }
      }
      PHI_UNROLL
      for (int r = 0; r < kRows; ++r) store(to[r] + i, sums[r]);
    });
#endif
  }

  std::vector<Tap> taps_;
  int64_t out_length_ = 0;
  int taps_per_vector_ = 0;
  bool shared_ = false;  // whether one window serves all taps of a vector
};

}  // namespace torch_phi::PHI_TARGET
