// flatten, reshape and cast with Paddle's rules. They are ATen's views and copies underneath, so
// they serve every device and type, and inherit their derivatives.
#include <ATen/ops/empty.h>
#include <ATen/ops/real.h>

#include "ops/arguments.h"
#include "ops/outputs.h"

namespace torch_phi {
namespace {

using at::Tensor;

// Always a new tensor object, as torch's flatten of a single axis is not.
Tensor flatten(const Tensor& input, int64_t start_dim, int64_t end_dim) {
  const int64_t rank = std::max<int64_t>(input.dim(), 1);
  const auto wrap = [&](const char* name, int64_t dim) {
    TORCH_CHECK_INDEX(dim >= -rank && dim < rank, "flatten: ", name, " must be from ", -rank,
                      " to ", rank - 1, " for an input of shape ", input.sym_sizes(), ", but got ",
                      dim);
    return dim < 0 ? dim + rank : dim;
  };
  const int64_t first = wrap("start_dim", start_dim), last = wrap("end_dim", end_dim);
  TORCH_CHECK(first <= last, "flatten: start_dim must not come after end_dim, but got ", start_dim,
              " and ", end_dim);
  const Tensor flat = input.flatten(first, last);
  return flat.is_same(input) ? input.alias() : flat;
}

Tensor reshape(const Tensor& input, c10::SymIntArrayRef shape) {
  const bool empty = TORCH_GUARD_OR_FALSE(input.sym_numel().sym_eq(0));
  Shape resolved(shape.begin(), shape.end());
  int64_t inferred = -1;
  bool has_zero = false;
  for (int64_t i = 0; i < static_cast<int64_t>(shape.size()); ++i) {
    const int64_t length = shape[i].maybe_as_int().value_or(1);
    TORCH_CHECK(length >= 0 || (length == -1 && inferred < 0),
                "reshape: shape must hold lengths, zeros and at most one -1, but got ", shape);
    if (length == -1) inferred = i;
    has_zero |= length == 0;
    if (length != 0 || empty) continue;
    TORCH_CHECK(i < input.dim(), "reshape: a 0 in shape keeps input's length on that axis, but ",
                "shape ", shape, " has one past the axes of ", input.sym_sizes());
    resolved[i] = input.sym_size(i);
  }
  if (has_zero && empty && inferred >= 0) {
    // No element count can settle the -1, so the non-zero lengths do.
    const auto product = [](c10::SymIntArrayRef lengths) {
      c10::SymInt total = 1;
      for (const c10::SymInt& length : lengths) total *= length.max(1);
      return total;
    };
    const c10::SymInt have = product(input.sym_sizes()), given = product(shape);
    TORCH_CHECK(given > 0 && have % given == 0, "reshape: the -1 in shape ", shape,
                " cannot be inferred from an empty input of shape ", input.sym_sizes());
    resolved[inferred] = have / given;
  }
  return input.reshape_symint(resolved);
}

// Paddle's record of the input's shape: [0, *shape], with no data.
Tensor xshape(const Tensor& input) {
  Shape shape{0};
  shape.append(input.sym_sizes().begin(), input.sym_sizes().end());
  return at::empty_symint(shape, input.options());
}

std::tuple<Tensor, Tensor> flatten_with_xshape(const Tensor& input, int64_t start_dim,
                                               int64_t end_dim) {
  return {flatten(input, start_dim, end_dim), xshape(input)};
}

std::tuple<Tensor, Tensor> reshape_with_xshape(const Tensor& input, c10::SymIntArrayRef shape) {
  return {reshape(input, shape), xshape(input)};
}

Tensor cast(const Tensor& input, at::ScalarType dtype) {
  const bool drops_imaginary =
      input.is_complex() && !at::isComplexType(dtype) && dtype != at::kBool;
  return (drops_imaginary ? at::real(input) : input)
      .to(dtype, /*non_blocking=*/false, /*copy=*/true);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(phi, library) {
  define_composite<flatten>(
      library, "flatten(Tensor(a) input, int start_dim=0, int end_dim=-1) -> Tensor(a)");
  define_composite<flatten_with_xshape>(library,
                                        "flatten_with_xshape(Tensor(a) input, int start_dim=0, "
                                        "int end_dim=-1) -> (Tensor(a), Tensor)");
  define_composite<reshape>(library, "reshape(Tensor(a) input, SymInt[] shape) -> Tensor(a)");
  define_composite<reshape_with_xshape>(
      library, "reshape_with_xshape(Tensor(a) input, SymInt[] shape) -> (Tensor(a), Tensor)");
  define_composite<cast>(library, "cast(Tensor input, ScalarType dtype) -> Tensor");
}

}  // namespace torch_phi
