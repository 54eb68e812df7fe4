#include "cpu/resizing/row_shuffler.h"

namespace torch_phi::PHI_TARGET {
namespace {

#ifdef __AVX2__
constexpr int kMostTaps = 6;
#else
constexpr int kMostTaps = 0;
#endif

}  // namespace

RowShuffler::RowShuffler(const HostTable<float>& table, int64_t pixel)
    : out_length_(table.rows() * pixel), taps_per_vector_(table.longest) {
  const int64_t in_length = table.reach * pixel;
  if (table.longest > kMostTaps || table.shortest == 0 || out_length_ < 8 || in_length < 8 ||
      in_length > smaller<int64_t>(3 * out_length_, INT32_MAX)) {
    return;
  }
  taps_.resize(ceil_div(out_length_, 8) * taps_per_vector_);
  Tap* tap = taps_.data();
  for_each_vector<8>(out_length_, [&](int64_t first) {
    int64_t j = first / pixel, channel = first % pixel;
    for (int lane = 0; lane < 8; ++lane) {
      const Span span = table.spans[j];
      // A short span shares its last weight among the spare taps. A weight of zero would turn an
      // infinite pixel into NaN.
      float rest = table.row(j)[span.count - 1];
      for (int k = 0; k < taps_per_vector_; ++k) {
        tap[k].pick[lane] = (span.first + smaller<int64_t>(k, span.count - 1)) * pixel + channel;
        tap[k].weight[lane] = k < span.count - 1         ? table.row(j)[k]
                              : k + 1 < taps_per_vector_ ? rest /= 2
                                                         : rest;
      }
      if (++channel == pixel) channel = 0, ++j;
    }
    tap += taps_per_vector_;
  });
  shared_ = place_windows(true, in_length);
  if (!shared_ && !place_windows(false, in_length)) taps_.clear();
  for (Tap& each : taps_) {
    for (int lane = 0; lane < 8; ++lane) each.pick[lane] -= each.window[lane / 4];
  }
}

// Returns whether every pick lies in its window.
bool RowShuffler::place_windows(bool shared, int64_t in_length) {
  for (size_t t = 0; t < taps_.size(); ++t) {
    Tap& tap = taps_[t];
    for (int half = 0; half < 2; ++half) {
      const int32_t* own = tap.pick + 4 * half;
      const int32_t* leading = shared ? taps_[t - t % taps_per_vector_].pick : own;
      int64_t window = in_length - 8;
      for (int i = 0; i < (shared ? 8 : 4); ++i) window = smaller<int64_t>(window, leading[i]);
      tap.window[half] = window;
      for (int i = 0; i < 4; ++i) {
        if (own[i] - window >= 8) return false;
      }
    }
  }
  return true;
}

}  // namespace torch_phi::PHI_TARGET
