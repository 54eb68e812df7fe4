"""The operators as functions, with ``torch.nn.functional``'s names and arguments.

These wrappers only pass arguments on, and can be scripted. Checks and derivatives are in C++.
TorchScript skips the branch that it does not take, but would compile what follows an early return.
"""

import torch
from torch import Tensor

from torch_phi._conv import (
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose2d_int16,
    conv_transpose3d,
    quantize_filter,
)
from torch_phi._eager import call
from torch_phi._fused_sampling import deform_conv2d, deformable_attention, resize_argmax, roi_align
from torch_phi._interpolate import interpolate
from torch_phi._torchscript import note_size
from torch_phi._warps import affine_warp, flow_warp, grid_sample, perspective_warp

__all__ = [
    "affine_grid",
    "affine_warp",
    "cast",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose2d_int16",
    "conv_transpose3d",
    "deform_conv2d",
    "deformable_attention",
    "flatten",
    "flow_warp",
    "grid_sample",
    "interpolate",
    "perspective_warp",
    "quantize_filter",
    "reshape",
    "resize_argmax",
    "roi_align",
]


def affine_grid(
    theta: Tensor, size: list[int], align_corners: bool | None = None, backend: str = "auto"
) -> Tensor:
    """The grid ``[N, *spatial, D]`` of affine matrices ``[N, D, D + 1]``, for an output ``size``.

    ``size`` is ``[N, C, *spatial]``.
    """
    arguments = (theta, size, align_corners, backend)
    if torch.jit.is_scripting():
        return torch.ops.phi.affine_grid(*arguments)
    else:
        note_size(size)
        return call(torch.ops.phi.affine_grid, arguments)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merges the axes from ``start_dim`` to ``end_dim``, as a view where that is possible."""
    arguments = (input, start_dim, end_dim)
    if torch.jit.is_scripting():
        return torch.ops.phi.flatten(*arguments)
    else:
        return call(torch.ops.phi.flatten, arguments)


def reshape(input: Tensor, shape: list[int]) -> Tensor:
    """As ``torch.reshape``, except that a 0 in ``shape`` keeps the input's length on that axis."""
    arguments = (input, shape)
    if torch.jit.is_scripting():
        return torch.ops.phi.reshape(*arguments)
    else:
        note_size(shape)
        return call(torch.ops.phi.reshape, arguments)


def cast(input: Tensor, dtype: torch.dtype) -> Tensor:
    """A new tensor of type ``dtype``, even if that is already the input's."""
    arguments = (input, dtype)
    if torch.jit.is_scripting():
        return torch.ops.phi.cast(*arguments)
    else:
        return call(torch.ops.phi.cast, arguments)
