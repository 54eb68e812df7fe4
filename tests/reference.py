"""Slow, plain float64 definitions of the operators. They share no code with torch_phi, nor with
torch's own versions of it, and autograd can differentiate them."""

import itertools
import math

import numpy as np
import torch


def keys(distance, a):
    x = abs(distance)
    near = (a + 2) * x**3 - (a + 3) * x**2 + 1
    far = a * (x**3 - 5 * x**2 + 8 * x - 4)
    return near * (x <= 1) + far * ((x > 1) & (x < 2))


def mirror(position, length, aligned):
    low, span = (0, length - 1) if aligned else (-0.5, length)
    if span == 0:
        return position * 0
    phase = (position - low) % (2 * span)
    return low + torch.where(phase > span, 2 * span - phase, phase)


def axis_taps(position, length, mode, padding, aligned):
    """Yields (index, weight, inside) for each tap along one axis."""
    outside = {"border": torch.where(position == math.inf, length - 1.0, 0.0)}.get(
        padding, -10.0 if padding in ("zeros", "constant") else 0.0
    )
    position = torch.where(position.isfinite(), position, outside)
    if mode != "bicubic" and padding in ("border", "reflection"):
        if padding == "reflection":
            position = mirror(position, length, aligned)
        interior = (position > 0) & (position < length - 1)
        position = torch.where(interior, position, position.detach().clamp(0, length - 1))
    cell = position.detach().round() if mode == "nearest" else position.detach().floor()
    fraction = position - cell
    for step in {"nearest": [0], "bilinear": [0, 1], "bicubic": [-1, 0, 1, 2]}[mode]:
        index = cell + step
        if mode == "bicubic":
            weight = keys(fraction - step, -0.75)
        else:
            weight = 1 + 0 * fraction if mode == "nearest" else [1 - fraction, fraction][step]
        if padding == "circular":
            index = index % length
        elif padding == "reflection":
            index = mirror(index, length, aligned)
        inside = ((index >= 0) & (index < length)) | (padding not in ("zeros", "constant"))
        yield index.clamp(0, length - 1).long(), weight, inside


def grid_sample(
    input,
    grid,
    mode="bilinear",
    padding_mode="zeros",
    align_corners=False,
    fill=0.0,
    pixel_coords=False,
):
    batch = grid.shape[0] if input.shape[0] == 1 else input.shape[0]
    image = input.cpu().double().expand(batch, *input.shape[1:]).movedim(1, -1)
    points = grid.cpu().double().expand(batch, *grid.shape[1:])
    axes = []
    for d, length in enumerate(reversed(input.shape[2:])):
        position = points[..., d]
        if not pixel_coords:
            span, low = (length - 1, 0) if align_corners else (length, -0.5)
            position = (position + 1) * span / 2 + low
        axes.insert(0, list(axis_taps(position, length, mode, padding_mode, align_corners)))
    item = torch.arange(batch).view(-1, *[1] * (grid.dim() - 2))
    total = 0
    for taps in itertools.product(*axes):
        indices, weights, insides = zip(*taps, strict=True)
        value = torch.where(math.prod(insides).bool()[..., None], image[(item, *indices)], fill)
        total = total + math.prod(weights)[..., None] * value
    return total.movedim(-1, 1)


def pixel_indices(size):
    """[*size, D], with x first."""
    axes = torch.meshgrid(*(torch.arange(n, dtype=torch.float64) for n in size), indexing="ij")
    return torch.stack(axes[::-1], -1)


def affine_grid(theta, size, align_corners=False):
    lengths = torch.tensor(list(size[2:])[::-1], dtype=torch.float64)
    spans = (lengths - 1).clamp(min=1) if align_corners else lengths
    base = (2 * pixel_indices(size[2:]) - (lengths - 1)) / spans
    base = torch.cat([base, torch.ones_like(base[..., :1])], -1)
    return torch.einsum("...a,nda->n...d", base, theta.cpu().double())


def affine_warp(
    input, theta, size=None, mode="bilinear", padding_mode="zeros", align_corners=False, fill=0.0
):
    grid = affine_grid(theta, [0, 0, *(size or input.shape[2:])], align_corners)
    return grid_sample(input, grid, mode, padding_mode, align_corners, fill)


