"""What ``fuse`` can prove about a module's data flow, from torch.fx traces of it."""

import copy
import inspect
import itertools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import fx, nn
from torch.utils._pytree import tree_leaves

from torch_phi._fuse import source

ACTIVATION_MODULES = {nn.ReLU: "relu", nn.Tanh: "tanh", nn.Sigmoid: "sigmoid"}
ACTIVATION_CALLS = {
    target: name
    for name in ACTIVATION_MODULES.values()
    for spelling in (name, f"{name}_")
    for target in (spelling, getattr(torch, spelling), getattr(F, name))
}
MOST_OPTIONAL_ARGUMENTS = 4


def has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


class Tracer(fx.Tracer):
    def __init__(self, is_leaf: Callable[[nn.Module], bool], method: str) -> None:
        super().__init__()
        self.traced_func_name = method
        self.is_leaf = is_leaf

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return (
            self.is_leaf(module) or not can_follow(module) or super().is_leaf_module(module, name)
        )


def can_follow(module: nn.Module) -> bool:
    """Whether a caller's trace of `module` shows all that it can do.

    Hooks would run on stand-ins for tensors, and the rest is for `trace` to try case by case.
    """
    simple = len(source.entry_points(module)) == 1 and not source.identity_tests(module)
    return simple and not has_hooks(module) and not source.tests_types(module)


def attributes(module: nn.Module) -> list[object]:
    return tree_leaves([vars(each) for each in module.modules()])


def trace(module: nn.Module, is_leaf: Callable[[nn.Module], bool]) -> list[fx.Graph]:
    """A graph for each public method, and each way to leave out its optional arguments.

    There are none if they would miss something: a branch on data or on a type, or a tensor that
    is stored on a module.
    """
    tested = source.identity_tests(module)
    if has_hooks(module) or source.tests_types(module):
        return []
    graphs = []
    for method in source.entry_points(module):
        parameters = inspect.signature(getattr(module, method)).parameters
        if not all(name in parameters and to_none for name, to_none in tested):
            return []
        optional = [(p.name, p.default) for p in parameters.values() if p.default is not p.empty]
        optional += [(name, None) for name, _ in tested if (name, None) not in optional]
        if len(optional) > MOST_OPTIONAL_ARGUMENTS:
            return []
        for count in range(len(optional) + 1):
            for left_out in itertools.combinations(optional, count):
                graph = trace_call(module, Tracer(is_leaf, method), dict(left_out))
                if graph is None:
                    return []
                graphs.append(graph)
    return graphs


def trace_call(module: nn.Module, tracer: Tracer, constants: dict[str, object]) -> fx.Graph | None:
    shared = {id(t): t for t in itertools.chain(module.parameters(), module.buffers())}
    subject = copy.deepcopy(module, shared)
    before = attributes(subject)
    try:
        graph = tracer.trace(subject, constants)
    except Exception:  # the model's own code runs here, and may raise anything
        return None
    return graph if list(map(id, before)) == list(map(id, attributes(subject))) else None


def sole_user(node: fx.Node) -> fx.Node | None:
    """The only node that reads `node`, if it reads nothing else."""
    user = next(iter(node.users)) if len(node.users) == 1 else None
    return user if user is not None and user.all_input_nodes == [node] else None


def module_called(node: fx.Node | None, root: nn.Module) -> nn.Module | None:
    """The module that a node calls, unless hooks watch it."""
    if node is None or node.op != "call_module":
        return None
    module = root.get_submodule(str(node.target))
    return None if has_hooks(module) else module


def activation_of(node: fx.Node | None, root: nn.Module) -> str | None:
    if node is not None and node.op in ("call_function", "call_method"):
        return ACTIVATION_CALLS.get(node.target)
    return ACTIVATION_MODULES.get(type(module_called(node, root)))  # type: ignore[arg-type]


def caller_of(node: fx.Node) -> str:
    """The path of the module whose `forward` makes the call of a module."""
    stack = [path for path, _ in node.meta["nn_module_stack"].values()]
    return stack[-2] if len(stack) > 1 else ""
