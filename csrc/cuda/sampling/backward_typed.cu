// The backward kernel, compiled for each common type and stencil.
#include "cuda/sampling/backward_kernel.h"

namespace torch_phi::PHI_TARGET {

bool typed_backward(const BackwardJob& job, Runtime& runtime) {
  const Sampling& sampling = job.sampling;
  if (sampling.rule.is_differentiated() || job.sums.fixed.sums != nullptr) return false;
  return visit_stencil<1, 2, 4>(sampling, [&](auto rank, auto k) {
    constexpr int kRank = decltype(rank)::value, kK = decltype(k)::value;
    if constexpr (kIsCommon<kRank, kK>) {
      const auto run = [&](auto access) {
        using A = decltype(access);
        visit_source<A, kRank, kK>(sampling, [&](auto sources) {
          launch_backward<A, kRank, kK, decltype(sources)::value>(job, runtime);
        });
      };
      if (!needs_double(sampling)) return visit_common_access<false>(sampling.values, run);
      if constexpr (kK > 1) {
        return visit_if_among<double>(sampling.values.dtype, [&](auto*) { run(Single<double>{}); });
      }
    }
    return false;
  });
}

}  // namespace torch_phi::PHI_TARGET
