"""``functional``'s transposed convolutions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

from torch_phi._eager import call
from torch_phi._torchscript import BroadcastingList2


def pair(value: int | Sequence[int]) -> tuple[int, int]:
    return (value[0], value[-1]) if isinstance(value, Sequence) else (value, value)


def named_padding(
    name: str, kernel_size: Sequence[int], stride: Any, dilation: Any, output_padding: Any
) -> tuple[list[int], Any]:
    """The (top, bottom, left, right) padding and the output padding that a name stands for."""
    if name == "valid":
        return [0, 0, 0, 0], output_padding
    if name != "same":
        raise ValueError(
            f"conv_transpose2d: padding must be numbers, 'valid' or 'same', but got {name!r}"
        )
    if any(pair(output_padding)):
        raise ValueError(
            f"conv_transpose2d: padding='same' needs output_padding=0, but got {output_padding}"
        )
    sides, missing = [], []
    for taps, step, spacing in zip(pair(kernel_size), pair(stride), pair(dilation), strict=True):
        surplus = spacing * (taps - 1) + 1 - step
        sides += [max(surplus, 0) // 2, (max(surplus, 0) + 1) // 2]
        missing.append(max(-surplus, 0))
    return sides, missing


def eager_geometry(
    weight: Tensor, stride: Any, padding: Any, output_padding: Any, dilation: Any
) -> list[Any]:
    """The last four arguments as the operators take them: with no names, and no NumPy scalars."""
    if isinstance(padding, str):
        padding, output_padding = named_padding(
            padding, weight.shape[-2:], stride, dilation, output_padding
        )
    given = (stride, padding, output_padding, dilation)
    return [value if isinstance(value, (int, list, tuple, Proxy)) else [value] for value in given]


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
    if not torch.jit.is_scripting():
        stride, padding, output_padding, dilation = eager_geometry(
            weight, stride, padding, output_padding, dilation
        )
    arguments = (
        input,
        weight,
        bias,
        stride,
        padding,
        output_padding,
        groups,
        dilation,
        activation,
        backend,
    )
    if torch.jit.is_scripting():
        return torch.ops.phi.conv2d_transpose(*arguments)
    else:
        return call(torch.ops.phi.conv2d_transpose, arguments)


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
            filter, stride, padding, output_padding, dilation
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
