#include "ops/devices.h"

#include <ATen/Context.h>
#include <ATen/Version.h>
#include <ATen/ops/empty.h>

#ifdef PHI_X86_TARGETS
#include <cpuid.h>
#endif
#ifdef PHI_WITH_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

namespace torch_phi {

namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}
namespace cuda {
extern const Kernels kKernels;
}

namespace {

#ifdef PHI_X86_TARGETS
bool has_f16c() {
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}
#endif

const Kernels* best_cpu_kernels() {
#ifdef PHI_X86_TARGETS
  // torch reports whatever ATEN_CPU_CAPABILITY says, even if the CPU lacks it, so ask both.
  const std::string allowed = at::get_cpu_capability();
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
  const bool has_avx512 = __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (has_avx2 && has_avx512 && allowed == "AVX512") return &avx512::kKernels;
  if (has_avx2 && allowed.rfind("AVX", 0) == 0) return &avx2::kKernels;
#endif
#ifdef PHI_BASELINE_NEEDS_SSE4
  TORCH_CHECK(__builtin_cpu_supports("sse4.1"), "torch_phi was built for CPUs with SSE4.1, which ",
              "this one lacks. Build it again on this machine");
#endif
  return &baseline::kKernels;
}

const Kernels*& chosen_cpu_kernels() {
  static const Kernels* chosen = best_cpu_kernels();
  return chosen;
}

const Kernels& kernels_for(c10::Device device) {
  if (device.is_cpu()) return cpu_kernels();
#ifdef PHI_WITH_CUDA
  return cuda::kKernels;
#else
  TORCH_CHECK(false, "torch_phi got a tensor on ", device,
              ", but was built without CUDA. With nvcc on the PATH, run this in its source "
              "folder: TORCH_PHI_CUDA=1 pip install --force-reinstall --no-deps .");
#endif
}

View batch_and_channels(const at::Tensor& tensor, int64_t channel_axis) {
  const auto sizes = tensor.sizes(), strides = tensor.strides();
  return {const_cast<void*>(tensor.const_data_ptr()),
          tensor.scalar_type(),
          static_cast<int>(tensor.element_size()),
          sizes[0],
          sizes[0] > 1 ? strides[0] : 0,
          sizes[channel_axis],
          sizes[channel_axis] > 1 ? strides[channel_axis] : 0,
          {1, 1, 1},
          {0, 0, 0}};
}

}  // namespace

const Kernels& cpu_kernels() {
  return *chosen_cpu_kernels();
}

void replace_cpu_kernels(const Kernels& kernels) {
  chosen_cpu_kernels() = &kernels;
}

Device::Device(const at::Tensor& tensor)
    : device_(tensor.device()), kernels_(kernels_for(device_)) {
  if (!device_.is_cpu()) guard_.reset_device(device_);
}

void* Device::allocate(int64_t bytes) {
  return scratch_.emplace_back(at::empty({bytes}, at::device(device_).dtype(at::kByte))).data_ptr();
}

void* Device::stream() const {
#ifdef PHI_WITH_CUDA
  if (device_.is_cuda()) return c10::cuda::getCurrentCUDAStream(device_.index()).stream();
#endif
  return nullptr;
}

bool Device::deterministic() const {
  return at::globalContext().deterministicAlgorithms();
}

View view_of(const at::Tensor& tensor) {
  View view = batch_and_channels(tensor, 1);
  const auto sizes = tensor.sizes(), strides = tensor.strides();
  for (int64_t dim = tensor.dim() - 1, a = 0; dim >= 2; --dim, ++a) {
    view.size[a] = sizes[dim];
    view.stride[a] = sizes[dim] > 1 ? strides[dim] : 0;
  }
  return view;
}

View merged_view_of(at::Tensor& tensor, int64_t channel_axis, int most_axes) {
  View view = batch_and_channels(tensor, channel_axis);
  const auto sizes = tensor.sizes(), strides = tensor.strides();
  int a = -1;
  for (int64_t dim = tensor.dim() - 1; dim >= 1; --dim) {
    if (dim == channel_axis || sizes[dim] == 1) continue;
    if (a >= 0 && strides[dim] == view.size[a] * view.stride[a]) {
      view.size[a] *= sizes[dim];
    } else if (++a < most_axes) {
      view.size[a] = sizes[dim];
      view.stride[a] = strides[dim];
    } else {
      tensor = tensor.contiguous();
      return merged_view_of(tensor, channel_axis, most_axes);
    }
  }
  return view;
}

}  // namespace torch_phi
