"""interpolate's values and first derivatives."""

import math
from functools import partial

import numpy as np
import pytest
import reference
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import (
    FLOATING,
    SMALL_INTEGERS,
    assert_gradients,
    assert_rounded,
    channel_counts,
    channels_last,
    gradients,
    laid_out,
    layouts,
    random,
    seeds,
)

from torch_phi import functional as phi

pytestmark = pytest.mark.kernels
LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


@st.composite
def resize_calls(draw, dtypes, ranks=(1, 2, 2, 2, 3)):
    draw(seeds)
    rank = draw(st.sampled_from(ranks))
    lengths = st.lists(st.integers(1, [0, 900, 70, 11][rank]), min_size=rank, max_size=rank)
    size = draw(lengths)
    modes = ["nearest", "nearest-exact", "area", "lanczos", *["bicubic", LINEAR[rank]] * 2]
    mode = draw(st.sampled_from(modes))
    options = {"mode": mode}
    if mode in ("bicubic", LINEAR[rank]):
        options |= {"align_corners": draw(st.booleans()), "antialias": draw(st.booleans())}
    elif mode == "lanczos":
        options["antialias"] = True
    if draw(st.booleans()):
        options["size"] = draw(lengths)
    else:
        scales = st.sampled_from([0.3, 0.5, 1.0, 1.01, 1.7, 2.0, 2.2, 4.0])
        options["scale_factor"] = [max(draw(scales), 1.001 / n) for n in size]
    shape = (draw(st.integers(1, 3)), draw(channel_counts), *size)
    return options, random(shape, draw(st.sampled_from(dtypes))), draw(layouts)


def assert_within_a_level(actual, expected):
    """A level lost in one pass can grow by one in each later pass, as between torch and Pillow."""
    assert actual.dtype == torch.uint8 and actual.shape == expected.shape
    error = actual.cpu().double() - expected.double()
    assert (
        error.abs().max() <= max(actual.dim() - 2, 2) and (error.abs() > 1).double().mean() < 2e-3
    )
    # Only values near a tie may differ, and they do so in both directions.
    assert error.count_nonzero() <= 4 + 0.12 * error.numel()
    assert error.sum().abs() <= 4 + 0.06 * error.numel()


def assert_stocks_levels(actual, expected):
    """The CPU shares stock's fixed point. CUDA sums in float32, so ties fall either way."""
    if actual.is_cpu and "cuda" not in torch.ops.phi._build_info()["cpu"]:
        assert torch.equal(actual, expected)
    error = (actual.cpu().double() - expected.double()).abs()
    assert error.max() <= 2 and (error > 1).sum() <= 1 + 2e-3 * error.numel()


@given(call=resize_calls(FLOATING * 2 + SMALL_INTEGERS[1:]))
def test_values_match_reference(device, call):
    options, image, layout = call
    image = laid_out(image, layout, device)
    out = phi.interpolate(image, **options)
    assert out.dtype == image.dtype
    assert_rounded(out, reference.interpolate(image, **options), 3e-6)


@given(call=resize_calls([torch.uint8]))
def test_uint8_is_rounded_between_passes(device, call):
    options, image, layout = call
    image = laid_out(image, layout, device)
    assert_within_a_level(
        phi.interpolate(image, **options), reference.interpolate(image, **options)
    )


@pytest.mark.skipif("cuda" in torch.ops.phi._build_info()["cpu"], reason="it sums in float32")
@given(
    st.lists(st.integers(2, 200), min_size=4, max_size=4),
    st.sampled_from([1, 3, 4]),
    st.sampled_from(["bilinear", "bicubic"]),
    st.booleans(),
    st.sampled_from(["contiguous", "channels_last"]),
)
def test_uint8_is_stocks_bit_for_bit_on_the_cpu(lengths, channels, mode, antialias, layout):
    image = laid_out(random((1, channels, *lengths[:2]), torch.uint8), layout)
    options = {"size": lengths[2:], "mode": mode, "antialias": antialias}
    assert torch.equal(phi.interpolate(image, **options), F.interpolate(image, **options))


@given(call=resize_calls(FLOATING), upstream_layout=layouts)
def test_gradient_is_the_transpose(device, call, upstream_layout):
    options, image, layout = call
    image = laid_out(image, layout, device)
    ours, exact = (partial(module.interpolate, **options) for module in (phi, reference))
    upstream = laid_out(random(ours(image).shape, image.dtype), upstream_layout, device)
    assert_gradients(ours, exact, [image], upstream)


