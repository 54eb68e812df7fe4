"""Random calls of the operators that torch has too, and of the plain warps."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.case import Function, image, rotations
from torch_phi import functional as phi
from torch_phi import nn
from torch_phi._check.recipes import flow_to_grid, linear_mode

MOST_ELEMENTS = 6e7  # ten HD photos
FULL = [torch.float32] * 4 + [torch.float64]
FLOATING = [*FULL, torch.float16, torch.bfloat16]
SCALES = [0.05, 0.25, 0.5, 0.7, 1.3, 2, 2, 4]
ACTIVATIONS: dict[str | None, Function] = {
    None: lambda x: x,
    "relu": Tensor.relu_,
    "tanh": Tensor.tanh_,
    "sigmoid": Tensor.sigmoid_,
}


@dataclass
class Call:
    operator: str  # in torch.ops.phi
    tensors: list[Tensor]
    options: dict[str, Any]  # in the order of the operator's arguments
    stock: Function  # of the tensors
    wrapper: Callable[..., Any] | None = None
    module: torch.nn.Module | None = None
    held: int = 0  # how many of the last tensors the module holds itself
    differentiable: bool = True
    in_stock: bool = False  # whether `stock` is the one function that enable() replaces
    layers: torch.nn.Module | None = None  # torch's own, for fuse()
    is_torch: bool = True  # whether `stock` can be traced
    has_plain_operator: bool = True  # whether torch.ops takes `wrapper`'s arguments
    kind: str = ""  # a row of the summary, if not the operator's


def random_layout(x: Tensor) -> Tensor:
    """Planar or channels-last, and now and then a crop or every other column of a larger one."""
    view = random.choice([None] * 10 + ["crop", "columns"])
    size = x.shape[-1]
    if view:
        x = torch.cat([x, x[..., :4] if view == "crop" else x], -1)
    if random.random() < 0.4:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    return x[..., ::2] if view == "columns" else x[..., :size]


def random_image(rank: int, dtypes: list[torch.dtype], most: float = MOST_ELEMENTS) -> Tensor:
    longest = [0, 2e6, 4500, 240][rank]
    while True:
        side = math.exp(random.uniform(math.log(8), math.log(longest)))
        size = [round(side * random.uniform(0.6, 1.4)) for _ in range(rank)]
        batch, channels = (
            random.choice([1, 1, 2, 8, 32]),
            random.choice([1, 2, 3, 3, 5, 16, 64, 256]),
        )
        if batch * channels * math.prod(size) <= most * random.random():
            return random_layout(image((batch, channels, *size), random.choice(dtypes)))


def sampler_inputs() -> tuple[Tensor, list[int], dict[str, Any]]:
    """An image, an output size, and a mode and padding that stock has."""
    rank = random.choice([1, 2, 2, 2, 3])
    x = random_image(rank, [*FLOATING, torch.uint8], MOST_ELEMENTS / rank)
    scale = random.choice([0.2, 1, 1, 1.3])
    options = {
        "mode": random.choice(["bilinear", "bilinear", "nearest"] + ["bicubic"] * (rank < 3)),
        "padding_mode": random.choice(["zeros", "border", "reflection"]),
    }
    return x, [math.ceil(n * scale) for n in x.shape[2:]], options


def coordinate_type(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


def stock_sample(x: Tensor, grid: Tensor, **options: Any) -> Tensor:
    """Stock needs a signal to be an image, and its half types are wrong, so those are widened."""
    if x.dim() == 3:
        return stock_sample(x.unsqueeze(2), F.pad(grid, (0, 1)).unsqueeze(1), **options).squeeze(2)
    if x.dtype == grid.dtype:
        return F.grid_sample(x, grid, **options)
    return F.grid_sample(x.to(grid.dtype), grid, **options).to(x.dtype)


def affine_grid() -> Call:
    x = random_image(random.choice([2, 3]), FLOATING, MOST_ELEMENTS / 3)
    theta = rotations(len(x), x.dim() - 2).to(x.dtype)
    options: dict[str, Any] = {"size": list(x.shape), "align_corners": random.random() < 0.5}
    return Call(
        "affine_grid",
        [theta],
        options,
        lambda theta: F.affine_grid(theta, **options),
        phi.affine_grid,
        nn.AffineGrid(**options),
        in_stock=True,
    )


def grid_sample() -> Call:
    x, size, options = sampler_inputs()
    grid = flow_to_grid(torch.randn(len(x), len(size), *size))
    if random.random() < 0.3:
        grid = torch.rand_like(grid) * 2.2 - 1.1
    options["align_corners"] = random.random() < 0.5
    return Call(
        "grid_sampler",
        [x, grid.to(coordinate_type(x))],
        options,
        lambda x, grid: stock_sample(x, grid, **options),
        phi.grid_sample,
        nn.GridSample(**options),
        in_stock=x.dim() > 3 and x.dtype in FULL,
    )


def affine_warp() -> Call:
    while len((inputs := sampler_inputs())[1]) == 1:  # stock has no 1-D affine_grid
        pass
    x, size, rule = inputs
    rule["align_corners"] = aligned = random.random() < 0.5
    shape, options = [*x.shape[:2], *size], {"size": size, **rule}
    return Call(
        "affine_warp",
        [x, rotations(len(x), len(size)).to(coordinate_type(x))],
        options,
        lambda x, theta: stock_sample(x, F.affine_grid(theta, shape, aligned), **rule),
        phi.affine_warp,
        nn.AffineWarp(**options),
    )


def flow_warp() -> Call:
    x, _, options = sampler_inputs()
    return Call(
        "flow_warp",
        [x, torch.randn(len(x), x.dim() - 2, *x.shape[2:], dtype=coordinate_type(x))],
        options,
        lambda x, flow: stock_sample(x, flow_to_grid(flow), **options, align_corners=False),
        phi.flow_warp,
        nn.FlowWarp(**options),
    )


def resizer_inputs(rank: int, dtypes: list[torch.dtype]) -> tuple[Tensor, list[int]]:
    scale = random.choice(SCALES)
    x = random_image(rank, dtypes, MOST_ELEMENTS / max(scale**rank, 1))
    return x, [max(int(n * scale), 2) for n in x.shape[2:]]


def interpolate() -> Call:
    rank = random.choice([1, 2, 2, 2, 3])
    modes = ["nearest", "nearest-exact", "area", *[linear_mode(rank)] * 2]
    mode = random.choice(modes + ["bicubic", "bicubic", "lanczos", "inter-area"] * (rank == 2))
    filtered = rank == 2 and mode not in [*modes[:3], "inter-area"]
    antialias = mode == "lanczos" or (filtered and random.random() < 0.4)
    integers = [torch.uint8] * 2 * (filtered or "nearest" in mode)
    x, size = resizer_inputs(
        rank, (FULL if antialias or mode == "inter-area" else FLOATING) + integers
    )
    aligned = ("linear" in mode or mode == "bicubic") and not antialias and random.random() < 0.3
    options: dict[str, Any] = {
        "size": size,
        "scale_factor": None,
        "mode": mode,
        "align_corners": aligned or None,
        "recompute_scale_factor": None,
        "antialias": antialias,
    }
    return Call(
        "interpolate",
        [x],
        options,
        lambda x: F.interpolate(x, **options),
        phi.interpolate,
        nn.Upsample(**options),
        in_stock=True,
        differentiable=mode != "inter-area",  # in stock
        layers=None if antialias else torch.nn.Upsample(*list(options.values())[:-1]),
    )


def paddle_interp() -> Call:
    rank = random.choice([1, 2, 2, 3])
    x, size = resizer_inputs(rank, FLOATING)
    name, mode = random.choice([("bilinear", linear_mode(rank)), ("nearest", "nearest-exact")])
    options: dict[str, Any] = dict.fromkeys(["out_size", "size_tensor", "scale_tensor"])
    options["data_layout"] = "NCHW"
    options |= zip(["out_d", "out_h", "out_w"], [-1] * (3 - rank) + size, strict=True)
    return Call(f"{name}_interp", [x], options, lambda x: F.interpolate(x, size, mode=mode))


def random_layer(rank: int, dtypes: list[torch.dtype]) -> tuple[Tensor, Any, dict[str, Any]]:
    """An input, a layer, and the operators' arguments for it."""
    most = MOST_ELEMENTS / [0, 30, 30, 500][rank]
    x = random_image(rank, dtypes, most)
    if x.element_size() == 2:  # which stock convolves very slowly on most CPUs
        x = random_image(rank, [x.dtype], most / 30)
    kernel, stride = random.choice([(4, 2), (4, 2), (2, 2), (3, 2), (3, 1), (5, 2), (8, 4), (1, 1)])
    inputs = x.shape[1]
    groups = random.choice([1, 1, 1, 1, inputs, math.gcd(inputs, 4)])
    outputs = inputs if groups > 1 else random.choice([1, 3, max(inputs // 2, 1), inputs, inputs])
    options: dict[str, Any] = {
        "stride": [stride] * rank,
        "padding": [(kernel - stride) // 2] * rank,
        "output_padding": [random.randrange(stride) * (kernel % 2)] * rank,
        "groups": groups,
        "dilation": [random.choice([1] * 9 + [2])] * rank,
        "activation": random.choice([None, None, "relu", *ACTIVATIONS]),
    }
    kind = getattr(nn, f"ConvTranspose{rank}d")
    return x, kind(inputs, outputs, kernel, **options, dtype=x.dtype), options


def stock_layer(rank: int, options: dict[str, Any]) -> Function:
    *geometry, activation = options.values()
    activate, convolve = ACTIVATIONS[activation], getattr(F, f"conv_transpose{rank}d")
    return lambda *tensors: activate(convolve(*tensors, *geometry))


def conv_transpose() -> Call:
    rank = random.choice([1, 2, 2, 2, 3])
    x, layer, options = random_layer(rank, [torch.float32] * 4 + FLOATING)
    geometry = {name: value for name, value in options.items() if name != "activation"}
    sizes = (layer.in_channels, layer.out_channels, layer.kernel_size)
    layers = torch.nn.Sequential(
        getattr(torch.nn, f"ConvTranspose{rank}d")(*sizes, **geometry),
        getattr(torch.nn, f"BatchNorm{rank}d")(layer.out_channels),
        torch.nn.ReLU(inplace=True),
    )
    return Call(
        f"conv{rank}d_transpose",
        [x, *layer.parameters()],
        options,
        stock_layer(rank, options),
        getattr(phi, f"conv_transpose{rank}d"),
        layer,
        held=2,
        in_stock=True,
        layers=layers.to(x.dtype),
    )


def conv_transpose2d_int16() -> Call:
    x, layer, options = random_layer(2, [torch.float32])
    weight, bias = layer.requires_grad_(False).parameters()
    stock = stock_layer(2, options)
    return Call(
        "conv2d_transpose_int16",
        [x, *phi.quantize_filter(weight), bias],
        options,
        lambda x, levels, largest, bias: stock(x, levels * (largest / 32767), bias).abs().max(),
        phi.conv_transpose2d_int16,
        differentiable=False,
    )


def shape_or_type() -> Call:
    x, dtype = random_image(2, FLOATING), random.choice(FLOATING)
    shape = [len(x), -1]
    calls = [
        Call("flatten", [x], {"start_dim": 1}, lambda x: x.flatten(1), phi.flatten, nn.Flatten(1)),
        Call(
            "reshape",
            [x],
            {"shape": shape},
            lambda x: x.reshape(shape),
            phi.reshape,
            nn.Reshape(shape),
        ),
        Call(
            "cast",
            [x],
            {"dtype": dtype},
            lambda x: x.to(dtype, copy=True),
            phi.cast,
            nn.Cast(dtype),
        ),
    ]
    return random.choice(calls)


WEIGHTS: dict[Callable[[], Call], int] = {
    affine_grid: 2,
    grid_sample: 8,
    affine_warp: 2,
    flow_warp: 2,
    interpolate: 10,
    paddle_interp: 1,
    conv_transpose: 8,
    conv_transpose2d_int16: 1,
    shape_or_type: 1,
}
