"""What ``fuse`` can prove about a module's data flow, from torch.fx traces of it."""

import copy
import inspect
import itertools
import re
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import fx, nn
from torch.utils._pytree import tree_leaves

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


def source_of(module: nn.Module) -> str:
    """The source of a module's methods, apart from its constructor's and torch's own."""
    classes = [c for c in type(module).__mro__ if not c.__module__.startswith("torch.nn")]
    methods = [m for c in classes for name, m in vars(c).items() if name != "__init__"]
    sources = []
    for method in filter(inspect.isfunction, methods):
        try:
            sources.append(inspect.getsource(method))
        except OSError:  # typed at a prompt
            continue
    return "\n".join(sources)


def reaches_into(source: str, child: str) -> bool:
    """Whether the source does anything with the attribute `child` other than call it."""
    return re.search(rf"\.{re.escape(child)}\b(?!\()", source) is not None


class Tracer(fx.Tracer):
    def __init__(self, is_leaf: Callable[[nn.Module], bool]) -> None:
        super().__init__()
        self.is_leaf = is_leaf

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return (
            self.is_leaf(module) or not can_follow(module) or super().is_leaf_module(module, name)
        )


def can_follow(module: nn.Module) -> bool:
    """A trace would run hooks on its stand-ins for tensors, and get tests of their type wrong."""
    return not has_hooks(module) and not re.search(r"isinstance\(|is_tensor\(", source_of(module))


def attributes(module: nn.Module) -> list[object]:
    return tree_leaves([vars(each) for each in module.modules()])


def trace(module: nn.Module, is_leaf: Callable[[nn.Module], bool]) -> list[fx.Graph]:
    """A graph for each way to leave out optional arguments, or none if they would miss something.

    Graphs miss branches on data, and anything that `forward` stores on a module.
    """
    parameters = inspect.signature(module.forward).parameters.values()
    defaults = [(p.name, p.default) for p in parameters if p.default is not p.empty]
    if len(defaults) > MOST_OPTIONAL_ARGUMENTS or not can_follow(module):
        return []
    shared = {id(t): t for t in itertools.chain(module.parameters(), module.buffers())}
    graphs = []
    for count in range(len(defaults) + 1):
        for left_out in itertools.combinations(defaults, count):
            subject = copy.deepcopy(module, dict(shared))
            before = attributes(subject)
            try:
                graphs.append(Tracer(is_leaf).trace(subject, dict(left_out)))
            except Exception:  # the model's own code runs here, and may raise anything
                return []
            if list(map(id, before)) != list(map(id, attributes(subject))):
                return []
    return graphs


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
