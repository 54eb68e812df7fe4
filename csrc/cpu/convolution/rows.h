// What the channels-last methods share. Their vectors run along the output's channels, so they read
// the input where it lies, and write one whole row of the output at a time.
#pragma once

#include "cpu/convolution/conv.h"
#include "cpu/matrix_copy.h"
#include "cpu/parallel.h"
#include "kernels/conv_gather.h"

namespace torch_phi::PHI_TARGET {

// An input pixel that adds to an output pixel, and its tap, as offsets.
struct Term {
  int64_t pixel, tap;

  PHI_INLINE Term operator+(Term other) const { return {pixel + other.pixel, tap + other.tap}; }
};

// The terms of each output pixel along one axis. They lie evenly apart, by the same step for all.
class AxisTerms {
 public:
  struct Terms {
    Term first;
    int64_t count;
  };

  AxisTerms(const ConvTranspose& job, int a, int64_t tap_stride) : terms_(job.output.size[a]) {
    for (int64_t o = 0; o < job.output.size[a]; ++o) {
      Terms& own = terms_[o];
      for_each_contribution(job.axis[a], job.input.size[a], o, [&](int64_t i, int64_t t) {
        const Term term{i * job.input.stride[a], t * tap_stride};
        if (own.count == 0) own.first = term;
        if (own.count++ == 1) step_ = {term.pixel - own.first.pixel, term.tap - own.first.tap};
      });
    }
  }

  const Terms& operator[](int64_t o) const { return terms_[o]; }

  // Calls body(term) with the sum of each term of pixel x and each of pixel y of the other axis.
  template <class Body>
  PHI_INLINE void for_each(int64_t x, const AxisTerms& down, int64_t y, Body body) const {
    const Terms &columns = terms_[x], &rows = down.terms_[y];
    Term row = rows.first + columns.first;
    for (int64_t r = rows.count; r > 0; --r, row = row + down.step_) {
      Term term = row;
      for (int64_t c = columns.count; c > 0; --c, term = term + step_) body(term);
    }
  }

 private:
  std::vector<Terms> terms_;
  Term step_{};
};

template <class Real>
std::vector<Real> bias_or_zeros(const ConvTranspose& job) {
  std::vector<Real> bias(job.output.channels);
  if (job.bias) std::memcpy(bias.data(), job.bias, bias.size() * sizeof(Real));
  return bias;
}

// sum_row(image, y, sums) gives the sums of output row y for one image of the batch.
template <class Real>
int32_t convolve_rows(const ConvTranspose& job, double cycles,
                      c10::function_ref<void(const void*, int64_t, Real*)> sum_row) {
  const View& out = job.output;
  const int64_t height = out.size[1], rows = out.batch * height,
                length = out.size[0] * out.channels;
  const bool in_place = out.dtype == kDtypeOf<Real>;
  SharedMax largest;
  parallel_for(rows, cycles / rows, [&](int64_t first, int64_t last) {
    Epilogue<Real> epilogue(job);
    const Scratch<Real> staged(in_place ? 0 : length);
    for (int64_t row = first; row < last; ++row) {
      void* target = out.at(0, 0, row * length);
      Real* sums = in_place ? static_cast<Real*>(target) : staged.get();
      sum_row(job.input.at(row / height, 0), row % height, sums);
      epilogue.apply(sums, length);
      if (!in_place) copy_matrix(matrix(sums, 0, 1), {target, out.dtype, 0, 1}, 1, length);
    }
    largest.report(epilogue.largest_bits());
  });
  return largest.get();
}

}  // namespace torch_phi::PHI_TARGET
