from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from torch_phi import functional
from torch_phi.paddle._arguments import check_choice, is_channels_last, lengths

OP = "conv2d_transpose"
OUT_MAX_SLOTS = 6


def pair(name: str, value: Any) -> list[int]:
    is_single = isinstance(value, int) or (isinstance(value, Tensor) and value.numel() == 1)
    return lengths(OP, name, [value, value] if is_single else value, 2)


def explicit_sides(padding: Any, channels_at_end: bool) -> list[int]:
    """(top, bottom, left, right)."""
    if not isinstance(padding, int) and len(padding) == 4:
        if not isinstance(padding[0], Sequence):
            return lengths(OP, "padding", padding)
        batch, *spatial = (list(each) for each in padding)
        if any(batch + spatial.pop(-1 if channels_at_end else 0)):
            raise ValueError(
                f"{OP}: padding must be 0 on the batch and channels, but got {padding}"
            )
        return lengths(OP, "padding", spatial[0] + spatial[1], 4)
    return [side for side in pair("padding", padding) for _ in range(2)]


class Geometry:
    """Paddle's arguments as numbers. `x` is channels-first."""

    def __init__(
        self, x: Tensor, weight: Tensor, stride: Any, padding: Any, dilation: Any, data_format: str
    ) -> None:
        if x.dim() != 4 or weight.dim() != 4:
            raise ValueError(
                f"{OP}: x and the filter must have 4 axes, "
                f"but got shapes {list(x.shape)} and {list(weight.shape)}"
            )
        self.channels_at_end = is_channels_last(OP, data_format, 4)
        self.x = x.movedim(-1, 1) if self.channels_at_end else x
        self.stride, self.dilation = pair("stride", stride), pair("dilation", dilation)
        if min(self.stride) < 1:
            raise ValueError(f"{OP}: stride must be at least 1, but got {stride}")
        axes = list(zip(self.x.shape[2:], weight.shape[2:], self.stride, strict=True))
        if isinstance(padding, str):
            check_choice(OP, "padding", padding.upper(), ("SAME", "VALID"))
            self.sides = [0, 0, 0, 0]
            if padding.upper() == "SAME":
                self.dilation = [1, 1]
                totals = [max((n - 1) // step * step + taps - n, 0) for n, taps, step in axes]
                self.sides = [side for total in totals for side in (total // 2, total - total // 2)]
        else:
            self.sides = explicit_sides(padding, self.channels_at_end)
        self.base = [
            (n - 1) * step + self.dilation[a] * (taps - 1) + 1 - sum(self.sides[2 * a : 2 * a + 2])
            for a, (n, taps, step) in enumerate(axes)
        ]

    def extra_for(self, output_size: Any) -> list[int]:
        wanted = pair("output_size", output_size)
        return [length - base for length, base in zip(wanted, self.base, strict=True)]

    def restore_layout(self, out: Tensor) -> Tensor:
        return out.movedim(1, -1) if self.channels_at_end else out


def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    output_size: Any = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """``paddle.nn.functional.conv2d_transpose``. ``dilation`` comes before ``groups``.

    ``x`` is ``[N, C, H, W]`` or as ``data_format`` says, and ``weight``
    ``[C, outputs / groups, kH, kW]``.

    >>> x, weight = torch.rand(1, 5, 5, 8), torch.rand(8, 2, 3, 3)
    >>> conv2d_transpose(x, weight, stride=2, padding="SAME", data_format="NHWC").shape
    torch.Size([1, 9, 9, 2])
    """
    given = Geometry(x, weight, stride, padding, dilation, data_format)
    extra = pair("output_padding", output_padding)
    if output_size is not None:
        if any(extra):
            raise ValueError(f"{OP}: give output_padding or output_size, but not both")
        extra = given.extra_for(output_size)
        if not all(0 <= more < step for more, step in zip(extra, given.stride, strict=True)):
            raise ValueError(
                f"{OP}: output_size must be from {given.base} to less than that plus the stride, "
                f"{given.stride}, but got {output_size}"
            )
    out = functional.conv_transpose2d(
        given.x, weight, bias, given.stride, given.sides, extra, groups, given.dilation
    )
    return given.restore_layout(out)


def fused_conv2d_transpose(
    x: Tensor,
    x_max: Tensor | None,
    filter: Tensor,
    filter_max: Tensor,
    bias: Tensor | None,
    strides: Sequence[int] | None,
    paddings: Sequence[int] | None,
    output_padding: Sequence[int] | None,
    output_size: Any,
    padding_algorithm: str | None,
    groups: int | None,
    dilations: Sequence[int] | None,
    data_format: str | None,
    act_type: str | None,
) -> tuple[Tensor, Tensor]:
    """Paddle's fused int16 kernel. An empty list or string, or None, leaves an option out.

    As there, only ``act_type="relu"`` is an activation, the output's size may be any, and the
    second result has six slots. Each holds max|out|.

    >>> x, quantized = torch.ones(1, 1, 1, 1), functional.quantize_filter(torch.ones(1, 1, 1, 2))
    >>> fused_conv2d_transpose(x, None, *quantized, *[None] * 10)
    (tensor([[[[1., 1.]]]]), tensor([1., 1., 1., 1., 1., 1.]))
    """
    algorithm = (padding_algorithm or "EXPLICIT").upper()
    padding = (paddings or 0) if algorithm == "EXPLICIT" else algorithm
    given = Geometry(x, filter, strides or 1, padding, dilations or 1, data_format or "NCHW")
    has_size = output_size is not None and (not isinstance(output_size, Sequence) or output_size)
    extra = (
        given.extra_for(output_size) if has_size else pair("output_padding", output_padding or 0)
    )

    # Any extra length is so many more input pixels of zero, a cut, and an ordinary output padding.
    sides, zeros = list(given.sides), [0, 0]
    for a, step in enumerate(given.stride):
        beyond = extra[a] - sides[2 * a + 1]
        sides[2 * a + 1] = max(-beyond, 0)
        zeros[a], extra[a] = divmod(max(beyond, 0), step)
    out, out_max = functional.conv_transpose2d_int16(
        F.pad(given.x, (0, zeros[1], 0, zeros[0])) if any(zeros) else given.x,
        filter,
        filter_max,
        bias,
        given.stride,
        sides,
        extra,
        1 if groups is None else groups,
        given.dilation,
        "relu" if act_type == "relu" else None,
        x_max,
    )
    return given.restore_layout(out), out_max.repeat(OUT_MAX_SLOTS)
