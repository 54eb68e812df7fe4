import math
from typing import Any

import torch
from torch import Tensor

from torch_phi._options import Alignment, Filter, ResizeOptions, Unchanged
from torch_phi.paddle._arguments import check_choice, is_channels_last, lengths, numbers

OP = "interpolate"
ROUNDING_ERROR = 2**-13  # of a float32 blend of levels, which must not cost a whole one
MODES = {  # the filter, and the numbers of axes that it takes
    "nearest": (Filter.NEAREST, (4, 5)),
    "linear": (Filter.LINEAR, (3,)),
    "bilinear": (Filter.LINEAR, (4,)),
    "trilinear": (Filter.LINEAR, (5,)),
    "bicubic": (Filter.CUBIC, (4,)),
    "area": (Filter.AREA, (3, 4, 5)),
}


def scales_of(scale_factor: Any, rank: int) -> list[float]:
    is_list = isinstance(scale_factor, (list, tuple))
    scales = numbers(scale_factor if is_list or torch.is_tensor(scale_factor) else [scale_factor])
    if len(scales) == 1 and not is_list:
        scales *= rank
    if len(scales) != rank or not all(0 < scale < math.inf for scale in scales):
        raise ValueError(
            f"{OP}: scale_factor must be one positive number or {rank}, but got {scale_factor}"
        )
    return [float(scale) for scale in scales]


def size_and_scales(
    own: list[int], size: Any, scale_factor: Any, mode: str, recompute: bool | None
) -> tuple[list[int], list[float]]:
    if (size is None) == (scale_factor is None):
        raise ValueError(f"{OP}: give exactly one of size and scale_factor")
    if size is None and mode == "area":
        raise ValueError(f"{OP}: mode 'area' needs size, but got scale_factor")
    if size is None:
        scales = scales_of(scale_factor, len(own))
        size = [math.floor(length * scale) for length, scale in zip(own, scales, strict=True)]
        return size, [] if recompute else scales
    if recompute:
        raise ValueError(f"{OP}: recompute_scale_factor=True needs scale_factor, but got size")
    if mode == "area" and isinstance(size, int):
        size = [size] * len(own)
    return lengths(OP, "size", size, len(own)), []


def alignment_of(filter: int, align_corners: bool, align_mode: int, antialias: bool) -> int:
    check_choice(OP, "align_mode", align_mode, (0, 1))
    if filter == Filter.NEAREST:
        if align_corners:
            raise ValueError(f"{OP}: mode 'nearest' needs align_corners=False")
        return Alignment.ORIGIN
    if align_corners and filter != Filter.AREA:
        return Alignment.CORNERS
    from_origin = align_mode == 1 and filter == Filter.LINEAR and not antialias
    return Alignment.ORIGIN if from_origin else Alignment.CENTRES


def interpolate(
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """``paddle.nn.functional.interpolate``.

    ``x`` is ``[N, C, *spatial]``, or has its channels last if ``data_format`` says so. With
    ``align_mode=1``, output j of a linear mode reads position j x ratio.

    >>> interpolate(torch.tensor([[[0.0, 4]]]), [4], mode="linear", align_mode=1)
    tensor([[[0., 2., 4., 4.]]])
    """
    mode = mode.lower()
    check_choice(OP, "mode", mode, ("bilinear", "bicubic") if antialias else MODES)
    filter, dims = MODES[mode]
    check_choice(OP, f"with mode {mode!r}, the number of x's axes", x.dim(), dims)
    channels_at_end = is_channels_last(OP, data_format, x.dim())
    image = x.movedim(-1, 1) if channels_at_end else x
    size, scales = size_and_scales(
        list(image.shape[2:]), size, scale_factor, mode, recompute_scale_factor
    )
    if min(size) < 1:
        raise ValueError(f"{OP}: every length of the output must be at least 1, but got {size}")
    options = ResizeOptions(
        filter,
        alignment_of(filter, align_corners, align_mode, antialias),
        antialias,
        Unchanged.COPY_EACH if antialias else Unchanged.COPY_IF_ALL,
        channels_at_end or image.stride(1) < image.stride(-1),
    )
    truncates = x.dtype == torch.uint8 and mode == "bilinear" and not antialias
    image = image.float() if truncates else image
    out = torch.ops.phi._resize(image, size, scales or None, list(map(int, options)))
    if truncates:  # as Paddle does, where the uint8 kernel rounds
        out = out.add_(ROUNDING_ERROR).to(torch.uint8)
    return out.movedim(1, -1) if channels_at_end else out