def flow_warp(input, flow, mode="bilinear", padding_mode="zeros", fill=0.0):
    grid = flow.cpu().double().movedim(1, -1) + pixel_indices(flow.shape[2:])
    return grid_sample(input, grid, mode, padding_mode, False, fill, pixel_coords=True)


def resize_matrix(length, out, mode, scale=None, aligned=False, antialias=False):
    """The sparse [out, length] matrix that resizes one axis."""
    ratio = 1 / scale if scale else length / out
    if aligned:
        ratio = (length - 1) / (out - 1) if out > 1 else 0
    j = np.arange(out)[:, None]
    if length == out and (mode != "bicubic" or antialias):
        pixels, weights = j, np.ones_like(j)
    elif mode.startswith("nearest"):
        centre = np.float32(j + 0.5 * (mode == "nearest-exact")) * np.float32(ratio)
        pixels, weights = centre.astype(int), np.ones_like(j)
    elif mode == "area":
        pixels = j * length // out + np.arange(length // out + 2)
        weights = pixels < -(-(j + 1) * length // out)
    elif antialias:
        centre, reach = ratio * (j + 0.5), math.ceil(3 * max(ratio, 1)) + 1
        pixels = centre.astype(int) + np.arange(-reach, reach + 1)
        x = (pixels + 0.5 - centre) / max(ratio, 1)
        lanczos = np.sinc(x) * np.sinc(x / 3) * (abs(x) < 3)
        weights = {"bicubic": keys(x, -0.5), "lanczos": lanczos}.get(mode, (1 - abs(x)).clip(0))
        weights = weights * ((pixels >= 0) & (pixels < length))
    else:
        position = ratio * j if aligned else ratio * (j + 0.5) - 0.5
        pixels = np.floor(position).astype(int) + np.arange(-1, 3)
        x = pixels - position
        weights = keys(x, -0.75) if mode == "bicubic" else (1 - abs(x)).clip(0)
    places = np.stack(np.broadcast_arrays(j, pixels.clip(0, length - 1))).reshape(2, -1)
    values = (weights / weights.sum(1, keepdims=True)).flatten()
    return torch.sparse_coo_tensor(places, values, (out, length), check_invariants=True)


def interpolate(
    input, size=None, scale_factor=None, mode="nearest", align_corners=None, antialias=False
):
    """`size` and `scale_factor` are lists. uint8 is rounded after each pass."""
    result = input.cpu().double()
    for axis in reversed(range(input.dim() - 2)):
        length = input.shape[axis + 2]
        scale = scale_factor and scale_factor[axis]
        out = size[axis] if size else int(length * scale)
        if input.dtype == torch.uint8 and out == length and mode == "bicubic":
            continue
        matrix = resize_matrix(length, out, mode, scale, align_corners, antialias)
        columns = result.movedim(axis + 2, 0)
        result = (matrix @ columns.flatten(1)).view(out, *columns.shape[1:]).movedim(0, axis + 2)
        if input.dtype == torch.uint8:
            result = (result + 0.5).floor().clamp(0, 255)
    return result


def conv_transpose(
    input, weight, bias, stride, padding, output_padding, groups, dilation, activation=None
):
    """Each list has an entry for each axis, and `padding` has two."""
    x, weight = input.cpu().double(), weight.cpu().double()
    axes = range(x.dim() - 2)
    reach = [(x.shape[2 + a] - 1) * stride[a] + 1 for a in axes]
    full = [reach[a] + dilation[a] * (weight.shape[2 + a] - 1) + output_padding[a] for a in axes]
    out = torch.zeros(len(x), groups, weight.shape[1], *full, dtype=torch.float64)
    for tap in itertools.product(*map(range, weight.shape[2:])):
        taps = weight[(..., *tap)].unflatten(0, (groups, -1))
        starts = [tap[a] * dilation[a] for a in axes]
        places = [slice(starts[a], starts[a] + reach[a], stride[a]) for a in axes]
        grouped = x.reshape(len(x), groups, taps.shape[1], *x.shape[2:])
        out[(..., *places)] += torch.einsum("ngc...,gco->ngo...", grouped, taps)
    kept = [slice(padding[2 * a], full[a] - padding[2 * a + 1]) for a in axes]
    out = out.flatten(1, 2)[(..., *kept)]
    if bias is not None:
        out = out + bias.cpu().double().view(-1, *[1] * len(axes))
    return getattr(torch, activation)(out) if activation else out


conv_transpose1d = conv_transpose2d = conv_transpose3d = conv_transpose
