// A shorter way from Python to the dispatcher. torch's binding for custom operators costs about
// 2 us, which is most of a small call.
//
// This one knows only plain tensors, numbers, strings and lists of numbers. Every other call goes
// to torch's binding, which thus still serves subclasses, modes and symbolic sizes, and words the
// errors. The operator library does not depend on it.
#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/Size.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/csrc/utils/pycfunction_helpers.h>

namespace torch_phi {
namespace {

namespace py = pybind11;
using c10::TypeKind;

std::optional<int64_t> to_integer(PyObject* given) {
  if (!PyLong_CheckExact(given)) return std::nullopt;
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(given, &overflow);
  return overflow || !c10::SymInt::check_range(value) ? std::nullopt : std::optional(value);
}

std::optional<double> to_real(PyObject* given) {
  if (PyFloat_CheckExact(given)) return PyFloat_AS_DOUBLE(given);
  return to_integer(given);
}

// Turns the Python values of one argument of a schema into IValues.
class Parameter {
 public:
  explicit Parameter(const c10::Argument& argument)
      : name(PyUnicode_InternFromString(argument.name().c_str())),
        default_value(argument.default_value()),
        repeats_(argument.N().value_or(0)) {
    c10::TypePtr type = argument.real_type();
    is_optional_ = type->kind() == TypeKind::OptionalType;
    if (is_optional_) type = type->containedType(0);
    is_list_ = type->kind() == TypeKind::ListType;
    if (is_list_) type = type->containedType(0);
    kind_ = type->kind() == TypeKind::SymIntType ? TypeKind::IntType : type->kind();
  }

  // Nothing if the value is not a plain one.
  std::optional<c10::IValue> convert(PyObject* given) {
    if (given == Py_None) return is_optional_ ? std::optional(c10::IValue()) : std::nullopt;
    if (is_list_) {
      if (kind_ == TypeKind::IntType) return to_list(given, to_integer);
      if (kind_ == TypeKind::FloatType) return to_list(given, to_real);
      return std::nullopt;
    }
    if (kind_ == TypeKind::TensorType && THPVariable_CheckExact(given)) {
      return THPVariable_Unpack(given);
    }
    if (kind_ == TypeKind::StringType && PyUnicode_CheckExact(given)) return to_string(given);
    if (kind_ == TypeKind::BoolType && PyBool_Check(given)) return given == Py_True;
    if (kind_ == TypeKind::ScalarTypeType && THPDtype_Check(given)) {
      return reinterpret_cast<THPDtype*>(given)->scalar_type;
    }
    if (const auto value = to_integer(given); value && kind_ == TypeKind::IntType) return *value;
    if (const auto value = to_real(given); value && kind_ == TypeKind::FloatType) return *value;
    return std::nullopt;
  }

  PyObject* const name;
  const std::optional<c10::IValue> default_value;

 private:
  template <class T>
  std::optional<c10::IValue> to_list(PyObject* given,
                                     std::optional<T> (*to_number)(PyObject*)) const {
    const bool is_sequence =
        PyList_CheckExact(given) || PyTuple_CheckExact(given) || THPSize_Check(given);
    const Py_ssize_t length = is_sequence ? PySequence_Fast_GET_SIZE(given) : repeats_;
    if (!is_sequence && length == 0) return std::nullopt;
    c10::List<T> list;
    list.reserve(length);
    for (Py_ssize_t i = 0; i < length; ++i) {
      const auto number = to_number(is_sequence ? PySequence_Fast_GET_ITEM(given, i) : given);
      if (!number) return std::nullopt;
      list.push_back(*number);
    }
    return list;
  }

  // A caller nearly always passes the same constant again. The GIL guards the two members.
  std::optional<c10::IValue> to_string(PyObject* given) {
    if (given != last_text_.ptr()) {
      if (!PyUnicode_IS_ASCII(given)) return std::nullopt;
      last_string_ = py::cast<std::string>(given);
      last_text_ = py::reinterpret_borrow<py::object>(given);
    }
    return last_string_;
  }

  TypeKind kind_;
  bool is_optional_, is_list_;
  int repeats_;  // the N of `int[N]`, which one number may fill, or else 0
  py::object last_text_;
  c10::IValue last_string_;
};

class Shortcut {
 public:
  Shortcut(const std::string& name, py::object general)
      : op_(c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), "")),
        parameters_(op_.schema().arguments().begin(), op_.schema().arguments().end()),
        general_(std::move(general)) {}

  PyObject* call(PyObject* positional, PyObject* named) {
    c10::Stack stack;
    if (at::impl::torch_function_mode_enabled() || !fill(stack, positional, named)) {
      return PyObject_Call(general_.ptr(), positional, named);
    }
    {
      const py::gil_scoped_release unlocked;
      op_.callBoxed(stack);
    }
    if (stack.size() == 1) return THPVariable_Wrap(stack[0].toTensor());
    py::tuple results(stack.size());
    for (size_t i = 0; i < stack.size(); ++i) results[i] = stack[i].toTensor();
    return results.release().ptr();
  }

 private:
  bool fill(c10::Stack& stack, PyObject* positional, PyObject* named) {
    const size_t count = PyTuple_GET_SIZE(positional);
    Py_ssize_t names_left = named ? PyDict_GET_SIZE(named) : 0;
    stack.reserve(parameters_.size());
    for (Parameter& parameter : parameters_) {
      PyObject* given = nullptr;
      if (stack.size() < count) {
        given = PyTuple_GET_ITEM(positional, stack.size());
      } else if (names_left > 0 && (given = PyDict_GetItem(named, parameter.name))) {
        --names_left;
      }
      auto value = given ? parameter.convert(given) : parameter.default_value;
      if (!value) return false;
      stack.push_back(*std::move(value));
    }
    return count <= stack.size() && names_left == 0;
  }

  const c10::OperatorHandle op_;
  std::vector<Parameter> parameters_;
  const py::object general_;
};

PyObject* call_shortcut(PyObject* capsule, PyObject* positional, PyObject* named) {
  HANDLE_TH_ERRORS
  return static_cast<Shortcut*>(PyCapsule_GetPointer(capsule, nullptr))->call(positional, named);
  END_HANDLE_TH_ERRORS
}

// Like the operator, a shortcut lasts as long as the process.
py::object make_shortcut(const std::string& name, py::object general) {
  static PyMethodDef method{"shortcut", castPyCFunctionWithKeywords(call_shortcut),
                            METH_VARARGS | METH_KEYWORDS, nullptr};
  const py::capsule shortcut(new Shortcut(name, std::move(general)));
  return py::reinterpret_steal<py::object>(PyCFunction_New(&method, shortcut.ptr()));
}

std::vector<std::string> operators_that_return_tensors() {
  std::vector<std::string> names;
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (name.getNamespace() != "phi") continue;
    const auto& results = dispatcher.findSchemaOrThrow(name.name.c_str(), "").schema().returns();
    const auto is_tensor = [](const c10::Argument& result) {
      return result.type()->kind() == TypeKind::TensorType;
    };
    if (!results.empty() && std::all_of(results.begin(), results.end(), is_tensor)) {
      names.push_back(name.name);
    }
  }
  return names;
}

}  // namespace
}  // namespace torch_phi

PYBIND11_MODULE(_calls, module) {
  module.def("operators_that_return_tensors", torch_phi::operators_that_return_tensors);
  module.def("shortcut", torch_phi::make_shortcut,
             "A function that calls the operator `name`, which returns tensors, and leaves to "
             "`general` the calls that it does not know.");
}
