"""Each of CUDA's paths, forced by name: on a GPU, or where CPU tensors go to CUDA's kernels."""

import re
from functools import partial
from pathlib import Path

import pytest
import reference
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATING, assert_gradients, assert_rounded, laid_out, layouts, random
from test_resize import assert_within_a_level, resize_calls
from test_sampling import prepare, sampler_calls, slack_for

from benchmarks.paths import forcing
from torch_phi import functional as phi

pytestmark = pytest.mark.kernels


@pytest.fixture(scope="session")
def cuda():
    if "cuda" in torch.ops.phi._build_info()["cpu"]:
        return "cpu"
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return "cuda"


def check_resize(image, upstream_layout="contiguous", **options):
    ours, exact = (partial(module.interpolate, **options) for module in (phi, reference))
    out = ours(image)
    if image.dtype == torch.uint8:
        assert_within_a_level(out, exact(image))
        return
    assert_rounded(out, exact(image), 3e-6)
    if image.is_floating_point():
        upstream = laid_out(random(out.shape, image.dtype), upstream_layout, image.device)
        assert_gradients(ours, exact, [image], upstream)


def resize(device, shape, size, mode, dtype=torch.float32, **options):
    for layout in ("contiguous", "channels_last")[: 1 if dtype == torch.uint8 else 2]:
        image = laid_out(random(shape, dtype), layout, device)
        check_resize(image, layout, size=size, mode=mode, **options)


def sample(device, shape, dtype=torch.float32, mode="bilinear"):
    inputs = [random(shape, dtype).to(device), random((shape[0], 700, 2)).to(device) * 1.1]
    ours, exact = (partial(module.grid_sample, mode=mode) for module in (phi, reference))
    assert_rounded(ours(*inputs), exact(*inputs))
    assert_gradients(ours, exact, inputs, random((*shape[:2], 700), dtype).to(device), 1e-4)


def convolve(device):
    x, weight = random((2, 5, 9, 11)), random((5, 2, 5, 4))
    out = phi.conv_transpose2d(x.to(device), weight.to(device), None, 2, 1, 1, 5, backend="native")
    assert_rounded(out, F.conv_transpose2d(x.double(), weight.double(), None, 2, 1, 1, 5))


IMAGE = partial(resize, shape=(2, 8, 70, 100), size=(33, 44))
PHOTO = partial(IMAGE, mode="bicubic", antialias=True)
SAMPLES = [
    partial(sample, shape=(2, 35, 30, 41), dtype=torch.bfloat16),
    partial(sample, shape=(2, 40, 9, 8), mode="bicubic"),
    partial(sample, shape=(2, 35, 30, 41), dtype=torch.float16, mode="nearest"),
]
CALLS = {
    "cuda.sample.layout": {"in_place": SAMPLES[:2], "channels_last_copy": SAMPLES[:2]},
    "cuda.sample_backward.layout": {"in_place": SAMPLES, "channels_last_copy": SAMPLES},
    "cuda.sample_backward.sums": {"atomics": SAMPLES, "owned_parts": SAMPLES},
    "cuda.resize": {
        "copies": [partial(IMAGE, size=(70, 100), mode="bicubic")],
        "interpolating": [partial(IMAGE, mode=mode) for mode in ("bilinear", "bicubic")],
        "boxes": [partial(IMAGE, mode=mode) for mode in ("area", "nearest")],
        "tiles": [PHOTO, partial(IMAGE, mode="bilinear")],
        "one_axis": [PHOTO, partial(IMAGE, mode="bilinear")],
        "split": [PHOTO],
    },
    "cuda.resize.taps": {
        "single": [PHOTO, partial(PHOTO, dtype=torch.uint8)],
        "quads": [PHOTO, partial(PHOTO, dtype=torch.uint8)],
        "bytes": [partial(PHOTO, dtype=torch.uint8)],
    },
    "cuda.convolution.method": {"definition": [convolve], "depthwise": [convolve]},
}
PATHS = {f"{step}:{name}": calls for step, paths in CALLS.items() for name, calls in paths.items()}


def with_prerequisites(path):
    return [path, "cuda.resize:split"] if path == "cuda.resize:one_axis" else [path]


def paths_of(engine):
    return st.sampled_from([path for path in PATHS if path.startswith(engine)])


@pytest.mark.parametrize("path", PATHS)
def test_a_forced_cuda_path_runs_and_is_right(cuda, path):
    for call in PATHS[path]:
        with forcing(*with_prerequisites(path)) as taken:
            call(cuda)
        assert path in taken


@given(
    path=paths_of("cuda.resize"),
    call=resize_calls([*FLOATING, torch.uint8, torch.int16]),
    upstream_layout=layouts,
)
def test_any_resize_on_a_forced_cuda_path(cuda, path, call, upstream_layout):
    options, image, layout = call
    with forcing(*with_prerequisites(path)):
        check_resize(laid_out(image, layout, cuda), upstream_layout, **options)


@given(path=paths_of("cuda.sample"), call=sampler_calls(FLOATING), layout=layouts)
def test_any_sampling_on_a_forced_cuda_path(cuda, path, call, layout):
    ours, exact, inputs = prepare(call, cuda)
    with forcing(path):
        out = ours(*inputs)
        assert_rounded(out, exact(*inputs), slack_for(inputs[0]))
        upstream = laid_out(random(out.shape, out.dtype), layout, cuda)
        assert_gradients(ours, exact, inputs, upstream, 10 * slack_for(inputs[0]))


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("shape", [(3, 1, 310, 370), (2, 3, 401, 333), (1, 21, 150, 130)])
def test_cuda_threads_that_take_several_points_of_a_warp(cuda, shape, layout):
    """Neighbouring points also hand on their shares of the gradient here."""
    image = laid_out(random(shape), layout, cuda)
    theta = torch.eye(2, 3) + torch.randint(-3, 4, (shape[0], 2, 3)) / 64
    # Positions that float32 holds exactly, so that no point changes its cell.
    options = {"size": [513, 257], "align_corners": True}
    ours, exact = (partial(module.affine_warp, **options) for module in (phi, reference))
    inputs = [image, theta.to(cuda)]
    assert_rounded(ours(*inputs), exact(*inputs))
    assert_gradients(ours, exact, inputs, random((*shape[:2], 513, 257)).to(cuda), 1e-4)


def test_a_single_pixel_on_the_forced_cuda_path_for_point_lists(cuda):
    with forcing("cuda.sample_backward.layout:channels_last_copy"):
        sample(cuda, (2, 9, 1, 1))


def test_the_tests_and_the_map_name_every_cuda_step():
    root = Path(__file__).parent.parent
    source = "".join(each.read_text() for each in root.glob("csrc/cuda/**/*.cu"))
    assert set(re.findall(r'"(cuda\.[\w.]+)"', source)) == CALLS.keys()
    architecture = (root / "docs/architecture.md").read_text()
    names = [name for path in PATHS for name in path.split(":")]
    assert [name for name in names if f"`{name}`" not in architecture] == []
