// Where torch's own operators differ from ours. Code that is switched to ours follows torch's.
#pragma once

#include <ATen/core/Tensor.h>

#include "ops/conv_options.h"
#include "ops/resizer.h"

namespace torch_phi::stock {

// One of torch's resizing operators. The area mode, which is adaptive pooling, is not among them.
struct Resizer {
  const char* name;  // in the aten namespace
  int rank;
  ResizeFilter filter;
  Alignment alignment;
  bool antialias;
  bool gradient_keeps_layout;  // or else it is contiguous
};

c10::ArrayRef<Resizer> resizers();

// Whether torch's answer may depend on the kernel that it picks. Some copy an axis that keeps its
// length, or repeat each pixel of one that doubles it, whatever the scale.
bool depends_on_path(c10::SymIntArrayRef from, c10::SymIntArrayRef to, c10::ArrayRef<double> scales,
                     const ResizeOptions& options);

// Runs torch's operator for these options, which it must have.
at::Tensor resize(const at::Tensor& input, c10::ArrayRef<double> scales,
                  const ResizeOptions& options);

// Raises what torch does if it has no operator for these options.
void check_has_resizer(int64_t rank, const ResizeOptions& options);

bool resizes_channels_last(const at::Tensor& input, ResizeFilter filter);
bool convolves_channels_last(const at::Tensor& input, const at::Tensor& weight,
                             const ConvOptions& options);

// Whether autocast is on, and would convert this tensor.
bool is_autocast(const at::Tensor& tensor);

// The input as autocast would hand it to torch's operator.
at::Tensor autocast_for_resize(const at::Tensor& input, ResizeFilter filter);
at::Tensor autocast_for_sampling(const at::Tensor& input, const at::Tensor& grid);

}  // namespace torch_phi::stock
