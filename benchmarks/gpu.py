"""Times the CUDA kernels beside stock, stock without cuDNN, torch.compile and a plain copy."""

import contextlib
import itertools
import statistics
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.case import OURS, STOCK, Function, Run, Shape, rotations, smooth_flow
from torch_phi import functional as phi
from torch_phi._check import recipes

Work = tuple[list[Tensor], Function, Function]  # the inputs, our function and stock's


def warp(x: Tensor) -> Work:
    def stock(x: Tensor, theta: Tensor) -> Tensor:
        return F.grid_sample(x, F.affine_grid(theta, list(x.shape), True), align_corners=True)

    return (
        [x, rotations(len(x), x.dim() - 2).to(x)],
        partial(phi.affine_warp, align_corners=True),
        stock,
    )


def sample(x: Tensor, mode: str = "bilinear") -> Work:
    """With aligned corners, for which stock takes cuDNN's sampler."""
    grid = recipes.flow_to_grid(smooth_flow(x.shape)).to(x)
    return (
        [x, grid],
        partial(phi.grid_sample, mode=mode, align_corners=True),
        partial(F.grid_sample, mode=mode, align_corners=True),
    )


def resize(x: Tensor, factor: float, mode: str) -> Work:
    ours, stock = (
        partial(m.interpolate, scale_factor=factor, mode=mode, antialias=factor < 1)
        for m in (phi, F)
    )
    return [x], ours, stock


def convolve(x: Tensor, outputs: int, groups: int) -> Work:
    def stock(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.conv_transpose2d(x, weight, bias, 2, 1, groups=groups).relu_()

    weights = [torch.randn(x.shape[1], outputs // groups, 4, 4).to(x), torch.randn(outputs).to(x)]
    return (
        [x, *weights],
        partial(phi.conv_transpose2d, stride=2, padding=1, groups=groups, activation="relu"),
        stock,
    )


def perspective(x: Tensor) -> Work:
    def stock(x: Tensor, matrix: Tensor) -> Tensor:
        return recipes.sample(x, recipes.homography_to_grid(matrix, x.shape[2:], x.shape[2:]).to(x))

    matrix = torch.eye(3) + torch.tensor([[0.1], [0.1], [1e-4]]) * torch.randn(len(x), 3, 3)
    return [x, matrix.to(x.device)], partial(phi.perspective_warp, pixel_coords=True), stock


def attend(x: Tensor) -> Work:
    """On one level, with 8 heads."""
    value, levels = x.flatten(2).mT.unflatten(2, (8, -1)).contiguous(), [(x.shape[2], x.shape[3])]
    points = (*value.shape[:3], 1, 4)
    return (
        [value, torch.rand(*points, 2).to(x), torch.rand(points).to(x)],
        lambda value, *places: phi.deformable_attention(value, levels, *places),
        lambda value, *places: recipes.deformable_attention(value, levels, *places),
    )


CASES: dict[str, tuple[Shape, Callable[[Tensor], Work]]] = {
    "affine warp": ((256, 3, 224, 224), warp),
    "affine warp 3-D": ((16, 1, 80, 96, 112), warp),
    "bicubic flow": ((128, 3, 224, 224), partial(sample, mode="bicubic")),
    "feature warp": ((32, 64, 96, 128), sample),
    "registration": ((4, 3, 160, 192, 112), sample),
    "perspective warp": ((16, 3, 720, 1280), perspective),
    "deformable attention": ((4, 256, 100, 134), attend),
    "nearest x2": ((16, 256, 50, 68), partial(resize, factor=2, mode="nearest")),
    "bilinear x2": ((16, 64, 128, 128), partial(resize, factor=2, mode="bilinear")),
    "antialiased bicubic": ((8, 3, 1080, 1920), partial(resize, factor=0.2, mode="bicubic")),
    "DCGAN": ((256, 256, 16, 16), partial(convolve, outputs=128, groups=1)),
    "to RGB": ((256, 64, 32, 32), partial(convolve, outputs=3, groups=1)),
    "depthwise": ((16, 64, 128, 128), partial(convolve, outputs=64, groups=64)),
}


def microseconds(run: Run) -> float:
    times = []
    for _ in range(12):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        run()
        end.record()
        end.synchronize()
        times.append(1e3 * start.elapsed_time(end))
    return statistics.median(times[2:])


def measure(work: Work, backward: bool) -> dict[str, float]:
    inputs, ours, stock = work
    leaves = [tensor.detach().requires_grad_(backward) for tensor in inputs]
    upstream = torch.rand_like(ours(*inputs))

    def time(function: Function) -> float:
        if backward:
            return microseconds(lambda: torch.autograd.grad(function(*leaves), leaves, upstream))
        return microseconds(lambda: function(*leaves))

    times = {OURS: time(ours), STOCK: time(stock)}
    with torch.backends.cudnn.flags(enabled=False):
        times["no cuDNN"] = time(stock)
    if backward:
        torch.use_deterministic_algorithms(True)
        with contextlib.suppress(RuntimeError):  # the fused samplers have no repeatable form
            times["repeatable"] = time(ours)
        torch.use_deterministic_algorithms(False)
    else:
        torch.compiler.reset()
        times["compiled"] = time(torch.compile(stock))
        moved = sum(tensor.nbytes for tensor in [*inputs, upstream])
        times["copy"] = microseconds(upstream.new_empty(moved // 2, dtype=torch.uint8).clone)
    return times


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; times in microseconds")
    variants = list(itertools.product((torch.float32, torch.bfloat16), (False, True)))
    for (name, (shape, prepare)), (dtype, channels_last) in itertools.product(
        CASES.items(), variants
    ):
        x = torch.rand(shape, device="cuda", dtype=dtype)
        work = prepare(x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x)
        for backward in (False, True):
            times = ", ".join(f"{who} {t:.0f}" for who, t in measure(work, backward).items())
            kind = " channels-last" * channels_last + " with backward" * backward
            print(f"{name}, {dtype}{kind}: {times}", flush=True)


if __name__ == "__main__":
    main()
