"""paddle-mobile's image sampler, for GPUs that have OpenCL and no CUDA. It needs ``pyopencl``."""

import itertools
from typing import Any

import torch
from torch import Tensor

from torch_phi import functional
from torch_phi.opencl._runtime import LANES, Sampler, devices, sampler_on

__all__ = ["devices", "grid_sample"]

OP = "opencl.grid_sample"
MODES = ("bilinear", "nearest")
PADDING_MODES = ("zeros", "border", "reflection")


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    device: Any = None,
) -> Tensor:
    """``functional.grid_sample`` of a float32 or float16 CPU image ``[N, C, H, W]``, for inference.

    ``device`` is one of :func:`devices`, its index, or part of its name. The default is the first.

    >>> grid_sample(torch.tensor([[[[0.0, 4]]]]), torch.zeros(1, 1, 1, 2))
    tensor([[[[2.]]]])
    """
    _check(input, grid, mode, padding_mode)
    like = functional.grid_sample(input.to("meta"), grid.to("meta"))  # the CPU operator's checks
    out = torch.empty_like(like, device="cpu")
    sampler = sampler_on(_choose(device))
    if out.numel() == 0:
        return out
    options = [mode == "nearest", PADDING_MODES.index(padding_mode), bool(align_corners)]
    images, points = (t.detach().expand(len(out), -1, -1, -1) for t in (input, grid.float()))
    size = (input.shape[2], input.shape[3])
    items, channels, rows, columns = _parts(sampler, size, out.shape)
    for n, c in itertools.product(items, channels):
        source = sampler.upload(images[n, c])
        for y, x in itertools.product(rows, columns):
            sampler.sample(source, size, points[n, y, x], options, out[n, c, y, x])
    return out


def _check(input: Tensor, grid: Tensor, mode: str, padding_mode: str) -> None:
    for name, value, allowed in (
        ("mode", mode, MODES),
        ("padding_mode", padding_mode, PADDING_MODES),
    ):
        if value not in allowed:
            raise ValueError(f"{OP}: {name} must be one of {allowed}, but got {value!r}")
    if input.dtype not in (torch.float32, torch.float16):
        raise RuntimeError(f"{OP}: input must be float32 or float16, but got {input.dtype}")
    for name, tensor in (("input", input), ("grid", grid)):
        if tensor.dim() != 4 or not tensor.is_cpu:
            raise RuntimeError(
                f"{OP}: {name} must be a CPU tensor with 4 axes, "
                f"but got shape {list(tensor.shape)} on {tensor.device}"
            )
        if tensor.requires_grad and torch.is_grad_enabled():
            raise RuntimeError(
                f"{OP} is for inference and has no gradient, but {name} requires one: "
                "call it under torch.no_grad(), or train with functional.grid_sample"
            )


def _choose(wanted: Any) -> Any:
    for index, device in enumerate(devices()):
        named = isinstance(wanted, str) and wanted.lower() in device.name.lower()
        if wanted is None or named or wanted in (index, device):
            return device
    names = [device.name for device in devices()]
    raise ValueError(f"{OP}: device must be an index into {names}, or a name, but got {wanted!r}")


def _parts(sampler: Sampler, size: tuple[int, int], shape: torch.Size) -> list[list[slice]]:
    """Cuts each axis of the output so that all three images fit the device.

    A point may read any pixel of its plane, so only a plane of the input cannot be cut.
    """
    height, width = size
    most_width, most_height, most_texels = sampler.max_width, sampler.max_height, sampler.max_texels
    if width > most_width or height > most_height or height * width > most_texels:
        raise RuntimeError(
            f"{OP}: input must be at most {most_height} high and {most_width} wide, with at most "
            f"{most_texels} pixels, on {sampler.name}, but it is {height}x{width}"
        )
    # The grid's image is the output's on its side, with two texels for four rows.
    columns = min(shape[3], most_width, most_height)
    rows = min(shape[2], most_height, most_width // 2 * LANES, most_texels // columns)
    planes = most_texels // max(height * width, (rows + 1) * columns) or 1
    blocks = min(-(-shape[1] // LANES), most_width // max(width, columns), planes)
    items = min(most_height // max(height, rows, columns), planes // blocks)
    steps = (items, blocks * LANES, rows, columns)
    return [
        [slice(first, first + step) for first in range(0, length, step)]
        for length, step in zip(shape, steps, strict=True)
    ]
