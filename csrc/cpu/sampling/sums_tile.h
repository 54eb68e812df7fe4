// Some rows of one set of a SampleSums, planned once and then taken through adjacent channels.
#pragma once

#include "core/stencil.h"
#include "cpu/matrix_copy.h"
#include "cpu/simd/simd.h"
#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {

// Channels that lie side by side, in pixels or rows that are `stride` apart.
template <class Real>
struct Interleaved {
  Real* data;
  int64_t stride;
};

template <class Real>
Interleaved<Real> channels_from(const View& view, int64_t n, int64_t channel, int64_t x = 0) {
  return {static_cast<Real*>(view.at(n, channel, x * view.stride[0])), view.stride[0]};
}

template <class Real>
class SumsTile {
 public:
  SumsTile(const SampleSums& job, int64_t most_rows);

  void plan(int64_t n, int64_t set, int64_t first_row, int64_t rows);

  void sum(Interleaved<Real> image, int64_t channels, Interleaved<Real> sums) const;

  // The transpose of `sum`, added to the image.
  void scatter(Interleaved<Real> given, int64_t channels, Interleaved<Real> image) const;

  // Writes the gradients of the places and of the weights. The plan is spent afterwards.
  void differentiate(Interleaved<Real> given, int64_t channels, Interleaved<Real> image,
                     const SumsGradients& gradients);

 private:
  using V = Vec<Real>;
  static constexpr int kTaps = kTapCount<2, 2>;
  // The arrays, each with an entry for every sample: level by level, and then row by row. From
  // OfTap on there is one for each tap's weight, and these also serve as scratch.
  enum Array { X, Y, Weight, OfTap };

  Real* array(int which) const { return arrays_.get() + which * length_; }

  // Calls move(offset of a sample in `view`, its number in the arrays) for all samples.
  template <class Move>
  void for_each_sample(const View& view, Move move) const;
  // An entry of each row's first sample.
  Matrix column(const View& view, int64_t entry) const {
    const int64_t offset = first_row_ * view.stride[2] + entry * view.stride[0];
    return {view.at(n_, set_, offset), view.dtype, view.stride[2], 0};
  }
  void read(const View& view, int64_t entry, Real* target) const;
  void write(const Real* source, const View& view, int64_t entry) const;
  void add_filter_positions();

  // Calls body(taps, level's first pixel, s) for each vector of samples.
  template <class Body>
  void for_each_located(Body body) const;

  template <bool SkipsZeros>
  bool sum_runs(Interleaved<Real> image, int64_t channels, Interleaved<Real> sums) const;
  void dot_taps(Interleaved<Real> given, int64_t channels, Interleaved<Real> image);

  const SampleSums& job_;
  const int64_t points_;  // of a row in a level
  const int64_t pitch_, length_;
  const Scratch<Real> arrays_;
  const Scratch<OffsetFor<Real>> pixels_;  // an array for each tap
  int64_t n_ = 0, set_ = 0, first_row_ = 0, rows_ = 0;
};

}  // namespace torch_phi::PHI_TARGET
