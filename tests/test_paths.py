"""Each of the CPU's paths, forced by name on a call that it applies to."""

import re
from functools import partial
from pathlib import Path

import pytest
import reference
import reference_fused
import reference_geometry
import torch
import torch.nn.functional as F
from support import assert_gradients, assert_rounded, channels_last, laid_out, random, threads
from test_fused_sampling import deform as deform_conv
from test_fused_sampling import deform_inputs, exact_deform

from benchmarks.paths import forcing
from torch_phi import functional as phi

KERNELS = torch.ops.phi._build_info()["cpu"]
pytestmark = [
    pytest.mark.kernels,
    pytest.mark.skipif(KERNELS.startswith(("cuda", "remote")), reason="these take other paths"),
]


def warp(shape, layout="contiguous", dtype=torch.float32, mode="bilinear"):
    """A rotation that leaves the image, and its gradients."""
    image, theta = laid_out(random(shape, dtype), layout), torch.tensor([[[1.1, -0.4, 0.1]]])
    theta = torch.cat([theta, torch.tensor([[[0.4, 1.05, -0.07]]])], 1).expand(shape[0], 2, 3)
    size = [37, 45]

    def exact(x, matrix):
        grid = F.affine_grid(matrix, [shape[0], 1, *size], align_corners=False)
        return F.grid_sample(x, grid, mode, align_corners=False)

    ours = partial(phi.affine_warp, size=size, mode=mode)
    out = ours(image, theta)
    assert_rounded(out, exact(image.double(), theta.double()))
    if dtype == torch.float32:
        assert_gradients(ours, exact, [image, theta], random(out.shape), slack=1e-4)


def shrink(shape, size, layout="contiguous"):
    image = laid_out(random(shape), layout)
    arguments = (image, torch.tensor([[[1.0, -0.3, 0.1], [0.3, 1, 0]]]), size)
    exact = reference_geometry.warp(*arguments, antialias=True)
    assert_rounded(phi.affine_warp(*arguments, antialias=True), exact)


def resize(shape, size, layout="contiguous", dtype=torch.float32, **options):
    options = {"size": size, "mode": "bicubic", **options}
    image = laid_out(random(shape, dtype), layout)
    out = phi.interpolate(image, **options)
    if dtype == torch.uint8:
        return torch.testing.assert_close(out, F.interpolate(image, **options), rtol=0, atol=0)
    exact = partial(reference.interpolate, **options)
    assert_rounded(out, exact(image.double()))
    assert_gradients(partial(phi.interpolate, **options), exact, [image], random(out.shape))


