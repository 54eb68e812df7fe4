// The phi namespace. Each operator's file adds its own schemas.
#include <torch/library.h>

#include "ops/cudnn.h"
#include "ops/devices.h"
#include "ops/onednn.h"

namespace torch_phi {
namespace {

c10::Dict<std::string, std::string> build_info() {
  c10::Dict<std::string, std::string> info;
  info.insert("cpu", cpu_kernels().name);
#ifdef PHI_WITH_CUDA
  info.insert("cuda", "built");
#endif
  info.insert("cudnn", cudnn::status());
  info.insert("onednn", onednn::status());
  return info;
}

}  // namespace

TORCH_LIBRARY(phi, library) {
  library.def("_build_info() -> Dict(str, str)", build_info);
}

}  // namespace torch_phi
