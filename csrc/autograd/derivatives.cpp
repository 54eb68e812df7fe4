#include "autograd/derivatives.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/dynamo/compiled_autograd.h>
#include <torch/library.h>

#include "ops/outputs.h"

namespace torch_phi {
namespace {

using at::Tensor;
using torch::autograd::Node;
using torch::autograd::SavedVariable;
using torch::autograd::variable_list;
namespace compiled = torch::dynamo::autograd;

// shared_ptr in older versions of torch, and intrusive_ptr in newer ones.
using NodePointer = decltype(torch::autograd::Edge::function);

template <class T, class Pointer = NodePointer, class... Args>
auto make_node(Args&&... args) {
  if constexpr (std::is_same_v<Pointer, std::shared_ptr<Node>>) {
    // This deleter frees a long chain of nodes without overflowing the stack.
    return std::shared_ptr<T>(new T(args...), [](auto* node) { deleteNode(node); });
  } else {
    return c10::make_intrusive<T>(args...);
  }
}

variable_list gradients(const Derivatives& derivatives, const Call& call, const Tensor& grad,
                        Places wanted) {
  if (!grad.defined() || wanted.none()) return variable_list(derivatives.tensors);
  return derivatives.backward(call, wanted, grad);
}

class Backward : public Node {
 public:
  Backward(const std::string& op_name, const Derivatives& derivatives)
      : op_name_(op_name), derivatives_(derivatives) {}

  std::string name() const override { return op_name_ + "_backward"; }

  // The result must already have this node as its grad_fn.
  void save(Call call) {
    Places needed;
    for (size_t i = 0; i < derivatives_.tensors; ++i) {
      if (should_compute_output(i)) needed |= derivatives_.needs(call, i);
    }
    saved_.resize(call.values.size());
    for (size_t i = 0; i < saved_.size(); ++i) {
      if (needed[i] && call[i].isTensor())
        saved_[i] = SavedVariable(call.tensor(i), /*is_output=*/i + 1 == saved_.size());
      if (call[i].isTensor() || call[i].isSymIntList()) call.values[i] = c10::IValue();
    }
    call_ = std::move(call);
  }

  void release_variables() override {
    const std::lock_guard<std::mutex> lock(mutex_);
    for (SavedVariable& saved : saved_) saved.reset_data();
  }

  void compiled_args(compiled::CompiledNodeArgs& args) const override {
    args.collect(op_name_);
    for (size_t i = 0; i < saved_.size(); ++i) {
      args.collect(saved_[i], /*is_output=*/i + 1 == saved_.size());
      if (!call_[i].isNone()) args.collect(call_[i], /*nested=*/true);
      args.collect(call_.outlines[i].shape);
      args.collect(call_.outlines[i].channels_last);
    }
  }

  // Compiled autograd traces a function of tensors and sizes; all else is a constant of the graph.
  variable_list apply_with_saved(const variable_list& grads,
                                 compiled::SwapSavedVariables& swap) override {
    swap.before(saved_);
    compiled::PackedArgs packed;
    std::vector<at::TypePtr> schema;
    const Call constants = call_;
    for (size_t i = 0; i < saved_.size(); ++i) {
      swap.before(call_.outlines[i].shape);
      const Tensor tensor = saved_[i].unpack(getptr());
      packed.pack(tensor.defined() ? std::optional(tensor) : std::nullopt);
      packed.pack(call_.outlines[i].shape);
      schema.push_back(at::OptionalType::create(at::TensorType::get()));
      schema.push_back(at::ListType::create(at::SymIntType::get()));
    }
    const auto function = [&derivatives = derivatives_, constants, wanted = wanted()](
                              const variable_list& given, const std::vector<c10::IValue>& args) {
      compiled::PackedArgs unpacked(args);
      Call call = constants;
      for (size_t i = 0; i < call.values.size(); ++i) {
        if (auto tensor = unpacked.unpack<std::optional<Tensor>>()) call.values[i] = *tensor;
        call.outlines[i].shape = unpacked.unpack<std::vector<c10::SymInt>>();
      }
      return gradients(derivatives, call, given[0], wanted);
    };
    const auto& python = compiled::getPyCompilerInterface();
    const std::string bound = python->bind_function(swap.get_py_compiler(), "Phi", function, schema,
                                                    /*is_custom_function=*/true);
    using Metadata = std::vector<std::optional<torch::autograd::InputMetadata>>;
    variable_list results = python->call_function(
        swap.get_py_compiler(), "apply_functional", bound, grads, packed.vec(),
        compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(next_edges())));
    swap.after(saved_);
    for (Call::Outline& outline : call_.outlines) swap.after(outline.shape);
    return results;
  }

