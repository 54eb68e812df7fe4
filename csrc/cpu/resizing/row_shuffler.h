// A faster pass along W for rows that grow, or shrink only a little. Neighbouring outputs then read
// neighbouring inputs, so a tap of a vector of outputs is one shuffle of a loaded window.
#pragma once

#include "cpu/resizing/element_taps.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {

constexpr int kShuffledRows = 4;  // which share each load of the plan

// Each stays empty if the taps do not fit its windows. There is none for float64.
template <class Work>
class RowShuffler {
 public:
  bool empty() const { return true; }
};

template <>
class RowShuffler<float> {
 public:
  RowShuffler() = default;
  explicit RowShuffler(const ElementTaps<float>& taps);

  bool empty() const { return taps_.empty(); }

  // Memory would be idle meanwhile, so this also fetches the rows that will be written `soon`.
  template <class From, class To>
  void resize(const From* const* sources, To* const* targets, const void* soon) const {
    visit_constant<Windows::OneForAll, Windows::TwoForAll, Windows::TwoForEach>(
        windows_, [&](auto windows) {
          constexpr Windows kWindows = decltype(windows)::value;
          tap_count_ == 2 ? run<2, kWindows>(sources, targets, soon)
                          : run<0, kWindows>(sources, targets, soon);
        });
  }

 private:
  static constexpr int kCount = kLanes<float>;

  // How many vectors of the input are loaded, for all the taps of a vector of outputs or for each.
  enum class Windows { OneForAll, TwoForAll, TwoForEach };

  struct Tap {
    Ints pick;
    Floats weight;
  };
  struct Starts {
    int32_t low, high;
  };

  bool plan(const ElementTaps<float>& given);

  // K is the tap count, or 0 if it is not known at compile time.
  template <int K, Windows Kind, class From, class To>
  void run(const From* const* sources, To* const* targets, const void* soon) const {
    const From* from[kShuffledRows];
    To* to[kShuffledRows];
    for (int r = 0; r < kShuffledRows; ++r) from[r] = sources[r], to[r] = targets[r];
    const int64_t upcoming = 2 * (sources[kShuffledRows - 1] - sources[0]);
    const int count = K > 0 ? K : tap_count_;
    const Tap* tap = taps_.data();
    const Starts* starts = starts_.data();
    for_each_vector<kCount>(out_length_, [&](int64_t i) PHI_LAMBDA {
      prefetch_bytes<kShuffledRows * kVectorBytes>(static_cast<const float*>(soon),
                                                   kShuffledRows * i);
      Floats sums[kShuffledRows] = {}, low[kShuffledRows], high[kShuffledRows];
      const auto load_windows = [&]() PHI_LAMBDA {
        PHI_UNROLL
        for (int r = 0; r < kShuffledRows; ++r) {
          low[r] = load(from[r] + starts->low);
          if (Kind != Windows::OneForAll) high[r] = load(from[r] + starts->high);
          if (Kind != Windows::TwoForEach) prefetch(from[r] + starts->low, upcoming);
        }
        ++starts;
      };
      if (Kind != Windows::TwoForEach) load_windows();
#pragma GCC unroll 2
      for (int k = 0; k < count; ++k, ++tap) {
        if (Kind == Windows::TwoForEach) load_windows();
        PHI_UNROLL
        for (int r = 0; r < kShuffledRows; ++r) {
          sums[r] +=
              tap->weight * (Kind == Windows::OneForAll ? isa::lookup(low[r], tap->pick)
                                                        : isa::lookup(low[r], high[r], tap->pick));
        }
      }
      PHI_UNROLL
      for (int r = 0; r < kShuffledRows; ++r) store(to[r] + i, sums[r]);
    });
  }

  std::vector<Tap> taps_;
  std::vector<Starts> starts_;
  int64_t out_length_ = 0;
  int tap_count_ = 0;
  Windows windows_{};
};

// In fixed point, where one multiplication takes a pair of taps.
template <>
class RowShuffler<uint8_t> {
 public:
  RowShuffler() = default;
  // The tap count must be even.
  RowShuffler(const ElementTaps<int16_t>& taps, int fraction_bits);

  bool empty() const { return pairs_.empty(); }

  void resize(const uint8_t* const* sources, uint8_t* const* targets, const void* soon) const;

 private:
  struct Pair {
    Bytes pick;
    Shorts weights;
  };

  template <int Pairs>
  void run(const uint8_t* const* sources, uint8_t* const* targets) const;

  std::vector<Pair> pairs_;
  std::vector<int32_t> starts_;  // of each pair's tables
  int64_t out_length_ = 0;
  int pair_count_ = 0, fraction_bits_ = 0;
};

}  // namespace torch_phi::PHI_TARGET
