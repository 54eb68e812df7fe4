"""``fuse``: folds what follows each transposed convolution into it."""

import copy
from collections import defaultdict
from typing import Any, TypeVar

import torch
from torch import fx, nn

from torch_phi._conv_modules import ConvTranspose2d, ConvTranspose2dInt16
from torch_phi._fuse import dataflow as flow
from torch_phi._fuse import source

Model = TypeVar("Model", bound=nn.Module)
Calls = dict[nn.Module, list[fx.Node]]


def fuse(model: Model, int16: bool = False) -> Model:
    """An inference copy of ``model``, in which each ``ConvTranspose2d`` is one operator together
    with the batch norm and the activation after it.

    Layers are merged only where the data flow shows that nothing else reads what lies between
    them. With ``int16``, filters are quantized. The copy keeps the model's class and names.
    """
    training = [name or "the model" for name, each in model.named_modules() if each.training]
    if training:
        raise ValueError(
            f"fuse is for inference, but {training[0]} is in training mode: call .eval()"
        )
    holder = nn.Sequential(copy.deepcopy(model))  # so that the model itself can be replaced
    for layer in [each for each in holder.modules() if is_plain(each, nn.ConvTranspose2d)]:
        replace(holder, layer, converted(layer))
    fuse_within(holder[0], holder, callers=[])
    if int16:
        for layer in [each for each in holder.modules() if is_plain(each, ConvTranspose2d)]:
            replace(holder, layer, ConvTranspose2dInt16(layer))  # type: ignore[arg-type]
    return holder[0].eval()  # type: ignore[return-value]


def is_plain(module: nn.Module | None, kind: type[nn.Module]) -> bool:
    """Subclasses, parametrizations and hooks may all change what a layer does."""
    return module is not None and type(module) is kind and not flow.has_hooks(module)


def is_ours(module: nn.Module) -> bool:
    return type(module).__module__.startswith("torch_phi.")


def replace(root: nn.Module, old: nn.Module, new: nn.Module) -> None:
    for parent in list(root.modules()):
        for name, child in parent._modules.items():
            if child is old:
                parent._modules[name] = new


def converted(layer: Any) -> ConvTranspose2d:
    names = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "output_padding")
    sizes = [getattr(layer, name) for name in names]
    ours = ConvTranspose2d(*sizes, groups=layer.groups, dilation=layer.dilation, device="meta")  # type: ignore[misc]
    ours.weight, ours.bias = layer.weight, layer.bias
    return ours.eval()


def fuse_within(scope: nn.Module, whole: nn.Module, callers: list[nn.Module]) -> None:
    """Fuses what a call of `scope` runs. Where that cannot be traced, tries its children.

    `callers` are the modules above it that could not be traced.
    """
    if is_ours(scope) or not any(isinstance(each, ConvTranspose2d) for each in scope.modules()):
        return
    graphs = flow.trace(scope, is_ours)
    if not graphs:
        fuse_children(scope, whole, [*callers, scope], opened=False)
        return
    calls, touched = calls_in(graphs, scope, whole)
    for module, nodes in calls.items():
        if is_plain(module, ConvTranspose2d) and module.activation is None:
            fuse_layer(module, nodes, calls, scope)
        elif touched.isdisjoint(each for each in module.modules() if each is not module):
            fuse_within(module, whole, callers)


def fuse_children(
    parent: nn.Module, whole: nn.Module, callers: list[nn.Module], opened: bool
) -> None:
    """A child that its callers take apart, rather than call, is no unit that can be fused.

    Once a container is `opened`, the containers in it may be taken apart under any name.
    """
    for name, child in parent.named_children():
        is_container = isinstance(child, (nn.Sequential, nn.ModuleList, nn.ModuleDict))
        if (opened and is_container) or any(source.reaches_into(each, name) for each in callers):
            fuse_children(child, whole, callers, opened=True)
        else:
            fuse_within(child, whole, callers)


