// The B-spline's prefilter. A thread sums the pixels within reach of one coefficient, since a
// recursion would leave a whole line to it.
#include "cuda/access.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real, class Index>
struct Coefficient {
  SplineLines job;
  Radix<Index> inner, length;
  Index count;

  PHI_DEVICE void operator()() const {
    constexpr int kReach = kSplineReach<Real>;
    const Index element = thread_number<Index>(), step = inner.base();
    if (element >= count) return;
    Index rest = element;
    inner.take(rest);
    const Index j = length.take(rest);
    const Real* line = at(static_cast<const Real*>(job.input.data), element - j * step);
    Real sum = 0;
    if (j > kReach && j + kReach + 1 < length.base()) {
      PHI_UNROLL
      for (int k = kReach; k > 0; --k) {
        sum = (sum + *at(line, (j - k) * step) + *at(line, (j + k) * step)) * Real(kSplinePole);
      }
      sum += *at(line, j * step);
    } else {
      const auto pixel = [&](int64_t place) {
        const Index i = extended_pixel(job, place);
        return *at(line, i * step) * transposing_factor(job, i);
      };
      PHI_UNROLL_BY(1)
      for (int k = kReach; k > 0; --k)
        sum = (sum + pixel(j - k) + pixel(j + k)) * Real(kSplinePole);
      sum = (sum + pixel(j)) / transposing_factor(job, j);
    }
    *at(static_cast<Real*>(job.output.data), element) = sum * Real(kSplineGain);
  }
};

template <class Real, class Index>
void launch_filter(const SplineLines& job, Runtime& runtime) {
  const View& view = job.input;
  const Coefficient<Real, Index> body{job, Radix<Index>(view.size[0]), Radix<Index>(view.size[1]),
                                      Index(view.pixels())};
  launch(threads_for(view.pixels()), body, runtime);
}

}  // namespace

void spline_filter(const SplineLines& job, Runtime& runtime) {
  if (job.input.dtype == Dtype::Double) return launch_filter<double, int64_t>(job, runtime);
  suits_32_bits(job.input) ? launch_filter<float, int32_t>(job, runtime)
                           : launch_filter<float, int64_t>(job, runtime);
}

}  // namespace torch_phi::PHI_TARGET
