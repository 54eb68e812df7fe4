"""Cases for affine_grid and the samplers."""

from functools import partial

import cv2
import torch
import torch.nn.functional as F
from onnx.helper import make_node
from torch import Tensor

from benchmarks import peers
from benchmarks.case import (
    OURS,
    STOCK,
    Case,
    Function,
    Shape,
    Table,
    image,
    interleaved,
    planar,
    rotations,
    smooth_flow,
    with_backward,
)
from torch_phi import functional as phi
from torch_phi import opencl
from torch_phi._check.recipes import flow_to_grid

ONNX_MODES = {"bilinear": "linear", "nearest": "nearest", "bicubic": "cubic"}
OPENCV_MODES = {"bilinear": cv2.INTER_LINEAR, "nearest": cv2.INTER_NEAREST}
stock_sample = partial(F.grid_sample, align_corners=False)


def stock_warp(x: Tensor, theta: Tensor, mode: str = "bilinear") -> Tensor:
    return stock_sample(x, F.affine_grid(theta, list(x.shape), align_corners=False), mode)


def affine_grid(shape: Shape) -> Case:
    theta, size = rotations(shape[0], len(shape) - 2), list(shape)
    node = make_node("AffineGrid", ["theta", "size"], ["out"])
    contenders = {
        OURS: lambda: phi.affine_grid(theta, size),
        STOCK: lambda: F.affine_grid(theta, size, align_corners=False),
        **peers.runtimes([node], {"theta": theta}, {"size": torch.tensor(size)}),
    }
    return Case([theta], contenders)


def affine_warp(x: Tensor, mode: str = "bilinear") -> Case:
    theta, size = rotations(len(x), x.dim() - 2), list(x.shape[2:])
    nodes = [
        make_node("AffineGrid", ["theta", "size"], ["grid"]),
        make_node("GridSample", ["x", "grid"], ["out"], mode=ONNX_MODES[mode]),
    ]
    height, width = size[-2:]
    to_pixels = torch.tensor([[width, 0, width - 1], [0, height, height - 1], [0, 0, 2]]) / 2
    square = torch.cat([theta[:, :2, [0, 1, -1]], torch.eye(3)[2:].expand(len(x), 1, 3)], 1)
    matrices = (to_pixels @ square @ to_pixels.inverse())[:, :2].double().numpy()
    flags = OPENCV_MODES[mode] | cv2.WARP_INVERSE_MAP

    def stock() -> Tensor:
        return stock_warp(x.float(), theta, mode).round().byte()

    contenders = {
        OURS: lambda: phi.affine_warp(x, theta, mode=mode),
        STOCK: stock if x.dtype == torch.uint8 else lambda: stock_warp(x, theta, mode),
        **peers.runtimes(nodes, {"x": x, "theta": theta}, {"size": torch.tensor(x.shape)}),
        **peers.opencv(
            x, size, lambda n, src, dst: cv2.warpAffine(src, matrices[n], size[::-1], dst, flags)
        ),
    }
    return Case([x, theta], contenders, tolerance=2e-2)


def sample(x: Tensor, grid: Tensor, mode: str = "bilinear") -> Case:
    node = make_node("GridSample", ["x", "grid"], ["out"], mode=ONNX_MODES[mode])
    contenders = {
        OURS: lambda: phi.grid_sample(x, grid, mode),
        # Stock has no mixed types, so its users widen a half image.
        STOCK: lambda: stock_sample(x.float(), grid, mode).to(x.dtype),
        **peers.runtimes([node], {"x": x, "grid": grid}, {}),
    }
    if x.dtype == torch.float32:
        contenders[STOCK] = lambda: stock_sample(x, grid, mode)
    if mode in OPENCV_MODES and x.dim() == 4:
        maps = (((grid + 1) * torch.tensor(x.shape[:1:-1]) - 1) / 2).numpy()
        contenders |= peers.opencv(
            x,
            list(grid.shape[1:3]),
            lambda n, src, dst: cv2.remap(src, maps[n], None, OPENCV_MODES[mode], dst),
        )
    return Case([x, grid], contenders, tolerance=2e-2)


def flow_grid(x: Tensor, mode: str = "bilinear") -> Case:
    return sample(x, flow_to_grid(smooth_flow(x.shape)), mode)


def random_grid(batch: int, height: int, width: int) -> Tensor:
    return torch.rand(batch, height, width, 2) * 2 - 1


def raft_lookup(height: int, width: int) -> Case:
    """Each pixel has its own correlation map, of which it reads a 9x9 window near itself."""
    centres = flow_to_grid(smooth_flow((1, 1, height, width))).view(-1, 1, 1, 2)
    steps = torch.arange(-4.0, 5)
    window = torch.stack(torch.meshgrid(steps * 2 / width, steps * 2 / height, indexing="ij"), -1)
    return sample(image((height * width, 1, height, width)), centres + window)


def flow_warp(x: Tensor) -> Case:
    flow = smooth_flow(x.shape)
    contenders = {
        OURS: lambda: phi.flow_warp(x, flow),
        STOCK: lambda: stock_sample(x, flow_to_grid(flow)),
    }
    return Case([x, flow], contenders)


def opencl_images(x: Tensor) -> Case:
    """With its copies to and from the device. Our CPU kernel is shown beside it."""
    grid = flow_to_grid(smooth_flow(x.shape))
    contenders = {OURS: lambda: opencl.grid_sample(x, grid), STOCK: lambda: stock_sample(x, grid)}
    return Case([x, grid], contenders, extras={"CPU kernel": lambda: phi.grid_sample(x, grid)})


