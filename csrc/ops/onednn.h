// oneDNN's resampling primitive.
#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/kernels.h"

namespace torch_phi::onednn {

// The library's version, or why it is absent.
std::string status();

// Runs the job on the two tensors that it describes, or raises an error that says why it cannot.
void resize(const Resize& job, const at::Tensor& input, const at::Tensor& out);

}  // namespace torch_phi::onednn
