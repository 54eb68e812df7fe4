"""B-splines and label maps, beside SciPy and SimpleITK."""

from functools import partial

import numpy as np
import pytest
import reference
import reference_geometry
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import (
    FLOATING,
    PADDINGS,
    SMALL_INTEGERS,
    assert_rounded,
    laid_out,
    layouts,
    random,
    seeds,
)

from torch_phi import functional as phi

pytestmark = pytest.mark.kernels

SCIPY_MODES = {
    "zeros": "grid-constant",
    "constant": "grid-constant",
    "border": "nearest",
    "reflection": "reflect",
    "circular": "grid-wrap",
}
NUMPY_MODES = {"nearest": "edge", "reflect": "symmetric", "mirror": "reflect", "grid-wrap": "wrap"}
shapes = st.integers(1, 3).flatmap(
    lambda rank: st.lists(st.integers(1, [0, 600, 40, 9][rank]), min_size=rank, max_size=rank)
)


def scipy_mode(padding, aligned):
    return "mirror" if padding == "reflection" and aligned else SCIPY_MODES[padding]


def spline(image, points, padding, aligned, fill=0.0, prefilter=True):
    """SciPy's, on an image that is extended far enough for its own ends not to matter."""
    mode, margin = scipy_mode(padding, aligned), 36
    how = {"mode": NUMPY_MODES[mode]} if mode in NUMPY_MODES else {"constant_values": fill}
    places = points.cpu().double().flip(-1).movedim(-1, 0).numpy() + margin
    planes = [
        ndimage.map_coordinates(np.pad(plane, margin, **how), places, prefilter=prefilter)
        for plane in image[0].cpu().double().numpy()
    ]
    return torch.from_numpy(np.stack(planes))[None]


def points_about(size, count, reach):
    lengths = torch.tensor(size[::-1])
    return torch.rand(count, len(size), dtype=torch.float64) * (lengths - 1 + 2 * reach) - reach


@given(
    size=shapes,
    channels=st.sampled_from([1, 1, 2, 3]),
    dtype=st.sampled_from(FLOATING + SMALL_INTEGERS),
    layout=layouts,
    padding=st.sampled_from(PADDINGS),
    aligned=st.booleans(),
    prefilter=st.booleans(),
    _=seeds,
)
def test_splines_match_reference(
    device, size, channels, dtype, layout, padding, aligned, prefilter, _
):
    image = laid_out(random((1, channels, *size), dtype), layout, device)
    points, fill = points_about(size, 70, 4), float(padding == "constant")
    if dtype != torch.float64:
        points = points.float()
    mode = "bspline" if prefilter else "bspline-coefficients"
    out = phi.grid_sample(image, points[None].to(device), mode, padding, aligned, fill, True)
    assert out.dtype == dtype
    assert_rounded(out, spline(image, points, padding, aligned, fill, prefilter), slack=2e-4)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("size", [[50], [17, 21], [9, 10, 11]])
