"""``nn``'s transposed convolutions."""

from typing import Any

import torch
from torch import Tensor

from torch_phi import _conv

ACTIVATIONS = (None, "relu", "tanh", "sigmoid")


@torch.fx.wrap
def output_padding_for(
    input: Tensor,
    output_size: list[int] | None,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    output_padding: list[int],
    dilation: list[int],
) -> list[int]:
    """The layer's own, or the one that gives `output_size`. A list of one stands for both axes."""
    if output_size is None:
        return output_padding
    if len(output_size) != 2 and len(output_size) != input.dim():
        raise ValueError(
            f"ConvTranspose2d: output_size must have 2 or {input.dim()} entries, "
            f"but got {output_size}"
        )
    extra: list[int] = []
    for a in range(2):
        step, wanted = stride[-a], output_size[a - 2]
        least = (input.size(a - 2) - 1) * step + dilation[-a] * (kernel_size[-a] - 1) + 1
        least -= padding[a * len(padding) // 2] + padding[((a + 1) * len(padding) - 1) // 2]
        if wanted < least or wanted >= least + step:
            raise ValueError(
                f"ConvTranspose2d: output_size must be from {least} to {least + step - 1} "
                f"on spatial axis {a} for this input, but got {output_size}"
            )
        extra.append(wanted - least)
    return extra


class _Layer(torch.nn.Module):
    """What the float and the int16 layer share: everything but their weights."""

    kernel_size: Any
    stride: Any
    dilation: Any
    output_padding: Any
    activation: str | None

    def _output_padding_for(
        self, input: Tensor, padding: list[int], output_size: list[int] | None
    ) -> list[int]:
        return output_padding_for(
            input,
            output_size,
            list(self.kernel_size),
            list(self.stride),
            padding,
            list(self.output_padding),
            list(self.dilation),
        )


class ConvTranspose2d(torch.nn.ConvTranspose2d, _Layer):
    """``torch.nn.ConvTranspose2d``, with an ``activation`` and our further forms of ``padding``."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: Any = "zeros",
        device: Any = None,
        dtype: Any = None,
        activation: str | None = None,
        backend: str = "auto",
    ) -> None:
        if activation not in ACTIVATIONS:
            raise ValueError(
                f"ConvTranspose2d: activation must be one of {ACTIVATIONS}, but got {activation!r}"
            )
        if isinstance(padding, str):
            padding, output_padding = _conv.named_padding(
                padding, kernel_size, stride, dilation, output_padding
            )
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            output_padding,
            groups,
            bias,
            dilation,
            padding_mode,
            device,
            dtype,
        )
        if len(self.padding) not in (1, 2, 4):
            raise ValueError(
                "ConvTranspose2d: padding must be one number, (H, W) or "
                f"(top, bottom, left, right), but got {padding}"
            )
        self.activation = activation
        self.backend = backend

    def extra_repr(self) -> str:
        return super().extra_repr() + (f", activation={self.activation!r}" * bool(self.activation))

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        padding: list[int] = list(self.padding)  # type: ignore[arg-type]
        return _conv.conv_transpose2d(
            input,
            self.weight,
            self.bias,
            self.stride,
            padding,
            self._output_padding_for(input, padding, output_size),
            self.groups,
            self.dilation,
            self.activation,
            self.backend,
        )


class ConvTranspose2dInt16(_Layer):
    """``layer`` with its weight quantized to int16, for inference."""

    filter: Tensor
    filter_max: Tensor
    bias: Tensor | None
    sides: list[int]  # the padding

    def __init__(self, layer: ConvTranspose2d) -> None:
        super().__init__()
        for name in ("in_channels", "out_channels", "kernel_size", "stride", "dilation"):
            setattr(self, name, getattr(layer, name))
        self.sides, self.output_padding = list(map(int, layer.padding)), layer.output_padding
        self.groups, self.activation = layer.groups, layer.activation
        filter, filter_max = _conv.quantize_filter(layer.weight)
        self.register_buffer("filter", filter)
        self.register_buffer("filter_max", filter_max)
        self.register_buffer("bias", None if layer.bias is None else layer.bias.detach().float())

    @property
    def weight(self) -> Tensor:
        """The weight that the filter stands for, for code that reads the layer's."""
        return self.filter * (self.filter_max / 32767)

    def extra_repr(self) -> str:
        shape = f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"
        return f"{shape}, stride={self.stride}, activation={self.activation!r}"

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        return _conv.conv_transpose2d_int16(
            input,
            self.filter,
            self.filter_max,
            self.bias,
            self.stride,
            self.sides,
            self._output_padding_for(input, self.sides, output_size),
            self.groups,
            self.dilation,
            self.activation,
        )[0]
