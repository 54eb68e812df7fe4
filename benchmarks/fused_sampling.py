"""Cases for the fused samplers, beside the recipe or the library that they replace."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from onnx.helper import make_node
from torch import Tensor
from torchvision import ops

from benchmarks import peers
from benchmarks.case import OURS, STOCK, Case, Function, Shape, Table, image, with_backward
from torch_phi import functional as phi
from torch_phi._check.recipes import linear_mode

Levels = list[tuple[int, int]]


def attention_recipe(value: Tensor, levels: Levels, locations: Tensor, weights: Tensor) -> Tensor:
    from transformers.models.deformable_detr import modeling_deformable_detr as detr

    return detr.MultiScaleDeformableAttention()(value, None, levels, None, locations, weights, 0)


def case_of(ours: Function, stock: Function, inputs: list[Tensor], backward: bool) -> Case:
    if not backward:
        return Case(inputs, {OURS: partial(ours, *inputs), STOCK: partial(stock, *inputs)})
    upstream = torch.rand_like(ours(*inputs))
    runs = {who: with_backward(f, inputs, upstream) for who, f in ((OURS, ours), (STOCK, stock))}
    return Case(inputs, runs)


def attention(
    batch: int, side: Shape, count: int, queries: int | None, channels: int, backward: bool
) -> Case:
    """An encoder's queries are the pixels, and look near themselves. Others look anywhere."""
    levels = [(-(-side[0] >> level), -(-side[1] >> level)) for level in range(count)]
    centres = torch.cat(
        [torch.cartesian_prod(*((torch.arange(n) + 0.5) / n for n in each)) for each in levels]
    ).flip(1)
    shape = (batch, queries or len(centres), 8, count, 4)
    locations = torch.rand(*shape, 2)
    if queries is None:
        pixel = 1 / torch.tensor(levels).flip(1)[:, None]
        locations = centres[:, None, None, None] + 8 * (locations - 0.5) * pixel
    inputs = [torch.rand(batch, len(centres), 8, channels), locations, torch.rand(shape)]
    ours, stock = (
        partial(lambda f, value, *points: f(value, levels, *points), each)
        for each in (phi.deformable_attention, attention_recipe)
    )
    return case_of(ours, stock, inputs, backward)


def roi_align(shape: Shape, count: int, bins: int, ratio: int, backward: bool) -> Case:
    x, size = image(shape), torch.tensor([shape[3], shape[2]])
    sides = size * (0.05 + 0.35 * torch.rand(count, 2))
    corners = (size - sides) * torch.rand(count, 2)
    images = torch.arange(count) * shape[0] // count
    boxes = torch.cat([images[:, None], corners, corners + sides], 1)
    rule: Any = {"boxes": boxes, "output_size": bins, "sampling_ratio": ratio, "aligned": True}
    case = case_of(partial(phi.roi_align, **rule), partial(ops.roi_align, **rule), [x], backward)
    if not backward:
        settings: Any = {
            "output_height": bins,
            "output_width": bins,
            "sampling_ratio": max(ratio, 0),
        }
        node = make_node("RoiAlign", ["x", "boxes", "images"], ["out"], **settings)
        inputs = {"x": x, "boxes": boxes[:, 1:].contiguous()}
        case.contenders |= peers.runtimes([node], inputs, {"images": images})
    return case


def deform_conv(
    shape: Shape, outputs: int, stride: int, offset_groups: int, backward: bool
) -> Case:
    size = [-(-length // stride) for length in shape[2:]]
    x, weight, bias = image(shape), torch.randn(outputs, shape[1], 3, 3), torch.randn(outputs)
    offset = 2 * torch.randn(shape[0], 18 * offset_groups, *size)
    mask = torch.rand(shape[0], 9 * offset_groups, *size)
    ours, stock = (
        partial(lambda f, *given: f(*given[:4], stride, 1, mask=given[4]), module.deform_conv2d)
        for module in (phi, ops)
    )
    case = case_of(ours, stock, [x, offset, weight, bias, mask], backward)
    if not backward:
        names = ["x", "weight", "offset", "bias", "mask"]
        settings: Any = {"pads": [1] * 4, "strides": [stride] * 2, "offset_group": offset_groups}
        node = make_node("DeformConv", names, ["out"], **settings)
        inputs = {"x": x, "offset": offset, "mask": mask}
        case.contenders |= peers.runtimes([node], inputs, {"weight": weight, "bias": bias})
    return case


def labels(shape: Shape, size: list[int], channels_last: bool = False) -> Case:
    mode = linear_mode(len(size))
    return case_of(
        lambda x: phi.resize_argmax(x, size, mode),
        lambda x: F.interpolate(x, size, mode=mode).argmax(1),
        [image(shape, channels_last=channels_last)],
        backward=False,
    )


DIFFERENTIABLE = {
    "attention, encoder": partial(attention, 1, (80, 80), 4, None, 32),
    "attention, random points": partial(attention, 1, (80, 80), 4, 8500, 32),
    "attention, decoder": partial(attention, 2, (80, 80), 3, 300, 32),
    "attention, 16 channels": partial(attention, 2, (40, 56), 3, None, 16),
    "roi_align, 1,000 boxes": partial(roi_align, (1, 256, 100, 136), 1000, 7, 2),
    "roi_align, adaptive": partial(roi_align, (2, 256, 50, 68), 512, 7, -1),
    "roi_align, masks": partial(roi_align, (1, 256, 200, 272), 100, 14, 2),
    "roi_align, RGB crops": partial(roi_align, (4, 3, 480, 640), 32, 112, 2),
    "deform_conv2d": partial(deform_conv, (1, 128, 64, 64), 128, 1, 1),
    "deform_conv2d, 8 offset groups": partial(deform_conv, (2, 64, 64, 96), 64, 1, 8),
    "deform_conv2d, deep": partial(deform_conv, (1, 512, 25, 34), 512, 2, 1),
}
FUSED: Table = {
    **{name: partial(case, False) for name, case in DIFFERENTIABLE.items()},
    "labels, 150 classes x4": partial(labels, (1, 150, 128, 128), [512, 512]),
    "labels, channels-last": partial(labels, (1, 150, 128, 128), [512, 512], True),
    "labels, 19 classes x8": partial(labels, (1, 19, 128, 256), [1024, 2048]),
    "labels, a volume x2": partial(labels, (1, 14, 48, 48, 48), [96, 96, 96]),
}
FUSED_BACKWARD: Table = {name: partial(case, True) for name, case in DIFFERENTIABLE.items()}
