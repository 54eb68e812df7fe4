"""Cases for homographies, antialiased warps, B-splines and label maps."""

from functools import partial

import cv2
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from benchmarks import peers
from benchmarks.case import OURS, STOCK, Case, Run, Shape, Table, image, rotations
from benchmarks.sampling import stock_sample
from torch_phi import functional as phi
from torch_phi._check import recipes


def keystone(image_size: Shape, size: list[int]) -> Tensor:
    """In pixels, from the output's corners to those of a tilted quadrilateral."""
    square = torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    tilted = torch.tensor([[0.16, 0.04], [0.9, 0.13], [1.03, 0.98], [-0.02, 0.87]])
    source, target = square * torch.tensor(size[::-1]), tilted * torch.tensor(image_size[::-1])
    return torch.from_numpy(cv2.getPerspectiveTransform(source.numpy(), target.numpy()))[None]


def stock_perspective(x: Tensor, matrix: Tensor, size: list[int]) -> Tensor:
    grid = recipes.homography_to_grid(matrix.float(), x.shape[2:], size)
    out = stock_sample(x.float(), grid.expand(len(x), -1, -1, -1))
    return out.round().byte() if x.dtype == torch.uint8 else out


def perspective(shape: Shape, size: list[int], dtype: torch.dtype) -> Case:
    x, matrix = image(shape, dtype, channels_last=True), keystone(shape[2:], size)
    flags, numbers = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, matrix[0].numpy()
    contenders: dict[str, Run] = {
        OURS: partial(phi.perspective_warp, x, matrix, size, pixel_coords=True),
        STOCK: partial(stock_perspective, x, matrix, size),
        **peers.opencv(
            x, size, lambda _, src, dst: cv2.warpPerspective(src, numbers, size[::-1], dst, flags)
        ),
    }
    return Case([x], contenders, tolerance=2e-2)


def shrinking_warp(x: Tensor, factor: float, mode: str) -> Case:
    """Stock has none. A resize by the same factor does less, and is shown for scale."""
    size, theta = [round(n / factor) for n in x.shape[2:]], rotations(len(x), x.dim() - 2)
    extras: dict[str, Run] = {
        f"resize, {who}": partial(module.interpolate, x, size, mode=mode, antialias=True)
        for who, module in ((OURS, phi), (STOCK, F))
    }
    warp = partial(phi.affine_warp, x, theta, size, mode, antialias=True)
    return Case([x], {OURS: warp}, extras=extras)


def spline_zoom(shape: Shape, size: list[int]) -> Case:
    x = image((1, 1, *shape))
    factors = [after / before for after, before in zip(size, shape, strict=True)]
    zoom = partial(ndimage.zoom, x[0, 0].numpy(), factors, mode="nearest", grid_mode=True)
    return Case([x], {OURS: lambda: phi.interpolate(x, size, mode="bspline")[0, 0], "SciPy": zoom})


def spline_rotation(shape: Shape) -> Case:
    """About the centre, and about no single axis."""
    x, rank = image((1, 1, *shape)), len(shape)
    spin = torch.triu(torch.full((rank, rank), 0.2), 1)
    linear, centre = torch.matrix_exp(spin - spin.T), (torch.tensor(shape[::-1]) - 1) / 2
    theta = torch.cat([linear, (centre - linear @ centre)[:, None]], 1)
    rule = (linear.flip(0, 1).numpy(), theta[:, -1].flip(0).numpy())
    contenders: dict[str, Run] = {
        OURS: lambda: phi.affine_warp(x, theta[None], mode="bspline", pixel_coords=True)[0, 0],
        "SciPy": partial(ndimage.affine_transform, x[0, 0].numpy(), *rule, mode="grid-constant"),
    }
    return Case([x], contenders)


def labels(shape: Shape, size: list[int], grain: int) -> Case:
    """14 organs, each in blobs about `grain` voxels across."""
    mode = recipes.linear_mode(len(shape))
    scores = torch.rand(1, 14, *(-(-n // grain) for n in shape))
    x = phi.resize_argmax(scores, list(shape), mode)[:, None].byte()
    contenders: dict[str, Run] = {
        OURS: partial(phi.interpolate, x, size, mode="label"),
        STOCK: partial(recipes.resize_labels, x, size, 14),
    }
    return Case([x], contenders, tolerance=2e-2)


PERSPECTIVE: Table = {
    f"{name} {str(dtype).removeprefix('torch.')}, {size[1]}x{size[0]}": partial(
        perspective, (1, channels, *shape), size, dtype
    )
    for shape, size in [((1080, 1920), [1080, 1920]), ((611, 457), [389, 301])]
    for dtype in (torch.uint8, torch.float32)
    for name, channels in [("grey", 1), ("RGB", 3), ("RGBA", 4)]
}

ANTIALIASED_WARPS: Table = {
    "planar, 2x": lambda: shrinking_warp(image((4, 3, 512, 512)), 2, "bilinear"),
    "planar, 5x": lambda: shrinking_warp(image((1, 3, 1500, 2000)), 5, "bilinear"),
    "planar, bicubic 3x": lambda: shrinking_warp(image((1, 3, 1080, 1920)), 3, "bicubic"),
    "grey, 1.5x": lambda: shrinking_warp(image((1, 1, 1200, 1200)), 1.5, "bilinear"),
    "grey, 12x": lambda: shrinking_warp(image((1, 1, 3000, 3000)), 12, "bilinear"),
    "RGB, 4x": lambda: shrinking_warp(image((1, 3, 1500, 2000), channels_last=True), 4, "bilinear"),
    "uint8 RGB, 4x": lambda: shrinking_warp(
        image((1, 3, 1500, 2000), torch.uint8, True), 4, "bilinear"
    ),
}

MEDICAL: Table = {
    "B-spline zoom": partial(spline_zoom, (80, 96, 112), [120, 130, 150]),
    "B-spline zoom, shrinking": partial(spline_zoom, (100, 160, 160), [90, 101, 101]),
    "B-spline rotation": partial(spline_rotation, (80, 96, 112)),
    "B-spline rotation of an image": partial(spline_rotation, (900, 1100)),
    "labels": partial(labels, (64, 96, 96), [100, 130, 130], 12),
    "labels, shrinking": partial(labels, (100, 160, 160), [80, 101, 101], 12),
    "labels, noise": partial(labels, (64, 96, 96), [100, 130, 130], 1),
}
