"""opcheck, torch.compile, torch.export, TorchScript, and what earlier releases stored."""

import subprocess
from pathlib import Path

import pytest
import torch
from models import CALLS, Call, Everything
from support import channels_last, gradients, random, run_python
from torch.export import Dim
from torch.utils import cpp_extension

import torch_phi
from torch_phi import functional as phi

ops = torch.ops.phi
ROOT = Path(__file__).parent.parent
STORED = sorted((ROOT / "tests/data/stored").iterdir())
DYNAMIC = [{0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}]
X, OTHER = random((2, 3, 6, 8)), random((3, 3, 11, 7))
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def sample_calls(x):
    def leaf(*shape):
        return random(shape).to(x.device).requires_grad_()

    quantized = phi.quantize_filter(leaf(3, 2, 3, 3))
    return [
        (ops.affine_grid, (leaf(2, 2, 3), [2, 3, 4, 5])),
        (ops.grid_sampler, (x, leaf(1, 5, 2), "bicubic")),
        (ops.affine_warp, (x, leaf(2, 2, 3))),
        (ops.flow_warp, (x, leaf(2, 2, 3, 4))),
        (ops.interpolate, (x, None, [1.5, 0.5], "bilinear")),
        (ops.bilinear_interp, (x, None, None, None, "NCHW", -1, 3, 4)),
        (ops.nearest_interp, (x, None, None, None, "NHWC", -1, -1, -1, [2.0])),
        (ops.conv2d_transpose, (x, leaf(3, 2, 3, 3), leaf(2), [2, 2], [1, 0, 0, 1])),
        (ops.conv2d_transpose_int16, (x.detach(), *quantized)),
        (ops.quantize_filter, (x.detach(),)),
        (ops.flatten, (x, 1, 2)),
        (ops.flatten_with_xshape, (x, 2, 2)),
        (ops.reshape, (x, [0, -1])),
        (ops.reshape_with_xshape, (x, [0, 0, -1])),
        (ops.cast, (x, torch.float32)),
    ]


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
@pytest.mark.parametrize("i", range(15))
def test_opcheck(device, i, layout):
    op, arguments = sample_calls(layout(X).to(device).requires_grad_())[i]
    assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


@every_call
def test_compile_with_dynamic_shapes(device, call):
    torch._dynamo.reset()
    compiled = torch.compile(call, fullgraph=True, dynamic=True, backend="aot_eager")
    for x in (X.to(device), OTHER.to(device)):
        upstream = torch.rand_like(call(x))
        torch.testing.assert_close(compiled(x), call(x))
        torch.testing.assert_close(
            gradients(compiled, [x], upstream), gradients(call, [x], upstream)
        )


def test_inductor_forward_and_backward(device):
    def total(x):
        return sum(call(x).square().mean() for call in CALLS.values())

    x = channels_last(X).to(device)
    compiled = torch.compile(total, fullgraph=True)
    torch.testing.assert_close(gradients(compiled, [x], None), gradients(total, [x], None))


@every_call
def test_export_with_dynamic_batch_and_size(call, tmp_path):
    program = torch.export.export(Call(call), (X,), dynamic_shapes=DYNAMIC)
    for stored in (program, program.run_decompositions()):
        torch.export.save(stored, tmp_path / "model.pt2")
        torch.testing.assert_close(
            torch.export.load(tmp_path / "model.pt2").module()(OTHER), call(OTHER)
        )


@torch.no_grad()
def test_an_aot_inductor_package_runs(tmp_path):
    model = Everything().eval()
    program = torch.export.export(model, (X,), dynamic_shapes=DYNAMIC)
    path = torch._inductor.aoti_compile_and_package(
        program, package_path=str(tmp_path / "model.pt2")
    )
    results = torch._inductor.aoti_load_package(path)(OTHER)
    torch.testing.assert_close(results, model(OTHER), rtol=1e-4, atol=1e-4)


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


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_what_a_release_stored_still_opens(folder):
    example, expected = torch.load(folder / "results.pt")
    model = Everything().eval()
    model.load_state_dict(torch.load(folder / "state_dict.pt"))
    torch.testing.assert_close(model(example)[: len(expected)], expected)
    script = """
import sys, torch, torch_phi
example, expected = torch.load(sys.argv[1] + "/results.pt")
torch.testing.assert_close(torch.jit.load(sys.argv[1] + "/scripted.pt")(example), expected)
"""
    run_python("-c", script, folder)


def test_a_libtorch_program_runs_a_saved_model(tmp_path):
    model = torch.nn.Sequential(Everything().up, Everything().conv)
    torch.jit.script(model).save(tmp_path / "model.pt")
    libraries = cpp_extension.library_paths()[0]
    build = ["c++", "-std=c++20", ROOT / "examples/run_scripted.cpp", "-o", tmp_path / "run"]
    build += [f"-I{folder}" for folder in cpp_extension.include_paths()]
    build += [
        f"-L{libraries}",
        f"-Wl,-rpath,{libraries}",
        "-ltorch",
        "-ltorch_cpu",
        "-lc10",
        "-ldl",
    ]
    subprocess.run(build, check=True)
    command = [
        tmp_path / "run",
        torch_phi.library_path(),
        tmp_path / "model.pt",
        "1",
        "3",
        "4",
        "5",
    ]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert float(printed.split()[-1]) == pytest.approx(
        model(torch.ones(1, 3, 4, 5)).sum().item(), 1e-4
    )


def test_importing_loads_nothing_heavy():
    script = "import sys, torch_phi; print(*sys.modules)"
    heavy = {"torch._dynamo", "torch.distributed.tensor", "onnxscript", "pyopencl", "sympy"}
    assert not heavy & set(run_python("-c", script).split())
