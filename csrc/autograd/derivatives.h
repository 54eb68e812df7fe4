// Gives an operator derivatives of every order, in both modes, from a few functions.
//
// torch::autograd::Function would be shorter, but it raises under torch.func and in forward mode.
#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <torch/library.h>

#include <bitset>
#include <vector>

namespace torch_phi {

// A call of an operator, as its derivatives see it. The result follows the last argument.
class Call {
 public:
  // What is known of a tensor even if its values were not saved.
  struct Outline {
    std::vector<c10::SymInt> shape;  // or the entries of an argument named `sizes`
    bool channels_last = false;
  };

  const c10::IValue& operator[](size_t i) const { return values[i]; }
  const at::Tensor& tensor(size_t i) const { return values[i].toTensor(); }
  std::optional<at::Tensor> maybe_tensor(size_t i) const {
    return values[i].isTensor() ? std::optional(tensor(i)) : std::nullopt;
  }
  const at::Tensor& result() const { return values.back().toTensor(); }
  c10::SymIntArrayRef shape(size_t i) const { return outlines[i].shape; }
  c10::SymIntArrayRef result_shape() const { return outlines.back().shape; }
  bool channels_last(size_t i) const { return outlines[i].channels_last; }

  std::vector<c10::IValue> values;
  std::vector<Outline> outlines;
};

using Places = std::bitset<64>;  // a set of a Call's values

struct Derivatives {
  size_t tensors;  // how many of the leading arguments are tensors, or None
  // The arguments whose values the gradient of argument i needs. Only those are saved.
  Places (*needs)(const Call& call, size_t i);
  // The gradient of each of those tensors that is wanted.
  std::vector<at::Tensor> (*backward)(const Call& call, Places wanted, const at::Tensor& grad);
  // What the tangent of argument i adds to the result's.
  at::Tensor (*forward)(const Call& call, size_t i, const at::Tensor& tangent);
  // If given, it sees each differentiated call first. It may compose the result from other
  // operators, whose derivatives then serve.
  std::optional<at::Tensor> (*instead)(c10::ArrayRef<c10::IValue> arguments) = nullptr;
};

inline std::vector<at::Tensor> only_wanted(std::vector<at::Tensor> gradients, Places wanted) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!wanted[i]) gradients[i].reset();
  }
  return gradients;
}

inline Places needs_nothing(const Call&, size_t) {
  return {};
}

// For a linear operator of one tensor. Apply(call, t) repeats the call on t, and Transpose(call, t)
// is its transpose.
template <auto Apply, auto Transpose>
Derivatives linear_derivatives() {
  return {1, needs_nothing,
          [](const Call& call, Places, const at::Tensor& grad) {
            return std::vector{Transpose(call, grad)};
          },
          [](const Call& call, size_t, const at::Tensor& tangent) { return Apply(call, tangent); }};
}

// For the first result of an operator of the phi namespace. The functions must be made of
// differentiable operators.
void register_derivatives(torch::Library& library, const char* name, Derivatives derivatives);

}  // namespace torch_phi
