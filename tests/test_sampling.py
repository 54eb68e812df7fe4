"""The samplers' values and first derivatives."""

import math
from functools import partial

import pytest
import reference
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import (
    FLOATING,
    MODES,
    PADDINGS,
    SMALL_INTEGERS,
    WILD,
    assert_gradients,
    assert_rounded,
    channel_counts,
    channels_last,
    deterministic,
    laid_out,
    layouts,
    random,
    seeds,
)

from torch_phi import functional as phi

pytestmark = pytest.mark.kernels


@st.composite
def sampler_calls(draw, dtypes):

    draw(seeds)
    rank = draw(st.sampled_from([1, 2, 2, 2, 3]))
    lengths = st.lists(st.integers(1, [0, 300, 23, 7][rank]), min_size=rank, max_size=rank)
    size, out = draw(lengths), draw(lengths)
    images, batch = draw(st.sampled_from([(1, 1), (2, 2), (3, 3), (1, 3), (3, 1)]))
    dtype = draw(st.sampled_from(dtypes))
    image = random((images, draw(channel_counts), *size), dtype)
    options = {
        "mode": draw(st.sampled_from(MODES)),
        "padding_mode": draw(st.sampled_from(PADDINGS)),
    }
    if options["padding_mode"] == "constant":
        options["fill"] = 0.75 if dtype.is_floating_point else 7.0
    name = draw(st.sampled_from(["grid_sample", "pixels", "flow_warp", "affine_warp"]))
    if name != "flow_warp":
        options["align_corners"] = draw(st.booleans())
    reach = draw(st.sampled_from([0.9, 1.3, 4]))
    if name == "affine_warp":
        options["size"] = out
        coords = random((batch, rank, rank + 1)) * reach / 2
    elif name == "flow_warp":
        coords = random((batch, rank, *out)) * 3 * reach
    else:
        coords = random((batch, *out[draw(st.integers(0, rank)) :], rank)) * reach
    if name == "pixels":
        name, options["pixel_coords"], coords = "grid_sample", True, (coords + 1) * max(size) / 2
    coords = coords.to(draw(st.sampled_from([torch.float32] * 3 + [torch.float64])))
    return name, options, (image, draw(layouts)), (coords, draw(layouts))


def prepare(call, device):
    name, options, *tensors = call
    ours, exact = (partial(getattr(module, name), **options) for module in (phi, reference))
    return ours, exact, [laid_out(tensor, layout, device) for tensor, layout in tensors]


def slack_for(image):
    """A float32 position is good to about a millionth of the axis's length."""
    return 3e-6 * (max(image.shape[2:]) + 4)


@given(call=sampler_calls(FLOATING * 2 + SMALL_INTEGERS))
def test_values_match_reference(device, call):
    ours, exact, (image, coords) = prepare(call, device)
    before = image.clone()
    out = ours(image, coords)
    assert out.dtype == image.dtype
    assert torch.equal(image, before)
    assert_rounded(out, exact(image, coords), slack_for(image))


@given(call=sampler_calls(FLOATING), layout=layouts, repeatable=st.booleans())
def test_gradients_match_reference(device, call, layout, repeatable):
    ours, exact, inputs = prepare(call, device)
    upstream = laid_out(random(ours(*inputs).shape, inputs[0].dtype), layout, device)
    with deterministic(repeatable):
        assert_gradients(ours, exact, inputs, upstream, 10 * slack_for(inputs[0]))


@given(call=sampler_calls([torch.float32, torch.float64, torch.bfloat16]))
def test_wild_coordinates_stay_in_bounds(device, call):
    ours, _, (image, coords) = prepare(call, device)
    wild = WILD[torch.randint(len(WILD), coords.shape)].to(coords)
    coords = torch.where(torch.rand_like(wild) < 0.4, wild, coords)
    out = ours(image.requires_grad_(), coords)
    assert out.abs().max() < 3
    assert torch.autograd.grad(out.sum(), image)[0].isfinite().all()


@given(
    size=st.lists(st.integers(1, 19), min_size=1, max_size=3),
    width=st.sampled_from([None, 700]),
    aligned=st.booleans(),
    dtype=st.sampled_from(FLOATING),
    layout=layouts,
    _=seeds,
)
def test_affine_grid_matches_reference(device, size, width, aligned, dtype, layout, _):
    size = [3, 1, *size[:-1], width or size[-1]]
    rank = len(size) - 2
    theta = laid_out(random((3, rank, rank + 1), dtype), layout, device)
    ours, exact = (
        partial(module.affine_grid, size=size, align_corners=aligned) for module in (phi, reference)
    )
    grid = ours(theta)
    assert grid.dtype == dtype and grid.is_contiguous()
    assert_rounded(grid, exact(theta))
    assert_gradients(ours, exact, [theta], laid_out(random(grid.shape, dtype), layout, device))


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("padding", PADDINGS[:3])
@pytest.mark.parametrize("mode", MODES)
def test_agrees_with_stock_on_ties_and_edges(device, mode, padding, aligned):
    image = random((2, 3, 5, 8), torch.float64).to(device)
    grid = torch.randint(-48, 49, (2, 30, 30, 2), device=device).double() / 16
    ours, stock = (
        partial(module.grid_sample, mode=mode, padding_mode=padding, align_corners=aligned)
        for module in (phi, F)
    )
    torch.testing.assert_close(ours(image.float(), grid.float()), stock(image, grid).float())
    assert_gradients(ours, stock, [image, grid], random((2, 3, 30, 30), torch.float64).to(device))


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("shape", [(2, 3, 150, 210), (9, 35, 60, 47), (1, 12, 20, 31, 29)])
def test_sizes_that_take_several_threads_and_parts(device, shape, layout):
    image = laid_out(random(shape), layout, device)
    flow = random((shape[0], len(shape) - 2, *shape[2:]), torch.float64).to(device) * 4
    assert_rounded(
        phi.flow_warp(image, flow.float()), reference.flow_warp(image, flow.float()), 1e-4
    )
    assert_gradients(phi.flow_warp, reference.flow_warp, [image, flow], random(shape).to(device))


