"""Plain float64 definitions of the fused samplers, on those of `reference`."""

import itertools
import math

import reference
import torch


def deformable_attention(value, shapes, locations, weights):
    value, locations, weights = (x.cpu().double() for x in (value, locations, weights))
    levels = value.split([height * width for height, width in shapes], 1)
    heads = []
    for head in range(value.shape[2]):
        total = 0
        for i, level in enumerate(levels):
            image = level[:, :, head].mT.unflatten(2, shapes[i])
            samples = reference.grid_sample(image, 2 * locations[:, :, head, i] - 1)
            total = total + torch.einsum("ncqp,nqp->nqc", samples, weights[:, :, head, i])
        heads.append(total)
    return torch.cat(heads, 2)


def bins_matrix(low, high, bins, length, ratio, aligned):
    """[bins, length]: the weights of each bin along one side of a box."""
    size = (high - low if aligned else max(high - low, 1)) / bins
    samples = ratio if ratio > 0 else math.ceil(size)
    matrix = torch.zeros(bins, length, dtype=torch.float64)
    for j, i in itertools.product(range(bins), range(samples)):
        position = low + (j + (i + 0.5) / samples) * size
        if -1 <= position <= length:
            distances = (torch.arange(length).double() - min(max(position, 0), length - 1)).abs()
            matrix[j] += (1 - distances).clamp(min=0) / samples
    return matrix


def roi_align(input, boxes, output_size, spatial_scale=1.0, sampling_ratio=-1, aligned=False):
    image, results = input.cpu().double(), []
    for n, *corners in boxes.tolist():
        left, top, right, bottom = (each * spatial_scale - 0.5 * aligned for each in corners)
        down = bins_matrix(top, bottom, output_size[0], image.shape[2], sampling_ratio, aligned)
        across = bins_matrix(left, right, output_size[1], image.shape[3], sampling_ratio, aligned)
        results.append(down @ image[int(n)] @ across.T)
    return torch.stack(results)


def deform_conv2d(input, offset, weight, bias, mask, stride, padding, dilation):
    x, offset, weight = (each.cpu().double() for each in (input, offset, weight))
    moves = offset.unflatten(1, (-1, *weight.shape[2:], 2))
    factors = torch.ones_like(moves[:, :, :, :, 0])
    if mask is not None:
        factors = mask.cpu().double().reshape(factors.shape)
    origins = reference.pixel_indices(offset.shape[2:]) * torch.tensor(stride[::-1])
    groups, out = x.shape[1] // weight.shape[1], 0
    for i, j in itertools.product(*map(range, weight.shape[2:])):
        tap = torch.tensor([j * dilation[1] - padding[1], i * dilation[0] - padding[0]])
        samples = []
        for g, channels in enumerate(x.chunk(moves.shape[1], 1)):
            grid = origins + tap + moves[:, g, i, j].movedim(1, -1).flip(-1)
            sampled = reference.grid_sample(channels, grid, pixel_coords=True)
            samples.append(sampled * factors[:, g, i, j, None])
        grouped = [
            each.unflatten(a, (groups, -1))
            for a, each in enumerate((weight, torch.cat(samples, 1)))
        ]
        out = out + torch.einsum("goc,ngchw->ngohw", grouped[0][..., i, j], grouped[1]).flatten(
            1, 2
        )
    return out if bias is None else out + bias.cpu().double()[:, None, None]