 protected:
  variable_list apply(variable_list&& grads) override {
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto forget_tensors = c10::make_scope_exit([&] {
      for (c10::IValue& value : call_.values) {
        if (value.isTensor()) value = c10::IValue();
      }
    });
    const auto self = getptr();
    for (size_t i = 0; i < saved_.size(); ++i) {
      if (Tensor tensor = saved_[i].unpack(self); tensor.defined())
        call_.values[i] = std::move(tensor);
    }
    return gradients(derivatives_, call_, grads[0], wanted());
  }

 private:
  Places wanted() const {
    Places flags;
    for (size_t i = 0; i < num_outputs(); ++i) flags[i] = task_should_compute_output(i);
    return flags;
  }

  const std::string& op_name_;
  const Derivatives& derivatives_;
  Call call_;  // without its tensors
  std::vector<SavedVariable> saved_;
};

class AutogradKernel : public c10::OperatorKernel {
 public:
  AutogradKernel(std::string name, Derivatives derivatives)
      : name_(std::move(name)), derivatives_(std::move(derivatives)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    const auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
    bool requires_grad = false, has_tangent = false;
    for (size_t i = 0; i < derivatives_.tensors; ++i) {
      if (!arguments[i].isTensor() || !arguments[i].toTensor().defined()) continue;
      requires_grad |= arguments[i].toTensor().requires_grad();
      has_tangent |= arguments[i].toTensor()._fw_grad(0).defined();
    }
    requires_grad &= at::GradMode::is_enabled();
    Call call;
    if (requires_grad || has_tangent) {
      if (const auto result =
              derivatives_.instead ? derivatives_.instead(arguments) : std::nullopt) {
        torch::jit::drop(*stack, arguments.size());
        return stack->push_back(*result);
      }
      call.values.reserve(arguments.size() + 1);
      call.values.assign(arguments.begin(), arguments.end());
    }
    {
      const at::AutoDispatchBelowADInplaceOrView below_autograd;
      op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
    }
    if (call.values.empty()) return;
    call.values.push_back(torch::jit::last(*stack, op.schema().returns().size()).front());
    if (!call.result().is_floating_point()) return;

    call.outlines.resize(call.values.size());
    for (size_t i = 0; i < call.values.size(); ++i) {
      const bool is_list = call[i].isSymIntList() || call[i].isIntList();
      if (is_list && op.schema().arguments()[i].name() == "sizes") {
        call.outlines[i].shape = call[i].toSymIntVector();
      }
      if (!call[i].isTensor() || !call.tensor(i).defined()) continue;
      call.outlines[i] = {call.tensor(i).sym_sizes().vec(), is_channels_last(call.tensor(i))};
    }
    // In this order: the tangent may depend on the result's history, and is saved with the result.
    auto* node = requires_grad ? record(call) : nullptr;
    if (has_tangent) push_tangents(call);
    if (!node) return;
    node->save(std::move(call));
#if __has_include(<ATen/NodeCreationHooks.h>)
    torch::autograd::fire_node_creation_hooks(node->getptr());
#endif
  }

 private:
  Tensor input(const Call& call, size_t i) const {
    return call[i].isTensor() ? call.tensor(i) : Tensor();
  }

  // The result owns the node.
  Backward* record(const Call& call) const {
    const auto node = make_node<Backward>(name_, derivatives_);
    variable_list inputs;
    for (size_t i = 0; i < derivatives_.tensors; ++i) inputs.push_back(input(call, i));
    node->set_next_edges(torch::autograd::collect_next_edges(inputs));
    torch::autograd::set_history(call.result(), node);
    return node.get();
  }

  void push_tangents(Call call) const {
    variable_list tangents(derivatives_.tensors);
    for (size_t i = 0; i < tangents.size(); ++i) {
      const Tensor dual = input(call, i);
      if (!dual.defined() || !dual._fw_grad(0).defined()) continue;
      tangents[i] = dual._fw_grad(0);
      call.values[i] = dual._fw_primal(0);
    }
    Tensor sum;
    for (size_t i = 0; i < tangents.size(); ++i) {
      if (!tangents[i].defined()) continue;
      const Tensor term = derivatives_.forward(call, i, tangents[i].to(call.tensor(i).dtype()));
      sum = sum.defined() ? sum + term : term;
    }
    call.result()._set_fw_grad(sum.to(call.result().dtype()), 0, /*is_inplace_op=*/false);
  }

  const std::string name_;
  const Derivatives derivatives_;
};

}  // namespace

void register_derivatives(torch::Library& library, const char* name, Derivatives derivatives) {
  library.impl(name, torch::CppFunction::makeFromBoxedFunctor(std::make_unique<AutogradKernel>(
                         c10::str("phi::", name), std::move(derivatives))));
}

}  // namespace torch_phi