@pytest.mark.parametrize("dtype", [*FLOATING, torch.uint8])
@pytest.mark.parametrize("size", [(999,), (7, 999), (1, 5), (3, 1, 41)])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", MODES)
def test_identities_are_exact(device, mode, padding, size, dtype):
    image, rank = random((1, 3, *size), dtype).to(device), len(size)
    options = {"mode": mode, "padding_mode": padding, "fill": 9.0 * (padding == "constant")}
    theta = torch.eye(rank, rank + 1, device=device)[None]
    pixels = reference.pixel_indices(size)[None].float().to(device)
    for aligned in (False, True):
        assert torch.equal(phi.affine_warp(image, theta, align_corners=aligned, **options), image)
        out = phi.grid_sample(image, pixels, align_corners=aligned, pixel_coords=True, **options)
        assert torch.equal(out, image)
    assert torch.equal(phi.flow_warp(image, 0 * pixels.movedim(-1, 1), **options), image)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_images_of_ones_stay_ones(device, dtype):
    image = torch.ones(1, 1, 200, 200, dtype=dtype, device=device)
    grid = random((1, 200, 200, 2), dtype).to(device)
    assert (phi.grid_sample(image, grid, padding_mode="border") == 1).all()


def test_half_coordinates_are_widened_first(device):
    image, grid = random((1, 1, 9, 200), torch.bfloat16), random((1, 50, 2), torch.bfloat16)
    out = phi.grid_sample(image.to(device), grid.to(device))
    assert_rounded(out, reference.grid_sample(image, grid), 1e-4)


def test_half_gradients_are_summed_in_float32(device):
    pixel = torch.ones(1, 1, 1, 1, dtype=torch.float16, device=device, requires_grad=True)
    phi.grid_sample(pixel, pixel.new_zeros(1, 64, 64, 2)).sum().backward()
    assert pixel.grad.item() == 4096


def test_half_flow_keeps_a_quarter_pixel_far_from_the_origin(device):
    image = torch.zeros(1, 1, 1, 4000, dtype=torch.float16, device=device)
    image[..., 3501] = 1
    flow = image.new_zeros(1, 2, 1, 4000)
    flow[:, 0] = 0.25
    assert phi.flow_warp(image, flow)[0, 0, 0, 3499:3503].tolist() == [0, 0.25, 0.75, 0]


def test_an_axis_too_long_for_float32_is_still_exact(device):
    signal = torch.arange(2**24 + 64, device=device).to(torch.uint8).view(1, 1, -1)
    assert torch.equal(phi.affine_warp(signal, torch.eye(1, 2, device=device)[None]), signal)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.bool, torch.complex128])
def test_nearest_copies_any_type(device, dtype, layout):
    labels = torch.randint(2, (2, 4, 6, 7)) * (2**24 + 1)
    grid, fill = random((2, 9, 9, 2)) * 1.2, 1.0 if dtype == torch.bool else -1.0
    expected = reference.grid_sample(labels, grid, "nearest", "constant", fill=fill).to(dtype)
    image = laid_out(labels.to(dtype), layout, device)
    out = phi.grid_sample(image, grid.to(device), "nearest", "constant", fill=fill)
    assert torch.equal(out.cpu(), expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16, torch.uint16])
def test_a_fill_must_fit_an_integer_image(device, mode, dtype):
    image, limits = torch.ones(1, 1, 2, 2, dtype=dtype, device=device), torch.iinfo(dtype)
    sample = partial(
        phi.grid_sample, image, torch.full((1, 1, 2), 9.0, device=device), mode, "constant"
    )
    assert [sample(fill=fill).item() for fill in (limits.min, limits.max)] == [
        limits.min,
        limits.max,
    ]
    for fill in (limits.min - 1, limits.max + 1, 2.6, math.inf, math.nan):
        with pytest.raises(ValueError, match=f"whole number from {limits.min} to {limits.max}"):
            sample(fill=fill)


