"""cuDNN, oneDNN, and Paddle's kernel form of resizing."""

import ctypes
from functools import partial
from importlib.metadata import distributions

import pytest
import reference
import torch
from support import assert_gradients, assert_rounded, laid_out, random, run_python

from torch_phi import functional as phi

ops = torch.ops.phi
HAS_ONEDNN = ops._build_info()["onednn"].startswith("oneDNN")
needs_onednn = pytest.mark.skipif(not HAS_ONEDNN, reason="built without oneDNN")
X = torch.arange(24.0).view(1, 1, 4, 6)


def test_the_report_names_every_backend():
    report = run_python("-m", "torch_phi")
    assert torch.__version__ in report
    assert all(name in report for name in ("kernels", "CUDA", "cuDNN", "oneDNN", "OpenCL"))


@pytest.mark.skipif(not list(distributions(name="onednn-devel-cpu-gomp")), reason="no oneDNN wheel")
def test_the_build_finds_onednn():
    assert HAS_ONEDNN


@needs_onednn
@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "cropped"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8, torch.int8, torch.bfloat16])
@pytest.mark.parametrize(
    ("mode", "size"), [("linear", [23]), ("bilinear", [5, 21]), ("trilinear", [9, 3, 7])]
)
def test_onednn_matches_reference(mode, size, dtype, layout):
    x = laid_out(random((2, 5, *[7] * len(size)), dtype), layout)
    try:
        out = phi.interpolate(x, size, mode=mode, backend="onednn")
    except RuntimeError as error:
        assert dtype == torch.bfloat16 and "on this CPU" in str(error)
        return
    assert_rounded(out, reference.interpolate(x.double(), size, mode=mode))
    nearest = partial(phi.interpolate, x, scale_factor=3)
    assert torch.equal(nearest(backend="onednn"), nearest(backend="native"))


@needs_onednn
def test_onednn_keeps_the_cache_size_that_the_process_chose():
    library, size = ctypes.CDLL("libdnnl.so.3"), ctypes.c_int()
    library.dnnl_set_primitive_cache_capacity(77)
    phi.interpolate(X, 9, mode="bilinear", backend="onednn")
    library.dnnl_get_primitive_cache_capacity(ctypes.byref(size))
    assert size.value == 77


@needs_onednn
def test_onednn_has_a_gradient():
    ours = partial(phi.interpolate, size=[7, 9], mode="bilinear", backend="onednn")
    exact = partial(reference.interpolate, size=[7, 9], mode="bilinear")
    assert_gradients(ours, exact, [X], torch.rand(1, 1, 7, 9))


@needs_onednn
@pytest.mark.parametrize(
    ("x", "options", "reason"),
    [
        (X.double(), {"size": 9, "mode": "bilinear"}, "got Double"),
        (X, {"size": 9, "mode": "bicubic"}, "mode must be"),
        (X, {"size": 9, "mode": "bilinear", "align_corners": True}, "align_corners"),
        (X, {"size": 2, "mode": "bilinear", "antialias": True}, "antialias"),
        (X, {"scale_factor": 1.7, "mode": "bilinear"}, "scale_factor"),
        (X, {"size": 9}, "picks other pixels"),
    ],
)
def test_onednn_says_why_it_cannot(x, options, reason):
    with pytest.raises(RuntimeError, match=f"backend='onednn' cannot run this call: .*{reason}"):
        phi.interpolate(x, **options, backend="onednn")


@pytest.mark.parametrize("op", [ops.bilinear_interp, ops.nearest_interp])
def test_kernel_form_takes_the_first_size_that_is_given(op):
    given = {
        "size_tensor": ([torch.tensor([2]), torch.tensor(3)], (2, 3)),
        "out_size": (torch.tensor([5, 7], dtype=torch.int32), (5, 7)),
        "scale_tensor": (torch.tensor([3.0]), (12, 18)),
        "scale": ([0.7, 1.5], (2, 9)),
    }
    for first in range(5):
        rest = list(given.items())[first:]
        out = op(X, out_h=1, out_w=8, **{name: value for name, (value, _) in rest})
        assert out.shape[2:] == (rest[0][1][1] if rest else (1, 8))


@pytest.mark.parametrize("backend", ["native", pytest.param("onednn", marks=needs_onednn)])
def test_kernel_form_is_half_pixel_at_the_ratio_of_the_lengths(backend):
    for length in range(1, 40):
        row = torch.arange(float(length)).view(1, length, 1)
        for out in range(1, 40):
            picked = ops.nearest_interp(row, data_layout="NWC", out_w=out, backend=backend)
            assert picked.flatten().tolist() == [
                (2 * j + 1) * length // (2 * out) for j in range(out)
            ]
    out = ops.bilinear_interp(X, scale=[1.7], backend=backend)
    assert_rounded(out, reference.interpolate(X, [6, 10], mode="bilinear"))


def test_kernel_form_honours_the_align_options():
    row = torch.arange(4.0).view(1, 1, 4)
    assert ops.bilinear_interp(row, scale=[2.0], align_mode=1)[0, 0].tolist() == [
        0,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        3,
    ]
    assert ops.bilinear_interp(row, out_w=7, align_corners=True)[0, 0].tolist() == [
        0,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
    ]
    assert ops.nearest_interp(row, out_w=7, align_corners=True)[0, 0].tolist() == [
        0,
        1,
        1,
        2,
        2,
        3,
        3,
    ]
    assert ops.nearest_interp(row, out_w=6, align_mode=1)[0, 0].tolist() == [0, 0, 1, 2, 2, 3]
