"""For ported models: torch tensors, with Paddle's argument names, order, defaults and results."""

from torch_phi.paddle._conv import conv2d_transpose, fused_conv2d_transpose
from torch_phi.paddle._resize import interpolate
from torch_phi.paddle._sampling import affine_grid, grid_sample
from torch_phi.paddle._shapes import cast, flatten, reshape

__all__ = [
    "affine_grid",
    "cast",
    "conv2d_transpose",
    "flatten",
    "fused_conv2d_transpose",
    "grid_sample",
    "interpolate",
    "reshape",
]
