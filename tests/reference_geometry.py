"""Float64 definitions of the homography, the antialiased warp and the vote among labels."""

import reference
import torch


def to_pixels(size, aligned):
    """The [D + 1, D + 1] matrix from normalised coordinates, x first, to pixels."""
    lengths = torch.tensor(list(size)[::-1], dtype=torch.float64)
    radii = (lengths - int(aligned)) / 2
    matrix = torch.diag(torch.cat([radii, torch.ones(1)]))
    matrix[:-1, -1] = (lengths - 1) / 2
    return matrix


def pixel_matrix(matrix, image_size, size, align_corners, pixel_coords):
    """Square, and from the output's pixels to the image's."""
    matrix = matrix.cpu().double()
    rank = len(size)
    if matrix.shape[1] == rank:
        last = torch.eye(rank + 1, dtype=torch.float64)[rank:]
        matrix = torch.cat([matrix, last.expand(len(matrix), 1, -1)], 1)
    if pixel_coords:
        return matrix
    return to_pixels(image_size, align_corners) @ matrix @ to_pixels(size, align_corners).inverse()


def positions_and_widths(matrix, size):
    """Both [N, *size, D]. A width is the length of a row of the Jacobian."""
    pixels = reference.pixel_indices(size)
    pixels = torch.cat([pixels, torch.ones_like(pixels[..., :1])], -1)
    mapped = torch.einsum("...a,nda->n...d", pixels, matrix)
    divisors = mapped[..., -1:]
    positions = mapped[..., :-1] / divisors
    linear = matrix[..., :-1].reshape(len(matrix), *[1] * len(size), -1, len(size))
    jacobian = (linear[..., :-1, :] - positions[..., None] * linear[..., -1:, :]) / divisors[
        ..., None
    ]
    return positions, jacobian.norm(dim=-1)


def wide_weights(position, width, length, mode, padding, aligned):
    """[..., length]: the share of each pixel along one axis. What is missing reads the fill."""
    width = torch.where(width > 1.0001, width, 1)[..., None]
    reach = int(2 * width.max().item()) + 2
    pixels = position.detach().floor()[..., None] + torch.arange(-reach, reach + 1)
    x = (pixels - position[..., None]) / width
    sharpness = (width - 1.75).clamp(max=-0.5)
    weights = reference.keys(x, sharpness) if mode == "bicubic" else (1 - x.abs()).clamp(min=0)
    weights = weights / weights.sum(-1, keepdim=True)
    if padding == "circular":
        pixels = pixels % length
    elif padding == "reflection":
        pixels = reference.mirror(pixels, length, aligned)
    elif padding != "border":
        weights = weights * ((pixels >= 0) & (pixels < length))
    shares = weights.new_zeros(*position.shape, length)
    return shares.scatter_add(-1, pixels.clamp(0, length - 1).long(), weights)


def warp(
    input,
    matrix,
    size=None,
    mode="bilinear",
    padding_mode="zeros",
    align_corners=False,
    fill=0.0,
    pixel_coords=False,
    antialias=False,
):
    """Affine or projective, by the shape of `matrix`."""
    lengths, size = input.shape[2:], size or input.shape[2:]
    matrix = pixel_matrix(matrix, lengths, size, align_corners, pixel_coords)
    positions, widths = positions_and_widths(matrix, size)
    fill = torch.tensor(fill, dtype=torch.float64)
    if not antialias:
        rule = (mode, padding_mode, align_corners, fill)
        return reference.grid_sample(input, positions, *rule, pixel_coords=True)
    shares = [
        wide_weights(positions[..., d], widths[..., d], length, mode, padding_mode, align_corners)
        for d, length in enumerate(reversed(lengths))
    ]
    axes, fill = "xyz"[: len(size)], fill.view(-1, *[1] * len(size))
    terms = ",".join(f"n...{axis}" for axis in axes)
    image = input.cpu().double() - fill
    return torch.einsum(f"nc{axes[::-1]},{terms}->nc...", image, *shares) + fill


def vote(labels, blend, fill=0):
    """One-hot, then `blend(one_hot, fill)`, then the smallest label of the largest share."""
    names = sorted({*labels.flatten().tolist(), fill})
    shares = torch.stack([blend(labels.cpu() == name, float(fill == name)) for name in names])
    winners = (shares >= shares.amax(0) - 1e-9).byte().argmax(0)
    return torch.tensor(names, dtype=labels.dtype)[winners]
