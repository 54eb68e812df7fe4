// The inner operators that are weighted sums of samples: deformable attention, roi_align and
// deformable convolution.
#pragma once

#include <ATen/Context.h>

#include <array>

#include "kernels/kernels.h"
#include "ops/arguments.h"

namespace torch_phi {

// A gradient that is not wanted comes back empty.
using Wanted3 = std::array<bool, 3>;
using Wanted4 = std::array<bool, 4>;
using Gradients3 = std::tuple<at::Tensor, at::Tensor, at::Tensor>;
using Gradients4 = std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>;

// The levels' heights and widths are in either `shapes` or `sizes`.
at::Tensor attention(const at::Tensor& value, const at::Tensor& locations,
                     const at::Tensor& weights, const MaybeTensor& shapes,
                     at::OptionalSymIntArrayRef sizes);
Gradients3 attention_backward(const at::Tensor& grad, const at::Tensor& value,
                              const at::Tensor& locations, const at::Tensor& weights,
                              const MaybeTensor& shapes, at::OptionalSymIntArrayRef sizes,
                              Wanted3 wanted);

at::Tensor roi_align(const at::Tensor& input, const at::Tensor& boxes, c10::SymIntArrayRef bins,
                     double scale, int64_t sampling_ratio, bool aligned);
// `images` is the input's batch, height and width.
at::Tensor roi_align_backward(const at::Tensor& grad, const at::Tensor& boxes,
                              c10::SymIntArrayRef images, double scale, int64_t sampling_ratio,
                              bool aligned);

// `geometry` is the stride, the padding and the dilation, each along H and then W.
at::Tensor deform_conv(const at::Tensor& input, const at::Tensor& offset, const at::Tensor& weight,
                       const MaybeTensor& mask, const MaybeTensor& bias, c10::IntArrayRef geometry);
Gradients4 deform_conv_backward(const at::Tensor& grad, const at::Tensor& input,
                                const at::Tensor& offset, const at::Tensor& weight,
                                const MaybeTensor& mask, c10::IntArrayRef geometry, Wanted4 wanted);

// The three products among a deformable convolution's samples [N, pixels, taps, C], its weight, and
// its output [N, outputs, pixels]. Each gives the one that it is not given.
at::Tensor columns_times_weight(const at::Tensor& columns, const at::Tensor& weight);
at::Tensor output_times_weight(const at::Tensor& output, const at::Tensor& weight,
                               const c10::SymInt& channels);
at::Tensor output_times_columns(const at::Tensor& output, const at::Tensor& columns,
                                c10::SymIntArrayRef weight_shape);

inline at::ScalarType sum_type_of(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
}

// Past this, float32 cannot hold every pixel's index.
constexpr int64_t kLongestSide = 1 << 24;

inline void check_image_size(const char* op, int64_t height, int64_t width) {
  TORCH_CHECK(std::max(height, width) <= kLongestSide && height * width <= INT32_MAX, op,
              ": an image may have ", kLongestSide, " pixels along a side and ", INT32_MAX,
              " in all, but got ", height, " by ", width);
}

// On CUDA, an image's gradient is summed by atomic additions.
inline void note_atomic_sums(const char* op, const at::Tensor& grad) {
  if (grad.is_cuda()) at::globalContext().alertNotDeterministic(op);
}

}  // namespace torch_phi