@given(call=resize_calls([torch.float64, torch.uint8], ranks=[2]))
def test_agrees_with_stock(device, call):
    options, image, _ = call
    mode = options["mode"]
    stock_differs = mode.startswith("nearest") or (mode == "area" and image.dtype == torch.uint8)
    if phi.interpolate(image, **options).shape[-1] == 1:
        return  # see test_antialias_to_a_single_column
    if stock_differs or (mode == "lanczos" and torch.__version__ < "2.13"):
        options, mode = {**options, "mode": "bilinear"}, "bilinear"
    out, expected = phi.interpolate(image.to(device), **options), F.interpolate(image, **options)
    if image.dtype == torch.uint8:
        assert_stocks_levels(out, expected)
    else:
        torch.testing.assert_close(out.cpu(), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 270, 900), {"size": [100, 131], "mode": "bilinear", "antialias": True}),
        ((2, 3, 90, 500), {"size": [333, 1100], "mode": "bilinear"}),
        ((1, 3, 700, 900), {"size": [67, 90], "mode": "bilinear"}),
        ((2, 5, 64, 99), {"size": [128, 198], "mode": "nearest"}),
        ((1, 33, 12, 30, 31), {"size": [25, 17, 70], "mode": "trilinear"}),
        ((1, 2, 3, 20_000), {"size": [2, 3], "mode": "area"}),
    ],
)
def test_sizes_that_take_several_threads_and_batches_of_rows(device, shape, options, dtype, layout):
    image = laid_out(random(shape, dtype), layout, device)
    out, expected = phi.interpolate(image, **options), reference.interpolate(image, **options)
    if dtype == torch.uint8:
        assert_within_a_level(out, expected)
        return
    assert_rounded(out, expected)
    ours, exact = (partial(module.interpolate, **options) for module in (phi, reference))
    assert_gradients(ours, exact, [image], torch.rand_like(out))


@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "sliced"])
@pytest.mark.parametrize(
    ("shape", "size", "options"),
    [
        ((1, 1, 1, 30_011), (1, 70_001), {"mode": "nearest-exact"}),
        ((1, 3, 1, 90_001), (1, 37), {"mode": "nearest-exact"}),
        ((6, 3, 1, 20_011), (1, 41_003), {"mode": "bilinear"}),
        ((8, 2, 70_001, 1), (33_013, 1), {"mode": "bilinear", "align_corners": True}),
        ((1, 2, 17, 9_001), (17, 17_011), {"mode": "bicubic"}),
        ((2, 9, 1, 50_021), (1, 1_003), {"mode": "bicubic", "antialias": True}),
        ((4, 5, 1, 80_021), (1, 3), {"mode": "area"}),
        ((1, 2, 20, 70_001), (20, 30_011), {"mode": "area"}),
        ((1, 1, 1, 310_001), (1, 830_003), {"mode": "nearest"}),
        ((1, 2, 1, 900_001), (1, 41_003), {"mode": "bilinear"}),
        ((1, 1, 1, 300), (1, 410_001), {"mode": "bilinear"}),
    ],
)
def test_long_signals(device, shape, size, options, layout):
    """These are resized in segments."""
    signal = laid_out(random(shape), layout, device)
    ours, exact = (partial(module.interpolate, size=size, **options) for module in (phi, reference))
    assert_rounded(ours(signal), exact(signal))
    assert_gradients(ours, exact, [signal], torch.rand_like(ours(signal)))
    levels = laid_out(random(shape, torch.uint8), layout, device)
    assert_within_a_level(ours(levels), exact(levels))


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_a_huge_expanded_image_is_not_copied(device, mode):
    colour = torch.tensor([0.25, 0.5], device=device).view(1, 2, 1, 1)
    out = phi.interpolate(colour.expand(1, 2, 2**20, 2**20), (3, 9), mode=mode)
    torch.testing.assert_close(out, colour.expand_as(out))


@pytest.mark.parametrize("size", [(31, 47), (200, 333), (90, 50)])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "lanczos"])
def test_antialiased_uint8_follows_pillow(device, mode, size):
    pixels = random((90, 120, 3), torch.uint8)
    expected = Image.fromarray(pixels.numpy()).resize(size[::-1], Image.Resampling[mode.upper()])
    image = pixels.permute(2, 0, 1)[None].to(device)
    out = phi.interpolate(image, size, mode=mode, antialias=True)
    assert_within_a_level(out[0].permute(1, 2, 0), torch.from_numpy(np.array(expected)))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_long_uint8_rows_round_as_short_ones_do(mode):
    rows = random((16, 1, 1, 40_000), torch.uint8)
    out = phi.interpolate(rows, (1, 60_000), mode=mode)
    assert torch.equal(out[:1], phi.interpolate(rows[:1], (1, 60_000), mode=mode))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize(("width", "size"), [(65, 15), (39, 51), (13, 51), (35, 21), (480, 224)])
