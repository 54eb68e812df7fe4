// Part of a test-only library that holds another build of one table of kernels.
#include "core/lanes.h"
#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {
extern const Kernels kKernels;
}

// From here on, CPU tensors go to this library's kernels.
extern "C" __attribute__((visibility("default"))) void install() {
  torch_phi::replace_cpu_kernels(torch_phi::PHI_TARGET::kKernels);
}
