#include "cpu/resizing/row_shuffler.h"

namespace torch_phi::PHI_TARGET {

RowShuffler<float>::RowShuffler(const ElementTaps<float>& taps)
    : out_length_(taps.out_length), tap_count_(taps.taps) {
  if (taps.out_length < kCount || taps.in_length < kCount) return;
  taps_.reserve(ceil_div(out_length_, kCount) * tap_count_);
  for (const Windows kind : {Windows::OneForAll, Windows::TwoForAll, Windows::TwoForEach}) {
    windows_ = kind;
    if (plan(taps)) return;
    taps_.clear();
    starts_.clear();
  }
}

// Returns whether every tap lies in a window.
bool RowShuffler<float>::plan(const ElementTaps<float>& given) {
  const int sharing = windows_ == Windows::TwoForEach ? 1 : tap_count_;
  const int32_t last_start = given.in_length - kCount;
  const int32_t reach = windows_ == Windows::OneForAll ? kCount : 2 * kCount;
  bool fits = true;
  for_each_vector<kCount>(out_length_, [&](int64_t i) {
    const auto index = [&](int k) { return load_bits<Ints>(&given.index[k * out_length_ + i]); };
    for (int first = 0; fits && first < tap_count_; first += sharing) {
      // Each window starts at the lowest index that no window has yet.
      const auto lowest_from = [&](int32_t least) {
        Ints lowest = last_start + Ints{};
        for (int k = first; k < first + sharing; ++k) {
          lowest = index(k) >= least ? smaller(lowest, index(k)) : lowest;
        }
        return smallest_lane(lowest);
      };
      const int32_t low = lowest_from(0), high = lowest_from(low + kCount);
      starts_.push_back({low, high});
      for (int k = first; k < first + sharing; ++k) {
        const Ints lanes = index(k) < low + kCount ? index(k) - low : index(k) - high + kCount;
        fits &= !any(lanes >= reach);
        taps_.push_back({isa::lookup_index(lanes), load(&given.weight[k * out_length_ + i])});
      }
    }
  });
  return fits;
}

RowShuffler<uint8_t>::RowShuffler(const ElementTaps<int16_t>& taps, int fraction_bits)
    : out_length_(taps.out_length), pair_count_(taps.taps / 2), fraction_bits_(fraction_bits) {
  constexpr int kCount = kLanes<int32_t>;
  if (taps.out_length < kVectorBytes || taps.in_length < kTableBytes) return;
  pairs_.reserve(round_up(out_length_, kVectorBytes) / kCount * pair_count_);
  starts_.reserve(pairs_.capacity() * kTables);
  Ints farthest{};
  for_each_vector<kVectorBytes>(out_length_, [&](int64_t first) {
    for (int64_t i = first; i < first + kVectorBytes; i += kCount) {
      for (int64_t at = i; at < taps.taps * out_length_; at += 2 * out_length_) {
        Ints left = load_bits<Ints>(&taps.index[at]);
        Ints right = load_bits<Ints>(&taps.index[at + out_length_]);
        int32_t starts[kTables];
        unroll<kTables>([&](auto t) {
          const int32_t lowest = smallest_lane(part_of<kTableBytes, decltype(t)::value>(left));
          starts[t] = smaller<int32_t>(lowest, taps.in_length - kTableBytes);
          starts_.push_back(starts[t]);
        });
        const Ints start = from_lanes<int32_t>([&](int n) { return starts[n * kTables / kCount]; });
        left -= start, right -= start;
        farthest = larger(farthest, right);
        const auto weight = [&](int64_t place) {
          return Words(isa::widen<uint16_t>(load_bits<Narrow<uint16_t>>(&taps.weight[place])));
        };
        // `lookup_widened` wants 0x80 in the upper byte of each index.
        pairs_.push_back({Bytes(Words(left) | Words(right) << 16 | 0x80008000),
                          Shorts(weight(at) | weight(at + out_length_) << 16)});
      }
    }
  });
  if (largest_lane(farthest) >= kTableBytes) pairs_.clear();
}

void RowShuffler<uint8_t>::resize(const uint8_t* const* sources, uint8_t* const* targets,
                                  const void*) const {
  visit_constant<1, 2, 0>(pair_count_,
                          [&](auto pairs) { run<decltype(pairs)::value>(sources, targets); });
}

// `Pairs` is 0 if their number is not known at compile time.
template <int Pairs>
void RowShuffler<uint8_t>::run(const uint8_t* const* sources, uint8_t* const* targets) const {
  const uint8_t* from[kShuffledRows];
  uint8_t* to[kShuffledRows];
  for (int r = 0; r < kShuffledRows; ++r) from[r] = sources[r], to[r] = targets[r];
  const int64_t upcoming = 2 * (sources[kShuffledRows - 1] - sources[0]);
  const int count = Pairs > 0 ? Pairs : pair_count_;
  const Ints bits = fraction_bits_ + Ints{}, half = (1 << fraction_bits_) / 2 + Ints{};
  const Pair* pair = pairs_.data();
  const int32_t* starts = starts_.data();
  for_each_vector<kVectorBytes>(out_length_, [&](int64_t i) PHI_LAMBDA {
    Ints sums[kShuffledRows][4];
    PHI_UNROLL
    for (int v = 0; v < 4; ++v) {
      PHI_UNROLL
      for (int r = 0; r < kShuffledRows; ++r) {
        sums[r][v] = half;
        if (v == 0 || (v == 2 && kVectorBytes == kCacheLine))
          prefetch(from[r] + starts[0], upcoming);
      }
#pragma GCC unroll 2
      for (int k = 0; k < count; ++k, ++pair, starts += kTables) {
        PHI_UNROLL
        for (int r = 0; r < kShuffledRows; ++r) {
          const Bytes tables = load_tables([&](int t) PHI_LAMBDA { return from[r] + starts[t]; });
          sums[r][v] +=
              isa::dot_pairs(isa::lookup_widened<int16_t>(tables, pair->pick), pair->weights);
        }
      }
    }
    PHI_UNROLL
    for (int r = 0; r < kShuffledRows; ++r) {
      PHI_UNROLL
      for (Ints& sum : sums[r]) sum >>= bits;
      store_bits(to[r] + i, pack_to_bytes(sums[r]));
    }
  });
}

}  // namespace torch_phi::PHI_TARGET
