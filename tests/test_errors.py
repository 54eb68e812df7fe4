"""Bad input is refused at once, with the cause named, and as torch would refuse it."""

import math
import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import run_python

import torch_phi
from torch_phi import _library
from torch_phi import functional as phi

X, GRID, THETA = torch.ones(2, 3, 4, 5), torch.ones(2, 6, 7, 2), torch.ones(2, 2, 3)
WEIGHT, HUGE = torch.ones(3, 2, 3, 3), 2**40
ops = torch.ops.phi

# The function, its arguments, and what the message must name.
AS_STOCK = [
    ("affine_grid", (THETA.long(), [2, 3, 4, 5]), {}, "theta must be .* got Long"),
    ("affine_grid", (THETA, [2, 3, 4, 5, 6]), {}, r"theta must have shape \[N, 3, 4\]"),
    ("affine_grid", (THETA, [2, 3, 4, 5, 6, 7]), {}, "size must be"),
    ("affine_grid", (THETA, [2, 3, 0, 5]), {}, "size must have"),
    ("affine_grid", (THETA, [3, 3, 4, 5]), {}, "batch size"),
    ("affine_grid", (THETA, [2, 3, HUGE, HUGE]), {}, "too large"),
    ("grid_sample", (X, GRID), {"mode": "cubic"}, "mode must be .*'bicubic'.* got 'cubic'"),
    ("grid_sample", (X, GRID), {"padding_mode": "wrap"}, "padding_mode must be .* got 'wrap'"),
    ("grid_sample", (X, GRID.long()), {}, "grid must be .* got Long"),
    ("grid_sample", (X.long(), GRID), {}, "input must be .* got Long"),
    ("grid_sample", (X, GRID[..., :1]), {}, r"grid must have shape \[N, ..., 2\]"),
    ("grid_sample", (X[0, 0], GRID), {}, "input must have shape"),
    ("grid_sample", (X[:, :, :0], GRID), {}, "must not be empty"),
    ("grid_sample", (X, torch.ones(3, 1, 1, 2)), {}, "batch size.* 2 and 3"),
    ("grid_sample", (X, GRID.to("meta")), {}, "grid must be on input's device"),
    ("interpolate", (X,), {}, "exactly one of size and scale_factor"),
    ("interpolate", (X, 3, 2.0), {}, "exactly one of size and scale_factor"),
    ("interpolate", (X, [3]), {}, "size must have one entry"),
    ("interpolate", (X, [3.0, 4.0]), {}, "size must hold integers"),
    ("interpolate", (X, 0), {}, "at least 1"),
    ("interpolate", (X, HUGE), {}, "too large"),
    ("interpolate", (X, 3), {"mode": "box"}, "mode must be .* got 'box'"),
    ("interpolate", (X, 3), {"mode": "linear"}, "'linear' needs an input with 3 axes"),
    ("interpolate", (X[0, 0], 3), {}, "3, 4 or 5 axes"),
    ("interpolate", (X, 3), {"align_corners": False}, "align_corners must be None"),
    ("interpolate", (X, 3), {"antialias": True}, "antialias"),
    ("interpolate", (X, 3), {"recompute_scale_factor": True}, "recompute_scale_factor"),
    ("interpolate", (X.long(), 3), {"mode": "bilinear"}, "input must be .* got Long"),
    *[("interpolate", (X, None, s), {}, "scale_factor") for s in (0.0, -1.0, math.nan, math.inf)],
    ("conv_transpose2d", (X, WEIGHT), {"stride": 0}, "stride must be from 1"),
    ("conv_transpose2d", (X, WEIGHT), {"dilation": -1}, "dilation must be from 1"),
    ("conv_transpose2d", (X, WEIGHT), {"groups": 0}, "groups must be at least 1"),
    ("conv_transpose2d", (X, WEIGHT), {"groups": 2}, "groups must divide"),
    ("conv_transpose2d", (X, WEIGHT), {"padding": -1}, "padding must be"),
    ("conv_transpose2d", (X, WEIGHT), {"padding": 9}, "with this padding"),
    ("conv_transpose2d", (X, WEIGHT), {"output_padding": 1}, "output_padding must be"),
    ("conv_transpose2d", (X, WEIGHT[:2]), {}, "needs an input with 2 channels"),
    ("conv_transpose2d", (X, WEIGHT.double()), {}, "weight must be Float"),
    ("conv_transpose2d", (X, WEIGHT, torch.ones(3)), {}, r"bias must have shape \[2\]"),
    (
        "affine_grid",
        (THETA, [2, 3, 4.0, 5]),
        {},
        r"size must be List\[int\], but got \[2, 3, 4.0, 5\]",
    ),
    ("affine_grid", (THETA, 4), {}, "size must"),
    ("grid_sample", (X, None), {}, "grid must be Tensor, but got NoneType"),
    ("grid_sample", (X.numpy(), GRID), {}, "input must be Tensor, but got ndarray"),
    ("grid_sample", (X, GRID), {"mode": None}, "mode must be .* got 'None'"),
    ("grid_sample", (X, GRID), {"padding_mode": 0}, "padding_mode must be .* got '0'"),
    ("grid_sample", (X, GRID), {"align_corners": "no"}, "align_corners must be .* got str"),
    ("interpolate", (X, 3.0), {}, "size must hold integers"),
    ("interpolate", (X, torch.tensor([3, 4])), {}, "size must hold integers"),
    ("interpolate", (X, None, "2"), {}, "scale_factor must be"),
    ("interpolate", (X, 3), {"mode": 2}, "mode must be .* got '2'"),
    ("conv_transpose2d", (X, None), {}, "weight must be Tensor"),
    ("conv_transpose2d", (X, WEIGHT, [0.0, 0.0]), {}, "bias must be"),
    ("conv_transpose2d", (X, WEIGHT), {"stride": 1.5}, "stride must be"),
    ("conv_transpose2d", (X, WEIGHT), {"dilation": None}, "dilation must be"),
    ("conv_transpose2d", (X, WEIGHT), {"groups": 1.0}, "groups must be int"),
]

