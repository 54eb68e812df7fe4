// What the channels-last methods share. Their vectors run along the output's channels, so they read
// the input where it lies, and write one whole row of the output at a time.
#pragma once

#include "cpu/convolution/conv.h"
#include "cpu/matrix_copy.h"
#include "cpu/parallel.h"
#include "kernels/conv_gather.h"

namespace torch_phi::PHI_TARGET {

// The terms of each output pixel along one axis: on the left an input pixel's offset, and on the
// right its tap's. They lie evenly apart, by the same step for all.
class AxisTerms {
 public:
  struct Terms {
    Term first;
    int64_t count;
  };

  AxisTerms(const ConvTranspose& job, int a, int64_t tap_stride) : terms_(job.output.size[a]) {
    for (int inner = 0; inner < a; ++inner) tap_stride *= job.axis[inner].kernel;
    for (int64_t o = 0; o < job.output.size[a]; ++o) {
      Terms& own = terms_[o];
      for_each_contribution(job.axis[a], job.input.size[a], o, [&](int64_t i, int64_t t) {
        const Term term{i * job.input.stride[a], t * tap_stride};
        if (own.count == 0) own.first = term;
        if (own.count++ == 1) step_ = {term.left - own.first.left, term.right - own.first.right};
      });
    }
  }

  const Terms& operator[](int64_t o) const { return terms_[o]; }

  // Calls body(term) with the sum of `outer` and each term of pixel o.
  template <class Body>
  PHI_INLINE void for_each(int64_t o, Term outer, Body body) const {
    Term term = outer + terms_[o].first;
    for (int64_t rest = terms_[o].count; rest > 0; --rest, term = term + step_) body(term);
  }

 private:
  std::vector<Terms> terms_;
  Term step_{};
};

template <class Real>
std::vector<Real> bias_or_zeros(const ConvTranspose& job, int spare = 0) {
  std::vector<Real> bias(job.output.channels + spare);
  if (job.bias) std::memcpy(bias.data(), job.bias, job.output.channels * sizeof(Real));
  return bias;
}

// The filters of a depthwise layer.
template <class Real>
std::vector<Real> by_tap_and_channel(const View& weight) {
  std::vector<Real> packed(weight.pixels() * weight.batch);
  Real* target = packed.data();
  for (const int64_t tap : tap_offsets(weight)) {
    const auto* filters = static_cast<const Real*>(weight.data) + tap;
    for (int64_t c = 0; c < weight.batch; ++c) *target++ = filters[c * weight.batch_stride];
  }
  return packed;
}

inline int64_t output_rows(const ConvTranspose& job) {
  return job.output.batch * job.output.size[1] * job.output.size[2];
}

// sum_row(image, terms, sums) gives the sums of an output row of one image of the batch, from the
// row's terms along y and z. Packed taps lie `tap_stride` apart.
template <class Real>
int32_t convolve_rows(
    const ConvTranspose& job, int64_t tap_stride, double cycles,
    c10::function_ref<void(const void*, const std::vector<Term>&, Real*)> sum_row) {
  const View& out = job.output;
  const int64_t rows = output_rows(job), length = out.size[0] * out.channels;
  const AxisTerms down(job, 1, tap_stride), deep(job, 2, tap_stride);
  const bool in_place = out.dtype == kDtypeOf<Real>;
  SharedMax largest;
  share_tasks(rows, cycles, [&](auto for_each_task) {
    Epilogue<Real> epilogue(job);
    const Scratch<Real> staged(in_place ? 0 : length);
    std::vector<Term> terms;
    for_each_task([&](int64_t row) {
      Digits digits{row};
      const int64_t y = digits.take(out.size[1]), z = digits.take(out.size[2]);
      terms.clear();
      deep.for_each(z, {}, [&](Term slice) {
        down.for_each(y, slice, [&](Term term) { terms.push_back(term); });
      });
      void* target = out.at(0, 0, row * length);
      Real* sums = in_place ? static_cast<Real*>(target) : staged.get();
      sum_row(job.input.at(digits.rest, 0), terms, sums);
      epilogue.apply(sums, length);
      if (!in_place) copy_matrix(matrix(sums, 0, 1), {target, out.dtype, 0, 1}, 1, length);
    });
    largest.report(epilogue.largest_bits());
  });
  return largest.get();
}

}  // namespace torch_phi::PHI_TARGET
