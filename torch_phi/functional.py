"""The operators as functions, with ``torch.nn.functional``'s names and arguments.

These wrappers only pass arguments on, and can be scripted. Checks and derivatives are in C++.
"""

import torch
from torch import Tensor

from torch_phi._conv import conv_transpose2d, conv_transpose2d_int16, quantize_filter
from torch_phi._interpolate import interpolate
from torch_phi._tracing import note_size

__all__ = [
    "affine_grid",
    "affine_warp",
    "cast",
    "conv_transpose2d",
    "conv_transpose2d_int16",
    "flatten",
    "flow_warp",
    "grid_sample",
    "interpolate",
    "quantize_filter",
    "reshape",
]


def affine_grid(
    theta: Tensor, size: list[int], align_corners: bool | None = None, backend: str = "auto"
) -> Tensor:
    """The grid ``[N, *spatial, D]`` of affine matrices ``[N, D, D + 1]``, for an output ``size``.

    ``size`` is ``[N, C, *spatial]``.
    """
    if not torch.jit.is_scripting():
        note_size(size)
    return torch.ops.phi.affine_grid(theta, size, align_corners, backend)


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    fill: float = 0.0,
    pixel_coords: bool = False,
    backend: str = "auto",
) -> Tensor:
    """Samples ``input`` at the points ``[N, *out, D]`` of ``grid``, giving ``[N, C, *out]``.

    Points are (x, y, z), from -1 to 1 across the image, or in pixels with ``pixel_coords``.
    ``padding_mode`` is "zeros", "border", "reflection", "circular", or "constant" with ``fill``.
    """
    return torch.ops.phi.grid_sampler(
        input, grid, mode, padding_mode, align_corners, fill, pixel_coords, backend
    )


def affine_warp(
    input: Tensor,
    theta: Tensor,
    size: list[int] | None = None,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = False,
    fill: float = 0.0,
) -> Tensor:
    """``grid_sample(input, affine_grid(theta, ...))``, without storing the grid.

    ``size`` is the output's spatial size, and defaults to the input's.
    """
    if not torch.jit.is_scripting():
        note_size(size)
    return torch.ops.phi.affine_warp(input, theta, size, mode, padding_mode, align_corners, fill)


def flow_warp(
    input: Tensor,
    flow: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    fill: float = 0.0,
) -> Tensor:
    """Output pixel p reads ``input`` at p + flow(p).

    ``flow`` is ``[N, D, *out]``, in pixels. Its channel 0 runs along W, 1 along H and 2 along D.
    """
    return torch.ops.phi.flow_warp(input, flow, mode, padding_mode, fill)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merges the axes from ``start_dim`` to ``end_dim``, as a view where that is possible."""
    return torch.ops.phi.flatten(input, start_dim, end_dim)


def reshape(input: Tensor, shape: list[int]) -> Tensor:
    """As ``torch.reshape``, except that a 0 in ``shape`` keeps the input's length on that axis."""
    if not torch.jit.is_scripting():
        note_size(shape)
    return torch.ops.phi.reshape(input, shape)


def cast(input: Tensor, dtype: torch.dtype) -> Tensor:
    """A new tensor of type ``dtype``, even if that is already the input's."""
    return torch.ops.phi.cast(input, dtype)