OURS = [
    (lambda: phi.grid_sample(X, GRID, fill=1.0), "fill=1 needs padding_mode='constant'"),
    (lambda: phi.interpolate(X, 3, mode="inter-area", align_corners=True), "align_corners"),
    (lambda: phi.grid_sample(X, GRID, backend="gpu"), "backend must be"),
    (lambda: phi.grid_sample(X, GRID, backend="onednn"), "does not call that library"),
    (lambda: phi.grid_sample(X, GRID, backend="cudnn"), "backend='cudnn' cannot .*CUDA"),
    (lambda: phi.affine_grid(THETA, X.shape, backend="cudnn"), "backend='cudnn' cannot .*CUDA"),
    (lambda: phi.flow_warp(X.byte(), X[:, :2], "nearest", "constant", math.nan), "fill must be"),
    (lambda: phi.flow_warp(X, X), r"flow must have shape \[N, 2"),
    (lambda: phi.perspective_warp(X, THETA), r"matrix must have shape \[N, 3, 3\]"),
    (lambda: phi.affine_warp(X, THETA, mode="nearest", antialias=True), "needs mode 'bilinear'"),
    (lambda: phi.affine_warp(X, THETA, mode="label"), "'label' needs an integer or bool input"),
    (lambda: phi.interpolate(X, 3, mode="label"), "'label' needs an integer or bool input"),
    (lambda: phi.interpolate(X.long(), 3, mode="bspline"), "input must be .* got Long"),
    (lambda: phi.flow_warp(X, X[:, :2], "nearest", "constant", [1, 2]), "one for each channel"),
    (lambda: phi.flow_warp(X.byte(), X[:, :2], "label", "constant", [1, 2, -1]), "from 0 to 255"),
    (lambda: phi.flow_warp(X, X[:, :2], "bspline", "constant", math.nan), "needs a finite fill"),
    (lambda: phi.affine_warp(X, THETA, [3]), "size must have one entry"),
    (lambda: phi.affine_warp(X, THETA, [3, 0]), "size must be at least 1"),
    (lambda: phi.affine_warp(X, THETA, [HUGE, HUGE]), "too large"),
    (lambda: phi.affine_warp(X, THETA, [2**22, 2**22]), "allocate"),
    (lambda: phi.interpolate(X, 3, mode="lanczos"), "needs antialias=True"),
    (lambda: ops.bilinear_interp(X, torch.tensor([3])), "out_size must give one length for each"),
    (lambda: ops._resize(X, [1, 1], [1e-300] * 2, [1, 0, 1, 0, 0, 0, 0]), "a scale of 1e-300"),
    (lambda: ops._resize(X, [4, 5], [1e300] * 2, [0, 2, 0, 0, 0, 0, 1]), "a scale of 1e.300"),
    (lambda: ops._resize(X, [4, 5], [math.nan] * 2, [2, 0, 0, 0, 0, 0, 0]), "a scale of nan"),
    (lambda: ops._resize(X, [1, 1], None, [5, 1, 0, 0, 0, 0, 0]), "only half-pixel centres"),
    (lambda: phi.flow_warp(X.bool(), X[:, :2], "nearest", "constant", 2), "from 0 to 1"),
    (lambda: ops.bilinear_interp(X), "lengths of at least 1"),
    (lambda: ops.bilinear_interp(X, scale=[2.0, 2.0, 2.0]), "scale must have 1 or 2"),
    (lambda: ops.nearest_interp(X, scale=[math.nan]), "scale must give lengths"),
    (lambda: ops.nearest_interp(X, scale=[2.0], align_mode=2), "align_mode must be 0 or 1"),
    (lambda: ops.nearest_interp(X, scale=[2.0], data_layout="HWCN"), "data_layout must be"),
    (lambda: phi.conv_transpose2d(X, WEIGHT, activation="gelu"), "activation must be .* 'gelu'"),
    (lambda: phi.conv_transpose2d(X, WEIGHT, padding="full"), "padding must be .* 'full'"),
    (lambda: phi.conv_transpose2d(X, WEIGHT, stride=2**31 - 1), "too large"),
    (lambda: phi.conv_transpose2d(X, WEIGHT, stride=-2), "stride must be from 1"),
    (lambda: phi.conv_transpose2d(X, WEIGHT, groups=-1), "groups must be at least 1"),
    (lambda: phi.conv_transpose2d(X, WEIGHT, dilation=2**20), "allocate"),
    (lambda: phi.interpolate(X, scale_factor=1e30), "scale_factor must be positive, and give"),
    (lambda: phi.interpolate(X, 2**20, mode="bicubic", antialias=True), "allocate"),
    (lambda: phi.conv_transpose2d_int16(X, WEIGHT, X), "filter must be int16"),
    (lambda: phi.conv_transpose2d_int16(X.double(), WEIGHT.short(), X), "float32 or float16"),
    (lambda: torch_phi.nn.ConvTranspose2d(1, 1, 1, activation="gelu"), "activation must be"),
    (lambda: torch_phi.nn.ConvTranspose2d(3, 1, 1)(X, output_size=[9, 9]), "output_size must be"),
    (lambda: phi.flatten(X, 4), "start_dim must be from -4 to 3"),
    (lambda: phi.flatten(X, 2, 1), "start_dim must not come after"),
    (lambda: phi.reshape(X, [-1, -1]), "at most one -1"),
    (lambda: phi.reshape(X, [1, 1, 1, -1, 0]), "past the axes"),
    (lambda: phi.reshape(X, [7]), "invalid for input of size 120"),
]


