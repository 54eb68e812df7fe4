"""``torch.vmap`` rules. They fold the mapped axis into another, and call the operator once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from torch_phi._options import ConvOptions

Dims = tuple[int | None, ...]
Mapped = tuple[Tensor, int]
phi = torch.ops.phi


class Folding:
    """Turns tensors of shape [N, ...], mapped or not, into [maps * N, ...], and results back."""

    def __init__(self, info: Any, dims: Dims, *tensors: Tensor) -> None:
        self.maps: int = info.batch_size
        self.tensors = [
            tensor.unsqueeze(0) if dim is None else tensor.movedim(dim, 0)
            for tensor, dim in zip(tensors, dims, strict=False)
        ]
        self.batch: int = next((t.shape[1] for t in self.tensors if t.shape[1] != 1), 1)

    def whole(self, i: int) -> Tensor:
        tensor = self.tensors[i]
        return tensor.expand(self.maps, self.batch, *tensor.shape[2:]).flatten(0, 1)

    def broadcast(self, i: int) -> Tensor:
        """As `whole`, but a single item stays one, for the operator to broadcast."""
        tensor = self.tensors[i]
        return tensor[0] if tensor.shape[:2] == (1, 1) else self.whole(i)

    def unfold(self, result: Tensor, summed: bool = False) -> Mapped:
        """The gradient of an argument that was broadcast is `summed` over the batch."""
        result = result.unflatten(0, (self.maps, self.batch))
        return (result.sum(1, keepdim=True) if summed and self.batch != 1 else result), 0


def mapped_first(info: Any, tensor: Tensor, dim: int | None) -> Tensor:
    return tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


def one_map_at_a_time(op: Callable[..., Tensor], info: Any, dims: Dims, *arguments: Any) -> Mapped:
    def of_map(i: int) -> list[Any]:
        pairs = zip(arguments, dims, strict=True)
        return [each.select(dim, i) if isinstance(dim, int) else each for each, dim in pairs]

    return torch.stack([op(*of_map(i)) for i in range(info.batch_size)]), 0


@torch.library.register_vmap("phi::_sample")
def sample(info: Any, dims: Dims, input: Tensor, coords: Tensor, *rest: Any) -> Mapped:
    fold = Folding(info, dims, input, coords)
    return fold.unfold(phi._sample(fold.broadcast(0), fold.broadcast(1), *rest))


@torch.library.register_vmap("phi::_scatter")
def scatter(
    info: Any,
    dims: Dims,
    grad: Tensor,
    coords: Tensor,
    size: list[int],
    options: list[int],
    single_image: bool,
) -> Mapped:
    fold = Folding(info, dims, grad, coords)
    result = phi._scatter(fold.whole(0), fold.broadcast(1), size, options, False)
    return fold.unfold(result, summed=single_image)


@torch.library.register_vmap("phi::_coords_gradient")
def coords_gradient(
    info: Any, dims: Dims, grad: Tensor, input: Tensor, coords: Tensor, *rest: Any
) -> Mapped:
    fold = Folding(info, dims, grad, input, coords)
    result = phi._coords_gradient(fold.whole(0), fold.broadcast(1), fold.whole(2), *rest)
    return fold.unfold(result, summed=fold.tensors[2].shape[1] == 1)


@torch.library.register_vmap("phi::_conv_transpose")
def conv_transpose(
    info: Any, dims: Dims, input: Tensor, weight: Tensor, bias: Tensor | None, options: list[int]
) -> Mapped:
    if dims[1] is None and dims[2] is None:
        return item_by_item(phi._conv_transpose)(info, dims, input, weight, bias, options)

    # Each map has filters of its own, and so becomes further groups.
    mapped = partial(mapped_first, info)
    rule = ConvOptions(*options)
    out = phi._conv_transpose(
        mapped(input, dims[0]).transpose(0, 1).flatten(1, 2),
        mapped(weight, dims[1]).flatten(0, 1),
        None if bias is None else mapped(bias, dims[2]).flatten(),
        list(rule._replace(groups=rule.groups * info.batch_size)),
    )
    return out.unflatten(1, (info.batch_size, -1)), 1


@torch.library.register_vmap("phi::_attention")
def attention(info: Any, dims: Dims, *arguments: Any) -> Mapped:
    if dims[3] is not None:
        return one_map_at_a_time(phi._attention, info, dims, *arguments)
    fold = Folding(info, dims, *arguments[:3])
    return fold.unfold(phi._attention(*map(fold.whole, range(3)), *arguments[3:]))


@torch.library.register_vmap("phi::_deform_conv")
def deform_conv(info: Any, dims: Dims, *arguments: Any) -> Mapped:
    input, offset, weight, mask, bias, geometry = arguments
    if dims[2] is not None or dims[4] is not None:
        return one_map_at_a_time(phi._deform_conv, info, dims, *arguments)
    batch = mapped_first(info, input, dims[0]).shape[1]
    input, offset, mask = (
        None if tensor is None else mapped_first(info, tensor, dim).flatten(0, 1)
        for tensor, dim in ((input, dims[0]), (offset, dims[1]), (mask, dims[3]))
    )
    out = phi._deform_conv(input, offset, weight, mask, bias, geometry)
    return out.unflatten(0, (info.batch_size, batch)), 0


def as_further_channels(op: Callable[..., Tensor]) -> Callable[..., Mapped]:
    """The rule for an operator of a tensor and boxes that treats each channel alone."""

    def rule(info: Any, dims: Dims, tensor: Tensor, *rest: Any) -> Mapped:
        if dims[0] is None or dims[1] is not None:
            return one_map_at_a_time(op, info, dims, tensor, *rest)
        maps = tensor.movedim(dims[0], 1)
        return op(maps.flatten(1, 2), *rest).unflatten(1, maps.shape[1:3]), 1

    return rule


def item_by_item(op: Callable[..., Tensor]) -> Callable[..., Mapped]:
    """The rule for an operator of one tensor that treats each batch item alone."""

    def rule(info: Any, dims: Dims, tensor: Tensor, *rest: Any) -> Mapped:
        fold = Folding(info, dims, tensor)
        return fold.unfold(op(fold.whole(0), *rest))

    return rule


for name in ("_affine_grid", "_theta_gradient", "_resize", "_resize_argmax", "_spline_filter"):
    torch.library.register_vmap(f"phi::{name}", item_by_item(getattr(phi, name)))
for name in ("_roi_align", "_roi_align_backward"):
    torch.library.register_vmap(f"phi::{name}", as_further_channels(getattr(phi, name)))
