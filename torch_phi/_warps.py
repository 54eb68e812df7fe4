"""The samplers: one for a grid of points, and the three warps that store none."""

from typing import Any, Optional

import torch
from torch import Tensor

from torch_phi._eager import call, is_sequence, recorded_by_fx
from torch_phi._torchscript import BroadcastingList1, note_size, scripted_size


def split_fill(fill: Any) -> tuple[Any, Any]:
    """The operators' `fill` and `fills`."""
    if isinstance(fill, float) or not is_sequence(fill):
        return fill, None
    return 0.0, [float(value) for value in fill]


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    fill: BroadcastingList1[float] = 0.0,
    pixel_coords: bool = False,
    backend: str = "auto",
) -> Tensor:
    """Samples ``input`` at the points of ``grid``.

    Args:
        input: ``[N, C, *size]``, with D = 1, 2 or 3 spatial axes.
        grid: ``[N, *out, D]``. Points are (x, y, z), from -1 to 1 across the image.
        mode: "bilinear", "nearest", "bicubic", "bspline", "bspline-coefficients" or "label".
        padding_mode: "zeros", "border", "reflection", "circular", or "constant" with ``fill``.
        align_corners: whether -1 and 1 are the outer pixels' centres, and not their outer edges.
        fill: one value, or one for each channel.
        pixel_coords: whether points are in pixels, with centres at whole numbers.

    Returns:
        ``[N, C, *out]``.

    >>> grid_sample(torch.tensor([[[0.0, 10, 20]]]), torch.tensor([[[0.5]]]), pixel_coords=True)
    tensor([[[5.]]])
    """
    first = (input, grid, mode, padding_mode, align_corners)
    if torch.jit.is_scripting():
        return torch.ops.phi.grid_sampler(*first, 0.0, pixel_coords, backend, fill)
    else:
        one, each = split_fill(fill)
        return call(torch.ops.phi.grid_sampler, (*first, one, pixel_coords, backend, each))


def warp_eagerly(function: Any, operator: Any, arguments: tuple[Any, ...]) -> Tensor:
    input, matrix, size, mode, padding_mode, aligned, fill, pixel_coords, antialias = arguments
    if size is not None and not is_sequence(size):  # it needs the rank
        if (proxy := recorded_by_fx(function, *arguments)) is not None:
            return proxy
        size = [size] * (input.dim() - 2)
    note_size(size)
    one, each = split_fill(fill)
    rule = (mode, padding_mode, aligned, one, pixel_coords, antialias, each)
    return call(operator, (input, matrix, size, *rule))


def affine_warp(
    input: Tensor,
    theta: Tensor,
    size: Optional[BroadcastingList1[int]] = None,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = False,
    fill: BroadcastingList1[float] = 0.0,
    pixel_coords: bool = False,
    antialias: bool = False,
) -> Tensor:
    """``grid_sample(input, affine_grid(theta, ...))``, without storing the grid.

    Args:
        input: ``[N, C, *spatial]``, with D = 1, 2 or 3 spatial axes.
        theta: ``[N, D, D + 1]``. It maps **output to input**, x first, in coordinates that run from
            -1 to 1 across each image.
        size: the output's (D, H, W), or one length for all axes. By default it is the input's.
        pixel_coords: whether ``theta`` is in pixels, with centres at whole numbers. That is
            OpenCV's matrix under ``WARP_INVERSE_MAP``; invert one that is meant without that flag.
        antialias: whether the linear or cubic filter widens where the image shrinks.

    The other arguments are those of :func:`grid_sample`. Returns ``[N, C, *size]``.

    >>> one_to_the_right = torch.tensor([[[1.0, 0, -1], [0, 1, 0]]])
    >>> affine_warp(torch.tensor([[[[1.0, 2, 3]]]]), one_to_the_right, pixel_coords=True)
    tensor([[[[0., 1., 2.]]]])
    """
    rule = (mode, padding_mode, align_corners)
    if torch.jit.is_scripting():
        first = (input, theta, scripted_size(size, input))
        return torch.ops.phi.affine_warp(*first, *rule, 0.0, pixel_coords, antialias, fill)
    else:
        arguments = (input, theta, size, *rule, fill, pixel_coords, antialias)
        return warp_eagerly(affine_warp, torch.ops.phi.affine_warp, arguments)


def perspective_warp(
    input: Tensor,
    matrix: Tensor,
    size: Optional[BroadcastingList1[int]] = None,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = False,
    fill: BroadcastingList1[float] = 0.0,
    pixel_coords: bool = False,
    antialias: bool = False,
) -> Tensor:
    """:func:`affine_warp` with a homography, ``[N, D + 1, D + 1]``, from **output to input**.

    It takes (x, y, 1) in coordinates from -1 to 1, or with ``pixel_coords`` in pixels, as OpenCV's
    ``WARP_INVERSE_MAP`` does. Its last row gives the divisor. Where that is 0, a point is outside.

    >>> receding = torch.tensor([[[1.0, 0], [0.5, 1]]])  # x reads x / (x / 2 + 1)
    >>> perspective_warp(torch.tensor([[[0.0, 3, 6]]]), receding, pixel_coords=True)
    tensor([[[0., 2., 3.]]])
    """
    rule = (mode, padding_mode, align_corners)
    if torch.jit.is_scripting():
        first = (input, matrix, scripted_size(size, input))
        return torch.ops.phi.perspective_warp(*first, *rule, 0.0, pixel_coords, antialias, fill)
    else:
        arguments = (input, matrix, size, *rule, fill, pixel_coords, antialias)
        return warp_eagerly(perspective_warp, torch.ops.phi.perspective_warp, arguments)


def flow_warp(
    input: Tensor,
    flow: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    fill: BroadcastingList1[float] = 0.0,
) -> Tensor:
    """Output pixel p reads ``input`` at p + flow(p).

    ``flow`` is ``[N, D, *out]``, in pixels. Its channel 0 runs along W, 1 along H and 2 along D.
    The other arguments are those of :func:`grid_sample`. Returns ``[N, C, *out]``.

    >>> flow_warp(torch.tensor([[[1.0, 2, 3]]]), torch.ones(1, 1, 3))
    tensor([[[2., 3., 0.]]])
    """
    if torch.jit.is_scripting():
        return torch.ops.phi.flow_warp(input, flow, mode, padding_mode, 0.0, fill)
    else:
        return call(torch.ops.phi.flow_warp, (input, flow, mode, padding_mode, *split_fill(fill)))
