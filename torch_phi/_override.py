"""``override``: sends the calls of four ``torch.nn.functional`` functions to our operators."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from torch_phi._conv import eager_geometry
from torch_phi._interpolate import per_axis
from torch_phi._torchscript import note_size

phi = torch.ops.phi
HAS_CUDA = "cuda" in phi._build_info()
STOCK_SAMPLING_MODES = ("bilinear", "nearest", "bicubic")
STOCK_PADDING_MODES = ("zeros", "border", "reflection")
STOCK_RESIZE_MODES = (
    *STOCK_SAMPLING_MODES,
    "nearest-exact",
    "linear",
    "trilinear",
    "area",
    "lanczos",
)


def is_served(tensor: Any) -> bool:
    return (
        type(tensor) in (Tensor, torch.nn.Parameter)
        and (tensor.is_cpu or (HAS_CUDA and tensor.is_cuda))
        and tensor.layout == torch.strided
        and not tensor.is_quantized
        and not tensor.is_nested
    )


def may_be_recomputed() -> bool:
    """Checkpointing runs a call again during backward, outside the mode, and needs both runs to
    save the same tensors. It works through saved-tensor hooks."""
    if torch.compiler.is_compiling():
        return False
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


# Each of these takes torch's arguments, and returns None to leave the call to torch. `more` and
# `named` catch arguments that a later torch may add.


def affine_grid(
    theta: Any, size: Any, align_corners: Any = None, *more: Any, **named: Any
) -> Tensor | None:
    if more or named or not is_served(theta):
        return None
    note_size(size)
    return phi.affine_grid(theta, list(size), align_corners)


def grid_sample(
    input: Any,
    grid: Any,
    mode: Any = "bilinear",
    padding_mode: Any = "zeros",
    align_corners: Any = None,
    *more: Any,
    **named: Any,
) -> Tensor | None:
    known = mode in STOCK_SAMPLING_MODES and padding_mode in STOCK_PADDING_MODES
    if more or named or not (known and is_served(input) and is_served(grid)):
        return None
    return phi._grid_sampler_as_stock(input, grid, mode, padding_mode, align_corners)


def interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: Any = "nearest",
    align_corners: Any = None,
    recompute_scale_factor: Any = None,
    antialias: Any = False,
    *more: Any,
    **named: Any,
) -> Tensor | None:
    if more or named or mode not in STOCK_RESIZE_MODES or not is_served(input):
        return None
    sizes, scales, recompute_scale_factor = per_axis(
        input, size, scale_factor, mode, recompute_scale_factor
    )
    note_size(sizes)
    return phi._interpolate_as_stock(
        input, sizes, scales, mode, align_corners, recompute_scale_factor, antialias
    )


def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
    *more: Any,
    **named: Any,
) -> Tensor | None:
    served = is_served(input) and is_served(weight) and (bias is None or is_served(bias))
    if more or named or not served or isinstance(padding, str):
        return None
    stride, padding, output_padding, dilation = eager_geometry(
        weight, stride, padding, output_padding, dilation
    )
    return phi._conv2d_transpose_as_stock(
        input, weight, bias, stride, padding, output_padding, groups, dilation
    )


REPLACEMENTS: dict[Any, Callable[..., Tensor | None]] = {
    F.affine_grid: affine_grid,
    F.grid_sample: grid_sample,
    F.interpolate: interpolate,
    F.conv_transpose2d: conv_transpose2d,
}


class override(TorchFunctionMode, contextlib.ContextDecorator):
    """A context manager and decorator. Inside it, on this thread, ``F.affine_grid``,
    ``F.grid_sample``, ``F.interpolate`` and ``F.conv_transpose2d`` run torch_phi's operators,
    however they were imported. Results keep the types and strides that torch gives them.
    """

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        # Every torch call comes through here, so the way out is kept short.
        if func in REPLACEMENTS and not may_be_recomputed():
            result = REPLACEMENTS[func](*args, **(kwargs or {}))
            if result is not None:
                return result
        return func(*args, **kwargs) if kwargs else func(*args)