def convolve(channels, outputs, groups=1, last=False, backend="native"):
    x, weight = random((2, channels, 9, 11)), random((channels, outputs // groups, 4, 4))
    x = channels_last(x) if last else x
    exact = partial(F.conv_transpose2d, stride=2, padding=1, groups=groups)
    ours = partial(phi.conv_transpose2d, **exact.keywords, backend=backend)
    out = ours(x, weight)
    assert_rounded(out, exact(x.double(), weight.double()))
    assert_gradients(ours, exact, [x, weight], torch.rand_like(out))


def attend():
    value, locations = random((1, 12, 2, 20)), torch.rand(1, 5, 2, 1, 3, 2)
    inputs = (value, [(3, 4)], locations, random((1, 5, 2, 1, 3)))
    assert_rounded(phi.deformable_attention(*inputs), reference_fused.deformable_attention(*inputs))


def deform(channels, outputs, groups, offset_groups):
    geometry = ((1, 1), (1, 1), (1, 1))
    inputs = deform_inputs((2, channels, 9, 11), outputs, (3, 3), geometry, groups, offset_groups)
    assert_rounded(deform_conv(geometry, *inputs), exact_deform(geometry, *inputs))


def align():
    boxes = torch.tensor([[1, -2.5, 1, 7, 6.2], [0, 3, 2, 4, 12]])
    ours, exact = (
        partial(module.roi_align, boxes=boxes, output_size=(2, 3))
        for module in (phi, reference_fused)
    )
    x = channels_last(random((2, 3, 9, 11)))
    assert_rounded(ours(x), exact(x))
    assert_gradients(ours, exact, [x], random((2, 3, 2, 3)))


def label(layout, dtype):
    """With ties, infinities and NaN, and at a size whose scores are exact."""
    x = torch.randint(0, 9, (2, 21, 3, 5, 6)).to(dtype)
    x[0, 19:, 0, 0, 0], x[0, 7:9, 2, 4, 5], x[1, :, 1, 1, 1] = torch.nan, torch.inf, -torch.inf
    labels = phi.resize_argmax(laid_out(x, layout), [6, 10, 3], "trilinear")
    assert torch.equal(labels, phi.interpolate(x, [6, 10, 3], mode="trilinear").argmax(1))


def each_of(names, calls):
    return {name: list(calls) for name in names}


PLANAR, LAST = partial(warp, (2, 3, 30, 41)), partial(warp, layout="channels_last")
WIDE, RGB = partial(LAST, (2, 35, 30, 41)), partial(LAST, (2, 3, 30, 41))
BYTES = [partial(LAST, (1, c, 30, 41), dtype=torch.uint8) for c in (1, 2, 3, 4)]
BYTES.append(partial(PLANAR, dtype=torch.uint8))
NEAREST = [partial(each, mode="nearest") for each in (PLANAR, *BYTES)]
SHRINKS = [
    partial(shrink, (1, channels, 60, 70), [side, side], layout)
    for channels, layout in [(2, "contiguous"), (2, "channels_last"), (3, "channels_last")]
    for side in (7, 21, 45)
]
LABELS = [
    partial(label, layout, dtype)
    for layout in ("contiguous", "channels_last")
    for dtype in (torch.float16, torch.float32, torch.float64)
]
IMAGE = partial(resize, (2, 2, 40, 70), (53, 97))
PHOTOS = [
    partial(resize, (1, c, 70, 150), size, "channels_last", torch.uint8, mode=mode, antialias=True)
    for c in (1, 3, 4)
    for size, mode in [((90, 171), "bilinear"), ((50, 101), "bicubic")]
]
PIXELS = partial(resize, size=(13, 19), layout="channels_last", mode="bilinear")
SMALL = partial(resize, (2, 70, 5, 7), (9, 13), mode="bilinear")
SIGNAL = partial(resize, (1, 2, 300), (701,), mode="linear")
VOLUME = partial(resize, (1, 2, 9, 20, 21), (7, 25, 23), mode="trilinear")
THIN_VOLUME = partial(resize, (1, 1, 3, 300, 310), (2, 401, 399), mode="trilinear")
COPIES = [partial(each, mode="nearest", antialias=False) for each in (IMAGE, *PHOTOS[::2])]
SMALL_COPIES = partial(SMALL, mode="nearest")
DEPTHWISE = partial(convolve, 35, 35, 35, last=True)

CALLS = {
    "sample.layout": each_of(["in_place", "channels_last_copy"], [partial(warp, (2, 35, 9, 8))]),
    "sample.plan": each_of(["tap_list", "windows", "linear", "affine"], [PLANAR, RGB, WIDE]),
    "sample.vectors": {
        "points": [PLANAR, RGB, WIDE],
        "pixels": [partial(LAST, (2, c, 30, 41)) for c in (2, 3, 4)],
        "channels": [WIDE],
        "bytes": BYTES,
    },
    "sample_nearest.plan": each_of(["points", "affine"], NEAREST),
    "sample_nearest.copy": {"elements": NEAREST, "pixels": NEAREST[2:5], "words": NEAREST},
    "antialias.layout": each_of(["in_place", "channels_last_copy"], SHRINKS[::4]),
    "roi_align.method": each_of(["slabs", "direct"], [align]),
    "resize_argmax.vectors": each_of(["pixels", "channels"], LABELS),
    "antialias.vectors": {
        **each_of(["none", "rows"], SHRINKS),
        "channels": [partial(shrink, (1, 35, 30, 41), [9, 11], "channels_last")],
    },
    "scatter.sums": each_of(["planar", "interleaved"], [PLANAR, RGB, WIDE]),
    "scatter.plan": each_of(["tap_list", "linear"], [PLANAR, WIDE]),
    "scatter.split": each_of(
        ["whole_images", "bands"], [PLANAR, RGB, WIDE, NEAREST[0], partial(PLANAR, mode="bicubic")]
    ),
    "coords_gradient.plan": each_of(["tap_list", "linear"], [PLANAR, WIDE]),
    "resize.signal": each_of(["whole", "segments", "scattered"], [SIGNAL]),
    "resize.rows": {
        **each_of(["pixels", "transposed"], [IMAGE, *PHOTOS]),
        "shuffled": [IMAGE, *PHOTOS[::2]],
    },
    "resize.planes": {
        "rows_first": [IMAGE],
        "columns_first": [IMAGE],
        "shared_columns": [IMAGE, partial(PIXELS, (2, 3, 50, 200))],
        "bilinear": [partial(PIXELS, (2, c, 9, 25)) for c in (3, 35)],
        "halved": [
            partial(PIXELS, (2, c, 8, 262), size=(4, 131), dtype=torch.uint8) for c in (1, 2, 3, 4)
        ],
        "shuffled": [SMALL],
        "direct": [SMALL],
    },
    "resize.depth": each_of(["planes_first", "slices_first"], [VOLUME, THIN_VOLUME]),
    "resize_nearest.rows": each_of(["pixels", "shuffled"], COPIES),
    "resize_nearest.planes": each_of(["by_rows", "as_one_row"], [SMALL_COPIES]),
    "convolution.method": {
        **each_of(["direct", "columns", "winograd", "definition"], [partial(convolve, 20, 37)]),
        "panels": [partial(convolve, 20, 37, last=True)],
        "depthwise": [DEPTHWISE],
    },
    "deform_conv.vectors": each_of(
        ["outputs", "pixels"],
        [partial(deform, *each) for each in [(70, 75, 1, 1), (90, 9, 3, 2), (40, 40, 40, 5)]],
    ),
    "convolution.kernels": each_of(["ours", "torch"], [partial(convolve, 20, 37, backend="auto")]),
    "convolution.backward": {
        **each_of(["products", "torch"], [partial(convolve, 20, 37), DEPTHWISE]),
        "depthwise": [DEPTHWISE],
    },
}
WIDTHS = {
    "sample.width": [PLANAR, partial(LAST, (2, 9, 30, 41)), NEAREST[0]],
    "scatter.width": [PLANAR],
    "sums.width": [attend],
    "resize.width": [IMAGE, partial(PIXELS, (2, 9, 9, 25)), SMALL_COPIES],
    "convolution.width": [partial(convolve, 20, 37)],
}
if KERNELS == "avx512" and "avx512vbmi" in Path("/proc/cpuinfo").read_text():
    CALLS |= {step: each_of(["widest", "narrower"], calls) for step, calls in WIDTHS.items()}
PATHS = {f"{step}:{name}": calls for step, paths in CALLS.items() for name, calls in paths.items()}


@pytest.mark.parametrize("path", PATHS)
def test_a_forced_path_runs_and_is_right(path):
    for call in PATHS[path]:
        with forcing(path) as taken:
            call()
        assert path in taken


def test_the_tests_and_the_map_name_every_step():
    root = Path(__file__).parent.parent
    source = "".join(each.read_text() for each in root.glob("csrc/cpu/**/*.cpp"))
    steps = set(re.findall(r'(?:choose|takes_narrower)\(\s*"([\w.]+)"', source))
    assert steps == CALLS.keys() | WIDTHS.keys()
    architecture = (root / "docs/architecture.md").read_text()
    names = [name for path in PATHS for name in path.split(":")]
    assert [name for name in names if f"`{name}`" not in architecture] == []


def test_winograd_is_chosen_for_a_wide_layer_and_keeps_its_result():
    x, weight = random((8, 128, 16, 16)), random((128, 128, 4, 4))
    with forcing() as taken:
        phi.conv_transpose2d(x, weight, stride=2, padding=1, backend="native")
    assert [path for path in taken if "method" in path] == ["convolution.method:winograd"]


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "reflection", "circular"])
@pytest.mark.parametrize(
    "shape", [(1, 3, 150, 170), (1, 1, 20, 30, 40), (1, 2, 9000), (1, 3, 4, 5)]
)
def test_bands_change_no_bit(shape, mode, padding_mode):
    rank = len(shape) - 2
    theta = torch.eye(rank, rank + 1)[None] + 0.3 * random((1, rank, rank + 1))
    grid = phi.affine_grid(theta, [1, 1, *[round(200_000 ** (1 / rank))] * rank])
    image = random(shape).requires_grad_()
    out = phi.grid_sample(image, grid, mode, padding_mode)
    upstream, gradients = random(out.shape), []
    for count in (1, 2, 7, 16):
        with threads(count), forcing() as taken:
            gradients.append(torch.autograd.grad(out, image, upstream, retain_graph=True)[0])
    assert "scatter.split:bands" in taken
    assert all(torch.equal(each, gradients[0]) for each in gradients)