def train_warp(x: Tensor) -> Case:
    inputs, upstream = [x, rotations(len(x), x.dim() - 2)], torch.rand_like(x)
    functions: dict[str, Function] = {OURS: phi.affine_warp, STOCK: stock_warp}
    return Case(inputs, {who: with_backward(f, inputs, upstream) for who, f in functions.items()})


def train_sample(x: Tensor, grid: Tensor | None = None) -> Case:
    inputs = [x, flow_to_grid(smooth_flow(x.shape)) if grid is None else grid]
    upstream = torch.rand_like(phi.grid_sample(x, inputs[1]))
    functions: dict[str, Function] = {OURS: phi.grid_sample, STOCK: stock_sample}
    return Case(inputs, {who: with_backward(f, inputs, upstream) for who, f in functions.items()})


BATCH, HD, FEATURES = (32, 3, 224, 224), (1, 3, 1080, 1920), (4, 64, 96, 128)
SCAN = (80, 96, 112)

SAMPLING: Table = {
    "affine_grid": lambda: affine_grid(BATCH),
    "affine_grid, odd size": lambda: affine_grid((13, 3, 161, 301)),
    "affine_grid 3-D": lambda: affine_grid((1, 1, *SCAN)),
    "affine warp": lambda: affine_warp(image(BATCH)),
    "affine warp, odd size": lambda: affine_warp(planar(9, 3, 299, 299)),
    "affine warp, grey": lambda: affine_warp(planar(64, 1, 97, 131)),
    "affine warp, RGB": lambda: affine_warp(interleaved(*BATCH)),
    "affine warp, RGB, odd size": lambda: affine_warp(interleaved(9, 3, 299, 299)),
    "affine warp, RGBA": lambda: affine_warp(interleaved(2, 4, 700, 500)),
    "affine warp 3-D": lambda: affine_warp(planar(1, 1, *SCAN)),
    "affine warp 3-D, odd size": lambda: affine_warp(planar(2, 2, 61, 70, 83)),
    "flow grid, HD": lambda: flow_grid(image(HD)),
    "flow grid, Sintel": lambda: flow_grid(planar(2, 3, 436, 1024)),
    "flow grid, HD, RGB": lambda: flow_grid(interleaved(*HD)),
    "flow grid, Sintel, RGB": lambda: flow_grid(interleaved(2, 3, 436, 1024)),
    "flow grid, grey": lambda: flow_grid(planar(3, 1, 375, 1242)),
    "flow grid, nearest": lambda: flow_grid(image(HD), "nearest"),
    "flow grid, nearest, RGB": lambda: flow_grid(interleaved(2, 3, 721, 1283), "nearest"),
    "flow grid, nearest, grey": lambda: flow_grid(planar(4, 1, 512, 512), "nearest"),
    "flow grid, bicubic": lambda: flow_grid(planar(4, 3, 224, 224), "bicubic"),
    "flow grid, bicubic, odd size": lambda: flow_grid(planar(2, 3, 333, 401), "bicubic"),
    "features": lambda: flow_grid(image(FEATURES)),
    "features, odd size": lambda: flow_grid(planar(2, 96, 55, 128)),
    "features, large": lambda: flow_grid(planar(1, 64, 360, 640)),
    "features, channels-last": lambda: flow_grid(interleaved(*FEATURES)),
    "features, channels-last, odd": lambda: flow_grid(interleaved(3, 50, 77, 93)),
    "RAFT lookup": lambda: raft_lookup(46, 62),
    "RAFT lookup, small": lambda: raft_lookup(23, 31),
    "attention's points": lambda: sample(planar(8, 32, 80, 80), random_grid(8, 8400, 4)),
    "attention's points, small": lambda: sample(planar(16, 32, 25, 38), random_grid(16, 5000, 4)),
    "tri-plane": lambda: sample(planar(3, 32, 256, 256), random_grid(3, 1, 65536)),
    "tri-plane, large": lambda: sample(planar(3, 32, 512, 512), random_grid(3, 1, 100_000)),
    "registration": lambda: flow_grid(planar(1, 3, *SCAN)),
    "registration, odd size": lambda: flow_grid(planar(2, 1, 64, 77, 90)),
}

BEYOND_STOCK: Table = {
    "flow_warp": lambda: flow_warp(image(HD)),
    "flow_warp, features": lambda: flow_warp(image(FEATURES)),
    "flow grid, float16": lambda: flow_grid(image(HD, torch.float16)),
    "flow grid, bfloat16": lambda: flow_grid(image(HD, torch.bfloat16)),
    "flow grid, uint8": lambda: flow_grid(image(HD, torch.uint8)),
    "affine warp, uint8 RGB": lambda: affine_warp(image(BATCH, torch.uint8, True)),
    "affine warp, uint8 RGB HD": lambda: affine_warp(image(HD, torch.uint8, True)),
}

SAMPLING_BACKWARD: Table = {
    "affine warp": lambda: train_warp(image(BATCH)),
    "affine warp, batch 1": lambda: train_warp(image((1, 3, 512, 512))),
    "feature warp": lambda: train_sample(image(FEATURES)),
    "feature warp, channels-last": lambda: train_sample(image(FEATURES, channels_last=True)),
    "deformable attention": lambda: train_sample(image((8, 32, 80, 80)), random_grid(8, 2100, 4)),
    "registration": lambda: train_sample(image((1, 3, *SCAN))),
}

SMALL_SAMPLING: Table = {
    "affine_grid 8x8": lambda: affine_grid((1, 1, 8, 8)),
    "affine warp 28x28": lambda: affine_warp(image((1, 1, 28, 28))),
    "grid_sample 8x8": lambda: sample(image((1, 3, 8, 8)), random_grid(1, 8, 8)),
}

OPENCL: Table = {"feature warp": lambda: opencl_images(image(FEATURES))}