def test_filters_that_end_on_a_pixel_give_or_take_a_rounding(device, width, size, mode, dtype):
    image, options = random((1, 2, 4, width), dtype).to(device), {"mode": mode, "antialias": True}
    ours, exact = (
        partial(each.interpolate, size=(3, size), **options) for each in (phi, reference)
    )
    assert_rounded(ours(image), exact(image))
    assert_gradients(ours, exact, [image], torch.rand_like(ours(image)))


def test_antialias_to_a_single_column(device):
    """torch 2.14's result is wrong here, so Pillow decides."""
    pixels = random((9, 5))
    expected = Image.fromarray(pixels.numpy()).resize((1, 4), Image.Resampling.BILINEAR)
    out = phi.interpolate(pixels[None, None].to(device), (4, 1), mode="bilinear", antialias=True)
    torch.testing.assert_close(out[0, 0].cpu(), torch.from_numpy(np.array(expected)))


@pytest.mark.parametrize("shape", [(1, 1, 4), (1, 1, 1, 4)])
def test_nearest_uses_one_formula_both_ways(device, shape):
    row = torch.arange(4.0, device=device).view(shape).requires_grad_()
    out = phi.interpolate(row, scale_factor=2.2)
    assert out.flatten()[:8].tolist() == [0, 0, 0, 1, 1, 2, 2, 3]
    out.flatten()[:8].sum().backward()
    assert row.grad.flatten().tolist() == [3, 2, 2, 1]


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.bool, torch.complex64])
def test_nearest_copies_any_type(device, dtype, layout):
    labels = torch.randint(2, (2, 4, 9, 7)) * (2**24 + 1)
    out = phi.interpolate(laid_out(labels.to(dtype), layout, device), (20, 19))
    assert torch.equal(out.cpu(), reference.interpolate(labels, (20, 19)).to(dtype))


@pytest.mark.parametrize("size", [(9, 11), (30, 50)])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "area"])
def test_a_bad_pixel_reaches_only_its_own_outputs(device, mode, size):
    marks = torch.zeros(1, 2, 16, 20, device=device)
    marks[0, 0, 1, 1] = marks[0, 1, 15, 19] = 1
    image = marks.masked_fill(marks == 1, math.nan)
    out = phi.interpolate(image, size, mode=mode)
    assert torch.equal(out.isnan(), F.interpolate(image, size, mode=mode).isnan())


@pytest.mark.parametrize("size", [(64, 50), (90, 70)])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_an_infinite_image_stays_infinite(device, layout, size):
    image = laid_out(torch.full((1, 16, 64, 64), -math.inf), layout, device)
    assert (phi.interpolate(image, size, mode="area") == -math.inf).all()


def test_a_deep_thin_gradient_needs_no_huge_scratch(device):
    volume = torch.ones(1, 1, 2, 2048, 2048, device=device, requires_grad=True)
    phi.interpolate(volume, (4096, 2, 2)).sum().backward()
    assert volume.grad.sum() == 4096 * 4 and volume.grad.max() == 2048


def test_recompute_scale_factor_forgets_the_scale(device):
    image = random((1, 2, 7, 9)).to(device)
    out = phi.interpolate(image, scale_factor=1.7, mode="bilinear", recompute_scale_factor=True)
    assert torch.equal(out, phi.interpolate(image, (11, 15), mode="bilinear"))


@pytest.mark.parametrize("shape", [(0, 3, 4, 4), (2, 0, 4, 4)])
def test_empty_tensors(device, shape):
    image = torch.ones(shape, device=device, requires_grad=True)
    out = phi.interpolate(image, 6, mode="bilinear")
    assert out.shape == (*shape[:2], 6, 6)
    assert torch.autograd.grad(out.sum(), image)[0].shape == shape


