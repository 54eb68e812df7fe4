// Resize tables on the host, with the last few kept for the next call.
#pragma once

#include <memory>
#include <vector>

#include "core/resize_table.h"

namespace torch_phi::PHI_TARGET {

// Which input pixels each output pixel reads.
struct TableSpans {
  std::vector<Span> spans;
  int64_t origin, reach;  // the input pixel that spans count from, and the length from there
  int64_t shortest, longest, taps;  // over the spans' counts

  // These are only for whole tables.
  bool is_identity = false;
  bool is_halving = false;  // whether each output is the mean of its own two pixels
  // The input pixels that some span reads, and where each span starts in that list.
  std::vector<int64_t> used, first_used;

  int64_t rows() const { return spans.size(); }
};

// Weight is float, double, or int16_t for the fixed point that uint8 images use.
template <class Weight>
struct HostTable : TableSpans {
  int64_t width;  // even for int16_t, with zeros after each span's weights
  std::vector<Weight> weights;
  int fraction_bits = 0;

  const Weight* row(int64_t j) const { return weights.data() + j * width; }
};

template <class Weight>
std::shared_ptr<const HostTable<Weight>> host_table(const ResizeAxis& axis, bool transposed);

// The output pixels that read some of the input pixels [first, last).
Span readers_of(const ResizeAxis& axis, int64_t first, int64_t last);

double largest_weight(const ResizeAxis& axis);

// Rows [first, last) alone. In fixed point they leave room for a weight of `largest`.
template <class Weight>
HostTable<Weight> partial_table(const ResizeAxis& axis, bool transposed, int64_t first,
                                int64_t last, double largest);

}  // namespace torch_phi::PHI_TARGET
