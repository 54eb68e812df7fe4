"""Homographies, matrices in pixels, antialiased warps and a fill for each channel."""

import math
from functools import partial

import cv2
import pytest
import reference
import reference_geometry
import torch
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
    laid_out,
    layouts,
    random,
    seeds,
)

from torch_phi import functional as phi

pytestmark = pytest.mark.kernels


def warp(image, matrix, *arguments, **options):
    is_square = matrix.shape[1] == matrix.shape[2]
    return (phi.perspective_warp if is_square else phi.affine_warp)(
        image, matrix, *arguments, **options
    )


@st.composite
def warp_calls(draw, dtypes, antialias=False, modes=MODES):
    draw(seeds)
    rank = draw(st.sampled_from([1, 2, 2, 2, 3]))
    size = draw(st.lists(st.integers(2, [0, 200, 60, 12][rank]), min_size=rank, max_size=rank))
    out = [draw(st.integers(max(2, n // 4), [0, 90, 23, 6][rank])) for n in size]
    images, batch = draw(st.sampled_from([(1, 1), (2, 2), (1, 3), (3, 1)]))
    dtype, channels = draw(st.sampled_from(dtypes)), draw(channel_counts)
    options = {
        "size": out,
        "mode": draw(st.sampled_from(modes)),
        "padding_mode": draw(st.sampled_from(PADDINGS)),
        "align_corners": draw(st.booleans()),
        "pixel_coords": draw(st.booleans()),
        "antialias": antialias,
    }
    if options["padding_mode"] == "constant":
        unit = 0.02 if dtype.is_floating_point else 1
        options["fill"] = draw(st.sampled_from([unit, [unit * (c + 1) for c in range(channels)]]))
    matrix = torch.eye(rank + 1) + 0.3 * random((batch, rank + 1, rank + 1), torch.float64)
    if antialias:  # no footprint reaches the limit
        matrix = (matrix + torch.eye(rank + 1)) / 2
    matrix[:, rank, :rank] /= 2
    if options["pixel_coords"]:
        matrix = reference_geometry.pixel_matrix(matrix, size, out, False, False)
    if draw(st.booleans()):
        matrix = matrix[:, :rank]
    matrix = matrix.to(draw(st.sampled_from([torch.float32] * 3 + [torch.float64])))
    return options, (random((images, channels, *size), dtype), draw(layouts)), matrix


def prepare(call, device):
    options, (image, layout), matrix = call
    image = laid_out(image, layout, device)
    slack = 5e-6 * (max(image.shape[2:]) + 4)
    functions = (partial(function, **options) for function in (warp, reference_geometry.warp))
    return *functions, [image, matrix.to(device)], slack


BLENDING = ["bilinear", "bicubic"]
TYPES = FLOATING + [torch.float32] * 3 + SMALL_INTEGERS


@given(call=warp_calls(TYPES, modes=BLENDING) | warp_calls(TYPES, True, BLENDING))
def test_values_match_reference(device, call):
    ours, exact, inputs, slack = prepare(call, device)
    out = ours(*inputs)
    assert out.dtype == inputs[0].dtype
    assert_rounded(out, exact(*inputs), slack)


@given(call=warp_calls(TYPES, modes=["nearest"]))
def test_nearest_matches_reference(device, call):
    ours, exact, (image, matrix), _ = prepare(call, device)
    assert_rounded(ours(image, matrix.double()), exact(image, matrix))


@given(call=warp_calls([torch.float64]) | warp_calls([torch.float64], True, BLENDING))
def test_gradients_match_reference(device, call):
    ours, exact, (image, matrix), _ = prepare(call, device)
    inputs = [image, matrix.double()]
    upstream = random(ours(*inputs).shape, torch.float64).to(device) / 1000
    assert_gradients(ours, exact, inputs, upstream)
    of_image = [partial(function, matrix=inputs[1]) for function in (ours, exact)]
    assert_gradients(*of_image, [image], upstream)


@pytest.mark.parametrize("rows", [2, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("antialias", [False, True])
def test_narrow_gradients_match_reference(device, rows, dtype, antialias):
    image = channels_last(random((2, 3, 40, 50), dtype)).to(device)
    matrix = torch.tensor([[[2.1, 0.3, -1.7], [-0.2, 1.9, 2.3], [0.003, -0.002, 1]]])[:, :rows]
    options = {"size": [19, 21], "mode": "bicubic", "pixel_coords": True, "antialias": antialias}
    functions = [partial(function, **options) for function in (warp, reference_geometry.warp)]
    upstream = random((2, 3, 19, 21), dtype).to(device)
    assert_gradients(*functions, [image, matrix.to(device)], upstream, slack=2e-4)


@pytest.mark.parametrize("rows", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"pixel_coords": True},
        {"mode": "bicubic", "padding_mode": "constant", "fill": (0.5, -1.0)},
        {"mode": "bicubic", "antialias": True, "padding_mode": "reflection"},
        {"antialias": True, "padding_mode": "constant", "fill": (0.5, -1.0)},
        {"mode": "bspline", "padding_mode": "border"},
    ],
    ids=str,
)
def test_forward_and_second_derivatives(device, rows, options):
    image = random((1, 2, 5, 6), torch.float64).to(device).requires_grad_()
    matrix = torch.eye(3) + 0.1 * random((1, 3, 3), torch.float64)
    inputs = (image, matrix[:, :rows].to(device).requires_grad_())
    call = partial(warp, size=[3, 3], **options)
    common = {"fast_mode": True, "nondet_tol": 1e-12}
    assert torch.autograd.gradcheck(call, inputs, check_forward_ad=True, **common)
    assert torch.autograd.gradgradcheck(call, inputs, check_fwd_over_rev=True, **common)


def waves(height, width):
    """Smooth, and between 0 and 1."""
    x, y = reference.pixel_indices([height, width]).unbind(-1)
    return (0.5 + 0.25 * (x / 40).sin() + 0.25 * (y / 55).cos())[None, None].float()


OPENCV_BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "border": cv2.BORDER_REPLICATE,
    "reflection": cv2.BORDER_REFLECT,
    "reflection, aligned": cv2.BORDER_REFLECT_101,
    "circular": cv2.BORDER_WRAP,
}
OPENCV_MODES = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
}


@pytest.mark.parametrize("rows", [2, 3])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("mode", OPENCV_MODES)
@pytest.mark.parametrize("border", OPENCV_BORDERS)
def test_equals_opencv(device, rows, dtype, mode, border):
    photo = (torch.rand(37, 45, 3) * 255).to(dtype)
    matrix = torch.tensor([[1.103, 0.217, -9.31], [-0.153, 0.949, 1.77], [0.0021, -0.0013, 1.0]])
    matrix = matrix[:rows].double()
    colour = (200, 30, 90) if border == "constant" else (0, 0, 0)
    expected = (cv2.warpPerspective if rows == 3 else cv2.warpAffine)(
        photo.numpy(),
        matrix.numpy(),
        (61, 50),
        flags=OPENCV_MODES[mode] | cv2.WARP_INVERSE_MAP,
        borderMode=OPENCV_BORDERS[border],
        borderValue=colour,
    )
    padding, _, aligned = border.partition(", ")
    image = photo.permute(2, 0, 1)[None].to(device)
    rule = (mode, padding, bool(aligned), colour)
    out = warp(image, matrix[None].to(device), [50, 61], *rule, pixel_coords=True)
    errors = (out[0].permute(1, 2, 0).cpu().float() - torch.from_numpy(expected)).abs()
    if mode == "nearest":  # but for ties
        assert (errors > 0).float().mean() < 0.002
    else:  # some of OpenCV's paths round positions to 1/32 of a pixel
        assert errors.mean() < 1 and errors.max() < 9


def test_equals_kornia(device):
    transform = pytest.importorskip("kornia.geometry.transform")
    image = random((1, 2, 20, 30), torch.float64).to(device)
    matrix = torch.tensor([[[1.1, 0.2, -3], [-0.1, 0.9, 2], [0.004, -0.002, 1]]]).to(image)
    out = phi.perspective_warp(image, matrix.inverse(), [25, 17], pixel_coords=True)
    expected = transform.warp_perspective(image, matrix, (25, 17))
    torch.testing.assert_close(out, expected, rtol=0, atol=1e-4)


def turned(degrees, zoom, image_side, side):
    """About the centres, in pixels."""
    cos, sin = (zoom * f(math.radians(degrees)) for f in (math.cos, math.sin))
    linear = torch.tensor([[cos, -sin], [sin, cos]])
    shift = (image_side - 1) / 2 - linear.sum(1, keepdim=True) * (side - 1) / 2
    return torch.cat([linear, shift], 1)[None]


@pytest.mark.parametrize("mode", BLENDING)
@pytest.mark.parametrize("degrees", [0, 7, 30, 45, 90, 122])
def test_shrinking_greys_stripes_and_keeps_what_is_smooth(device, mode, degrees):
    theta = turned(degrees, 5, 200, 24).to(device)
    shrink = partial(phi.affine_warp, theta=theta, size=[24, 24], mode=mode, pixel_coords=True)
    stripes = (torch.arange(200.0, device=device) % 2).expand(1, 1, 200, 200)
    for image in (stripes, stripes.mT):
        assert (shrink(image, antialias=True) - 0.5).abs().max() < 0.025
    smooth = waves(200, 200).to(device)
    torch.testing.assert_close(shrink(smooth, antialias=True), shrink(smooth), rtol=0, atol=1e-3)


@pytest.mark.parametrize("mode", BLENDING)
@pytest.mark.parametrize("zoom", [1, 0.6])
def test_antialiasing_changes_nothing_that_does_not_shrink(device, mode, zoom):
    image, theta = random((1, 3, 30, 30)).to(device), turned(33, zoom, 30, 30).to(device)
    square = torch.cat([theta, torch.eye(3, device=device)[None, 2:]], 1)
    for matrix in (theta, square):
        call = partial(warp, image, matrix, mode=mode, pixel_coords=True)
        torch.testing.assert_close(call(antialias=True), call(), rtol=0, atol=2e-5)


@pytest.mark.parametrize("mode", BLENDING)
def test_an_upright_antialiased_warp_is_the_antialiased_resize(device, mode):
    image = random((1, 2, 90, 100), torch.float64).to(device)
    identity = torch.eye(2, 3, device=device)[None]
    out = phi.affine_warp(image, identity, [21, 37], mode, antialias=True)
    expected = reference.interpolate(image, [21, 37], mode=mode, antialias=True)
    assert_rounded(out[..., 2:-2, 2:-2], expected[..., 2:-2, 2:-2])


@pytest.mark.parametrize(("zoom", "size"), [((260, 1), (4, 900)), ((30, 30), (150, 150))])
def test_a_large_canvas_changes_no_antialiased_pixel(device, zoom, size):
    image, theta = random((1, 1, *size)).to(device), torch.eye(2, 3) * torch.tensor(zoom)[:, None]
    shrink = partial(phi.affine_warp, image, theta[None].to(device), pixel_coords=True)
    small, large = (shrink(each, antialias=True) for each in ([3, 3], size))
    torch.testing.assert_close(large[..., :3, :3], small)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8])
