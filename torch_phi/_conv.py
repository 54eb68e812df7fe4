"""``functional``'s transposed convolutions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

from torch_phi._eager import call
from torch_phi._torchscript import BroadcastingList1, BroadcastingList2, BroadcastingList3


def for_each_axis(value: int | Sequence[int], rank: int) -> list[int]:
    values = list(value) if isinstance(value, Sequence) else [value]
    return values * rank if len(values) == 1 else values


def named_padding(
    name: str, kernel_size: Sequence[int], stride: Any, dilation: Any, output_padding: Any
) -> tuple[list[int], Any]:
    """The padding on both sides of each axis, and the output padding, that a name stands for."""
    rank = len(kernel_size)
    op = f"conv_transpose{rank}d"
    if name == "valid":
        return [0, 0] * rank, output_padding
    if name != "same":
        raise ValueError(f"{op}: padding must be numbers, 'valid' or 'same', but got {name!r}")
    if any(for_each_axis(output_padding, rank)):
        raise ValueError(f"{op}: padding='same' needs output_padding=0, but got {output_padding}")
    sides, missing = [], []
    steps, spacings = for_each_axis(stride, rank), for_each_axis(dilation, rank)
    for taps, step, spacing in zip(kernel_size, steps, spacings, strict=False):
        surplus = spacing * (taps - 1) + 1 - step
        sides += [max(surplus, 0) // 2, (max(surplus, 0) + 1) // 2]
        missing.append(max(-surplus, 0))
    return sides, missing


def eager_geometry(
    rank: int, weight: Tensor, stride: Any, padding: Any, output_padding: Any, dilation: Any
) -> list[Any]:
    """The last four arguments as the operators take them: with no names, and no NumPy scalars."""
    if isinstance(padding, str):
        padding, output_padding = named_padding(
            padding, [weight.shape[a - rank] for a in range(rank)], stride, dilation, output_padding
        )
    given = (stride, padding, output_padding, dilation)
    return [value if isinstance(value, (int, list, tuple, Proxy)) else [value] for value in given]


def call_layer(
    rank: int, tensors: tuple[Any, ...], geometry: tuple[Any, ...], settings: tuple[Any, ...]
) -> Tensor:
    stride, padding, extra, groups, dilation = geometry
    stride, padding, extra, dilation = eager_geometry(
        rank, tensors[1], stride, padding, extra, dilation
    )
    operator = getattr(torch.ops.phi, f"conv{rank}d_transpose")
    return call(operator, (*tensors, stride, padding, extra, groups, dilation, *settings))


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: BroadcastingList1[int] = 1,
    padding: BroadcastingList1[int] = 0,
    output_padding: BroadcastingList1[int] = 0,
    groups: int = 1,
    dilation: BroadcastingList1[int] = 1,
    activation: str | None = None,
    backend: str = "auto",
) -> Tensor:
    """``conv_transpose2d`` for signals ``[N, C, L]``. ``padding`` may be (left, right)."""
    tensors, geometry = (input, weight, bias), (stride, padding, output_padding, groups, dilation)
    if torch.jit.is_scripting():
        return torch.ops.phi.conv1d_transpose(*tensors, *geometry, activation, backend)
    else:
        return call_layer(1, tensors, geometry, (activation, backend))


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: BroadcastingList2[int] = 1,
    padding: BroadcastingList2[int] = 0,
    output_padding: BroadcastingList2[int] = 0,
    groups: int = 1,
    dilation: BroadcastingList2[int] = 1,
    activation: str | None = None,
    backend: str = "auto",
) -> Tensor:
    """Transposed convolution, bias and ``activation`` ("relu", "tanh" or "sigmoid") in one.

    ``padding`` may also be (top, bottom, left, right), "valid", or "same" for an output of
    input x stride.
    """
    tensors, geometry = (input, weight, bias), (stride, padding, output_padding, groups, dilation)
    if torch.jit.is_scripting():
        return torch.ops.phi.conv2d_transpose(*tensors, *geometry, activation, backend)
    else:
        return call_layer(2, tensors, geometry, (activation, backend))


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: BroadcastingList3[int] = 1,
    padding: BroadcastingList3[int] = 0,
    output_padding: BroadcastingList3[int] = 0,
    groups: int = 1,
    dilation: BroadcastingList3[int] = 1,
    activation: str | None = None,
    backend: str = "auto",
) -> Tensor:
    """``conv_transpose2d`` for volumes ``[N, C, D, H, W]``. ``padding`` may give all six sides."""
    tensors, geometry = (input, weight, bias), (stride, padding, output_padding, groups, dilation)
    if torch.jit.is_scripting():
        return torch.ops.phi.conv3d_transpose(*tensors, *geometry, activation, backend)
    else:
        return call_layer(3, tensors, geometry, (activation, backend))


def quantize_filter(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The int16 filter for ``weight``, and max|weight| as a one-element float32 tensor."""
    return torch.ops.phi.quantize_filter(weight)


def conv_transpose2d_int16(
    input: Tensor,
    filter: Tensor,
    filter_max: Tensor,
    bias: Tensor | None = None,
    stride: BroadcastingList2[int] = 1,
    padding: BroadcastingList2[int] = 0,
    output_padding: BroadcastingList2[int] = 0,
    groups: int = 1,
    dilation: BroadcastingList2[int] = 1,
    activation: str | None = None,
    x_max: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """``conv_transpose2d`` for inference, with a filter from ``quantize_filter``.

    With ``x_max``, the input is rounded to 16 bits over +-x_max. Returns the output and its
    largest magnitude, which can be the next layer's ``x_max``.
    """
    if not torch.jit.is_scripting():
        stride, padding, output_padding, dilation = eager_geometry(
            2, filter, stride, padding, output_padding, dilation
        )
    arguments = (
        input,
        filter,
        filter_max,
        bias,
        stride,
        padding,
        output_padding,
        groups,
        dilation,
        activation,
        x_max,
    )
    if torch.jit.is_scripting():
        return torch.ops.phi.conv2d_transpose_int16(*arguments)
    else:
        return call(torch.ops.phi.conv2d_transpose_int16, arguments)
