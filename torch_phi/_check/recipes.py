"""What users of plain torch write in place of the operators that it lacks."""

import itertools
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def linear_mode(rank: int) -> str:
    return ["linear", "bilinear", "trilinear"][rank - 1]


def pixel_places(size: Sequence[int], like: Tensor) -> Tensor:
    """``[*size, D]``, x first."""
    axes = [torch.arange(n, dtype=like.dtype, device=like.device) for n in size]
    return torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1)


def normalised(places: Tensor, size: Sequence[int]) -> Tensor:
    return (2 * places + 1) / places.new_tensor(list(size)[::-1]) - 1


def flow_to_grid(flow: Tensor) -> Tensor:
    size = flow.shape[2:]
    return normalised(pixel_places(size, flow) + flow.movedim(1, -1), size)


def homography_to_grid(matrix: Tensor, image_size: Sequence[int], size: Sequence[int]) -> Tensor:
    """For a matrix in pixels."""
    mapped = F.pad(pixel_places(size, matrix), (0, 1), value=1).flatten(0, -2) @ matrix.mT
    return normalised(mapped[..., :-1] / mapped[..., -1:], image_size).unflatten(1, size)


def sample(x: Tensor, grid: Tensor, padding_mode: str = "zeros") -> Tensor:
    return F.grid_sample(x, grid, padding_mode=padding_mode, align_corners=False)


def spline_zoom(x: Tensor, size: Sequence[int]) -> Tensor:
    """A dense matrix for each axis."""

    def basis(places: Tensor, knots: Tensor) -> Tensor:
        distance = (places[:, None] - knots).abs()
        return ((2 - distance).relu() ** 3 - 4 * (1 - distance).relu() ** 3) / 6

    for axis, out in enumerate(size, 2):
        length, margin = x.shape[axis], 16
        knots = torch.arange(-margin, length + margin, device=x.device)
        extension = F.one_hot(knots.clamp(0, length - 1)).to(x.dtype)
        places = (torch.arange(out, dtype=x.dtype, device=x.device) + 0.5) * length / out - 0.5
        matrix = basis(places, knots) @ basis(knots.to(x.dtype), knots).inverse() @ extension
        x = (x.movedim(axis, -1) @ matrix.T).movedim(-1, axis)
    return x


def resize_labels(labels: Tensor, size: Sequence[int], classes: int) -> Tensor:
    """For ``[N, 1, *spatial]``."""
    one_hot = torch.zeros(len(labels), classes, *labels.shape[2:], device=labels.device)
    shares = F.interpolate(one_hot.scatter_(1, labels.long(), 1), size, mode=linear_mode(len(size)))
    return shares.argmax(1, keepdim=True)


def deformable_attention(
    value: Tensor, levels: list[tuple[int, int]], locations: Tensor, weights: Tensor
) -> Tensor:
    images = value.permute(0, 2, 3, 1).flatten(0, 1).split([h * w for h, w in levels], -1)
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1).unbind(2)
    parts = zip(images, levels, grids, strict=True)
    samples = torch.stack([sample(x.unflatten(2, size), grid) for x, size, grid in parts], 3)
    sums = (samples * weights.transpose(1, 2).flatten(0, 1)[:, None]).sum((3, 4))
    return sums.unflatten(0, (len(value), -1)).flatten(1, 2).mT


def roi_align(x: Tensor, corners: Tensor, bins: int, samples: int) -> Tensor:
    """For one image, and aligned boxes ``[K, 4]`` inside it."""
    steps = (pixel_places([bins * samples] * 2, x) + 0.5) / (bins * samples)
    first, last = corners[:, None, None].chunk(2, -1)
    grid = normalised(first + steps * (last - first) - 0.5, x.shape[2:])
    return F.avg_pool2d(sample(x.expand(len(grid), -1, -1, -1), grid, "border"), samples)


def deform_conv2d(x: Tensor, offset: Tensor, weight: Tensor) -> Tensor:
    """For an odd filter whose padding keeps the size."""
    height, width = weight.shape[2:]
    taps = []
    for (row, column), move in zip(
        itertools.product(range(height), range(width)), offset.split(2, 1), strict=True
    ):
        shift = x.new_tensor([column - width // 2, row - height // 2]).view(2, 1, 1)
        taps.append(sample(x, flow_to_grid(move.flip(1) + shift)))
    return F.conv2d(torch.stack(taps, 2).flatten(1, 2), weight.flatten(1)[..., None, None])