def test_a_point_on_the_horizon_lies_outside(device, antialias, dtype):
    image = torch.full((1, 1, 4, 40), 9, dtype=dtype, device=device)
    vanishing = torch.tensor([[[1.0, 0, -5], [0, 0, 0], [1, 0, -5]]], device=device)  # 0 / 0
    rule = {"padding_mode": "constant", "fill": 3, "pixel_coords": True, "antialias": antialias}
    out = phi.perspective_warp(image, vanishing, **rule)
    assert out[0, 0, 0, :8].tolist() == [9, 9, 9, 9, 9, 3, 9, 9]


odd_kinds = st.sampled_from(["horizon", "singular", "vast", "wild"])


@given(call=warp_calls([torch.float32, torch.uint8], modes=[*MODES, "bspline"]), kind=odd_kinds)
def test_odd_matrices_stay_in_bounds(device, call, kind):
    check_odd_matrix(device, call, kind)


@pytest.mark.skipif(
    torch.ops.phi._build_info()["cpu"] == "cuda",
    reason="an interpreter of CUDA's machine code cannot follow loops this long",
)
@given(call=warp_calls([torch.float32], True, BLENDING), kind=odd_kinds)
def test_vast_footprints_stay_in_bounds(device, call, kind):
    check_odd_matrix(device, call, kind)