@pytest.mark.filterwarnings("ignore:Default grid_sample")
@pytest.mark.parametrize(("name", "arguments", "options", "message"), AS_STOCK)
def test_errors_have_stocks_type(name, arguments, options, message):
    with pytest.raises(Exception, match=message) as ours:
        getattr(phi, name)(*arguments, **options)
    with pytest.raises(Exception) as stock:
        getattr(F, name)(*arguments, **options)
    assert isinstance(ours.value, stock.type)


@pytest.mark.parametrize(("call", "message"), OURS)
def test_errors_name_the_cause(call, message):
    with pytest.raises((RuntimeError, ValueError, IndexError), match=message):
        call()


def test_refusals_take_little_memory_and_time():
    script = """
import resource, test_errors as errors
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for name, arguments, options, message in errors.AS_STOCK:
    with errors.pytest.raises(Exception, match=message):
        getattr(errors.phi, name)(*arguments, **options)
for call, message in errors.OURS:
    errors.test_errors_name_the_cause(call, message)
print("refused")
"""
    assert run_python("-c", script, cwd=Path(__file__).parent) == "refused\n"


def test_a_build_for_another_torch_says_how_to_rebuild(tmp_path):
    record = tmp_path / "built_with_torch.txt"
    record.write_text("2.11.0")
    with pytest.raises(ImportError, match=re.escape("2.11.0, but torch 2.14.1") + ".*pip install"):
        _library.check_build(record, "2.14.1")


