"""``nn``'s transposed convolutions."""

from typing import Any

import torch
from torch import Tensor

from torch_phi import _conv
from torch_phi._eager import is_served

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
    rank: int = 2,
) -> list[int]:
    """The layer's own, or the one that gives `output_size`. A list of one stands for all axes."""
    if output_size is None:
        return output_padding
    if len(output_size) != rank and len(output_size) != input.dim():
        raise ValueError(
            f"ConvTranspose{rank}d: output_size must have {rank} or {input.dim()} entries, "
            f"but got {output_size}"
        )
    extra: list[int] = []
    for a in range(rank):
        step, wanted = stride[a % len(stride)], output_size[a - rank]
        reach = dilation[a % len(dilation)] * (kernel_size[a % len(kernel_size)] - 1)
        least = (input.size(a - rank) - 1) * step + reach + 1
        if len(padding) == 2 * rank:
            least -= padding[2 * a] + padding[2 * a + 1]
        else:
            least -= 2 * padding[a % len(padding)]
        if wanted < least or wanted >= least + step:
            raise ValueError(
                f"ConvTranspose{rank}d: output_size must be from {least} to {least + step - 1} "
                f"on spatial axis {a} for this input, but got {output_size}"
            )
        extra.append(wanted - least)
    return extra


class ConvTranspose(torch.nn.modules.conv._ConvTransposeNd):
    """What our layers of each rank share. Each also derives from torch's layer of that rank."""

    __constants__ = [*torch.nn.ConvTranspose2d.__constants__, "as_stock", "spatial_axes"]  # noqa: RUF012
    as_stock = False  # set by convert(), for torch's strides and devices
    spatial_axes: int
    activation: str | None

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
        name = f"ConvTranspose{self.spatial_axes}d"
        if activation not in ACTIVATIONS:
            raise ValueError(
                f"{name}: activation must be one of {ACTIVATIONS}, but got {activation!r}"
            )
        if isinstance(padding, str):
            padding, output_padding = _conv.named_padding(
                padding,
                _conv.for_each_axis(kernel_size, self.spatial_axes),
                stride,
                dilation,
                output_padding,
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
        if len(self.padding) not in (1, self.spatial_axes, 2 * self.spatial_axes):
            raise ValueError(
                f"{name}: padding must be one number, one for each axis, or two for each, "
                f"but got {padding}"
            )
        self.activation = activation
        self.backend = backend

    def extra_repr(self) -> str:
        return super().extra_repr() + (f", activation={self.activation!r}" * bool(self.activation))

    def _geometry(
        self, input: Tensor, output_size: list[int] | None
    ) -> tuple[list[int], list[int], list[int], int, list[int]]:
        """The stride, padding, output padding, groups and dilation of one call."""
        stride, dilation = list(self.stride), list(self.dilation)
        padding: list[int] = list(self.padding)  # type: ignore[arg-type]
        kernel_size, own = list(self.kernel_size), list(self.output_padding)
        extra = output_padding_for(
            input, output_size, kernel_size, stride, padding, own, dilation, self.spatial_axes
        )
        return stride, padding, extra, self.groups, dilation

    def _is_left_to_torch(self, input: Tensor) -> bool:
        return self.as_stock and self.activation is None and not is_served(input)

    def run_merged(self, input: Tensor, norm: Any, activation: str | None) -> Tensor:
        """This layer, a batch norm in evaluation mode or None, and an activation, as one call."""
        return torch.ops.phi._conv_transpose_merged(
            input, self.weight, self.bias, *self._geometry(input, None), activation, *terms_of(norm)
        )


class ConvTranspose1d(ConvTranspose, torch.nn.ConvTranspose1d):
    """``torch.nn.ConvTranspose1d``, with an ``activation`` and our further forms of ``padding``."""

    spatial_axes = 1

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102  (TorchScript skips only a whole branch)
            if self._is_left_to_torch(input):
                return super().forward(input, output_size)
        tensors, geometry = (input, self.weight, self.bias), self._geometry(input, output_size)
        options = (self.activation, self.backend)
        if self.as_stock:
            return torch.ops.phi._conv1d_transpose_as_stock(*tensors, *geometry, *options)
        return _conv.conv_transpose1d(*tensors, *geometry, *options)  # type: ignore[arg-type]


class ConvTranspose2d(ConvTranspose, torch.nn.ConvTranspose2d):
    """``torch.nn.ConvTranspose2d``, with an ``activation`` and our further forms of ``padding``."""

    spatial_axes = 2

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102  (TorchScript skips only a whole branch)
            if self._is_left_to_torch(input):
                return super().forward(input, output_size)
        tensors, geometry = (input, self.weight, self.bias), self._geometry(input, output_size)
        options = (self.activation, self.backend)
        if self.as_stock:
            return torch.ops.phi._conv2d_transpose_as_stock(*tensors, *geometry, *options)
        return _conv.conv_transpose2d(*tensors, *geometry, *options)  # type: ignore[arg-type]


class ConvTranspose3d(ConvTranspose, torch.nn.ConvTranspose3d):
    """``torch.nn.ConvTranspose3d``, with an ``activation`` and our further forms of ``padding``."""

    spatial_axes = 3

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102  (TorchScript skips only a whole branch)
            if self._is_left_to_torch(input):
                return super().forward(input, output_size)
        tensors, geometry = (input, self.weight, self.bias), self._geometry(input, output_size)
        options = (self.activation, self.backend)
        if self.as_stock:
            return torch.ops.phi._conv3d_transpose_as_stock(*tensors, *geometry, *options)
        return _conv.conv_transpose3d(*tensors, *geometry, *options)  # type: ignore[arg-type]


def terms_of(norm: Any) -> tuple[Any, ...]:
    if norm is None:
        return None, None, None, None, 0.0
    return norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.eps


def frozen(tensor: Tensor) -> torch.nn.Parameter:
    return torch.nn.Parameter(tensor.detach().clone(), requires_grad=False)


class ConvTranspose2dInt16(ConvTranspose2d):
    """``layer`` with its weight quantized to int16, for inference."""

    filter: Tensor

    def __init__(self, layer: ConvTranspose2d) -> None:
        if not isinstance(layer, ConvTranspose2d):
            raise TypeError(
                "ConvTranspose2dInt16: layer must be a torch_phi.nn.ConvTranspose2d, but got "
                f"{type(layer)}. torch_phi.convert turns torch's into ours"
            )
        torch.nn.Module.__init__(self)
        for name in (*ConvTranspose2d.__constants__, "transposed", "activation", "backend"):
            setattr(self, name, getattr(layer, name))
        self._quantize(layer.weight, layer.bias)

    @classmethod
    def take_over(cls, layer: Any) -> None:
        """Quantizes `layer` in place, unless a hook computes its weight."""
        if "weight" in layer._parameters and layer.weight.is_floating_point():
            weight = layer._parameters.pop("weight")
            layer.__class__ = cls
            layer._quantize(weight, layer.bias)

    def _quantize(self, weight: Tensor, bias: Tensor | None) -> None:
        filter, filter_max = _conv.quantize_filter(weight)
        self.register_buffer("filter", filter)
        # A parameter, since that is where code looks for a model's device and type.
        self.filter_max = frozen(filter_max.to(weight.dtype))
        self.register_parameter("bias", None if bias is None else frozen(bias))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "sides" in state:  # pickled by 0.1.0, which had buffers only, and fewer attributes
            padding = tuple(vars(self).pop("sides"))
            vars(self).update(padding=padding, transposed=True, backend="auto")
            for name in ("filter_max", "bias"):
                value = self._buffers.pop(name)
                self.register_parameter(name, None if value is None else frozen(value))

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        """The weight that the filter stands for, for code that reads the layer's."""
        return (self.filter * (self.filter_max.float() / 32767)).to(self.filter_max.dtype)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        tensors, geometry = (input, self.filter, self.bias), self._geometry(input, output_size)
        return torch.ops.phi._conv_transpose_merged(
            *tensors, *geometry, self.activation, filter_max=self.filter_max
        )

    def run_merged(self, input: Tensor, norm: Any, activation: str | None) -> Tensor:
        tensors, geometry = (input, self.filter, self.bias), self._geometry(input, None)
        return torch.ops.phi._conv_transpose_merged(
            *tensors, *geometry, activation, *terms_of(norm), self.filter_max
        )
