"""``torch.vmap`` rules. Each folds the mapped axis into the batch, and calls the operator once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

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

    def unfold(self, result: Tensor, batch: int | None = None) -> Mapped:
        """`batch` is that of the argument whose gradient `result` is."""
        result = result.unflatten(0, (self.maps, self.batch))
        return (result.sum(1, keepdim=True) if batch == 1 != self.batch else result), 0


@torch.library.register_vmap("phi::_sample")
def sample(info: Any, dims: Dims, input: Tensor, coords: Tensor, *rest: Any) -> Mapped:
    fold = Folding(info, dims, input, coords)
    return fold.unfold(phi._sample(fold.broadcast(0), fold.broadcast(1), *rest))


@torch.library.register_vmap("phi::_scatter")
def scatter(
    info: Any, dims: Dims, grad: Tensor, coords: Tensor, shape: list[int], options: list[int]
) -> Mapped:
    fold = Folding(info, dims, grad, coords)
    folded_shape = [fold.maps * fold.batch, *shape[1:]]
    result = phi._scatter(fold.whole(0), fold.broadcast(1), folded_shape, options)
    return fold.unfold(result, shape[0])


@torch.library.register_vmap("phi::_coords_gradient")
def coords_gradient(
    info: Any, dims: Dims, grad: Tensor, input: Tensor, coords: Tensor, *rest: Any
) -> Mapped:
    fold = Folding(info, dims, grad, input, coords)
    result = phi._coords_gradient(fold.whole(0), fold.broadcast(1), fold.whole(2), *rest)
    return fold.unfold(result, fold.tensors[2].shape[1])


def item_by_item(op: Callable[..., Tensor]) -> Callable[..., Mapped]:
    """The rule for an operator of one tensor that treats each batch item alone."""

    def rule(info: Any, dims: Dims, tensor: Tensor, *rest: Any) -> Mapped:
        fold = Folding(info, dims, tensor)
        return fold.unfold(op(fold.whole(0), *rest))

    return rule


for name in ("_affine_grid", "_theta_gradient", "_resize"):
    torch.library.register_vmap(f"phi::{name}", item_by_item(getattr(phi, name)))
