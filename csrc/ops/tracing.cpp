// torch.jit.trace for the operators that take sizes. torch's own recording of custom operators
// fails on sizes that come from a traced shape, and could only store them as constants.
#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/frontend/tracer.h>
#include <torch/csrc/jit/ir/ir.h>
#include <torch/library.h>

namespace torch_phi {
namespace {

namespace tracer = torch::jit::tracer;

// Left by _trace_size for the call that follows it.
thread_local std::vector<at::Tensor> noted_size;

void trace_size(std::vector<at::Tensor> lengths) {
  noted_size = std::move(lengths);
}

torch::jit::Value* value_of(const c10::IValue& argument, bool is_size,
                            const std::vector<at::Tensor>& lengths, torch::jit::Graph& graph) {
  if (argument.isTensor()) return tracer::getValueTrace(argument);
  if (!is_size || argument.isNone()) return graph.insertConstant(argument);
  std::vector<torch::jit::Value*> entries;
  for (const c10::SymInt& length : argument.toSymIntVector()) {
    const size_t i = entries.size();
    entries.push_back(i < lengths.size()
                          ? graph.insert(c10::aten::Int, {tracer::getValueTrace(lengths[i])})
                          : graph.insertConstant(length.expect_int()));
  }
  return graph.insertNode(graph.createList(c10::IntType::get(), entries))->output();
}

void record(const c10::OperatorHandle& op, c10::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const auto state = tracer::getTracingState();
  const std::vector<at::Tensor> lengths = std::exchange(noted_size, {});
  torch::jit::Node* node = state->createNode(c10::Symbol::fromQualString(schema.name()), 0);
  tracer::recordSourceLocation(node);
  const auto arguments = torch::jit::last(*stack, schema.arguments().size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = schema.arguments()[i].name();
    const bool is_size = name == "size" || name == "shape" || name == "level_sizes";
    node->addInput(value_of(arguments[i], is_size, lengths, *state->graph));
  }
  state->insertNode(node);
  {
    const auto resume = c10::make_scope_exit([&] { tracer::setTracingState(state); });
    tracer::setTracingState(nullptr);
    op.callBoxed(stack);
  }
  for (const c10::IValue& result : torch::jit::last(*stack, schema.returns().size())) {
    tracer::addOutput(node, result.toTensor());
  }
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(phi, library) {
  library.def("_trace_size(Tensor[] lengths) -> ()", trace_size);
}

TORCH_LIBRARY_IMPL(phi, Tracer, library) {
  library.impl("_trace_size", trace_size);
  for (const char* name :
       {"affine_grid", "affine_warp", "perspective_warp", "interpolate", "_interpolate_as_stock",
        "resize_argmax", "deformable_attention", "reshape", "reshape_with_xshape"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<record>());
  }
}

}  // namespace torch_phi