def check_odd_matrix(device, call, kind):
    ours, _, (image, matrix), _ = prepare(call, device)
    wild = WILD[torch.randint(len(WILD), matrix.shape)].to(matrix)
    matrix = {
        "horizon": torch.randn_like(matrix),
        "singular": matrix[:, :1].expand_as(matrix) * (torch.rand_like(matrix[:, :1]) < 0.5),
        "vast": matrix * 10 ** (9 * torch.rand_like(matrix)),
        "wild": torch.where(torch.rand_like(matrix) < 0.3, wild, matrix),
    }[kind]
    if image.dtype == torch.uint8:
        assert ours(image, matrix).shape[2:] == tuple(call[0]["size"])
        return
    out = ours(image.requires_grad_(), matrix)
    assert out.abs().max() < 5
    assert torch.autograd.grad(out.sum(), image)[0].isfinite().all()


@pytest.mark.parametrize("mode", [*MODES, "bspline"])
@pytest.mark.parametrize("channels", [1, 3, 4, 6])
@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_each_channel_gets_its_own_fill(device, mode, channels, dtype, layout):
    image = laid_out(random((2, channels, 20, 23), dtype), layout, device)
    fills = [10.0 * c + 1 for c in range(channels)]
    flow = 9 * random((2, 2, 20, 23)).to(device)
    theta = turned(20, 1.4, 0, 0).to(device)
    for function, coords in (
        (phi.flow_warp, flow),
        (phi.grid_sample, flow.movedim(1, -1) / 7),
        (phi.affine_warp, theta),
    ):
        call = partial(function, mode=mode, padding_mode="constant")
        each = [call(image[:, c, None], coords, fill=fill) for c, fill in enumerate(fills)]
        out = call(image, coords, fill=fills)
        assert out.is_contiguous() == image.is_contiguous()
        slack = 1 if dtype == torch.uint8 else 1e-3
        torch.testing.assert_close(out, torch.cat(each, 1), rtol=0, atol=slack)


def test_a_nan_fill_stays_in_its_channel_and_outside(device):
    image = torch.ones(1, 2, 1, 3, device=device)
    flow = torch.tensor([2.0, 0], device=device).view(1, 2, 1, 1).expand(1, 2, 1, 3)
    out = phi.flow_warp(image, flow, padding_mode="constant", fill=(math.nan, 5))
    assert out.nan_to_num(-1).flatten().tolist() == [1, -1, -1, 1, 5, 5]