ATTENTION = [X, torch.ones(2, 2, 4, 1, 2, 2), torch.ones(2, 2, 4, 1, 2)]
DEFORMED = [X, X[:, :2], torch.ones(3, 3, 1, 1), X[:, :1]]
VALID_INNER_CALLS = [
    (ops._sample, [X, GRID, None, [0, 2, 0, 0, 0, 0, 0, 0, 0], 0.0]),
    (ops._sample, [X, THETA, [3, 9], [3, 4, 3, 1, 1, 0, 1, 0, 0], 0.0]),
    (ops._scatter, [torch.ones(2, 3, 6, 7), GRID, [4, 5], [0, 2, 0, 0, 0, 0, 0, 0, 0], False]),
    (ops._coords_gradient, [X, X, THETA, [3, 2, 1, 0, 0, 0, 0, 0, 0], 0.0]),
    (ops._sample, [X, torch.ones(2, 3, 3), [2, 2], [4, 2, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0], 0.0]),
    (ops._sample, [X, GRID, None, [0, 5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1], 0.0, [1.0, 2.0, 3.0]]),
    (ops._spline_filter, [X, 2, False, False]),
    (ops._affine_grid, [THETA, [4, 5], False, 0]),
    (ops._theta_gradient, [GRID, False, 0]),
    (ops._resize, [X, [8, 10], [2.0, 2.0], [1, 0, 0, 0, 0, 0, 0]]),
    (ops._resize, [X, [9, 2], None, [2, 0, 1, 0, 1, 0, 1]]),
    (ops._conv_transpose, [X, WEIGHT, torch.ones(2), [2, 2, 1, 1, 0, 0, 0, 0, 1, 1, 0, 1]]),
    (
        ops._conv_transpose_measured,
        [X, WEIGHT, None, [2, 1, 1, 1, 1, 0, 0, 0, 1, 0, 1, 1], torch.half],
    ),
    (ops._resize_argmax, [X, [8, 10], None, [1]]),
    (ops._attention, [*ATTENTION, None, [1, 3]]),
    (ops._attention, [*ATTENTION, torch.tensor([[3, 1]]), None]),
    (ops._attention_backward, [torch.ones(2, 2, 20), *ATTENTION, None, [1, 3], [True] * 3]),
    (ops._roi_align, [X, torch.ones(2, 5), [2, 3], 1.0, 0, False]),
    (ops._roi_align_backward, [X, torch.ones(2, 5), [2, 3, 4], 1.0, 0, False]),
    (ops._deform_conv, [*DEFORMED, torch.ones(3), [1, 1, 0, 0, 1, 1]]),
    (ops._deform_conv_backward, [X, *DEFORMED, [1, 1, 0, 0, 1, 1], [True] * 4]),
]


@st.composite
def spoilt(draw, value):
    """`value`, with one thing about it changed."""
    if isinstance(value, torch.Tensor):
        shape = draw(spoilt(list(value.shape)))
        dtype = draw(st.sampled_from([torch.float32] * 4 + [torch.half, torch.long, torch.cdouble]))
        return torch.ones([abs(n) for n in shape], dtype=dtype)
    if isinstance(value, list):
        place = draw(st.integers(0, len(value)))
        return value[:place] + draw(st.lists(st.integers(-2, 5), max_size=1)) + value[place + 1 :]
    return not value if isinstance(value, bool) else value


@pytest.mark.kernels
@pytest.mark.parametrize(("op", "valid"), VALID_INNER_CALLS)
@given(data=st.data())
def test_inner_operators_check_their_arguments(op, valid, data):
    i = data.draw(st.integers(0, len(valid) - 1))
    arguments = [*valid[:i], data.draw(spoilt(valid[i])), *valid[i + 1 :]]
    try:
        results = op(*arguments)
    except (RuntimeError, ValueError, IndexError):
        assert arguments[i] is not valid[i]
    else:
        assert (results[0] if isinstance(results, tuple) else results).isfinite().all()
