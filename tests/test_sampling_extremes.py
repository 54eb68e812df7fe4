"""The samplers on ties, on values that are not finite, and on sums that could lose digits."""

import math
from functools import partial

import pytest
import reference
import torch
from support import (
    MODES,
    PADDINGS,
    WILD,
    channels_last,
    deterministic,
    gradients,
    laid_out,
    random,
)

from torch_phi import functional as phi

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("padding", "expected"),
    [
        ("zeros", [0, 0, 0]),
        ("constant", [9, 9, 9]),
        ("border", [1, 5, 1]),
        ("reflection", [1, 1, 1]),
        ("circular", [1, 1, 1]),
    ],
)
def test_non_finite_coordinates_lie_outside(device, mode, padding, expected):
    image = torch.arange(1.0, 6, device=device).view(1, 1, 5).requires_grad_()
    grid = WILD[:3].view(1, 3, 1).to(device).requires_grad_()
    out = phi.grid_sample(image, grid, mode, padding, fill=9.0 * (padding == "constant"))
    out.sum().backward()
    assert out.flatten().tolist() == expected
    assert grid.grad.flatten().tolist() == [0, 0, 0]
    assert image.grad.sum() == (0 if padding in ("zeros", "constant") else 3)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_one_non_finite_coordinate_stops_the_gradient_on_every_axis(device, mode, padding, layout):
    for rank in (2, 3):
        image = laid_out(random((1, 9, *[5] * rank)), layout, device)
        grid = torch.full((1, 3, rank, rank), 0.1)
        grid.diagonal(dim1=2, dim2=3).copy_(WILD[:3, None])
        sample = partial(phi.grid_sample, image, mode=mode, padding_mode=padding)
        grid = grid.to(device)
        assert not gradients(sample, [grid], torch.ones_like(sample(grid)))[0].any()
        assert not torch.func.jvp(sample, (grid,), (torch.ones_like(grid),))[1].any()


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("shape", [(1, 1, 50), (2, 3, 30, 40), (1, 19, 9, 11), (1, 2, 5, 6, 7)])
@pytest.mark.parametrize("padding", ["border", "circular", "constant"])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_an_offset_in_the_image_costs_the_slopes_no_digits(device, mode, padding, shape, layout):
    grid = random((shape[0], 300, len(shape) - 2)).to(device) * 1.2
    upstream = random((*shape[:2], 300)).to(device)

    def slopes(image, offset):
        options = {"mode": mode, "padding_mode": padding, "fill": offset * (padding == "constant")}
        sample = partial(phi.grid_sample, laid_out(image + offset, layout, device), **options)
        return *gradients(sample, [grid], upstream), torch.func.jvp(sample, (grid,), (grid,))[1]

    assert not any(each.any() for each in slopes(torch.zeros(shape), 1234.567))
    image = torch.randint(-9, 9, shape) / 8
    torch.testing.assert_close(slopes(image, 2.0**20), slopes(image, 0.0), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("mode", MODES)
def test_a_pixel_that_very_many_points_read_keeps_its_digits(device, mode):
    pixel, points = torch.ones(1, 1, 1, device=device), torch.zeros(1, 300_000, 1, device=device)
    upstream = torch.full((1, 1, 300_000), 0.1, device=device)
    (slope,) = gradients(partial(phi.grid_sample, grid=points, mode=mode), [pixel], upstream)
    assert slope.item() == pytest.approx(30_000, rel=1e-5)


def test_a_vast_expanded_image(device):
    image = torch.ones(1, 8, 1, 1, device=device).expand(1, 8, 2**30, 2**29)
    grid = random((1, 3, 3, 2)).to(device).requires_grad_()
    out = phi.grid_sample(image, grid, padding_mode="border")
    torch.testing.assert_close(out, torch.ones_like(out))
    assert not torch.autograd.grad(out.sum(), grid)[0].any()


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("channels", [1, 3, 16])
@pytest.mark.parametrize("padding", PADDINGS[:4])
@pytest.mark.parametrize("mode", MODES)
def test_a_bad_pixel_reaches_only_its_own_outputs(device, mode, padding, channels, bad):
    marks = torch.zeros(1, channels, 9, 11, device=device)
    marks[0, 0, 1, 1] = marks[0, -1, 8, 10] = 1
    grid = random((1, 40, 40, 2)).to(device) * 1.5
    reached = reference.grid_sample(marks, grid, mode, padding) != 0
    for image in (marks, channels_last(marks)):
        out = phi.grid_sample(image.masked_fill(image == 1, bad), grid, mode, padding)
        assert torch.equal(~out.isfinite().cpu(), reached)


@pytest.mark.parametrize("repeatable", [False, True])
def test_a_bad_gradient_reaches_only_its_own_taps(device, repeatable):
    image = torch.ones(1, 1, 4, device=device, requires_grad=True)
    grid = torch.tensor([[[-9.0], [0.5], [3.0]]], device=device)
    with deterministic(repeatable):
        out = phi.grid_sample(image, grid, pixel_coords=True)
        out.backward(torch.tensor([[[math.nan, math.inf, 2.0]]], device=device))
    assert image.grad.flatten().tolist() == [math.inf, math.inf, 0, 2]


def test_nan_fill_marks_just_the_outside(device):
    row = torch.arange(4.0, device=device).view(1, 1, 4)
    grid = torch.tensor([[[-0.5], [0.0], [1.5], [3.0], [7.0]]], device=device)
    out = phi.grid_sample(row, grid, padding_mode="constant", fill=math.nan, pixel_coords=True)
    assert out.nan_to_num(-1).flatten().tolist() == [-1, 0, 1.5, 3, -1]


@pytest.mark.parametrize("fill", [0.3, math.nan])
@pytest.mark.parametrize("mode", MODES)
def test_a_point_that_reads_only_the_fill_has_no_slope(device, mode, fill):
    image, grid = random((1, 3, 9, 11)).to(device), random((1, 50, 2)).to(device)
    grid[..., 0] += 2.6
    sample = partial(phi.grid_sample, image, mode=mode, padding_mode="constant", fill=fill)
    assert not gradients(sample, [grid], torch.rand_like(sample(grid)))[0].any()


def test_a_nearest_warp_and_its_gradient_break_ties_alike(device):
    image = torch.arange(900.0, device=device).view(1, 1, 30, 30).requires_grad_()
    for theta in (12 * random((60, 1, 2, 3))).round().to(device) / 10:
        out = phi.affine_warp(image, theta, mode="nearest", padding_mode="border")
        reads = out.detach().long().flatten().bincount(minlength=900)
        assert torch.equal(torch.autograd.grad(out.sum(), image)[0].long().flatten(), reads)
