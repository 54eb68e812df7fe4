"""``functional``'s transposed convolutions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

from torch_phi._eager import call
from torch_phi._torchscript import BroadcastingList01, BroadcastingList1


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
    padding: BroadcastingList01[int] = 0,
    output_padding: BroadcastingList1[int] = 0,
    groups: int = 1,
    dilation: BroadcastingList1[int] = 1,
    activation: str | None = None,
    backend: str = "auto",
) -> Tensor:
    """``conv_transpose2d`` for signals ``[N, C, L]``. ``padding`` may be (left, right).

    >>> conv_transpose1d(torch.tensor([[[1.0, 2]]]), torch.ones(1, 1, 3), stride=2)
    tensor([[[1., 1., 3., 2., 2.]]])
    """
    tensors, geometry = (input, weight, bias), (stride, padding, output_padding, groups, dilation)
    if torch.jit.is_scripting():
        return torch.ops.phi.conv1d_transpose(*tensors, *geometry, activation, backend)
    else:
        return call_layer(1, tensors, geometry, (activation, backend))


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: BroadcastingList1[int] = 1,
    padding: BroadcastingList01[int] = 0,
    output_padding: BroadcastingList1[int] = 0,
    groups: int = 1,
    dilation: BroadcastingList1[int] = 1,
    activation: str | None = None,
    backend: str = "auto",
) -> Tensor:
    """Transposed convolution, bias and activation in one, with torch's arguments.

    Args:
        input: ``[N, C, H, W]``, or one image ``[C, H, W]``.
        weight: ``[C, outputs / groups, kH, kW]``.
        bias: ``[outputs]``.
        padding: what is cut from the output: one number, (H, W), or (top, bottom, left, right).
            Outside TorchScript also "valid", or "same" for an output of input x stride.
        output_padding: what is then added at the end of each axis.
        activation: None, "relu", "tanh" or "sigmoid".
        backend: "auto", or "native" to rule out torch's forward pass.

    Returns:
        ``[N, outputs, *out]``. Before the paddings, a length is
        ``(length - 1) * stride + dilation * (taps - 1) + 1``.

    >>> image, weight = torch.rand(1, 8, 5, 7), torch.randn(8, 3, 4, 4)
    >>> conv_transpose2d(image, weight, stride=2, padding="same", activation="relu").shape
    torch.Size([1, 3, 10, 14])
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
    stride: BroadcastingList1[int] = 1,
    padding: BroadcastingList01[int] = 0,
    output_padding: BroadcastingList1[int] = 0,
    groups: int = 1,
    dilation: BroadcastingList1[int] = 1,
    activation: str | None = None,
    backend: str = "auto",
) -> Tensor:
    """``conv_transpose2d`` for volumes ``[N, C, D, H, W]``. ``padding`` may give all six sides.

    >>> conv_transpose3d(torch.rand(1, 8, 3, 4, 5), torch.rand(8, 2, 2, 2, 2), stride=2).shape
    torch.Size([1, 2, 6, 8, 10])
    """
    tensors, geometry = (input, weight, bias), (stride, padding, output_padding, groups, dilation)
    if torch.jit.is_scripting():
        return torch.ops.phi.conv3d_transpose(*tensors, *geometry, activation, backend)
    else:
        return call_layer(3, tensors, geometry, (activation, backend))


def quantize_filter(weight: Tensor) -> tuple[Tensor, Tensor]:
    """``round(weight * 32767 / m)`` as int16, and ``m = max|weight|`` as one float32.

    >>> quantize_filter(torch.tensor([[[[2.0, -0.5]]]]))
    (tensor([[[[32767, -8192]]]], dtype=torch.int16), tensor([2.]))
    """
    return torch.ops.phi.quantize_filter(weight)


def conv_transpose2d_int16(
    input: Tensor,
    filter: Tensor,
    filter_max: Tensor,
    bias: Tensor | None = None,
    stride: BroadcastingList1[int] = 1,
    padding: BroadcastingList01[int] = 0,
    output_padding: BroadcastingList1[int] = 0,
    groups: int = 1,
    dilation: BroadcastingList1[int] = 1,
    activation: str | None = None,
    x_max: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """``conv_transpose2d`` for inference, with a filter from ``quantize_filter``.

    With ``x_max``, the input is rounded to 16 bits over +-x_max. Returns the output and its
    largest magnitude, which can be the next layer's ``x_max``.

    >>> filter, filter_max = quantize_filter(torch.ones(1, 1, 1, 1))
    >>> conv_transpose2d_int16(torch.tensor([[[[1.0, -3]]]]), filter, filter_max)
    (tensor([[[[ 1., -3.]]]]), tensor([3.]))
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