def calls_in(
    graphs: list[fx.Graph], scope: nn.Module, whole: nn.Module
) -> tuple[Calls, set[nn.Module]]:
    """The calls of each module that is used in no other way, and all modules that are used."""
    calls: Calls = defaultdict(list)
    read = set()
    for node in (node for graph in graphs for node in graph.nodes):
        if node.op == "call_module":
            calls[scope.get_submodule(node.target)].append(node)
        elif node.op == "get_attr":
            read.add(scope.get_submodule(node.target.rpartition(".")[0]))
    inside = set(scope.modules())
    shared = {c for m in whole.modules() if m not in inside for c in m.children()}
    shared |= {each for module in calls for each in module.modules() if each is not module}
    alone = {module: nodes for module, nodes in calls.items() if module not in read | shared}
    return alone, read | set(calls)


def fuse_layer(layer: Any, nodes: list[fx.Node], calls: Calls, scope: nn.Module) -> None:
    def only_follower() -> nn.Module | None:
        """The module that every result goes to, if it gets nothing else."""
        users = [flow.sole_user(node) for node in ends]
        module = flow.module_called(users[0], scope)
        return module if module and set(calls.get(module, ())) == set(users) else None

    ends = nodes
    norm: Any = only_follower()
    if is_plain(norm, nn.BatchNorm2d) and norm.running_var is not None:
        fold_batch_norm(layer, norm)
        replace(scope, norm, nn.Identity())
        ends = calls[norm]

    activations = {flow.activation_of(flow.sole_user(node), scope) for node in ends}
    if len(activations) > 1 or None in activations:
        return
    callers = {flow.caller_of(node) for node in nodes}
    if follower := only_follower():
        replace(scope, follower, nn.Identity())
        layer.activation = activations.pop()
    elif len(callers) == 1:
        caller = scope.get_submodule(callers.pop())
        paths = {path for path, each in caller.named_modules() if each is layer}
        if skip_activations(caller, paths):
            layer.activation = activations.pop()


@torch.no_grad()
def fold_batch_norm(layer: ConvTranspose2d, norm: Any) -> None:
    gain = (norm.running_var.double() + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
    shift = norm.bias if norm.affine and norm.bias is not None else 0
    bias = ((0 if layer.bias is None else layer.bias) - norm.running_mean.double()) * gain + shift
    grouped = layer.weight.unflatten(0, (layer.groups, -1))
    weight = (grouped * gain.view(layer.groups, 1, -1, 1, 1)).flatten(0, 1)
    layer.weight = nn.Parameter(torch.empty_like(layer.weight).copy_(weight), requires_grad=False)
    layer.bias = nn.Parameter(bias.to(layer.weight.dtype), requires_grad=False)


def skip_activations(module: nn.Module, paths: set[str]) -> bool:
    """Gives `module` a `forward` without the activation after the layers at `paths`, if it can.

    That is for a function, or for a module with other uses, which `Identity` cannot replace.
    """
    derived = type(module)
    base = getattr(derived, "_unfused_class", derived)
    paths = paths | getattr(derived, "_fused_paths", set())
    module.__class__ = base
    graphs = flow.trace(module, lambda _: True) if source.is_straight_line(module) else []
    module.__class__ = derived
    if len(graphs) != 1:
        return False
    graph = graphs[0]
    for node in [node for node in graph.nodes if node.op == "call_module" and node.target in paths]:
        if isinstance(flow.module_called(flow.sole_user(node), module), nn.Identity):
            node = flow.sole_user(node)
        user = flow.sole_user(node)
        if user is None or not flow.activation_of(user, module):
            return False
        user.replace_all_uses_with(node)
        graph.erase_node(user)
    members = {
        "forward": type(fx.GraphModule(module, graph)).forward,
        "__module__": base.__module__,
        "__reduce_ex__": lambda self, _: (restored, (base, paths, vars(self))),
        "_unfused_class": base,
        "_fused_paths": paths,
    }
    module.__class__ = type(base.__name__, (base,), members)
    return True


def restored(base: type[nn.Module], paths: set[str], state: dict[str, Any]) -> nn.Module:
    """Copies or unpickles a module from `skip_activations`, whose class has no name to go by."""
    module = base.__new__(base)
    module.__setstate__(state)
    if not skip_activations(module, paths):
        raise RuntimeError(f"{base.__name__}.forward has changed since it was fused: fuse it again")
    return module
