// What the channels-last methods share. Their vectors run along the output's channels, so they read
// the input where it lies, and write one whole row of the output at a time.
#pragma once

#include "cpu/conv.h"
#include "cpu/matrix_copy.h"
#include "cpu/parallel.h"
#include "kernels/conv_gather.h"

namespace torch_phi::PHI_TARGET {

// An input pixel that adds to an output pixel, and its tap, as offsets.
struct Term {
  int64_t pixel, tap;
};

// The terms of each output pixel along one axis.
class AxisTerms {
 public:
  AxisTerms(const ConvTranspose& job, int a, int64_t tap_stride) : starts_{0} {
    for (int64_t o = 0; o < job.output.size[a]; ++o) {
      for_each_contribution(job.axis[a], job.input.size[a], o, [&](int64_t i, int64_t t) {
        terms_.push_back({i * job.input.stride[a], t * tap_stride});
      });
      starts_.push_back(terms_.size());
    }
  }

  const Term* begin(int64_t o) const { return terms_.data() + starts_[o]; }
  const Term* end(int64_t o) const { return begin(o + 1); }

 private:
  std::vector<Term> terms_;
  std::vector<int64_t> starts_;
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
