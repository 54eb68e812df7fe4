"""Scripting and tracing, on the versions of torch that have them."""

import pytest
import torch
from models import CALLS, Call, Everything
from support import needs_torchscript, random, run_cpp_example

import torch_phi
from torch_phi import functional as phi

pytestmark = needs_torchscript
ops = torch.ops.phi
X, OTHER = random((2, 3, 6, 8)), random((3, 3, 11, 7))
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@every_call
def test_a_trace_keeps_sizes_open(call):
    torch.testing.assert_close(torch.jit.trace(Call(call), X)(OTHER), call(OTHER))


def test_a_trace_follows_sizes_taken_from_shapes():
    def call(x):
        overridden = torch_phi.override()(torch.nn.functional.interpolate)
        out = phi.interpolate(x[:, :, :2], (x.shape[2], 5)), overridden(x[:, :, :2], x.shape[2:])
        return (
            *out,
            phi.reshape(x, [x.shape[3], -1]),
            phi.affine_warp(x, x[:, 0, :2, :3], x.shape[:1:-1]),
        )

    torch.testing.assert_close(torch.jit.trace(call, X)(OTHER), call(OTHER))
    direct = torch.jit.trace(lambda x: ops.interpolate(x[:, :, :2], x.shape[2:]), X)
    assert direct(X).shape == X.shape


def test_scripted_callers_pass_ints_lists_and_tuples():
    def calls(x, weight):
        return [
            phi.interpolate(x, 5),
            phi.interpolate(x, (4, 5)),
            phi.interpolate(x, size=x.shape[2:], mode="bilinear"),
            phi.interpolate(x, scale_factor=2.0),
            phi.interpolate(x, scale_factor=(2.0, 0.5)),
            phi.interpolate(x, scale_factor=[2.0, 0.5]),
            phi.affine_warp(x, x[:, 0, :2, :3], (3, 4)),
            phi.affine_warp(x, x[:, 0, :2, :3], 5),
            phi.resize_argmax(x, 5),
            phi.perspective_warp(x, x[:, 0, :3, :3], padding_mode="constant", fill=[1.0, 2.0, 3.0]),
            phi.flow_warp(x, x[:, :2], padding_mode="constant", fill=2.0),
            phi.affine_grid(x[:, 0, :2, :3], x.size(), align_corners=True),
            phi.conv_transpose2d(x, weight),
            phi.conv_transpose2d(x, weight, None, (2, 1), [1, 1], dilation=2),
            phi.conv_transpose2d(x, weight, padding=(1, 0, 2, 0), activation="relu"),
            phi.reshape(x, (0, -1)),
        ]

    weight = random((3, 2, 3, 3))
    torch.testing.assert_close(torch.jit.script(calls)(X, weight), calls(X, weight))


@pytest.mark.parametrize(
    "options", [{"size": 5}, {"size": (4, 5)}, {"scale_factor": (2, 1.5)}, {"scale_factor": 2}]
)
def test_upsample_scripts_and_matches_stock(options):
    scripted = torch.jit.script(torch_phi.nn.Upsample(**options, mode="bicubic"))
    torch.testing.assert_close(scripted(X), torch.nn.Upsample(**options, mode="bicubic")(X))


def test_a_libtorch_program_runs_a_saved_model(tmp_path):
    model = torch.nn.Sequential(Everything().up, Everything().conv)
    torch.jit.script(model).save(tmp_path / "model.pt")
    total = run_cpp_example("run_scripted", tmp_path / "model.pt", X.shape, tmp_path)
    assert total == pytest.approx(model(torch.ones_like(X)).sum().item(), 1e-4)


def test_a_trace_follows_a_scale_taken_from_a_shape():
    def call(x):
        return phi.interpolate(x, scale_factor=12 / x.shape[2], recompute_scale_factor=True)

    out = torch.jit.trace(call, random((1, 1, 4, 4)))(X)
    assert out.shape[2:] == (12, 16) and torch.equal(out, call(X))


def test_a_warp_with_a_colour_scripts():
    layer = torch_phi.nn.PerspectiveWarp((4, 5), "bicubic", "constant", fill=(1, 2, 3))
    torch.testing.assert_close(
        torch.jit.script(layer)(X, X[:, 0, :3, :3]), layer(X, X[:, 0, :3, :3])
    )


def test_an_fx_trace_of_a_converted_model_scripts():
    model = torch.nn.Sequential(torch.nn.Upsample(scale_factor=2), torch.nn.Upsample((4, 5)))
    expected = model(X)
    assert torch.equal(
        torch.jit.script(torch.fx.symbolic_trace(torch_phi.convert(model)))(X), expected
    )
