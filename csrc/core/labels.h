// The vote among a point's taps in a map of labels.
#pragma once

#include "core/lanes.h"

namespace torch_phi::PHI_TARGET {

// A label's bits, widened with zeros and then xored with this, are an int64 of the same order.
PHI_INLINE uint64_t label_order_mask(int bytes, bool is_signed) {
  return is_signed == (bytes < 8) ? uint64_t{1} << (8 * bytes - 1) : 0;
}

// The label with the largest sum of float64 weights, and the smallest of those that tie.
template <int N, class Labels, class L>
PHI_INLINE Labels heaviest_label(const Labels (&label)[N], const L (&weight)[N]) {
  constexpr double kRounding = 1e-9;  // sums that are this close tie
  L total[N], most{};
  // A label's first tap gets the whole sum.
  PHI_UNROLL
  for (int i = 0; i < N; ++i) {
    total[i] = weight[i];
    PHI_UNROLL
    for (int j = i + 1; j < N; ++j)
      total[i] = label[j] == label[i] ? total[i] + weight[j] : total[i];
    most = larger(most, total[i]);
  }
  Labels best = Labels{} + INT64_MAX;
  PHI_UNROLL
  for (int i = 0; i < N; ++i) best = total[i] >= most - kRounding ? smaller(best, label[i]) : best;
  return best;
}

}  // namespace torch_phi::PHI_TARGET
