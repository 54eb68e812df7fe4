// Gives an operator derivatives of every order, in both modes, from two functions.
//
// torch::autograd::Function would be shorter, but it raises under torch.func and in forward mode.
#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <torch/library.h>

#include <vector>

namespace torch_phi {

// A call of an operator, as its derivatives see it. The result follows the last argument.
class Call {
 public:
  // What is known of a tensor even if its values were not saved.
  struct Outline {
    std::vector<c10::SymInt> shape;
    bool channels_last = false;
  };

  const c10::IValue& operator[](size_t i) const { return values[i]; }
  const at::Tensor& tensor(size_t i) const { return values[i].toTensor(); }
  const at::Tensor& result() const { return values.back().toTensor(); }
  c10::SymIntArrayRef shape(size_t i) const { return outlines[i].shape; }
  c10::SymIntArrayRef result_shape() const { return outlines.back().shape; }
  bool channels_last(size_t i) const { return outlines[i].channels_last; }

  std::vector<c10::IValue> values;
  std::vector<Outline> outlines;
};

struct Derivatives {
  // For each of the leading tensor arguments, the arguments whose values its gradient needs. Only
  // those are saved.
  std::vector<std::vector<size_t>> needs;
  // The gradient of argument i.
  at::Tensor (*backward)(const Call& call, size_t i, const at::Tensor& grad);
  // What the tangent of argument i adds to the result's.
  at::Tensor (*forward)(const Call& call, size_t i, const at::Tensor& tangent);
};

// For an operator of the phi namespace that returns one tensor. Both functions must be made of
// differentiable operators.
void register_derivatives(torch::Library& library, const char* name, Derivatives derivatives);

}  // namespace torch_phi
