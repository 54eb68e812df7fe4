"""Cases for transposed convolution + bias + ReLU, with the peers' weights prepared ahead."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from onnx.helper import make_node
from torch import Tensor

import torch_phi
from benchmarks import peers
from benchmarks.case import OURS, STOCK, Case, Shape, Table, image


def layer(
    x: Tensor, channels: int, kernel: int, stride: int, groups: int = 1
) -> torch.nn.Sequential:
    # As models pad their layers: so that the size grows by the stride.
    geometry = (kernel, stride, (kernel - stride + 1) // 2, (kernel - stride) % 2, groups)
    kind = getattr(torch.nn, f"ConvTranspose{x.dim() - 2}d")
    conv = kind(x.shape[1], channels, *geometry, dtype=x.dtype)
    if not x.is_contiguous():
        conv.weight.data = conv.weight.data.movedim(1, -1).contiguous().movedim(-1, 1)
    return torch.nn.Sequential(conv, torch.nn.ReLU(inplace=True))


def infer(x: Tensor, channels: int, kernel: int, stride: int, groups: int = 1) -> Case:
    model = layer(x, channels, kernel, stride, groups).eval().requires_grad_(False)
    fused, weights = torch_phi.fuse(model), model[0].state_dict()
    conv: Any = model[0]
    geometry = {"strides": conv.stride, "pads": conv.padding * 2, "group": groups}
    geometry["output_padding"] = conv.output_padding
    nodes = [
        make_node("ConvTranspose", ["x", "weight", "bias"], ["sums"], **geometry),
        make_node("Relu", ["sums"], ["out"]),
    ]
    contenders = {
        OURS: lambda: fused(x),
        STOCK: lambda: model(x),
        **peers.runtimes(nodes, {"x": x}, weights),
    }
    tolerance = 1e-3 if x.dtype == torch.float32 else 1e-2
    case = Case([x, weights["weight"]], contenders, tolerance)
    if x.dim() == 4 and x.dtype == torch.float32:
        case.extras["int16"] = partial(torch_phi.fuse(model, int16=True), x)
    return case


def train(x: Tensor, channels: int, kernel: int, stride: int, groups: int = 1) -> Case:
    stock = layer(x, channels, kernel, stride, groups)
    ours = torch_phi.fuse(stock.eval())
    x.requires_grad_()
    upstream = torch.rand_like(stock(x))

    def step(model: torch.nn.Module) -> Tensor:
        return torch.autograd.grad(model(x), [x, *model.parameters()], upstream)[0]

    return Case([x], {OURS: lambda: step(ours), STOCK: lambda: step(stock)})


Layers = dict[str, tuple[Shape, bool, tuple[int, ...]]]  # input, channels-last, `layer`'s numbers
LAYERS: Layers = {
    "DCGAN": ((16, 256, 16, 16), False, (128, 4, 2)),
    "DCGAN, channels-last": ((16, 256, 16, 16), True, (128, 4, 2)),
    "pose head": ((1, 256, 32, 24), False, (256, 4, 2)),
    "to RGB": ((16, 64, 32, 32), False, (3, 4, 2)),
    "U-Net": ((1, 256, 64, 64), False, (128, 2, 2)),
    "text head": ((1, 24, 160, 160), False, (24, 2, 2)),
    "FSRCNN": ((1, 56, 128, 128), False, (1, 9, 3)),
    "depthwise": ((1, 64, 128, 128), False, (64, 4, 2, 64)),
    "DCGAN, 8x8": ((8, 512, 8, 8), False, (256, 4, 2)),
    "3x3": ((1, 128, 45, 60), False, (64, 3, 2)),
    "to RGB, 100x100": ((4, 32, 100, 100), False, (3, 4, 2)),
    "U-Net, odd size": ((1, 128, 97, 97), False, (64, 2, 2)),
    "U-Net, channels-last": ((1, 128, 97, 97), True, (64, 2, 2)),
    "text head, thin": ((1, 16, 200, 300), False, (16, 2, 2)),
    "FSRCNN x4": ((1, 32, 100, 150), False, (1, 9, 4)),
    "FCN": ((1, 21, 40, 40), False, (21, 16, 8)),
    "depthwise, channels-last": ((2, 96, 50, 70), True, (96, 4, 2, 96)),
}
SMALL_LAYERS: Layers = {
    "generator, 4x4": ((1, 512, 4, 4), False, (256, 4, 2)),
    "generator, 8x8": ((1, 256, 8, 8), False, (128, 4, 2)),
    "generator, 16x16": ((1, 128, 16, 16), False, (64, 4, 2)),
    "pose head, first layer": ((1, 2048, 8, 6), False, (256, 4, 2)),
    "pose head, second layer": ((1, 256, 16, 12), False, (256, 4, 2)),
    "mask head": ((8, 256, 14, 14), False, (256, 2, 2)),
    "SAM": ((1, 256, 64, 64), False, (64, 2, 2)),
    "DPT": ((1, 96, 24, 24), False, (96, 4, 4)),
    "CycleGAN": ((1, 256, 64, 64), False, (128, 3, 2)),
    "3x3, 12x12": ((1, 256, 12, 12), False, (128, 3, 2)),
}
OTHER_RANKS: Layers = {
    "vocoder, first layer": ((1, 512, 200), False, (256, 16, 8)),
    "vocoder, second layer": ((1, 256, 1600), False, (128, 16, 8)),
    "vocoder, last layer": ((1, 64, 25600), False, (32, 4, 2)),
    "separator, to a waveform": ((2, 256, 4000), False, (1, 16, 8)),
    "Demucs": ((1, 96, 5000), False, (48, 8, 4)),
    "nnU-Net, deep": ((1, 320, 8, 8, 8), False, (256, 2, 2)),
    "nnU-Net, shallow": ((1, 64, 32, 32, 32), False, (32, 2, 2)),
    "MONAI, deep": ((1, 384, 6, 6, 6), False, (64, 3, 2)),
    "MONAI, shallow": ((1, 64, 24, 24, 24), False, (16, 3, 2)),
    "MONAI, to classes": ((1, 32, 48, 48, 48), False, (2, 3, 2)),
}


def table(case: Callable[..., Case], layers: Layers, dtype: torch.dtype = torch.float32) -> Table:
    def prepare(name: str) -> Case:
        shape, channels_last, geometry = layers[name]
        return case(image(shape, dtype, channels_last) - 0.5, *geometry)

    return {name: partial(prepare, name) for name in layers}


CONVOLUTION, CONVOLUTION_BACKWARD = table(infer, LAYERS), table(train, LAYERS)
SMALL_CONVOLUTION, OTHER_RANKS_CONVOLUTION = table(infer, SMALL_LAYERS), table(infer, OTHER_RANKS)
BFLOAT16_CONVOLUTION = table(infer, LAYERS, torch.bfloat16)
