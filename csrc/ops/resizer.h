// The resizer's inner operators. `resize` is linear, and its own transpose with `transposed`
// flipped.
#pragma once

#include <array>

#include "core/resize_rule.h"
#include "ops/arguments.h"

namespace torch_phi {

// When an axis whose length a scale leaves unchanged is copied rather than resampled. These values
// are stored in exported programs: only ever append.
enum class Unchanged { Resample, CopyEach, CopyIfAll };

// interpolate's rule, which is torch's on the CPU.
inline Unchanged rule_for_unchanged_axes(ResizeFilter filter, bool antialias, at::ScalarType type) {
  if (filter == ResizeFilter::Coverage) return Unchanged::CopyIfAll;
  if (filter == ResizeFilter::Spline) return Unchanged::Resample;
  const bool resamples = filter == ResizeFilter::Cubic && !antialias && type != at::kByte;
  return resamples ? Unchanged::Resample : Unchanged::CopyEach;
}

struct ResizeOptions {
  ResizeFilter filter;
  Alignment alignment;
  bool antialias;
  Unchanged unchanged;
  bool channels_last;  // the layout of the result
  Backend backend;
  bool transposed = false;
  int margin = 0;  // see ResizeAxis

  // The `options` argument of the inner operator.
  std::array<int64_t, 8> encode() const {
    return {int(filter),   int(alignment), antialias,  int(unchanged),
            channels_last, int(backend),   transposed, margin};
  }
  static ResizeOptions decode(c10::IntArrayRef options);
};

// Whether the filter has a form for aligned corners, and one for antialiasing.
inline bool interpolates(ResizeFilter filter) {
  return filter == ResizeFilter::Linear || filter == ResizeFilter::Cubic ||
         filter == ResizeFilter::Lanczos;
}

// Whether `out` is floor(in * scale), give or take the rounding of a float32 product.
inline bool scale_gives(int64_t in, double scale, int64_t out) {
  return in * scale >= out * (1 - 1e-6) && in * scale <= (out + 1) * (1 + 1e-6);
}

// floor(length * scale), which stays symbolic if the length is.
c10::SymInt scale_length(const c10::SymInt& length, double scale);

// `scales` are output pixels per input pixel. If there are none, the lengths give the ratios.
at::Tensor resize(const at::Tensor& input, c10::SymIntArrayRef size, c10::ArrayRef<double> scales,
                  const ResizeOptions& options);

// resize(...).argmax(1), in one kernel for floating types and the plain linear filter.
at::Tensor resize_argmax(const at::Tensor& input, c10::SymIntArrayRef size,
                         c10::ArrayRef<double> scales, const ResizeOptions& options);

}  // namespace torch_phi
