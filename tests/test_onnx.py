"""Exported models hold standard operators only, and ONNX Runtime agrees with them."""

import itertools

import pytest
import torch
from models import BEYOND_ONNX, CALLS, Call, Everything, filter_of, points_of, theta_of
from support import MODES, PADDINGS, random
from torch.export import Dim

import torch_phi
from torch_phi import functional as phi

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")
X, OTHER = random((2, 3, 6, 8)), random((3, 3, 11, 7))


def check_export(model, path, x=X, other=None, atol=1e-4, rtol=0):
    shapes = None if other is None else [{0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}]
    torch_phi.onnx.export(model.eval(), (x,), path, dynamic_shapes=shapes, verbose=False)
    saved = onnx.load(path)
    onnx.checker.check_model(saved, full_check=True)
    assert {node.domain for node in saved.graph.node} == {""}
    session = onnxruntime.InferenceSession(path)
    for given in [x] if other is None else [x, other]:
        results = session.run(None, {session.get_inputs()[0].name: given.numpy()})
        results = dict(enumerate(map(torch.from_numpy, results)))
        torch.testing.assert_close(results, dict(enumerate(model(given))), rtol=rtol, atol=atol)


def test_every_operator(tmp_path):
    check_export(Everything(), tmp_path / "model.onnx", other=OTHER)
    calls = [call for name, call in CALLS.items() if name not in BEYOND_ONNX]
    check_export(Call(lambda x: [call(x) for call in calls]), tmp_path / "calls.onnx", other=OTHER)


def test_sampling_options(tmp_path):
    def calls(x):
        options = itertools.product(MODES, PADDINGS[:3], (False, True))
        volume = x[:, None]
        return [
            *(phi.grid_sample(x, 2 * points_of(x), *each) for each in options),
            phi.grid_sample(x, 5 * points_of(x)[:, 0], align_corners=True, pixel_coords=True),
            phi.grid_sample(x[:, :, 0], points_of(x)[..., :1], "bicubic"),
            phi.flow_warp(x[:, :, 0], x[:, :1, 1], padding_mode="border"),
            phi.affine_warp(volume, x[:, 0, :3, :4], [2, 1, 5], align_corners=True),
            phi.affine_warp((x * 2**26).long(), theta_of(x), mode="nearest"),
        ]

    check_export(Call(calls), tmp_path / "model.onnx", other=OTHER)


def test_resizing_options(tmp_path):
    def calls(x):
        sizes = ({"size": (9, 5)}, {"scale_factor": (1.7, 0.6)}, {"scale_factor": (0.5, 0.75)})
        modes = [{"mode": mode} for mode in ("nearest", "nearest-exact", "area", "inter-area")] + [
            {"mode": mode, **more}
            for mode in ("bilinear", "bicubic")
            for more in ({}, {"align_corners": True}, {"antialias": True})
        ]
        return [
            *(phi.interpolate(x, **size, **mode) for size in sizes for mode in modes),
            phi.interpolate(x[:, :, 0], 13, mode="bicubic"),
            phi.interpolate(x[:, None], (4, 5, 9), mode="trilinear"),
            phi.interpolate(x > 0, (4, 13)),
            torch.ops.phi.nearest_interp(x, out_h=4, out_w=13, align_corners=True),
        ]

    check_export(Call(calls), tmp_path / "model.onnx", other=OTHER)


@pytest.mark.parametrize("other", [None, random((3, 3, 90, 9))])
def test_scales_that_float32_or_an_unchanged_length_would_spoil(tmp_path, other):
    def calls(x):
        modes = [{"mode": mode} for mode in ("nearest", "bilinear", "bicubic", "inter-area")]
        modes.append({"mode": "bicubic", "antialias": True})
        modes.append({"mode": "bilinear", "recompute_scale_factor": True})
        scales = (0.7, (1.001, 1.1), (2, 1.1))
        return [phi.interpolate(x, None, scale, **mode) for scale in scales for mode in modes]

    check_export(Call(calls), tmp_path / "model.onnx", random((2, 3, 720, 8)), other, atol=5e-4)


def test_a_large_fill_stays_outside(tmp_path):
    def calls(x):
        options = {"padding_mode": "constant", "fill": -1e9}
        flow = (x[:, :2] * 8).round() / 4
        return [
            *(phi.flow_warp(x, flow, mode, **options) for mode in MODES),
            *(phi.affine_warp(x, torch.eye(2, 3)[None], None, mode, **options) for mode in MODES),
            phi.grid_sample(x, (points_of(x) * 8).round() / 8, **options),
        ]

    check_export(Call(calls), tmp_path / "model.onnx", other=OTHER, rtol=1e-5)


def test_nearest_breaks_ties_as_the_kernels_do(tmp_path):
    def calls(x):
        halves = (points_of(x) * 30).round() / 2
        zoom = torch.tensor([[[2.0, 0, 0], [0, 2, 0]]])
        options = list(itertools.product(PADDINGS[:3], (False, True)))
        return [
            *(phi.grid_sample(x, halves, "nearest", *each, pixel_coords=True) for each in options),
            *(phi.affine_warp(x, zoom, None, "nearest", *each) for each in options),
            phi.flow_warp(x, halves.movedim(-1, 1), "nearest", "reflection"),
        ]

    check_export(Call(calls), tmp_path / "model.onnx", other=OTHER, atol=0)


def test_output_padding_of_a_stride_or_more(tmp_path):
    def calls(x):
        weight, bias = filter_of(x), filter_of(x)[0, :, 0, 0]
        return [
            phi.conv_transpose2d(x, weight, bias, output_padding=1, dilation=2),
            phi.conv_transpose2d(x, weight, bias, (2, 1), 1, (4, 0), dilation=5),
        ]

    check_export(Call(calls), tmp_path / "model.onnx", other=OTHER)


def test_uint8_images(tmp_path):
    def calls(x):
        theta = torch.tensor([[[0.9, 0.1, 0], [-0.1, 0.9, 0]]])
        return [phi.interpolate(x, (9, 13), mode="bicubic"), phi.affine_warp(x, theta)]

    check_export(Call(calls), tmp_path / "model.onnx", random(X.shape, torch.uint8), atol=1)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (
            lambda x: phi.grid_sample(x, points_of(x), padding_mode="circular"),
            "padding_mode='circular'",
        ),
        (lambda x: phi.interpolate(x, 3, mode="lanczos", antialias=True), "mode='lanczos'"),
        (BEYOND_ONNX["antialiased_warp"], "a warp with antialias=True"),
        (BEYOND_ONNX["spline_zoom"], "mode='bspline'"),
        (BEYOND_ONNX["labels"], "mode='label'"),
    ],
)
def test_what_onnx_lacks_is_named(call, named):
    with pytest.raises(Exception, match=f"ONNX cannot express {named}"):
        torch_phi.onnx.export(Call(call).eval(), (X,), verbose=False)
