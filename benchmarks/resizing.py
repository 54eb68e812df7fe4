"""Cases for interpolate."""

import contextlib
from functools import partial
from typing import Any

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
    Run,
    Table,
    image,
    interleaved,
    photo,
    planar,
    with_backward,
)
from torch_phi import functional as phi

OPENCV_MODES = {
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "nearest": cv2.INTER_NEAREST,
}


def onnx_attributes(mode: str, antialias: bool) -> dict[str, Any]:
    if mode == "nearest":
        return {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    attributes: dict[str, Any] = {"mode": "cubic" if mode == "bicubic" else "linear"}
    if antialias:
        attributes |= {"antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1}
    return attributes


def resize(x: Tensor, size: list[int], mode: str, antialias: bool = False) -> Case:
    node = make_node("Resize", ["x", "", "", "size"], ["out"], **onnx_attributes(mode, antialias))
    contenders: dict[str, Run] = {
        OURS: lambda: phi.interpolate(x, size, mode=mode, antialias=antialias),
        STOCK: lambda: F.interpolate(x, size, mode=mode, antialias=antialias),
        **peers.runtimes([node], {"x": x}, {"size": torch.tensor([*x.shape[:2], *size])}),
    }
    contenders |= peers.fast_image_resize(x, size, mode, antialias)
    if mode in OPENCV_MODES and not antialias:
        flag = OPENCV_MODES[mode]
        contenders |= peers.opencv(
            x, size, lambda _, src, dst: cv2.resize(src, size[::-1], dst, interpolation=flag)
        )
    onednn = partial(phi.interpolate, x, size, mode=mode, antialias=antialias, backend="onednn")
    with contextlib.suppress(RuntimeError):  # a mode or type that oneDNN lacks
        onednn()
        contenders["oneDNN"] = onednn
    return Case([x], contenders, tolerance=1e-2)


def enlarge(x: Tensor, factor: int, mode: str) -> Case:
    return resize(x, [factor * n for n in x.shape[2:]], mode)


def train(x: Tensor, factor: float, mode: str) -> Case:
    functions = {
        who: partial(module.interpolate, scale_factor=factor, mode=mode)
        for who, module in ((OURS, phi), (STOCK, F))
    }
    upstream = torch.rand_like(functions[OURS](x))
    return Case([x], {who: with_backward(f, [x], upstream) for who, f in functions.items()})


PYRAMID, DECODER, HD = (2, 256, 50, 68), (2, 64, 128, 128), (1, 3, 1080, 1920)

RESIZING: Table = {
    "nearest x2": lambda: enlarge(image(PYRAMID), 2, "nearest"),
    "nearest x2 of 13x13": lambda: enlarge(planar(8, 512, 13, 13), 2, "nearest"),
    "nearest x2, channels-last": lambda: enlarge(interleaved(*PYRAMID), 2, "nearest"),
    "nearest x3": lambda: enlarge(planar(1, 32, 101, 75), 3, "nearest"),
    "nearest, uint8": lambda: resize(photo(3, 480, 640), [1000, 1333], "nearest"),
    "bilinear x2": lambda: enlarge(image(DECODER), 2, "bilinear"),
    "bilinear x2 of 33x33": lambda: enlarge(planar(4, 128, 33, 33), 2, "bilinear"),
    "bilinear x2 of 7x7": lambda: enlarge(planar(8, 512, 7, 7), 2, "bilinear"),
    "bilinear x2, channels-last": lambda: enlarge(interleaved(*DECODER), 2, "bilinear"),
    "bilinear x2, bfloat16": lambda: enlarge(image(DECODER, torch.bfloat16), 2, "bilinear"),
    "bilinear x4": lambda: enlarge(planar(1, 19, 128, 256), 4, "bilinear"),
    "bilinear x4, channels-last": lambda: enlarge(interleaved(1, 19, 100, 150), 4, "bilinear"),
    "bilinear x8": lambda: enlarge(planar(1, 21, 65, 65), 8, "bilinear"),
    "bilinear to 720p": lambda: resize(image(HD), [720, 1280], "bilinear"),
    "bilinear, shrinking": lambda: resize(planar(2, 3, 900, 1600), [512, 910], "bilinear"),
    "bilinear, RGB, growing": lambda: resize(
        interleaved(1, 3, 720, 1280), [1080, 1920], "bilinear"
    ),
    "bilinear, RGB, shrinking": lambda: resize(
        interleaved(1, 3, 1200, 1600), [480, 640], "bilinear"
    ),
    "bilinear, uint8, to 720p": lambda: resize(photo(*HD[1:]), [720, 1280], "bilinear"),
    "bilinear, uint8, growing": lambda: resize(photo(3, 480, 640), [800, 1067], "bilinear"),
    "bilinear, uint8, shrinking": lambda: resize(photo(3, 720, 1280), [384, 683], "bilinear"),
    "bilinear, uint8, halving": lambda: resize(photo(*HD[1:]), [540, 960], "bilinear"),
    "antialiased": lambda: resize(planar(4, 3, 375, 500), [256, 341], "bilinear", True),
    "antialiased, uint8": lambda: resize(photo(3, 375, 500), [224, 224], "bilinear", True),
    "antialiased bicubic": lambda: resize(image(HD), [224, 224], "bicubic", True),
    "antialiased bicubic, uint8": lambda: resize(photo(*HD[1:]), [224, 224], "bicubic", True),
    "bicubic x4": lambda: enlarge(planar(1, 3, 270, 480), 4, "bicubic"),
    "bicubic of 37x37": lambda: resize(planar(1, 384, 37, 37), [64, 48], "bicubic"),
    "trilinear x2": lambda: enlarge(planar(1, 16, 32, 48, 48), 2, "trilinear"),
    "trilinear x2, small": lambda: enlarge(planar(2, 32, 12, 20, 20), 2, "trilinear"),
}

RESIZING_BACKWARD: Table = {
    "bilinear x2": lambda: train(image((2, 64, 96, 128)), 2, "bilinear"),
    "nearest x2": lambda: train(image(PYRAMID), 2, "nearest"),
    "bicubic x4": lambda: train(image((4, 3, 96, 128)), 4, "bicubic"),
}

SMALL_RESIZING: Table = {
    "bilinear 8x8 to 16x16": lambda: enlarge(image((1, 3, 8, 8)), 2, "bilinear")
}
