"""Rewrites of an exact graph, for ``fuse(program)`` and ``torch.compile(backend="torch_phi")``.

Each keeps the last node of what it replaces, so the names of a graph's outputs stay.
"""

import copy
import operator
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import Graph, GraphModule, Node

from torch_phi._interpolate import interpolate_argmax_as_stock, interpolate_as_stock
from torch_phi._stock_calls import CONVOLUTIONS, example, translate

aten, phi = torch.ops.aten, torch.ops.phi
ACTIVATIONS = {
    spelling: name
    for name in ("relu", "tanh", "sigmoid")
    for method in (name, f"{name}_")
    for spelling in (
        method,
        getattr(torch, method),
        getattr(aten, method).default,
        getattr(F, name),
    )
}
ARGMAXES = ("argmax", torch.argmax, aten.argmax.default)
# Each way to resize, and its form that goes on to an argmax.
RESIZERS: dict[Any, Any] = {
    interpolate_as_stock: interpolate_argmax_as_stock,
    phi._interpolate_as_stock.default: phi._interpolate_argmax_as_stock.default,
}


def fuse_program(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    fused = copy.deepcopy(program)
    # A copied graph renames nodes such as `input`, while its signature goes on using the old names.
    for node, original in zip(fused.graph.nodes, program.graph.nodes, strict=True):
        node.name = original.name
    # What a preserved submodule takes and gives must stay, so each gets a reader meanwhile.
    signatures = [
        entry.signature for entry in fused.module_call_graph if entry.fqn and entry.signature
    ]
    names = {spec.name for each in signatures for spec in (*each.inputs, *each.outputs)}
    with fused.graph.inserting_before(fused.graph.output_node()):
        reader = fused.graph.call_function(
            list, ([n for n in fused.graph.nodes if n.name in names],)
        )
    rewrite(fused.graph_module)
    fused.graph.erase_node(reader)
    fused.graph_module.recompile()
    return fused


def compile_backend(
    module: GraphModule,
    example_inputs: list[Any],
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """Our rewrites and then Inductor, which gets ``torch.compile``'s `mode` and `options`."""
    from torch import _inductor

    rewrite(module)
    settings = {**(_inductor.list_mode_options(mode) if mode else {}), **(options or {})}
    return _inductor.compile(module, example_inputs, settings)


def rewrite(root: GraphModule) -> None:
    for module in root.modules():  # branches, checkpoints and autocast regions are graphs too
        if isinstance(module, GraphModule):
            use_our_operators(module.graph)
            for node in calls_of(phi.affine_grid.default, module.graph):
                merge_into_warps(node)
            for resizer in RESIZERS:
                for node in calls_of(resizer, module.graph):
                    merge_into_argmax(node)
            for rank, operator_of_rank in enumerate(CONVOLUTIONS, 1):
                for node in calls_of(operator_of_rank, module.graph):
                    merge_layer(node, rank)
            module.recompile()


def calls_of(target: Any, graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.target is target]


def retarget(node: Node, target: Any, arguments: tuple[Any, ...]) -> None:
    node.op, node.target, node.args, node.kwargs = "call_function", target, arguments, {}


def insert_before(node: Node, target: Any, arguments: tuple[Any, ...], like: Node) -> Node:
    """A new call, whose result has the shape and type of `like`'s."""
    with node.graph.inserting_before(node):
        new = node.graph.call_function(target, arguments)
    new.meta = {
        **node.meta,
        **{k: like.meta[k] for k in ("val", "example_value") if k in like.meta},
    }
    return new


def use_our_operators(graph: Graph) -> None:
    for node in graph.nodes:
        if node.op == "call_function" and (ours := translate(node.target, node.args, node.kwargs)):
            retarget(node, *ours)


def merge_into_warps(grid: Node) -> None:
    """Turns the samplers of an affine grid into warps, if nothing else reads or changes it."""
    theta: Any
    size: Any
    theta, size, aligned = grid.args[:3]
    samplers: list[Any] = list(grid.users)

    def is_warp(sampler: Any) -> bool:
        if sampler.target is not phi._grid_sampler_as_stock.default:
            return False
        image, _, _, _, align_corners = sampler.args[:5]
        return image is not grid and align_corners == aligned and example(image).is_floating_point()

    if len(grid.args) != 3 or not samplers or not all(map(is_warp, samplers)):
        return
    # The warp reads theta later than the grid did, and by then it may have been changed in place.
    snapshot = insert_before(grid, aten.clone.default, (theta,), like=theta)
    spatial: Any
    if isinstance(size, Node):
        with grid.graph.inserting_before(grid):
            spatial = grid.graph.call_function(operator.getitem, (size, slice(2, None)))
    else:
        spatial = list(size[2:])
    for sampler in samplers:
        image, _, mode, padding_mode = sampler.args[:4]
        dtype = example(sampler).dtype
        if example(image).dtype != dtype:  # autocast widens it for torch's sampler
            image = insert_before(sampler, aten.to.dtype, (image, dtype), like=image)
        arguments = (image, snapshot, spatial, mode, padding_mode, aligned)
        warp = insert_before(sampler, phi.affine_warp.default, arguments, like=sampler)
        retarget(sampler, aten.contiguous.default, (warp,))
    grid.graph.erase_node(grid)


def merge_into_argmax(resize: Node) -> None:
    """Makes one call of a linear resize and an argmax over its channels, if only that reads it."""

    def bind_argmax(input: Any, dim: Any = None, keepdim: Any = False, **unknown: Any) -> Any:
        return None if unknown else dim, keepdim

    follower = only_follower(resize)
    if follower is None or follower.target not in ARGMAXES:
        return
    dim, keepdim = bind_argmax(*follower.args, **follower.kwargs)
    _, _, _, mode, *_ = resize.args
    is_linear = mode in ("linear", "bilinear", "trilinear")
    if not is_linear or dim not in (1, 1 - example(resize).dim()) or not isinstance(keepdim, bool):
        return
    merged = RESIZERS[resize.target]
    if keepdim:
        labels = insert_before(follower, merged, resize.args, like=follower)
        for key in labels.meta.keys() & {"val", "example_value"}:
            labels.meta[key] = labels.meta[key].squeeze(1)
        retarget(follower, aten.unsqueeze.default, (labels, 1))
    else:
        retarget(follower, merged, resize.args)
    resize.graph.erase_node(resize)


def merge_layer(convolution: Node, rank: int) -> None:
    """Makes one call of a transposed convolution, and the batch norm and activation after it."""
    chain = [convolution]
    norm: tuple[Any, ...] = ()
    follower = only_follower(convolution)
    if follower and (found := norm_arguments(follower, rank)):
        # The form that decomposition leaves returns a tuple.
        result = only_follower(follower) if isinstance(example(follower), tuple) else follower
        if result is follower:
            chain, norm = [convolution, follower], found
        elif result and result.target is operator.getitem and result.args[1] == 0:
            chain, norm = [convolution, follower, result], found

    follower = only_follower(chain[-1])
    activation = ACTIVATIONS.get(follower.target) if follower else None
    if follower and activation and "out" not in follower.kwargs:
        chain.append(follower)
    else:
        activation = None
    has_torchs_arguments = len(convolution.args) == 8  # and no activation of its own
    if len(chain) > 1 and has_torchs_arguments:
        arguments = (*convolution.args, activation, *norm)
        retarget(chain[-1], phi._conv_transpose_merged.default, arguments)
        for node in reversed(chain[:-1]):
            node.graph.erase_node(node)


def only_follower(node: Node) -> Node | None:
    """The one reader of `node`'s result, if nothing between them can change a tensor or a mode."""
    if len(node.users) != 1:
        return None
    (user,), between = node.users, node.next
    while between is not user:
        if not changes_nothing(between):
            return None
        between = between.next
    return user if user.args and user.args[0] is node else None


def changes_nothing(node: Node) -> bool:
    if node.op in ("placeholder", "get_attr") or node.target is operator.getitem:
        return True
    schema = getattr(node.target, "_schema", None)
    return schema is not None and not schema.is_mutable and "norm" not in schema.name


def norm_arguments(node: Node, rank: int) -> tuple[Any, ...] | None:
    """The mean, variance, gain, shift and eps, if this is a batch norm in evaluation mode."""

    def functional(
        input: Any,
        running_mean: Any,
        running_var: Any,
        weight: Any = None,
        bias: Any = None,
        training: Any = False,
        momentum: Any = 0.1,
        eps: Any = 1e-5,
    ) -> tuple[Any, ...] | None:
        is_fixed = training is False and running_mean is not None and running_var is not None
        is_plain = example(input).dim() == rank + 2 and isinstance(eps, float)
        return (running_mean, running_var, weight, bias, eps) if is_fixed and is_plain else None

    if node.target is F.batch_norm:
        return functional(*node.args, **node.kwargs)
    if node.target is aten.batch_norm.default:
        input, gain, shift, mean, variance, training, momentum, eps, _ = node.args
        return functional(input, mean, variance, gain, shift, training, momentum, eps)
    if node.target is aten._native_batch_norm_legit_no_training.default:
        input, gain, shift, mean, variance, momentum, eps = node.args
        return functional(input, mean, variance, gain, shift, False, momentum, eps)
    return None
