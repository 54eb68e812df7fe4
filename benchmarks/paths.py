"""Times each special path of the CPU beside the best that its step could do without it."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from benchmarks.case import Run, Shape, image, rotations, smooth_flow
from benchmarks.timing import keep_freed_memory, median_seconds
from torch_phi import functional as phi
from torch_phi._check.recipes import flow_to_grid


@contextlib.contextmanager
def forcing(*paths: str) -> Iterator[list[str]]:
    """Takes these paths, named "step:path", wherever they apply. Then lists all that were taken."""
    taken: list[str] = []
    torch.ops.phi._watch_paths(paths)
    try:
        yield taken
    finally:
        taken += torch.ops.phi._paths_taken()


def pixels(shape: Shape, dtype: torch.dtype = torch.float32) -> Tensor:
    return image(shape, dtype, channels_last=True)


def warp(x: Tensor, mode: str = "bilinear") -> Run:
    return partial(phi.affine_warp, x, rotations(len(x), x.dim() - 2), mode=mode)


def shrink(x: Tensor) -> Run:
    size = [length // 3 for length in x.shape[2:]]
    return partial(phi.affine_warp, x, rotations(len(x), 2), size, antialias=True)


def sample(x: Tensor, mode: str = "bilinear", padding_mode: str = "zeros") -> Run:
    return partial(phi.grid_sample, x, flow_to_grid(smooth_flow(x.shape)), mode, padding_mode)


def resize(x: Tensor, size: Shape, mode: str, antialias: bool = False) -> Run:
    return partial(phi.interpolate, x, size, mode=mode, antialias=antialias)


def backward(call: Run, argument: int = 0) -> Run:
    leaf = call.args[argument].requires_grad_()  # type: ignore[attr-defined]
    out = call()
    return partial(torch.autograd.grad, out, leaf, torch.rand_like(out), retain_graph=True)


def deform(x: Tensor, groups: int) -> Run:
    weight = torch.randn(x.shape[1], x.shape[1] // groups, 3, 3)
    return partial(phi.deform_conv2d, x, torch.randn(len(x), 18, *x.shape[2:]), weight, padding=1)


def convolve(x: Tensor, outputs: int, groups: int = 1) -> Run:
    weight = torch.randn(x.shape[1], outputs, 4, 4)
    return partial(phi.conv_transpose2d, x, weight, None, 2, 1, groups=groups, backend="native")


RGB, GREY, FEATURES = (2, 3, 400, 500), (4, 1, 400, 500), (2, 64, 90, 110)
# For each special path: its rival, and a call of the kind that it is for.
CASES: dict[str, tuple[str, Callable[[], Run]]] = {
    "sample.layout:channels_last_copy": ("in_place", lambda: sample(image(FEATURES), "bicubic")),
    "sample.plan:windows": ("tap_list", lambda: sample(image(RGB), "bicubic")),
    "sample.plan:linear": ("windows", lambda: sample(image((2000, 1, 9, 9)))),
    "sample.plan:affine": ("linear", lambda: warp(pixels(GREY, torch.uint8))),
    "sample.vectors:pixels": ("points", lambda: sample(pixels(RGB))),
    "sample.vectors:channels": ("points", lambda: sample(pixels(FEATURES))),
    "sample.vectors:bytes": ("pixels", lambda: warp(pixels(RGB, torch.uint8))),
    "sample_nearest.plan:affine": ("points", lambda: warp(image(GREY, torch.uint8), "nearest")),
    "sample_nearest.copy:pixels": ("elements", lambda: sample(pixels(FEATURES), "nearest")),
    "sample_nearest.copy:words": ("pixels", lambda: warp(pixels(RGB, torch.uint8), "nearest")),
    "antialias.layout:channels_last_copy": ("in_place", lambda: shrink(image(RGB)[..., ::2])),
    "antialias.vectors:rows": ("none", lambda: shrink(image(RGB))),
    "antialias.vectors:channels": ("none", lambda: shrink(pixels(FEATURES))),
    "scatter.sums:interleaved": ("planar", lambda: backward(sample(image(FEATURES)))),
    "scatter.plan:linear": ("tap_list", lambda: backward(sample(image(RGB)))),
    "scatter.split:bands": ("whole_images", lambda: backward(sample(image((1, 3, 700, 900))))),
    "coords_gradient.plan:linear": ("tap_list", lambda: backward(sample(image(RGB)), 1)),
    "resize.signal:segments": (
        "whole",
        lambda: resize(image((1, 2, 10**6)), (2_345_678,), "linear"),
    ),
    "resize.signal:scattered": (
        "segments",
        lambda: backward(resize(image((1, 1, 10**6)), (345_678,), "linear")),
    ),
    "resize.rows:transposed": ("pixels", lambda: resize(image(RGB), (60, 70), "bicubic", True)),
    "resize.rows:shuffled": (
        "transposed",
        lambda: resize(pixels(RGB, torch.uint8), (300, 350), "bilinear"),
    ),
    "resize.planes:columns_first": (
        "rows_first",
        lambda: resize(image(RGB), (60, 70), "bicubic", True),
    ),
    "resize.planes:bilinear": (
        "rows_first",
        lambda: resize(pixels((1, 256, 40, 50)), (80, 100), "bilinear"),
    ),
    "resize.planes:shared_columns": (
        "columns_first",
        lambda: resize(pixels((1, 3, 2000, 2000)), (1, 4), "area"),
    ),
    "resize.planes:halved": (
        "rows_first",
        lambda: resize(pixels(RGB, torch.uint8), (200, 250), "bilinear"),
    ),
    "resize.planes:shuffled": (
        "rows_first",
        lambda: resize(image((8, 256, 8, 8)), (16, 16), "bilinear"),
    ),
    "resize.planes:direct": (
        "rows_first",
        lambda: resize(image((8, 256, 2, 2)), (3, 3), "bilinear"),
    ),
    "resize.depth:slices_first": (
        "planes_first",
        lambda: resize(image((1, 4, 96, 96, 96)), (20, 96, 130), "trilinear", True),
    ),
    "resize_nearest.rows:shuffled": ("pixels", lambda: resize(image(GREY), (800, 1000), "nearest")),
    "resize_nearest.planes:as_one_row": (
        "by_rows",
        lambda: resize(image((8, 256, 8, 8)), (16, 16), "nearest"),
    ),
    "resize_argmax.vectors:channels": (
        "pixels",
        lambda: partial(phi.resize_argmax, pixels(FEATURES), [180, 220]),
    ),
    "roi_align.method:direct": (
        "slabs",
        lambda: partial(phi.roi_align, image(RGB), [400 * torch.rand(500, 4)], 1, sampling_ratio=2),
    ),
    "convolution.method:winograd": ("direct", lambda: convolve(image((2, 128, 32, 32)), 128)),
    "convolution.method:columns": ("direct", lambda: convolve(image((1, 256, 5, 5)), 128)),
    "convolution.method:panels": ("direct", lambda: convolve(pixels((1, 16, 90, 110)), 64)),
    "convolution.method:depthwise": ("direct", lambda: convolve(pixels(FEATURES), 1, 64)),
    "deform_conv.vectors:pixels": ("outputs", lambda: deform(image((1, 512, 8, 8)), 1)),
    "convolution.backward:products": (
        "torch",
        lambda: backward(convolve(image((1, 24, 160, 160)), 24)),
    ),
    "convolution.backward:depthwise": (
        "products",
        lambda: backward(convolve(pixels(FEATURES), 1, 64), 1),
    ),
}


def seconds(path: str, call: Run) -> float:
    with forcing(path) as taken:
        times = median_seconds({path: call})
    if path not in taken:
        raise AssertionError(f"{path} does not apply to its case, which took {taken}")
    return times[path]


def main() -> None:
    keep_freed_memory()
    print("| path | against | gain |\n|---|---|--:|")
    for path, (rival, make) in CASES.items():
        call, step = make(), path.partition(":")[0]
        gain = seconds(f"{step}:{rival}", call) / seconds(path, call)
        print(f"| {path} | {rival} | {gain:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
