// The bridge from tensors to kernels.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include <vector>

#include "kernels/kernels.h"

namespace torch_phi {

// The kernels for a tensor's device, with that device made current.
class Device final : public Runtime {
 public:
  explicit Device(const at::Tensor& tensor);

  const Kernels& kernels() const { return kernels_; }
  void* allocate(int64_t bytes) override;
  void* stream() const override;
  bool deterministic() const override;

 private:
  c10::Device device_;
  const Kernels& kernels_;
  c10::OptionalDeviceGuard guard_;
  std::vector<at::Tensor> scratch_;
};

const Kernels& cpu_kernels();

// A tensor of shape [batch, channels, *spatial], with at most three spatial axes.
View view_of(const at::Tensor& tensor);

// A view of `tensor` with the given channel axis, whose other axes after the batch are merged as
// far as their strides allow. If more than `most_axes` remain, `tensor` is replaced by a copy.
View merged_view_of(at::Tensor& tensor, int64_t channel_axis, int most_axes);

}  // namespace torch_phi
