// Resize tables on the host, with the last few kept for the next call.
#pragma once

#include <memory>
#include <vector>

#include "core/resize_table.h"

namespace torch_phi::PHI_TARGET {

// Weight is float, double, or int16_t for the fixed point that uint8 images use.
template <class Weight>
struct HostTable {
  int64_t width;  // even for int16_t, with zeros after each span's weights
  std::vector<Span> spans;
  std::vector<Weight> weights;
  int fraction_bits = 0;

  int64_t shortest = INT64_MAX, longest = 0, taps = 0;  // over the spans' counts
  bool is_identity = true;

  // The input pixels that some span reads, and where each span starts in that list.
  std::vector<int64_t> used, first_used;

  int64_t rows() const { return spans.size(); }
  const Weight* row(int64_t j) const { return weights.data() + j * width; }
};

template <class Weight>
std::shared_ptr<const HostTable<Weight>> host_table(const ResizeAxis& axis, bool transposed);

}  // namespace torch_phi::PHI_TARGET
