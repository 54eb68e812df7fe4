"""What a benchmark case is, and the inputs that cases share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_phi._check.recipes import linear_mode

Run = Callable[[], Any]
Function = Callable[..., Tensor]
Shape = tuple[int, ...]
OURS, STOCK = "torch_phi", "stock"


@dataclass
class Case:
    """`contenders` all compute the same from `inputs`. `extras` count only if there is no peer."""

    inputs: list[Tensor]
    contenders: dict[str, Run]
    tolerance: float = 1e-3  # on the mean error, relative to the mean magnitude
    extras: dict[str, Run] = field(default_factory=dict)


Table = dict[str, Callable[[], Case]]


def image(shape: Shape, dtype: torch.dtype = torch.float32, channels_last: bool = False) -> Tensor:
    pixels = (torch.rand(shape) * (255 if dtype == torch.uint8 else 1)).to(dtype)
    return pixels.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else pixels


def planar(*shape: int) -> Tensor:
    return image(shape)


def interleaved(*shape: int) -> Tensor:
    return image(shape, channels_last=True)


def photo(channels: int, height: int, width: int) -> Tensor:
    return image((1, channels, height, width), torch.uint8, channels_last=True)


def rotations(batch: int, rank: int) -> Tensor:
    """By up to half a radian."""
    angle = torch.linspace(0.5, -0.5, batch) if batch > 1 else torch.tensor([0.3])
    theta = torch.eye(rank, rank + 1).repeat(batch, 1, 1)
    theta[:, 0, 0] = theta[:, 1, 1] = angle.cos()
    theta[:, 0, 1], theta[:, 1, 0] = -angle.sin(), angle.sin()
    return theta


def smooth_flow(shape: Shape) -> Tensor:
    """A few pixels long."""
    batch, _, *size = shape
    coarse = 3 * torch.randn(batch, len(size), *(n // 32 + 2 for n in size))
    return F.interpolate(coarse, size, mode=linear_mode(len(size)))


def with_backward(forward: Function, inputs: list[Tensor], upstream: Tensor) -> Run:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    return lambda: torch.autograd.grad(forward(*leaves), leaves, upstream)[0]
