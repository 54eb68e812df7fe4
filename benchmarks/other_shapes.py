"""The same kinds of work at other sizes: odd, small, thin, or ones that peers have code for."""

import torch
from torch import Tensor

from benchmarks.case import Table, image
from benchmarks.convolution import infer
from benchmarks.resizing import enlarge, resize
from benchmarks.sampling import (
    affine_grid,
    affine_warp,
    flow_grid,
    raft_lookup,
    random_grid,
    sample,
)


def planar(*shape: int) -> Tensor:
    return image(shape)


def pixels(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return image(shape, dtype, channels_last=True)


def photo(height: int, width: int) -> Tensor:
    return pixels(1, 3, height, width, dtype=torch.uint8)


SAMPLING: Table = {
    "affine_grid": lambda: affine_grid((13, 3, 161, 301)),
    "affine warp": lambda: affine_warp(planar(9, 3, 299, 299)),
    "affine warp, grey": lambda: affine_warp(planar(64, 1, 97, 131)),
    "affine warp, channels-last": lambda: affine_warp(pixels(9, 3, 299, 299)),
    "affine warp, RGBA": lambda: affine_warp(pixels(2, 4, 700, 500)),
    "affine warp 3-D": lambda: affine_warp(planar(2, 2, 61, 70, 83)),
    "flow grid": lambda: flow_grid(planar(2, 3, 436, 1024)),
    "flow grid, channels-last": lambda: flow_grid(pixels(2, 3, 436, 1024)),
    "flow grid, grey": lambda: flow_grid(planar(3, 1, 375, 1242)),
    "flow grid, nearest, channels-last": lambda: flow_grid(pixels(2, 3, 721, 1283), "nearest"),
    "flow grid, nearest, grey": lambda: flow_grid(planar(4, 1, 512, 512), "nearest"),
    "flow grid, bicubic": lambda: flow_grid(planar(2, 3, 333, 401), "bicubic"),
    "feature warp": lambda: flow_grid(planar(2, 96, 55, 128)),
    "feature warp, large": lambda: flow_grid(planar(1, 64, 360, 640)),
    "feature warp, channels-last": lambda: flow_grid(pixels(3, 50, 77, 93)),
    "RAFT lookup": lambda: raft_lookup(23, 31),
    "deformable attention": lambda: sample(planar(16, 32, 25, 38), random_grid(16, 5000, 4)),
    "tri-plane": lambda: sample(planar(3, 32, 512, 512), random_grid(3, 1, 100_000)),
    "registration": lambda: flow_grid(planar(2, 1, 64, 77, 90)),
}

RESIZING: Table = {
    "nearest x2": lambda: enlarge(planar(8, 512, 13, 13), 2, "nearest"),
    "nearest x3": lambda: enlarge(planar(1, 32, 101, 75), 3, "nearest"),
    "nearest, uint8": lambda: resize(photo(480, 640), [1000, 1333], "nearest"),
    "bilinear x8": lambda: enlarge(planar(1, 21, 65, 65), 8, "bilinear"),
    "bilinear x2": lambda: enlarge(planar(4, 128, 33, 33), 2, "bilinear"),
    "bilinear x2 of 7x7": lambda: enlarge(planar(8, 512, 7, 7), 2, "bilinear"),
    "bilinear x4, channels-last": lambda: enlarge(pixels(1, 19, 100, 150), 4, "bilinear"),
    "bilinear, shrinking": lambda: resize(planar(2, 3, 900, 1600), [512, 910], "bilinear"),
    "bilinear, RGB, growing": lambda: resize(pixels(1, 3, 720, 1280), [1080, 1920], "bilinear"),
    "bilinear, RGB, shrinking": lambda: resize(pixels(1, 3, 1200, 1600), [480, 640], "bilinear"),
    "bilinear, uint8, growing": lambda: resize(photo(480, 640), [800, 1067], "bilinear"),
    "bilinear, uint8, shrinking": lambda: resize(photo(720, 1280), [384, 683], "bilinear"),
    "bilinear, uint8, halving": lambda: resize(photo(1080, 1920), [540, 960], "bilinear"),
    "antialiased": lambda: resize(planar(4, 3, 375, 500), [256, 341], "bilinear", True),
    "antialiased, uint8": lambda: resize(photo(375, 500), [224, 224], "bilinear", True),
    "bicubic": lambda: resize(planar(1, 384, 37, 37), [64, 48], "bicubic"),
    "trilinear x2": lambda: enlarge(planar(2, 32, 12, 20, 20), 2, "trilinear"),
}

CONVOLUTION: Table = {
    "DCGAN": lambda: infer(planar(8, 512, 8, 8), 256, 4, 2),
    "DCGAN, batch 1": lambda: infer(planar(1, 512, 4, 4), 256, 4, 2),
    "pose head, first layer": lambda: infer(planar(1, 2048, 8, 6), 256, 4, 2),
    "3x3": lambda: infer(planar(1, 128, 45, 60), 64, 3, 2),
    "to RGB": lambda: infer(planar(4, 32, 100, 100), 3, 4, 2),
    "U-Net": lambda: infer(planar(1, 128, 97, 97), 64, 2, 2),
    "U-Net, channels-last": lambda: infer(pixels(1, 128, 97, 97), 64, 2, 2),
    "text head": lambda: infer(planar(1, 16, 200, 300), 16, 2, 2),
    "FSRCNN": lambda: infer(planar(1, 32, 100, 150), 1, 9, 4),
    "FCN": lambda: infer(planar(1, 21, 40, 40), 21, 16, 8),
    "depthwise, channels-last": lambda: infer(pixels(2, 96, 50, 70), 96, 4, 2, 96),
}
