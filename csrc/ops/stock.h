// Where torch's own result types and strides differ from ours. override() follows torch's.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/resize_rule.h"

namespace torch_phi::stock {

bool resizes_channels_last(const at::Tensor& input, ResizeFilter filter);

// The input as autocast would hand it to torch's operator.
at::Tensor autocast_for_resize(const at::Tensor& input, ResizeFilter filter);
at::Tensor autocast_for_sampling(const at::Tensor& input, const at::Tensor& grid);

}  // namespace torch_phi::stock
