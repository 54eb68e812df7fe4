// Moves blocks between tensors and kernels' scratch, changing type and layout on the way. It is
// what lets most kernels be written for float or double alone, in the layout that suits them.
#pragma once

#include <memory>
#include <new>

#include "kernels/elements.h"
#include "kernels/view.h"

namespace torch_phi {

struct Matrix {
  void* data;
  c10::ScalarType dtype;
  int64_t row_stride, column_stride;
};

}  // namespace torch_phi

namespace torch_phi::PHI_TARGET {

template <class T>
Matrix matrix(const T* data, int64_t row_stride, int64_t column_stride) {
  return {const_cast<T*>(data), kDtypeOf<T>, row_stride, column_stride};
}

// Channels as rows and x as columns, starting at the given element.
inline Matrix channels_by_x(const View& view, int64_t n, int64_t channel, int64_t offset) {
  return {view.at(n, channel, offset), view.dtype, view.channel_stride, view.stride[0]};
}

// One of the two must be float or double.
void copy_matrix(Matrix from, Matrix to, int64_t rows, int64_t columns);

// Uninitialised, and aligned to a cache line.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : block_(count > 0 ? new char[count * sizeof(T) + kAlignment] : nullptr) {}

  T* get() const {
    const auto address = reinterpret_cast<uintptr_t>(block_.get());
    return reinterpret_cast<T*>((address + kAlignment - 1) / kAlignment * kAlignment);
  }

 private:
  static constexpr size_t kAlignment = 64;
  std::unique_ptr<char[]> block_;
};

}  // namespace torch_phi::PHI_TARGET
