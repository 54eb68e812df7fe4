// Checks and conversions that all operators share.
#pragma once

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <string_view>

namespace torch_phi {

using MaybeTensor = std::optional<at::Tensor>;

template <class T>
struct Named {
  std::string_view name;
  T value;
};

template <class T, size_t N>
std::string list_names(const Named<T> (&choices)[N]) {
  std::string list;
  for (size_t i = 0; i < N; ++i) {
    list += c10::str(i == 0 ? "" : i + 1 < N ? ", " : " or ", "'", choices[i].name, "'");
  }
  return list;
}

template <class T, size_t N>
const Named<T>* find_choice(std::string_view given, const Named<T> (&choices)[N]) {
  for (const Named<T>& choice : choices) {
    if (choice.name == given) return &choice;
  }
  return nullptr;
}

template <class T, size_t N>
T parse_choice(const char* op, const char* argument, std::string_view given,
               const Named<T> (&choices)[N]) {
  const Named<T>* choice = find_choice(given, choices);
  TORCH_CHECK_VALUE(choice, op, ": ", argument, " must be ", list_names(choices), ", but got '",
                    given, "'");
  return choice->value;
}

// These values are stored in exported programs: only ever append.
enum class Backend { Auto, Native, Cudnn, Onednn };

// `vendor` is the one library that `op` calls directly, or Native if there is none.
inline Backend parse_backend(const char* op, std::string_view given, Backend vendor) {
  constexpr Named<Backend> kBackends[] = {{"auto", Backend::Auto},
                                          {"native", Backend::Native},
                                          {"cudnn", Backend::Cudnn},
                                          {"onednn", Backend::Onednn}};
  const Backend backend = parse_choice(op, "backend", given, kBackends);
  TORCH_CHECK(backend <= Backend::Native || backend == vendor, op, ": backend='", given,
              "' cannot run this call: this operator does not call that library. Use 'auto' or '",
              kBackends[static_cast<int>(vendor)].name, "'");
  return backend;
}

// Entry i of an inner operator's list of options, which must lie in [0, last]. A stored program
// lacks the entries that were added since, so each has a default, and that is 0.
template <class T>
T decode_option(c10::IntArrayRef options, size_t i, T last) {
  if (i >= options.size()) return T{};
  TORCH_CHECK(options[i] >= 0 && options[i] <= static_cast<int64_t>(last), "torch_phi: options[", i,
              "] must be from 0 to ", static_cast<int64_t>(last), ", but options is ", options);
  return static_cast<T>(options[i]);
}

// The most that a list of options may give for a spline's margin.
constexpr int kWidestMargin = 64;

constexpr char kFloatingTypes[] = "float64, float32, float16 or bfloat16";

inline bool is_floating(at::ScalarType type) {
  return type == at::kFloat || type == at::kDouble || type == at::kHalf || type == at::kBFloat16;
}

inline void check_floating(const char* op, const char* name, const at::Tensor& tensor) {
  TORCH_CHECK(is_floating(tensor.scalar_type()), op, ": ", name, " must be ", kFloatingTypes,
              ", but got ", tensor.scalar_type());
}

inline void check_blendable(const char* op, const at::Tensor& input) {
  const at::ScalarType type = input.scalar_type();
  TORCH_CHECK_NOT_IMPLEMENTED(
      is_floating(type) || (at::isIntegralType(type, false) && input.element_size() <= 2), op,
      ": this mode blends pixels, so input must be ", kFloatingTypes,
      ", complex, or an 8- or 16-bit integer, but got ", type, ". The nearest modes take any type");
}

inline void check_labels(const char* op, const at::Tensor& input) {
  TORCH_CHECK_NOT_IMPLEMENTED(at::isIntegralType(input.scalar_type(), /*includeBool=*/true), op,
                              ": mode 'label' needs an integer or bool input, but got ",
                              input.scalar_type());
}

inline void check_same_device(const char* op, const char* name, const at::Tensor& tensor,
                              const at::Tensor& input) {
  TORCH_CHECK(tensor.device() == input.device(), op, ": ", name, " must be on input's device, ",
              input.device(), ", but is on ", tensor.device());
}

inline void check_gradient_of(const char* op, const at::Tensor& grad, c10::SymIntArrayRef shape,
                              const at::Tensor& input) {
  check_floating(op, "grad", grad);
  check_same_device(op, "grad", grad, input);
  TORCH_CHECK(grad.sym_sizes() == shape, op, ": grad must have shape ", shape, ", but got ",
              grad.sym_sizes());
}

// AOTInductor cannot pass an empty list to an operator, so inner operators take None instead.
template <class T>
std::optional<c10::ArrayRef<T>> unless_empty(c10::ArrayRef<T> list) {
  return list.empty() ? std::nullopt : std::optional(list);
}

template <class Argument>
bool is_differentiated(const Argument& argument) {
  if constexpr (std::is_same_v<Argument, MaybeTensor>) {
    return argument && is_differentiated(*argument);
  } else if constexpr (std::is_same_v<Argument, at::Tensor>) {
    return argument._fw_grad(0).defined() ||
           (at::GradMode::is_enabled() && argument.requires_grad());
  }
  return false;
}

// Whether autograd has nothing to do for an argument. A subclass may wrap a differentiated tensor.
template <class Argument>
bool is_constant(const Argument& argument) {
  if constexpr (std::is_same_v<Argument, MaybeTensor>) {
    return !argument || is_constant(*argument);
  } else if constexpr (std::is_same_v<Argument, at::Tensor>) {
    return !at::isTensorSubclassLike(argument) && !is_differentiated(argument);
  }
  return true;
}

// Calls the operator `name`, whose kernel is `Kernel`, through the dispatcher.
template <auto Kernel, class... Arguments>
auto dispatch(const char* name, const Arguments&... arguments) {
  using Signature = std::remove_pointer_t<decltype(Kernel)>;
  static const auto handle =
      c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
  // Boxing the arguments for the autograd kernel would be a large part of a small call.
  std::optional<at::AutoDispatchBelowADInplaceOrView> below_autograd;
  if ((is_constant(arguments) && ...)) below_autograd.emplace();
  return handle.call(arguments...);
}

inline std::string name_in(const std::string& schema) {
  return schema.substr(0, schema.find('('));
}

// One function checks, shapes and runs an operator on every device, Meta included.
template <auto Kernel>
void define_kernel(torch::Library& library, const std::string& schema) {
  const std::string name = name_in(schema);
  library.def(schema.c_str(), {at::Tag::pt2_compliant_tag});
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA, c10::DispatchKey::Meta}) {
    library.impl(name.c_str(), torch::dispatch(key, TORCH_FN(Kernel)));
  }
}

