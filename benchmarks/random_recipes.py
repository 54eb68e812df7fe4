"""Random calls of the operators that torch lacks, each beside the usual recipe or library."""

import math
import random
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor
from torchvision import ops

from benchmarks.case import rotations
from benchmarks.random_calls import (
    FLOATING,
    FULL,
    MOST_ELEMENTS,
    Call,
    coordinate_type,
    random_image,
    resizer_inputs,
    sampler_inputs,
    stock_sample,
)
from torch_phi import functional as phi
from torch_phi import nn
from torch_phi._check import recipes


def perspective_warp() -> Call:
    x, size, rule = sampler_inputs()
    rank, options = len(size), {"size": size, **rule}
    matrix = torch.eye(rank + 1) + 0.1 * torch.randn(len(x), rank + 1, rank + 1)

    def stock(x: Tensor, matrix: Tensor) -> Tensor:
        points = recipes.normalised(recipes.pixel_places(size, matrix), size)
        mapped = F.pad(points, (0, 1), value=1).flatten(0, -2) @ matrix.mT
        grid = (mapped[..., :-1] / mapped[..., -1:]).unflatten(1, size)
        return stock_sample(x, grid, **rule, align_corners=False)

    tensors, layer = [x, matrix.to(coordinate_type(x))], nn.PerspectiveWarp(**options)
    return Call("perspective_warp", tensors, options, stock, phi.perspective_warp, layer)


def antialiased_warp() -> Call:
    """The recipe resizes and then warps, and so blurs twice."""
    x, factor = random_image(2, [*FULL, torch.uint8]), random.choice([1.3, 2, 3, 5, 12])
    size = [math.ceil(length / factor) for length in x.shape[2:]]
    rule: Any = {"mode": random.choice(["bilinear", "bicubic"]), "padding_mode": "zeros"}
    options = {"size": size, **rule, "align_corners": False, "fill": 0.0, "pixel_coords": False}
    options["antialias"] = True
    theta = rotations(len(x), 2).to(coordinate_type(x))

    def stock(x: Tensor, theta: Tensor) -> Tensor:
        small = F.interpolate(x, size, mode=rule["mode"], antialias=True)
        grid = F.affine_grid(theta, list(small.shape), align_corners=False)
        return stock_sample(small, grid, **rule, align_corners=False)

    layer = nn.AffineWarp(**options)
    return Call("affine_warp", [x, theta], options, stock, phi.affine_warp, layer, kind="antialias")


def spline() -> Call:
    rank, mode = random.choice([1, 2, 3]), random.choice(["bspline", "bspline-coefficients"])
    x = random_image(rank, FULL, MOST_ELEMENTS / 100)
    rule: Any = {"mode": "nearest", "prefilter": mode == "bspline"}
    common: Any = {"differentiable": False, "is_torch": False, "kind": mode}
    if random.random() < 0.5:
        scale = random.choice([0.5, 0.7, 1.3, 2])
        size = [math.ceil(length * scale) for length in x.shape[2:]]
        options: Any = {"size": size, "scale_factor": None, "mode": mode}

        def zoom(x: Tensor) -> Any:
            return [ndimage.zoom(plane, scale, **rule) for plane in x.flatten(0, 1).numpy()]

        layer = nn.Upsample(**options)
        return Call("interpolate", [x], options, zoom, phi.interpolate, layer, **common)
    flow, options = torch.randn(1, rank, *x.shape[2:]), {"mode": mode, "padding_mode": "border"}
    places = (recipes.pixel_places(x.shape[2:], flow).movedim(-1, 0) + flow[0]).flip(0).numpy()

    def warp(x: Tensor, flow: Tensor) -> Any:
        return [ndimage.map_coordinates(plane, places, **rule) for plane in x.flatten(0, 1).numpy()]

    warp_layer = nn.FlowWarp(**options)
    return Call("flow_warp", [x, flow], options, warp, phi.flow_warp, warp_layer, **common)


