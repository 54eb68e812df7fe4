"""Our operator for each way in which a graph spells a call of torch's.

Dynamo's graphs hold the functions that the user called, and exported ones hold ATen's operators.
Arguments may be tensors or ``torch.fx`` nodes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_phi._conv import eager_geometry
from torch_phi._eager import is_served
from torch_phi._fused_modules import can_replace_roi_align
from torch_phi._interpolate import interpolate_as_stock

aten, phi = torch.ops.aten, torch.ops.phi
Call = tuple[Callable[..., Any], tuple[Any, ...]]

# In the order of torch's codes for them.
SAMPLING_MODES = ("bilinear", "nearest", "bicubic")
PADDING_MODES = ("zeros", "border", "reflection")
RESIZERS = {
    **{f"upsample_nearest{rank}d": ("nearest", False) for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": ("nearest-exact", False) for rank in (1, 2, 3)},
    "upsample_linear1d": ("linear", False),
    "upsample_bilinear2d": ("bilinear", False),
    "upsample_trilinear3d": ("trilinear", False),
    "upsample_bicubic2d": ("bicubic", False),
    "_upsample_bilinear2d_aa": ("bilinear", True),
    "_upsample_bicubic2d_aa": ("bicubic", True),
    "_upsample_lanczos2d_aa": ("lanczos", True),
    "_upsample_inter_area2d": ("inter-area", False),
}
CONVOLUTIONS = [getattr(phi, f"_conv{rank}d_transpose_as_stock").default for rank in (1, 2, 3)]


def example(argument: Any) -> Any:
    """The value that a node had when it was traced. Anything else stands for itself."""
    if not isinstance(argument, torch.fx.Node):
        return argument
    return argument.meta.get("val", argument.meta.get("example_value"))


# Each of these takes torch's arguments, and returns None to leave the call to torch.


def affine_grid(theta: Any, size: Any, align_corners: Any = None) -> Call | None:
    if len(example(size)) not in (4, 5):
        return None
    return phi.affine_grid.default, (theta, size, bool(align_corners))


def grid_sample(
    input: Any,
    grid: Any,
    mode: Any = "bilinear",
    padding_mode: Any = "zeros",
    align_corners: Any = None,
) -> Call | None:
    image, points = example(input), example(grid)
    torch_takes_it = (
        mode in SAMPLING_MODES
        and padding_mode in PADDING_MODES
        and image.dim() in (4, 5)
        and points.dim() == image.dim()
        and points.size(0) == image.size(0)
    )
    arguments = (input, grid, mode, padding_mode, bool(align_corners))
    return (phi._grid_sampler_as_stock.default, arguments) if torch_takes_it else None


def grid_sampler(
    input: Any, grid: Any, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Call | None:
    modes = SAMPLING_MODES[interpolation_mode], PADDING_MODES[padding_mode]
    return grid_sample(input, grid, *modes, align_corners)


def interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: Any = "nearest",
    align_corners: Any = None,
    recompute_scale_factor: Any = None,
    antialias: Any = False,
) -> Call | None:
    options = (mode, align_corners, recompute_scale_factor, antialias)
    return interpolate_as_stock, (input, size, scale_factor, *options)


def upsample(mode: str, antialias: bool, input: Any, size: Any, *rest: Any) -> Call | None:
    align_corners, scales = rest if len(rest) == 2 else (None, rest[0])
    options = (mode, align_corners, None, antialias)
    return phi._interpolate_as_stock.default, (input, size, scales, *options)


def adaptive_avg_pool(input: Any, size: Any) -> Call | None:
    is_mean = all(isinstance(length, int) and length == 1 for length in size)
    if is_mean or example(input).dim() != len(size) + 2:
        return None
    return phi._interpolate_as_stock.default, (input, size, None, "area", None, None, False)


def conv_transpose(
    rank: int,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
) -> Call | None:
    if isinstance(padding, str) or not example(input).is_floating_point():
        return None
    geometry = eager_geometry(rank, weight, stride, padding, output_padding, dilation)
    stride, padding, output_padding, dilation = (
        [each] if isinstance(each, int) else list(each) for each in geometry
    )
    arguments = (input, weight, bias, stride, padding, output_padding, groups, dilation)
    return CONVOLUTIONS[rank - 1], arguments


def convolution(
    input: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: Any,
) -> Call | None:
    if not transposed:
        return None
    return conv_transpose(
        example(weight).dim() - 2,
        input,
        weight,
        bias,
        stride,
        padding,
        output_padding,
        groups,
        dilation,
    )


def roi_align(
    input: Any, rois: Any, scale: Any, height: Any, width: Any, ratio: Any, aligned: Any
) -> Call | None:
    if not example(input).is_floating_point() or not can_replace_roi_align(example(input), ratio):
        return None
    return phi.roi_align.default, (input, rois, [height, width], scale, ratio, aligned)


def deform_conv2d(
    input: Any, weight: Any, offset: Any, mask: Any, bias: Any, *numbers: Any
) -> Call | None:
    *geometry, _groups, _offset_groups, has_mask = numbers
    if not all(isinstance(number, int) for number in geometry) or example(bias).dim() != 1:
        return None
    pairs = geometry[0:2], geometry[2:4], geometry[4:6]
    return phi.deform_conv2d.default, (
        input,
        offset,
        weight,
        bias,
        *pairs,
        mask if has_mask else None,
    )


TRANSLATORS: dict[Any, Callable[..., Call | None]] = {
    F.affine_grid: affine_grid,
    torch.affine_grid_generator: affine_grid,
    aten.affine_grid_generator.default: affine_grid,
    F.grid_sample: grid_sample,
    torch.grid_sampler: grid_sampler,
    aten.grid_sampler.default: grid_sampler,
    aten.grid_sampler_2d.default: grid_sampler,
    aten.grid_sampler_3d.default: grid_sampler,
    F.interpolate: interpolate,
    **{
        getattr(aten, name).vec: partial(upsample, *settings)
        for name, settings in RESIZERS.items()
        if hasattr(aten, name)
    },
    aten.adaptive_avg_pool1d.default: adaptive_avg_pool,
    aten.adaptive_avg_pool2d.default: adaptive_avg_pool,
    aten.adaptive_avg_pool3d.default: adaptive_avg_pool,
    aten._adaptive_avg_pool2d.default: adaptive_avg_pool,
    aten._adaptive_avg_pool3d.default: adaptive_avg_pool,
    F.conv_transpose1d: partial(conv_transpose, 1),
    aten.conv_transpose1d.default: partial(conv_transpose, 1),
    F.conv_transpose2d: partial(conv_transpose, 2),
    aten.conv_transpose2d.input: partial(conv_transpose, 2),
    F.conv_transpose3d: partial(conv_transpose, 3),
    aten.conv_transpose3d.input: partial(conv_transpose, 3),
    aten.convolution.default: convolution,
}
# By name, since torchvision need not be imported.
VISION_TRANSLATORS: dict[str, Callable[..., Call | None]] = {
    "torchvision.roi_align": roi_align,
    "torchvision.deform_conv2d": deform_conv2d,
}


def translator_of(target: Any) -> Callable[..., Call | None] | None:
    if target in TRANSLATORS:
        return TRANSLATORS[target]
    if isinstance(target, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return VISION_TRANSLATORS.get(str(target).removesuffix(".default"))
    return None


def translate(target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    """Our operator and its arguments for a call of `target`, if we serve it."""
    translator = translator_of(target)
    if translator is None:
        return None
    values = [example(argument) for argument in (*args, *kwargs.values())]
    tensors = [value for value in values if isinstance(value, Tensor)]
    if not tensors or not all(is_served(tensor) for tensor in tensors):
        return None
    try:
        return translator(*args, **kwargs)
    except TypeError:  # an argument that a later torch has added, or that only a run can give
        return None
