#include "switching/replacement.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <algorithm>

namespace torch_phi::switching {
namespace {

using c10::DispatchKey;

template <class Test>
bool any_tensor(Arguments arguments, const Test& test) {
  return std::any_of(arguments.begin(), arguments.end(), [&](const c10::IValue& value) {
    return value.isTensor() && value.toTensor().defined() && test(value.toTensor());
  });
}

// What is exported or compiled holds torch's operators, and a subclass may know no others.
bool is_watched(Arguments arguments) {
  constexpr c10::DispatchKeySet kWatchers({DispatchKey::Python, DispatchKey::Functionalize});
  return c10::impl::dispatch_mode_enabled() ||
         any_tensor(arguments, [&](const at::Tensor& t) { return t.key_set().has_any(kWatchers); });
}

// A kernel on BackendSelect is the last before the device's own.
constexpr c10::DispatchKeySet kDevices(c10::DispatchKeySet::FULL_AFTER, DispatchKey::BackendSelect);

class SwitchedKernel final : public c10::OperatorKernel {
 public:
  // `torchs` is the kernel that this one takes the place of. On BackendSelect there is none.
  SwitchedKernel(Replacement replacement, std::optional<c10::SafeKernelFunction> torchs,
                 bool is_autograd)
      : replacement_(std::move(replacement)),
        torchs_(std::move(torchs)),
        is_autograd_(is_autograd) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    const size_t argument_count = op.schema().arguments().size();
    const Arguments arguments = torch::jit::last(*stack, argument_count);
    if (applies_to(arguments) && (torchs_ || is_cpu_or_cuda(keys & kDevices))) {
      Answer answer = answer_to(arguments);
      if (answer.outcome == Outcome::Served) {
        torch::jit::drop(*stack, argument_count);
        for (at::Tensor& result : answer.results) stack->emplace_back(std::move(result));
        return;
      }
    }
    torchs_ ? torchs_->callBoxed(op, keys, stack) : op.redispatchBoxed(keys & kDevices, stack);
  }

 private:
  static bool is_cpu_or_cuda(c10::DispatchKeySet keys) {
    const DispatchKey device = keys.highestPriorityTypeId();
    return device == DispatchKey::CPU || device == DispatchKey::CUDA;
  }

  bool applies_to(Arguments arguments) const {
    const bool is_backward = replacement_.pass == Pass::Backward;
    if (!is_on() && !(is_backward && is_in_noted_node())) return false;
    if (!is_autograd_) return true;
    // Above autograd, a forward call is ours only if it has a tangent. Any other records torch's
    // own node, since checkpointing needs the same one in both runs.
    const auto has_tangent = [](const at::Tensor& t) { return t._fw_grad(0).defined(); };
    return (is_backward || any_tensor(arguments, has_tangent)) && !is_watched(arguments);
  }

  Answer answer_to(Arguments arguments) const {
    Answer answer = outcome_for(arguments[0].toTensor());
    if (answer.outcome == Outcome::Served) {
      answer = attempt([&] { return replacement_.answer(arguments); });
    }
    if (replacement_.pass == Pass::Backward) return answer;
    const bool is_served = answer.outcome == Outcome::Served;
    // A call that autograd's level leaves comes to the device's, and is counted there.
    if (is_served || !is_autograd_) count(replacement_.function, answer.outcome);
    const auto requires_grad = [](const at::Tensor& t) { return t.requires_grad(); };
    // torchvision's autograd is a Function, which runs its forward with grad mode off.
    const bool may_record = at::GradMode::is_enabled() || !torchs_;
    if (is_served && may_record && any_tensor(arguments, requires_grad)) {
      note_newest_node();
    }
    return answer;
  }

  const Replacement replacement_;
  const std::optional<c10::SafeKernelFunction> torchs_;
  const bool is_autograd_;
};

void replace(torch::Library& library, const Replacement& replacement) {
  const auto op = c10::Dispatcher::singleton().findSchema({"aten::" + replacement.name, ""});
  if (!op) return;
  const auto replace_at = [&](DispatchKey key, bool is_autograd) {
    auto kernel = std::make_unique<SwitchedKernel>(
        replacement, op->getComputedKernelForDispatchKey(key), is_autograd);
    library.impl(replacement.name.c_str(),
                 torch::dispatch(key, torch::CppFunction::makeFromBoxedFunctor(std::move(kernel))));
  };
  if (replacement.level != Level::Device) {
    for (const auto key : {DispatchKey::AutogradCPU, DispatchKey::AutogradCUDA}) {
      replace_at(key, true);
    }
  }
  if (replacement.level == Level::Autograd) return;
  for (const auto key : {DispatchKey::CPU, DispatchKey::CUDA, DispatchKey::QuantizedCPU}) {
    const bool has_kernel = op->hasKernelForDispatchKey(key) ||
                            op->hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd);
    if (has_kernel) replace_at(key, false);
  }
}

// torch warns of every kernel that is registered over another.
struct IgnoreWarnings final : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

torch::Library* register_replacements() {
  IgnoreWarnings ignore;
  const c10::WarningUtils::WarningHandlerGuard guard(&ignore);
  auto* library =
      new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  for (const auto& group : {sampling_replacements(), resizing_replacements()}) {
    for (const Replacement& replacement : group) replace(*library, replacement);
  }
  replace_convolution(*library);
  return library;
}

// torchvision may be imported later, and would then register over a kernel for a device.
torch::Library* register_vision_replacements() {
  auto* library = new torch::Library(torch::Library::IMPL, "torchvision",
                                     DispatchKey::BackendSelect, __FILE__, __LINE__);
  for (const Replacement& replacement : vision_replacements()) {
    library->impl(replacement.name.c_str(),
                  torch::CppFunction::makeFromBoxedFunctor(
                      std::make_unique<SwitchedKernel>(replacement, std::nullopt, false)));
  }
  return library;
}

}  // namespace

void install_replacements() {
  // Never destroyed, since other threads may still be in a call when the process exits.
  [[maybe_unused]] static const torch::Library* libraries[] = {register_replacements(),
                                                               register_vision_replacements()};
}

Outcome outcome_for(const at::Tensor& tensor) {
#ifndef PHI_WITH_CUDA
  if (tensor.is_cuda()) return Outcome::NoCudaBuild;
#endif
  if (tensor.is_quantized()) return Outcome::Quantized;
  return TORCH_GUARD_OR_FALSE(tensor.sym_numel().sym_eq(0)) ? Outcome::Empty : Outcome::Served;
}

}  // namespace torch_phi::switching
