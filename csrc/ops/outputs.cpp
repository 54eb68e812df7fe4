#include "ops/outputs.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty_strided.h>
#include <c10/util/safe_numerics.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace torch_phi {
namespace {

// Fresh memory costs a page fault for every 4 KB, which can take longer than the kernel itself.
void prefer_huge_pages([[maybe_unused]] const at::Tensor& tensor) {
#ifdef __linux__
  constexpr uintptr_t kHugePage = 2 << 20;
  if (tensor.nbytes() < 2 * kHugePage) return;
  const auto begin = reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
  const uintptr_t first = (begin + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t last = (begin + tensor.nbytes()) / kHugePage * kHugePage;
  madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

void check_can_exist(c10::SymIntArrayRef shape) {
  uint64_t elements = 1;
  for (const c10::SymInt& length : shape) {
    const int64_t known = length.maybe_as_int().value_or(1);
    TORCH_CHECK(known >= 0, "torch_phi: a result cannot have the negative sizes ", shape);
    TORCH_CHECK(!c10::mul_overflows(elements, uint64_t(std::max<int64_t>(known, 1)), &elements) &&
                    elements <= INT64_MAX,
                "torch_phi: a result of shape ", shape, " is too large to exist");
  }
}

c10::SymInt at_least_one(const c10::SymInt& length) {
  return length.max(1);
}

int64_t at_least_one(int64_t length) {
  return std::max<int64_t>(length, 1);
}

template <class Int>
c10::SmallVector<Int, 5> dense_strides(c10::ArrayRef<Int> shape, bool channels_last) {
  const int64_t rank = shape.size();
  c10::SmallVector<Int, 5> strides(rank);
  Int stride = 1;
  const auto place = [&](int64_t dim) {
    strides[dim] = stride;
    stride *= at_least_one(shape[dim]);
  };
  channels_last &= rank > 2;
  if (channels_last) place(1);
  for (int64_t dim = rank - 1; dim >= 0; --dim) {
    if (dim != 1 || !channels_last) place(dim);
  }
  return strides;
}

}  // namespace

bool is_channels_last(const at::Tensor& tensor) {
  if (tensor.dim() < 3) return false;
  const auto sizes = tensor.sym_sizes(), strides = tensor.sym_strides();
  if (TORCH_GUARD_OR_TRUE(sizes[1].sym_le(1)) || TORCH_GUARD_OR_FALSE(strides[1].sym_eq(0))) {
    return false;
  }
  // Axes of length 1 have arbitrary strides, so they only count if there are no others.
  int64_t dim = tensor.dim() - 1;
  while (dim >= 2 && TORCH_GUARD_OR_FALSE(sizes[dim].sym_eq(1))) --dim;
  return TORCH_GUARD_OR_FALSE(strides[1].sym_lt(strides[dim >= 2 ? dim : tensor.dim() - 1]));
}

bool has_dense_strides(const at::Tensor& tensor, bool channels_last) {
  return tensor.strides().equals(dense_strides(tensor.sizes(), channels_last));
}

at::Tensor allocate(const at::TensorOptions& options, c10::SymIntArrayRef shape,
                    bool channels_last) {
  check_can_exist(shape);
  if (!options.device().is_cpu()) {
    return at::empty_strided_symint(shape, dense_strides(shape, channels_last), options);
  }
  const c10::IntArrayRef sizes = C10_AS_INTARRAYREF_SLOW(shape);
  at::Tensor result = at::detail::empty_strided_cpu(sizes, dense_strides(sizes, channels_last),
                                                    options.dtype().toScalarType());
  prefer_huge_pages(result);
  return result;
}

}  // namespace torch_phi
