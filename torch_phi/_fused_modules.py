"""Modules for the fused samplers, with the arguments of torchvision's and transformers' own."""

import importlib
import math
from typing import Any

import torch
from torch import Tensor

from torch_phi._eager import is_served, recorded_by_fx
from torch_phi._fused_sampling import deform_conv2d, deformable_attention, pair, roi_align

MOST_SAMPLES = 1024  # roi_align's limit


def can_replace_roi_align(input: Any, sampling_ratio: int) -> bool:
    """On a GPU, torchvision has a slower form whose gradient is repeatable."""
    is_on_gpu = input.is_cuda is True  # while torch.fx traces, it is not a bool
    must_repeat = torch.are_deterministic_algorithms_enabled() and is_on_gpu
    return sampling_ratio <= MOST_SAMPLES and not must_repeat


class Convertible(torch.nn.Module):
    converted_from = ""  # the Python module of the class that convert() found

    def is_left(self, tensor: Tensor, suits_us: bool = True) -> bool:
        """Whether a converted layer should run its old class, as on a device that we lack."""
        return self.converted_from != "" and not (is_served(tensor) and suits_us)

    def forward_as_before(self, name: str, *arguments: Any) -> Tensor:
        return getattr(importlib.import_module(self.converted_from), name).forward(self, *arguments)


class RoIAlign(Convertible):
    """See :func:`torch_phi.functional.roi_align`."""

    def __init__(
        self, output_size: Any, spatial_scale: float, sampling_ratio: int, aligned: bool = False
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio
        self.aligned = aligned

    def forward(self, input: Tensor, rois: Tensor | list[Tensor]) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102  (TorchScript must skip the test)
            if self.is_left(input, can_replace_roi_align(input, self.sampling_ratio)):
                return self.forward_as_before("RoIAlign", input, rois)
        scale = float(self.spatial_scale)
        return roi_align(input, rois, self.output_size, scale, self.sampling_ratio, self.aligned)

    def extra_repr(self) -> str:
        names = ("output_size", "spatial_scale", "sampling_ratio", "aligned")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class DeformConv2d(Convertible):
    """See :func:`torch_phi.functional.deform_conv2d`. It starts as ``torch.nn.Conv2d`` does."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if in_channels % groups != 0 or out_channels % groups != 0:
            raise ValueError(
                f"DeformConv2d: groups={groups} must divide in_channels and out_channels, but got "
                f"{in_channels} and {out_channels}"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride = tuple(pair(kernel_size)), tuple(pair(stride))
        self.padding, self.dilation = tuple(pair(padding)), tuple(pair(dilation))
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = torch.nn.Parameter(torch.empty(shape))
        self.bias = torch.nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(math.prod(self.weight.shape[1:]))
        for parameter in self.parameters(recurse=False):
            torch.nn.init.uniform_(parameter, -bound, bound)

    def forward(self, input: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102
            if self.is_left(input):
                return self.forward_as_before("DeformConv2d", input, offset, mask)
        return deform_conv2d(
            input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, mask
        )

    def extra_repr(self) -> str:
        names = ("kernel_size", "stride", "padding", "dilation", "groups")
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        return f"{self.in_channels}, {self.out_channels}, {settings}, bias={self.bias is not None}"


class MultiScaleDeformableAttention(Convertible):
    """:func:`torch_phi.functional.deformable_attention`, called as transformers calls its own.

    Of the levels' three descriptions it reads only the list.
    """

    def forward(
        self,
        value: Tensor,
        value_spatial_shapes: Tensor,
        value_spatial_shapes_list: list[tuple[int, int]],
        level_start_index: Tensor,
        sampling_locations: Tensor,
        attention_weights: Tensor,
        im2col_step: int,
    ) -> Tensor:
        if not torch.jit.is_scripting():
            if self.is_left(value):
                levels = (value_spatial_shapes, value_spatial_shapes_list, level_start_index)
                points = (sampling_locations, attention_weights, im2col_step)
                name = "MultiScaleDeformableAttention"
                return self.forward_as_before(name, value, *levels, *points)
            value = in_type_of_recipe(value, attention_weights)
        return deformable_attention(
            value, value_spatial_shapes_list, sampling_locations, attention_weights
        )


def in_type_of_recipe(value: Tensor, weights: Tensor) -> Tensor:
    """transformers multiplies the weights with samples, which autocast takes in float32."""
    if (proxy := recorded_by_fx(in_type_of_recipe, value, weights)) is not None:
        return proxy
    device = value.device.type
    is_widened = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    samples = torch.promote_types(value.dtype, torch.float32) if is_widened else value.dtype
    return value.to(torch.promote_types(samples, weights.dtype))
