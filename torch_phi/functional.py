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
from torch_phi._torchscript import Lengths, note_size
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
    theta: Tensor, size: Lengths, align_corners: bool | None = None, backend: str = "auto"
) -> Tensor:
    """The points that an affine map gives an output's pixels, for :func:`grid_sample`.

    Args:
        theta: ``[N, D, D + 1]``. It maps **output to input**, x first, in coordinates that run from
            -1 to 1 across each image. For a matrix in pixels, as OpenCV's are, call
            :func:`affine_warp` with ``pixel_coords=True``.
        size: the output's whole shape, ``[N, C, *spatial]``.
        align_corners: whether -1 and 1 are the outer pixels' centres, and not their outer edges.
        backend: "auto", "native" or "cudnn".

    Returns:
        ``[N, *spatial, D]``.

    >>> affine_grid(torch.eye(2, 3)[None], (1, 1, 1, 2))
    tensor([[[[-0.5000,  0.0000],
              [ 0.5000,  0.0000]]]])
    """
    arguments = (theta, size, align_corners, backend)
    if torch.jit.is_scripting():
        return torch.ops.phi.affine_grid(*arguments)
    else:
        note_size(size)
        return call(torch.ops.phi.affine_grid, arguments)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merges the axes from ``start_dim`` to ``end_dim``, as a view where that is possible.

    >>> flatten(torch.ones(2, 3, 4), 1).shape
    torch.Size([2, 12])
    """
    arguments = (input, start_dim, end_dim)
    if torch.jit.is_scripting():
        return torch.ops.phi.flatten(*arguments)
    else:
        return call(torch.ops.phi.flatten, arguments)


def reshape(input: Tensor, shape: Lengths) -> Tensor:
    """As ``torch.reshape``, except that a 0 in ``shape`` keeps the input's length on that axis.

    >>> reshape(torch.ones(2, 3, 4), (0, -1)).shape
    torch.Size([2, 12])
    """
    arguments = (input, shape)
    if torch.jit.is_scripting():
        return torch.ops.phi.reshape(*arguments)
    else:
        note_size(shape)
        return call(torch.ops.phi.reshape, arguments)


def cast(input: Tensor, dtype: torch.dtype) -> Tensor:
    """A new tensor of type ``dtype``, even if that is already the input's.

    >>> cast(torch.tensor([1.7, -1.7]), torch.int32)
    tensor([ 1, -1], dtype=torch.int32)
    """
    arguments = (input, dtype)
    if torch.jit.is_scripting():
        return torch.ops.phi.cast(*arguments)
    else:
        return call(torch.ops.phi.cast, arguments)