// An operator made of other operators, from which it inherits derivatives and shapes.
template <auto Function>
void define_composite(torch::Library& library, const std::string& schema) {
  const std::string name = name_in(schema);
  library.def(schema.c_str(), {at::Tag::pt2_compliant_tag});
  for (const auto key : {c10::DispatchKey::CompositeImplicitAutograd,
                         c10::DispatchKey::FuncTorchBatchedDecomposition}) {
    library.impl(name.c_str(), torch::dispatch(key, TORCH_FN(Function)));
  }
}

// The same, for one that casts under autocast. Decomposing an exported program would otherwise
// reach it with autocast switched off.
template <auto Function>
void define_autocasting_composite(torch::Library& library, const std::string& schema) {
  define_composite<Function>(library, schema);
  const std::string name = name_in(schema);
  for (const auto key : {c10::DispatchKey::AutocastCPU, c10::DispatchKey::AutocastCUDA}) {
    library.impl(name.c_str(), torch::dispatch(key, TORCH_FN(Function)));
  }
}

template <auto Fused, auto Composed>
struct FusedUnlessDifferentiated;

template <class Result, class... Arguments, Result (*Fused)(Arguments...), auto Composed>
struct FusedUnlessDifferentiated<Fused, Composed> {
  static Result call(Arguments... arguments) {
    if ((is_differentiated(arguments) || ...)) return Composed(arguments...);
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return Fused(arguments...);
  }
};

// A fused backward operator has neither derivatives nor a batching rule. Its composed form has.
template <auto Fused, auto Composed>
void register_composed_form(torch::Library& library, const char* name) {
  library.impl(name, c10::DispatchKey::Autograd,
               TORCH_FN((FusedUnlessDifferentiated<Fused, Composed>::call)));
  library.impl(name, c10::DispatchKey::FuncTorchBatchedDecomposition, TORCH_FN(Composed));
}

}  // namespace torch_phi
