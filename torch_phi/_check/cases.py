"""A call of each operator, and the same in plain torch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_phi import functional as phi
from torch_phi._check import recipes

Function = Callable[..., Tensor]


@dataclass
class Case:
    name: str
    inputs: list[Tensor]
    ours: Function
    stock: Function
    has_gradients: bool = True


def smooth(*shape: int) -> Tensor:
    """So that a point which rounding moves into the next cell keeps about the same slope."""
    coarse = torch.rand(*shape[:2], *(length // 8 + 2 for length in shape[2:]))
    return F.interpolate(coarse, shape[2:], mode=recipes.linear_mode(len(shape) - 2))


def shared(name: str, function: str, inputs: list[Tensor], **options: Any) -> Case:
    """For a function that torch has too."""
    ours, stock = (partial(getattr(module, function), **options) for module in (phi, F))
    return Case(name, inputs, ours, stock)


def sampling() -> Iterator[Case]:
    image, volume = smooth(2, 3, 200, 240), smooth(1, 1, 40, 48, 56)
    flow, size = 9 * smooth(2, 2, 200, 240) - 4, image.shape[2:]
    matrix = torch.tensor(
        [[0.913, 0.107, 0.051], [-0.093, 0.887, -0.023], [3e-4, -2e-4, 1]]
    ).repeat(2, 1, 1)
    theta, grid = matrix[:, :2].clone(), recipes.flow_to_grid(flow)
    yield shared("affine_grid", "affine_grid", [theta], size=image.shape, align_corners=False)
    for mode in ("bilinear", "nearest", "bicubic"):
        inputs = [image, grid]
        yield shared(f"grid_sample, {mode}", "grid_sample", inputs, mode=mode, align_corners=False)
    inputs = [volume, recipes.flow_to_grid(smooth(1, 3, 40, 48, 56))]
    yield shared("grid_sample, volume", "grid_sample", inputs, align_corners=False)
    yield Case(
        "affine_warp",
        [image, theta],
        phi.affine_warp,
        lambda x, theta: recipes.sample(x, F.affine_grid(theta, list(x.shape), False)),
    )
    shrink: dict[str, Any] = {"size": 70, "mode": "bilinear", "antialias": True}
    inside = slice(1, -1)  # at the edges, a warp reads its padding
    yield Case(
        "affine_warp, antialias",
        [image],
        lambda x: phi.affine_warp(x, torch.eye(2, 3).to(x)[None], **shrink)[..., inside, inside],
        lambda x: F.interpolate(x, **shrink)[..., inside, inside],
    )
    yield Case(
        "perspective_warp",
        [image, matrix],
        partial(phi.perspective_warp, pixel_coords=True),
        lambda x, matrix: recipes.sample(x, recipes.homography_to_grid(matrix, size, size)),
    )
    yield Case(
        "flow_warp",
        [image, flow],
        phi.flow_warp,
        lambda x, flow: recipes.sample(x, recipes.flow_to_grid(flow)),
    )


def resizing() -> Iterator[Case]:
    image, volume, size = smooth(2, 8, 120, 160), smooth(1, 2, 32, 40, 48), [50, 64, 80]
    for mode in ("nearest", "bilinear", "bicubic"):
        yield shared(f"interpolate, {mode}", "interpolate", [image], scale_factor=2, mode=mode)
    yield shared("interpolate, area", "interpolate", [image], size=50, mode="area")
    options = {"size": 50, "mode": "bicubic", "antialias": True}
    yield shared("interpolate, antialias", "interpolate", [image], **options)
    yield shared("interpolate, volume", "interpolate", [volume], size=size, mode="trilinear")
    yield Case(
        "interpolate, bspline",
        [volume],
        partial(phi.interpolate, size=size, mode="bspline"),
        partial(recipes.spline_zoom, size=size),
    )
    yield Case(
        "interpolate, label",
        [image.argmax(1, keepdim=True)],
        partial(phi.interpolate, scale_factor=2, mode="label"),
        partial(recipes.resize_labels, size=[240, 320], classes=8),
        has_gradients=False,
    )
    yield Case(
        "resize_argmax",
        [image],
        partial(phi.resize_argmax, size=[240, 320]),
        lambda x: F.interpolate(x, [240, 320], mode="bilinear").argmax(1),
        has_gradients=False,
    )


def convolution() -> Iterator[Case]:
    for rank, side in enumerate([1000, 32, 10], 1):
        name = f"conv_transpose{rank}d"
        inputs = [torch.randn(2, 32, *[side] * rank), torch.randn(32, 32, *[4] * rank)]
        yield shared(name, name, inputs, stride=2, padding=1)
    image = torch.randn(2, 32, 48, 48)
    inputs = [image, torch.randn(32, 1, 4, 4)]
    yield shared("conv_transpose2d, depthwise", "conv_transpose2d", inputs, stride=2, groups=32)
    yield Case(
        "conv_transpose2d_int16",
        [image, *phi.quantize_filter(torch.randn(32, 16, 4, 4))],
        lambda x, levels, largest: phi.conv_transpose2d_int16(x, levels, largest, stride=2)[0],
        lambda x, levels, largest: F.conv_transpose2d(x, levels * (largest / 32767), stride=2),
        has_gradients=False,
    )


def fused_sampling() -> Iterator[Case]:
    levels, points = [(32, 40), (16, 20)], (1, 1600, 8, 2, 4)
    yield Case(
        "deformable_attention",
        [torch.rand(1, 1600, 8, 32), torch.rand(*points, 2), torch.rand(points)],
        lambda value, *points: phi.deformable_attention(value, levels, *points),
        lambda value, *points: recipes.deformable_attention(value, levels, *points),
    )
    features, corners = smooth(1, 32, 48, 64), 24 * torch.rand(50, 4) + torch.tensor([0, 0, 24, 24])
    yield Case(
        "roi_align",
        [features],
        lambda x: phi.roi_align(x, [corners.to(x)], 7, sampling_ratio=2, aligned=True),
        lambda x: recipes.roi_align(x, corners.to(x), 7, 2),
    )
    yield Case(
        "deform_conv2d",
        [features, torch.randn(1, 18, 48, 64), torch.randn(32, 32, 3, 3)],
        partial(phi.deform_conv2d, padding=1),
        recipes.deform_conv2d,
    )


def shapes() -> Iterator[Case]:
    yield Case(
        "flatten, reshape, cast",
        [torch.rand(8, 16, 64, 64)],
        lambda x: phi.cast(phi.reshape(phi.flatten(x, 2), [0, -1]), torch.float64),
        lambda x: x.flatten(2).reshape(len(x), -1).double(),
    )


def all_cases() -> list[Case]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return [*sampling(), *resizing(), *convolution(), *fused_sampling(), *shapes()]
