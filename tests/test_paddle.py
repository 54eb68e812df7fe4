"""torch_phi.paddle, against results recorded from Paddle and against its documented rules."""

import json
from pathlib import Path

import numpy as np
import pytest
import reference
import torch
from support import assert_rounded, random

from torch_phi import functional as phi
from torch_phi import paddle

DATA = Path(__file__).parent / "data/paddle"
CASES = json.loads((DATA / "cases.json").read_text())
ARRAYS = np.load(DATA / "cases.npz")


def decoded(value):
    if isinstance(value, dict):
        return torch.from_numpy(ARRAYS[value["tensor"]])
    return [decoded(each) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_recorded_case(case):
    function = getattr(paddle, case["fn"])
    arguments = [decoded({"tensor": key}) for key in case["args"]]
    options = {name: decoded(value) for name, value in case["kwargs"].items()}
    if case.get("error"):
        with pytest.raises((ValueError, TypeError, RuntimeError, IndexError)):
            function(*arguments, **options)
        return
    expected = decoded({"tensor": case["out"]})
    out = function(*arguments, **options)
    torch.testing.assert_close(out, expected, rtol=1e-4, atol=1e-5)


def test_paddles_bugs_get_the_right_values():
    theta, x = random((1, 2, 3)), random((1, 2, 5, 7))
    assert_rounded(
        paddle.affine_grid(theta, [1, 1, 1, 4]), reference.affine_grid(theta, [1, 1, 1, 4], True)
    )
    for mode in ("bilinear", "bicubic", "area"):
        out = paddle.interpolate(x.movedim(1, -1), [1, 4], mode=mode, data_format="NHWC")
        assert_rounded(out.movedim(-1, 1), reference.interpolate(x, [1, 4], mode=mode))
    weight = random((2, 1, 2, 2))
    assert paddle.conv2d_transpose(x, weight, output_padding=1, dilation=2).shape == (1, 1, 8, 10)
    size = [torch.tensor(11), torch.tensor([14])]
    assert paddle.conv2d_transpose(x, weight, stride=2, output_size=size).shape == (1, 1, 11, 14)


def test_uint8_bilinear_truncates_but_keeps_a_flat_image():
    levels = torch.arange(256, dtype=torch.uint8).view(1, -1, 1, 1)
    out = paddle.interpolate(levels.repeat(1, 1, 10, 13), [37, 53], mode="bilinear")
    assert torch.equal(out, levels.expand_as(out))
    row = torch.tensor([[[[0, 1]]]], dtype=torch.uint8)
    assert paddle.interpolate(row, [1, 4], mode="bilinear").flatten().tolist() == [0, 0, 0, 1]


def test_channel_last_data_is_not_copied_and_has_gradients():
    x = random((2, 5, 6, 3)).requires_grad_()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        out = paddle.interpolate(x, scale_factor=2, mode="bilinear", data_format="NHWC")
    assert out.is_contiguous() and "aten::copy_" not in [event.name for event in profile.events()]
    torch.testing.assert_close(torch.autograd.grad(out.sum(), x)[0], torch.full_like(x, 4))


def test_cast_reads_uint16_as_bfloat16():
    assert paddle.cast(torch.ones(1), "uint16").dtype == torch.bfloat16
    assert paddle.cast(torch.ones(1), np.int32).dtype == torch.int32


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("paddings", "output_padding", "output_size", "algorithm", "sides", "extra"),
    [
        ([1, 2], [1, 0], [], "EXPLICIT", (1, 1, 2, 2), (1, 0)),
        ([1, 0, 2, 1], [1, 1], [15, 8], "", (1, 0, 2, 1), (5, -2)),
        ([9, 9], [], None, "SAME", (1, 1, 0, 1), (0, 0)),
        (None, None, [], "VALID", (0, 0, 0, 0), (0, 0)),
    ],
)
def test_fused_kernel(paddings, output_padding, output_size, algorithm, sides, extra, data_format):
    x, bias = random((2, 4, 5, 6)), random((6,))
    levels, largest = phi.quantize_filter(random((4, 3, 3, 3)))
    given = x if data_format == "NCHW" else x.movedim(1, -1).contiguous()
    geometry = ([2, 2], paddings, output_padding, output_size, algorithm, 2, [1, 1], data_format)
    out, out_max = paddle.fused_conv2d_transpose(
        given, None, levels, largest.repeat(4), bias, *geometry, "relu"
    )
    grown = [max(more, 0) for more in extra]
    cut = [sides[0], sides[1] + grown[0] - extra[0], sides[2], sides[3] + grown[1] - extra[1]]
    weight = levels * largest.double() / 32767
    expected = reference.conv_transpose2d(x, weight, bias, (2, 2), cut, grown, 2, (1, 1), "relu")
    assert_rounded(out if data_format == "NCHW" else out.movedim(-1, 1), expected)
    assert out_max.tolist() == [out.abs().max().item()] * 6