def labels() -> Call:
    scores, size = resizer_inputs(random.choice([1, 2, 2, 3]), [torch.float32])
    x = scores.argmax(1, keepdim=True).to(random.choice([torch.uint8, torch.int64]))
    options: Any = {"size": size, "scale_factor": None, "mode": "label"}
    return Call(
        "interpolate",
        [x],
        options,
        lambda x: recipes.resize_labels(x, size, max(scores.shape[1], 2)),
        phi.interpolate,
        nn.Upsample(**options),
        kind="label",
    )


def resize_argmax() -> Call:
    rank = random.choice([1, 2, 2, 2, 3])
    x, size = resizer_inputs(rank, FLOATING)
    mode = recipes.linear_mode(rank)
    return Call(
        "resize_argmax",
        [x],
        {"size": size, "mode": mode},
        lambda x: F.interpolate(x, size, mode=mode).argmax(1),
        phi.resize_argmax,
        differentiable=False,
    )


def deformable_attention() -> Call:
    side, count = round(8 * 20 ** random.random()), random.choice([1, 3, 4])
    levels = [(-(-side >> level), -(-side * 5 // 4 >> level)) for level in range(count)]
    pixels, dtype = sum(height * width for height, width in levels), random.choice(FULL)
    batch, heads, channels = (random.choice(each) for each in ([1, 2], [1, 4, 8], [4, 16, 32, 64]))
    shape = (batch, random.choice([100, 900, pixels // 2]), heads, count, random.choice([1, 4, 8]))
    shapes = [(batch, pixels, heads, channels), (*shape, 2), shape]
    return Call(
        "deformable_attention",
        [torch.rand(each, dtype=dtype) for each in shapes],
        {},
        lambda value, *points: recipes.deformable_attention(value, levels, *points),
        lambda value, *points: phi.deformable_attention(value, levels, *points),
        has_plain_operator=False,
    )


def roi_align() -> Call:
    x = random_image(2, [*FULL, torch.float16], MOST_ELEMENTS / 3)
    count, size = random.choice([1, 20, 500]), torch.tensor(x.shape[:1:-1])
    sides = size * random.choice([0.1, 0.5]) * torch.rand(count, 2)
    corners = (size - sides) * torch.rand(count, 2)
    boxes = torch.cat([torch.randint(len(x), (count, 1)), corners, corners + sides], 1).to(x.dtype)
    rule = ([random.choice([1, 7, 14])] * 2, 1.0, random.choice([-1, 2, 2]), True)
    return Call(
        "roi_align",
        [x],
        dict(
            zip(["boxes", "output_size", "scale", "ratio", "aligned"], (boxes, *rule), strict=True)
        ),
        lambda x: ops.roi_align(x, boxes, *rule),
        phi.roi_align,
        in_stock=True,
    )


def deform_conv2d() -> Call:
    x, taps = random_image(2, FULL, MOST_ELEMENTS / 100), random.choice([1, 3, 3, 5])
    channels, stride = x.shape[1], random.choice([1, 1, 2])
    groups, moves = (random.choice([1, 1, math.gcd(channels, 4), channels]) for _ in range(2))
    size = [-(-length // stride) for length in x.shape[2:]]
    offset = torch.randn(len(x), 2 * min(moves, math.gcd(moves, 8)) * taps**2, *size, dtype=x.dtype)
    weight = torch.randn(channels, channels // groups, taps, taps, dtype=x.dtype)
    options: Any = {"bias": None, "stride": [stride] * 2, "padding": [taps // 2] * 2}
    return Call(
        "deform_conv2d",
        [x, offset, weight],
        options,
        lambda *tensors: ops.deform_conv2d(*tensors, **options),
        phi.deform_conv2d,
        in_stock=True,
    )


WEIGHTS: dict[Callable[[], Call], int] = dict.fromkeys(
    [
        perspective_warp,
        antialiased_warp,
        spline,
        labels,
        resize_argmax,
        deformable_attention,
        roi_align,
        deform_conv2d,
    ],
    2,
)