def test_splines_equal_scipy(device, size, padding, aligned):
    image, points = random(size, torch.float64), points_about(size, 500, 20)
    fill = 0.5 * (padding == "constant")
    expected = ndimage.map_coordinates(
        image.numpy(), points.flip(1).T.numpy(), mode=scipy_mode(padding, aligned), cval=fill
    )
    rule = ("bspline", padding, aligned, fill)
    out = phi.grid_sample(image[None, None].to(device), points[None].to(device), *rule, True)
    np.testing.assert_allclose(out.cpu().flatten(), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize(
    ("size", "out"),
    [([50], [77]), ([17, 21], [40, 9]), ([9, 10, 11], [9, 23, 7]), ([1, 5], [3, 8])],
)
def test_a_spline_zoom_equals_scipy(device, size, out, layout, aligned):
    image = laid_out(random((1, 2, *size), torch.float64), layout, device)
    factors = [after / before for after, before in zip(out, size, strict=True)]
    for mode, prefilter in (("bspline", True), ("bspline-coefficients", False)):
        zoom = partial(ndimage.zoom, mode="nearest", grid_mode=not aligned, prefilter=prefilter)
        expected = [zoom(plane, factors) for plane in image[0].cpu().numpy()]
        for dtype in (torch.float64, torch.float32):
            zoomed = phi.interpolate(image.to(dtype), out, mode=mode, align_corners=aligned)
            np.testing.assert_allclose(zoomed[0].cpu(), np.stack(expected), rtol=0, atol=1e-5)


def test_a_spline_passes_through_the_pixels(device):
    image = random((2, 3, 7, 8, 9), torch.int16).to(device)
    flow = torch.zeros(2, 3, 7, 8, 9, device=device)
    for padding in PADDINGS:
        assert torch.equal(phi.flow_warp(image, flow, "bspline", padding), image)
    assert torch.equal(phi.interpolate(image, [7, 8, 9], mode="bspline"), image)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("padding", PADDINGS[1:])
@pytest.mark.parametrize("mode", ["bspline", "bspline-coefficients"])
def test_spline_derivatives(device, mode, padding, aligned):
    image = random((1, 2, 3, 5), torch.float64).to(device).requires_grad_()
    grid = (1.4 * random((1, 6, 2), torch.float64)).to(device).requires_grad_()
    rule = {"mode": mode, "align_corners": aligned}
    sample = partial(phi.grid_sample, padding_mode=padding, fill=padding == "constant", **rule)
    common = {"fast_mode": True, "nondet_tol": 1e-12}
    assert torch.autograd.gradcheck(sample, (image, grid), check_forward_ad=True, **common)
    assert torch.autograd.gradgradcheck(sample, (image, grid), **common)
    zoom = partial(phi.interpolate, size=[4, 3], **rule)
    assert torch.autograd.gradcheck(zoom, (image,), check_forward_ad=True, **common)


LABEL_TYPES = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


def label_map(shape, dtype):
    """Of a few labels from all over the type's range."""
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    limits = torch.iinfo(dtype)
    names = [limits.min, limits.min // 2, 0, 1, 5, limits.max - 1, limits.max]
    return torch.tensor(names, dtype=dtype)[torch.randint(len(names), shape)]


@given(
    size=shapes,
    dtype=st.sampled_from(LABEL_TYPES),
    layout=layouts,
    padding=st.sampled_from(PADDINGS),
    aligned=st.booleans(),
    has_ties=st.booleans(),
    _=seeds,
)
def test_labels_are_the_heaviest_one_hot(
    device, size, dtype, layout, padding, aligned, has_ties, _
):
    labels = laid_out(label_map((2, 2, *size), dtype), layout, device)
    points, fill = points_about(size, 150, 2).float()[None], int(padding == "constant")
    if has_ties:
        points = (points * 2).round() / 2
    out = phi.grid_sample(labels, points.to(device), "label", padding, aligned, fill, True)

    def blend(one_hot, outside):
        return reference.grid_sample(one_hot, points, "bilinear", padding, aligned, outside, True)

    assert torch.equal(out.cpu(), reference_geometry.vote(labels, blend, fill))


@given(
    size=shapes,
    factors=st.lists(st.sampled_from([0.25, 0.5, 0.7, 1, 1.5, 2, 2.3]), min_size=3, max_size=3),
    dtype=st.sampled_from(LABEL_TYPES),
    layout=layouts,
    aligned=st.booleans(),
    block=st.sampled_from([1, 4]),
    _=seeds,
)
def test_resized_labels_are_the_heaviest_one_hot(
    device, size, factors, dtype, layout, aligned, block, _
):
    labels = label_map((2, 2, *size), dtype)
    for axis, length in enumerate(size, 2):
        labels = labels.index_select(axis, torch.arange(length) // block)
    labels = laid_out(labels, layout, device)
    out = [max(round(length * factor), 1) for length, factor in zip(size, factors, strict=False)]
    expected = reference_geometry.vote(
        labels, lambda one_hot, _: reference.interpolate(one_hot, out, None, "linear", aligned)
    )
    resized = phi.interpolate(labels, out, mode="label", align_corners=aligned)
    assert torch.equal(resized.cpu(), expected)


def test_labels_follow_a_scale_factor_as_linear_does(device):
    labels = label_map((1, 1, 9, 11), torch.int16).to(device)
    expected = reference_geometry.vote(
        labels, lambda one_hot, _: reference.interpolate(one_hot, None, [1.7, 0.6], "linear")
    )
    assert torch.equal(phi.interpolate(labels, None, [1.7, 0.6], "label").cpu(), expected)


@pytest.mark.parametrize(
    ("mode", "interpolator", "slack"),
    [
        ("nearest", "sitkNearestNeighbor", 0),
        ("bilinear", "sitkLinear", 1),
        ("bspline", "sitkBSpline", 1),
        ("label", "sitkLabelLinear", 0),
    ],
)
def test_a_rotated_volume_equals_simpleitk(device, mode, interpolator, slack):
    itk = pytest.importorskip("SimpleITK")
    scan = torch.randint(*((0, 6) if mode == "label" else (-1000, 3000)), (20, 24, 28)).short()
    rotation = itk.Euler3DTransform((13.5, 11.5, 9.5), 0.2, -0.1, 0.4)
    image = itk.GetImageFromArray(scan.numpy())
    expected = itk.GetArrayFromImage(itk.Resample(image, rotation, getattr(itk, interpolator)))
    linear = torch.tensor(rotation.GetMatrix(), dtype=torch.float64).view(3, 3)
    shift = torch.tensor(rotation.TransformPoint((0, 0, 0)), dtype=torch.float64)
    theta = torch.cat([linear, shift[:, None]], 1)[None].to(device)

    # ITK extends the image for half a voxel, and then cuts to its default value.
    padding = ("reflection", True) if mode == "bspline" else ("border", False)
    warp = partial(phi.affine_warp, theta=theta, pixel_coords=True)
    scan = scan[None, None].to(device)
    out = warp(scan, mode=mode, padding_mode=padding[0], align_corners=padding[1])
    out *= warp(torch.ones_like(scan), mode="nearest")
    # ITK truncates where we round.
    np.testing.assert_allclose(out[0, 0].cpu(), expected, rtol=0, atol=slack)
