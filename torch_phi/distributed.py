"""Importing this registers DTensor's sharding rules for the operators.

A tensor that is sharded by batch, or by channel where channels are independent, stays sharded
with no communication.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

phi = torch.ops.phi
WHOLE, BATCH, CHANNELS, SUMMED = Replicate(), Shard(0), Shard(1), Partial()
Rules = list[tuple[list[Any], list[Any]]]  # the placements of the results, and of the tensors


def of_tensors(arguments: tuple[Any, ...], given: list[Any]) -> list[Any]:
    """A placement for each argument: None unless it is a tensor, and whole unless it is given."""
    pairs = zip(arguments, [*given, *[WHOLE] * len(arguments)], strict=False)
    return [place if hasattr(argument, "placements") else None for argument, place in pairs]


def sharding(op: Any) -> Callable[[Callable[..., Rules]], None]:
    def register(rules: Callable[..., Rules]) -> None:
        def with_defaults(*args: Any) -> Rules:
            choices = [([WHOLE] * len(op._schema.returns), []), *rules(*args)]
            return [(out, of_tensors(args, given)) for out, given in choices]

        register_sharding(op)(with_defaults)
        # DTensor caches shapes by the arguments from the first int on, and would miss our lists.
        DTensor._op_dispatcher.sharding_propagator.op_to_schema_info[op].static_argnum = 1

    return register


def by_batch(tensor: Any, broadcast: Any = WHOLE) -> Any:
    return broadcast if tensor.shape[0] == 1 else BATCH


def unless_single(tensor: Any, rule: tuple[list[Any], list[Any]]) -> Rules:
    return [] if tensor.shape[0] == 1 else [rule]


@sharding(phi._sample.default)
def sample(input: Any, coords: Any, size: Any, options: Any, fill: Any, fills: Any = None) -> Rules:
    larger = coords if input.shape[0] == 1 else input
    batch = unless_single(larger, ([BATCH], [by_batch(input), by_batch(coords)]))
    return batch if fills else [*batch, ([CHANNELS], [CHANNELS, WHOLE])]


@sharding(phi._scatter.default)
def scatter(grad: Any, coords: Any, size: Any, options: Any, single_image: bool) -> Rules:
    batch = unless_single(grad, ([SUMMED if single_image else BATCH], [BATCH, by_batch(coords)]))
    return [*batch, ([CHANNELS], [CHANNELS, WHOLE])]


@sharding(phi._coords_gradient.default)
def coords_gradient(grad: Any, input: Any, coords: Any, *_: Any) -> Rules:
    tensors = [BATCH, by_batch(input), by_batch(coords)]
    batch = unless_single(grad, ([by_batch(coords, SUMMED)], tensors))
    return [*batch, ([SUMMED], [CHANNELS, CHANNELS, WHOLE])]


@sharding(phi._sample_backward.default)
def sample_backward(grad: Any, input: Any, coords: Any, *_: Any) -> Rules:
    results = [by_batch(input, SUMMED), by_batch(coords, SUMMED)]
    batch = unless_single(grad, (results, [BATCH, by_batch(input), by_batch(coords)]))
    return [*batch, ([CHANNELS, SUMMED], [CHANNELS, CHANNELS, WHOLE])]


def item_by_item(*_: Any) -> Rules:
    return [([BATCH], [BATCH])]


def plane_by_plane(*_: Any) -> Rules:
    return [([BATCH], [BATCH]), ([CHANNELS], [CHANNELS])]


for operator in (phi._affine_grid, phi._theta_gradient, phi._resize_argmax):
    sharding(operator.default)(item_by_item)
for operator in (phi._resize, phi._spline_filter):
    sharding(operator.default)(plane_by_plane)


def if_wanted(places: list[Any], wanted: list[bool]) -> list[Any]:
    """A gradient that is not wanted is empty."""
    return [place if is_wanted else WHOLE for place, is_wanted in zip(places, wanted, strict=True)]


@sharding(phi._attention.default)
def attention(*_: Any) -> Rules:
    return [([BATCH], [BATCH] * 3)]


@sharding(phi._attention_backward.default)
def attention_backward(*arguments: Any) -> Rules:
    return [(if_wanted([BATCH] * 3, arguments[-1]), [BATCH] * 4)]


@sharding(phi._roi_align.default)
def roi_align(*_: Any) -> Rules:
    return [([BATCH], [WHOLE, BATCH]), ([CHANNELS], [CHANNELS, WHOLE])]


@sharding(phi._roi_align_backward.default)
def roi_align_backward(*_: Any) -> Rules:
    return [([SUMMED], [BATCH, BATCH]), ([CHANNELS], [CHANNELS, WHOLE])]


@sharding(phi._deform_conv.default)
def deform_conv(*_: Any) -> Rules:
    return [([BATCH], [BATCH, BATCH, WHOLE, BATCH])]


@sharding(phi._deform_conv_backward.default)
def deform_conv_backward(*arguments: Any) -> Rules:
    results = if_wanted([BATCH, BATCH, SUMMED, BATCH], arguments[-1])
    return [(results, [BATCH, BATCH, BATCH, WHOLE, BATCH])]


@sharding(phi._conv_transpose.default)
def conv_transpose(*_: Any) -> Rules:
    return [([BATCH], [BATCH, WHOLE, WHOLE])]


@sharding(phi._conv_transpose_measured.default)
def conv_transpose_measured(*_: Any) -> Rules:
    return [([BATCH, Partial("max")], [BATCH, WHOLE, WHOLE])]
