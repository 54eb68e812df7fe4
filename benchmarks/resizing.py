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
from benchmarks.case import OURS, STOCK, Case, Run, Table, image, with_backward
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
    "nearest x2, channels-last": lambda: enlarge(image(PYRAMID, channels_last=True), 2, "nearest"),
    "bilinear x4": lambda: enlarge(image((1, 19, 128, 256)), 4, "bilinear"),
    "bilinear x2": lambda: enlarge(image(DECODER), 2, "bilinear"),
    "bilinear x2, channels-last": lambda: enlarge(
        image(DECODER, channels_last=True), 2, "bilinear"
    ),
    "bilinear x2, bfloat16": lambda: enlarge(image(DECODER, torch.bfloat16), 2, "bilinear"),
    "bilinear to 720p": lambda: resize(image(HD), [720, 1280], "bilinear"),
    "bilinear to 720p, uint8": lambda: resize(
        image(HD, torch.uint8, True), [720, 1280], "bilinear"
    ),
    "antialiased bicubic": lambda: resize(image(HD), [224, 224], "bicubic", True),
    "antialiased bicubic, uint8": lambda: resize(
        image(HD, torch.uint8, True), [224, 224], "bicubic", True
    ),
    "bicubic x4": lambda: enlarge(image((1, 3, 270, 480)), 4, "bicubic"),
    "trilinear x2": lambda: enlarge(image((1, 16, 32, 48, 48)), 2, "trilinear"),
}

RESIZING_BACKWARD: Table = {
    "bilinear x2": lambda: train(image((2, 64, 96, 128)), 2, "bilinear"),
    "nearest x2": lambda: train(image(PYRAMID), 2, "nearest"),
    "bicubic x4": lambda: train(image((4, 3, 96, 128)), 4, "bicubic"),
}

SMALL_RESIZING: Table = {
    "bilinear 8x8 to 16x16": lambda: enlarge(image((1, 3, 8, 8)), 2, "bilinear")
}
