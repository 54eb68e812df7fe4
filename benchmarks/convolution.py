"""Cases for transposed convolution + bias + ReLU, with each contender's weights prepared ahead."""

from collections.abc import Callable
from functools import partial

import torch
from onnx.helper import make_node
from torch import Tensor

import torch_phi
from benchmarks import peers
from benchmarks.case import OURS, STOCK, Case, Table, image


def layer(
    x: Tensor, channels: int, kernel: int, stride: int, groups: int = 1
) -> torch.nn.Sequential:
    padding = (kernel - stride + 1) // 2
    conv = torch.nn.ConvTranspose2d(x.shape[1], channels, kernel, stride, padding, groups=groups)
    model = torch.nn.Sequential(conv, torch.nn.ReLU(inplace=True))
    return model if x.is_contiguous() else model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def infer(x: Tensor, channels: int, kernel: int, stride: int, groups: int = 1) -> Case:
    model = layer(x, channels, kernel, stride, groups).eval().requires_grad_(False)
    fused, weights = torch_phi.fuse(model), model[0].state_dict()
    geometry = {"strides": [stride] * 2, "pads": [*model[0].padding] * 2, "group": groups}  # type: ignore[misc]
    nodes = [
        make_node("ConvTranspose", ["x", "weight", "bias"], ["sums"], **geometry),  # type: ignore[arg-type]
        make_node("Relu", ["sums"], ["out"]),
    ]
    contenders = {
        OURS: lambda: fused(x),
        STOCK: lambda: model(x),
        **peers.runtimes(nodes, {"x": x}, weights),
    }
    quantized = torch_phi.fuse(model, int16=True)
    return Case([x, weights["weight"]], contenders, extras={"int16": lambda: quantized(x)})


def train(x: Tensor, channels: int, kernel: int, stride: int, groups: int = 1) -> Case:
    stock = layer(x, channels, kernel, stride, groups)
    ours = torch_phi.fuse(stock.eval())
    x.requires_grad_()
    upstream = torch.rand_like(stock(x))

    def step(model: torch.nn.Module) -> Tensor:
        return torch.autograd.grad(model(x), [x, *model.parameters()], upstream)[0]

    return Case([x], {OURS: lambda: step(ours), STOCK: lambda: step(stock)})


LAYERS = {
    "DCGAN": ((16, 256, 16, 16), False, (128, 4, 2)),
    "DCGAN, channels-last": ((16, 256, 16, 16), True, (128, 4, 2)),
    "pose head": ((1, 256, 32, 24), False, (256, 4, 2)),
    "to RGB": ((16, 64, 32, 32), False, (3, 4, 2)),
    "U-Net": ((1, 256, 64, 64), False, (128, 2, 2)),
    "text head": ((1, 24, 160, 160), False, (24, 2, 2)),
    "FSRCNN": ((1, 56, 128, 128), False, (1, 9, 3)),
    "depthwise": ((1, 64, 128, 128), False, (64, 4, 2, 64)),
}


def table(case: Callable[..., Case]) -> Table:
    def prepare(name: str) -> Case:
        shape, channels_last, geometry = LAYERS[name]
        return case(image(shape, channels_last=channels_last) - 0.5, *geometry)

    return {name: partial(prepare, name) for name in LAYERS}


CONVOLUTION, CONVOLUTION_BACKWARD = table(infer), table(train)
