// The backward kernel for every other job. It finds the type at run time.
#include "cuda/sampling/backward_kernel.h"

namespace torch_phi::PHI_TARGET {

void untyped_backward(const BackwardJob& job, Runtime& runtime) {
  visit_stencil<1, 2, 4>(job.sampling, [&](auto rank, auto k) {
    constexpr int kRank = decltype(rank)::value, kK = decltype(k)::value;
    needs_double(job.sampling)
        ? launch_backward<Untyped<double, AnyFloating>, kRank, kK>(job, runtime)
        : launch_backward<Untyped<float, AnyFloating>, kRank, kK>(job, runtime);
  });
}

}  // namespace torch_phi::PHI_TARGET