@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 3, 5, 6), (2, 3, 4, 5, 6)])
def test_layout_follows_the_input(device, shape):
    image = random(shape).to(device)
    assert phi.interpolate(image, 7).is_contiguous()
    assert phi.interpolate(channels_last(image), 7).movedim(1, -1).is_contiguous()


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_copies_an_unchanged_axis(device, mode):
    row = torch.tensor([[[[1.0, 2.0]]]], device=device)
    assert phi.interpolate(row, scale_factor=1.3, mode=mode).tolist() == [[[[1, 2]]]]
    assert phi.interpolate(row, scale_factor=(2, 1.49), mode=mode).tolist() == [[[[1, 2], [1, 2]]]]


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1, 1, 1_000_000), {"mode": "area"}),
        ((1, 1, 1_000_000), {"mode": "inter-area"}),
        ((1, 2, 8_000), {"mode": "area"}),
        ((1, 9, 100_000), {"mode": "linear", "antialias": True}),
        ((1, 1, 100_000, 11), {"mode": "bicubic", "antialias": True}),
        ((1, 1, 100_000, 2, 2), {"mode": "area"}),
    ],
)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_long_sums_keep_their_digits(device, shape, options, layout):
    image = laid_out(torch.full(shape, 0.1), layout, device)
    assert_rounded(
        phi.interpolate(image, 1, **options),
        torch.full((*shape[:2], *[1] * (len(shape) - 2)), 0.1).double(),
        3e-7,
    )
    for mode in ("nearest", "bicubic"):
        pixel = laid_out(image[(..., *[slice(1)] * (len(shape) - 2))], layout, device)
        (slope,) = gradients(partial(phi.interpolate, size=shape[2:], mode=mode), [pixel], image)
        torch.testing.assert_close(
            slope, torch.full_like(slope, image[0, 0].numel() / 10), rtol=3e-6, atol=0
        )


def test_the_mean_of_more_ones_than_float32_can_count():
    assert phi.interpolate(torch.ones(1, 1, 40_000_000), 1, mode="area").item() == pytest.approx(1)


@pytest.mark.parametrize("scale", [np.float32(1.4), np.float64(1.4), 1.4, torch.tensor(1.4)])
@pytest.mark.parametrize("options", [{"mode": "area"}, {"recompute_scale_factor": True}])
def test_a_scale_gives_stocks_length_in_its_own_type(scale, options):
    signal = random((1, 2, 5))
    ours, stock = (module.interpolate(signal, None, scale, **options) for module in (phi, F))
    torch.testing.assert_close(ours, stock)


@pytest.mark.parametrize("size", [np.array(2), np.int8(2), torch.tensor(2), [np.array(2), 2]])
def test_a_size_may_be_any_integer(size):
    assert phi.interpolate(random((1, 1, 3, 3)), size).shape == (1, 1, 2, 2)


@st.composite
def inter_area_calls(draw):
    draw(seeds)
    lengths = st.lists(st.integers(1, 60), min_size=2, max_size=2)
    size = draw(lengths)
    image = random((2, draw(channel_counts), *size))
    if draw(st.booleans()):
        return image, {"size": draw(lengths)}
    scales = st.sampled_from([0.1, 0.3, 0.5, 0.7, 1.0, 1.01, 1.7, 2.0, 3.0])
    return image, {"scale_factor": [max(draw(scales), 1.001 / n) for n in size]}


@given(call=inter_area_calls(), layout=layouts)
def test_inter_area_follows_opencv_and_stock(device, call, layout):
    cv2 = pytest.importorskip("cv2")
    image, options = laid_out(call[0], layout), call[1]
    resize = partial(phi.interpolate, mode="inter-area", **options)
    out = resize(laid_out(call[0], layout, device)).cpu()
    if "size" in options:
        plane = cv2.resize(
            image[1, 0].contiguous().numpy(), options["size"][::-1], interpolation=cv2.INTER_AREA
        )
        assert_rounded(out[1, 0], torch.from_numpy(plane).double())
    if torch.__version__ >= "2.16":
        assert_rounded(out, F.interpolate(image.double(), mode="inter-area", **options))
        levels = random(image.shape, torch.uint8)
        assert_stocks_levels(
            resize(levels.to(device)), F.interpolate(levels, mode="inter-area", **options)
        )
    x, upstream = call[0].double().to(device), torch.rand_like(out).double().to(device)
    (slope,) = gradients(resize, [x], upstream)
    torch.testing.assert_close((slope * x).sum(), (resize(x) * upstream).sum())


def test_inter_area_weighs_pixels_by_their_share_at_every_rank(device):
    row = torch.tensor([0.0, 3, 6], device=device)
    for shape, size in [((3,), (2,)), ((3, 1), (2, 1)), ((3, 1, 1), (2, 1, 1))]:
        out = phi.interpolate(row.view(1, 1, *shape), size, mode="inter-area")
        assert out.flatten().tolist() == pytest.approx([1, 5])


def test_antialiased_uint8_of_width_1_ignores_its_strides():
    x = random((1, 2, 13, 1), torch.uint8)
    options = {"size": (6, 2), "mode": "bicubic", "antialias": True}
    expected = F.interpolate(x, **options)
    assert_within_a_level(phi.interpolate(laid_out(x, "reversed"), **options), expected)


def test_a_uint8_column_ignores_its_strides(device):
    column = torch.tensor([[[[0, 200]]]], dtype=torch.uint8, device=device).mT
    assert phi.interpolate(column, (4, 1), mode="bilinear").flatten().tolist() == [0, 50, 150, 200]