def test_complex_images_blend_both_parts(device):
    image = torch.randn(1, 2, 5, 6, dtype=torch.complex64, device=device)
    grid = random((1, 7, 2)).to(device) * 1.3
    out = phi.grid_sample(image, grid, padding_mode="constant", fill=2.0)
    assert_rounded(
        out.real, reference.grid_sample(image.real, grid, "bilinear", "constant", fill=2)
    )
    assert_rounded(out.imag, reference.grid_sample(image.imag, grid))


def test_circular_padding_and_pixel_coordinates(device):
    row = torch.arange(4.0, device=device).view(1, 1, 4)
    assert phi.grid_sample(row, row.new_ones(1, 1, 1), padding_mode="circular").item() == 1.5
    assert phi.grid_sample(row, row.new_full((1, 1, 1), 1.5), pixel_coords=True).item() == 1.5


@pytest.mark.parametrize(
    ("image", "grid", "expected"),
    [
        ((0, 3, 4, 4), (0, 5, 5, 2), (0, 3, 5, 5)),
        ((1, 3, 4, 4), (0, 5, 5, 2), (0, 3, 5, 5)),
        ((0, 3, 4, 4), (1, 5, 5, 2), (0, 3, 5, 5)),
        ((2, 0, 4, 4), (2, 5, 5, 2), (2, 0, 5, 5)),
        ((2, 3, 4, 4), (2, 0, 2), (2, 3, 0)),
    ],
)
def test_empty_tensors(device, image, grid, expected):
    inputs = [torch.ones(shape, device=device, requires_grad=True) for shape in (image, grid)]
    out = phi.grid_sample(*inputs)
    assert out.shape == expected
    for tensor, grad in zip(inputs, torch.autograd.grad(out.sum(), inputs), strict=True):
        assert torch.equal(grad, torch.zeros_like(tensor))


def test_affine_grid_takes_an_empty_or_broadcast_batch(device):
    theta = random((1, 2, 3)).to(device)
    assert phi.affine_grid(theta[:0], [0, 3, 4, 5]).shape == (0, 4, 5, 2)
    one = phi.affine_grid(theta, [1, 3, 4, 5])
    assert torch.equal(phi.affine_grid(theta, [3, 3, 4, 5]), one.expand(3, -1, -1, -1))


def test_a_grid_of_many_strided_axes(device):
    image = random((2, 3, 6, 7)).to(device)
    grid = laid_out(random((2, 3, 2, 4, 2, 3, 2)), "reversed", device)
    assert_rounded(phi.grid_sample(image, grid), reference.grid_sample(image, grid))


@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 3, 5, 6), (1, 3, 5, 1), (2, 3, 4, 5, 6)])
def test_layout_follows_the_input(device, shape):
    image, rank = random(shape).to(device), len(shape) - 2
    theta = random((1, rank, rank + 1)).to(device)
    assert phi.affine_warp(image, theta).is_contiguous()
    leaf = channels_last(image).requires_grad_()
    out = phi.affine_warp(leaf, theta)
    assert out.movedim(1, -1).is_contiguous()
    assert torch.autograd.grad(out.sum(), leaf)[0].movedim(1, -1).is_contiguous()


def test_a_batch_past_65535(device):
    image, theta = random((70_000, 1, 2, 2)).to(device), random((70_000, 2, 3), torch.float64)
    theta = theta.to(device)
    assert_rounded(
        phi.affine_warp(image, theta.float()), reference.affine_warp(image, theta.float())
    )
    assert_gradients(phi.affine_warp, reference.affine_warp, [image, theta], torch.ones_like(image))


@pytest.mark.parametrize("name", ["affine_warp", "flow_warp"])
def test_a_large_batch_that_shares_its_coordinates(device, name):
    image = random((2501, 1, 9, 11)).to(device)
    coords = torch.randint(-7, 8, (1, 2, 3) if name == "affine_warp" else (1, 2, 9, 11)) / 7.3
    ours, exact = (getattr(module, name) for module in (phi, reference))
    assert_gradients(ours, exact, [image, coords.to(device)], torch.rand_like(image), 1e-4)


def test_an_image_too_large_to_copy_whole_is_sampled_in_parts(device):
    image, flow = random((1, 35, 400, 600)).to(device), random((1, 2, 300, 400)).to(device)
    each = [phi.flow_warp(image[:, c : c + 1], flow) for c in range(35)]
    torch.testing.assert_close(phi.flow_warp(image, flow), torch.cat(each, 1))


@pytest.mark.skipif(torch.__version__ < "2.15", reason="this torch has no cubic volumes")
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("padding", PADDINGS[:3])
def test_cubic_volumes_agree_with_stock(device, padding, aligned):
    inputs = [
        random(shape, torch.float64).to(device) * 1.5
        for shape in [(2, 3, 4, 5, 6), (2, 7, 8, 9, 3)]
    ]
    ours, stock = (
        partial(module.grid_sample, mode="bicubic", padding_mode=padding, align_corners=aligned)
        for module in (phi, F)
    )
    torch.testing.assert_close(ours(*inputs), stock(*inputs))
    assert_gradients(ours, stock, inputs, torch.rand_like(ours(*inputs)))
