// Layouts and allocation of results. All of it works on symbolic sizes.
#pragma once

#include <ATen/core/Tensor.h>

namespace torch_phi {

using Shape = c10::SmallVector<c10::SymInt, 5>;

inline Shape shape_of(const c10::SymInt& batch, const c10::SymInt& channels,
                      c10::SymIntArrayRef spatial) {
  Shape shape{batch, channels};
  shape.append(spatial.begin(), spatial.end());
  return shape;
}

// Whether the channels of [batch, channels, *spatial] are its innermost axis in memory.
bool is_channels_last(const at::Tensor& tensor);

// torch's own judgement of that, which it makes only for images and volumes.
inline bool suggests_channels_last(const at::Tensor& tensor) {
  return tensor.suggest_memory_format() != at::MemoryFormat::Contiguous;
}

// Whether a tensor of known sizes has the strides that `allocate` gives, on every axis.
bool has_dense_strides(const at::Tensor& tensor, bool channels_last);

// A dense, uninitialised tensor.
at::Tensor allocate(const at::TensorOptions& options, c10::SymIntArrayRef shape,
                    bool channels_last);

inline at::Tensor allocate_like(const at::Tensor& like, c10::SymIntArrayRef shape,
                                bool channels_last = false) {
  return allocate(like.options(), shape, channels_last);
}

// Contiguous and shaped like `tensor`, or empty if it is not wanted.
inline at::Tensor allocate_gradient(const at::Tensor& tensor, bool is_wanted,
                                    std::optional<at::ScalarType> type = {}) {
  const c10::SymInt nothing = 0;
  return allocate(tensor.options().dtype(type.value_or(tensor.scalar_type())),
                  is_wanted ? tensor.sym_sizes() : nothing, false);
}

// False for meta and empty tensors, which leave a kernel nothing to do.
inline bool has_data(const at::Tensor& tensor) {
  return !tensor.is_meta() && tensor.numel() > 0;
}

}  // namespace torch_phi
