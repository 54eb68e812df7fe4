"""What users meet in the editor and on the command line."""

import doctest
import inspect
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import random, run_python
from test_examples import PAGES, ROOT

import torch_phi
from torch_phi import _check
from torch_phi import functional as phi

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (torch_phi, phi, torch_phi.paddle, torch_phi.onnx, torch_phi.opencl)
    for name in module.__all__
    if callable(getattr(module, name))
}


@pytest.mark.parametrize("name", PUBLIC)
def test_each_function_has_an_example_that_runs(name):
    function = PUBLIC[name]
    names = {"torch": torch, "torch_phi": torch_phi, **vars(inspect.getmodule(function))}
    example = doctest.DocTestParser().get_doctest(function.__doc__, names, name, None, None)
    assert example.examples
    if "opencl" not in name:  # test_opencl.py has the driver for those
        assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("name", PUBLIC)
def test_each_signature_names_its_arguments_and_their_types(name):
    for parameter in inspect.signature(PUBLIC[name]).parameters.values():
        assert parameter.kind != parameter.VAR_POSITIONAL
        assert parameter.annotation not in (None, parameter.empty)


def test_one_length_stands_for_all_axes():
    x, matrix = random((1, 2, 5, 6)), torch.eye(3)[None]
    expected = phi.perspective_warp(x, matrix, [4, 4])
    layer = torch_phi.nn.PerspectiveWarp(4)
    assert torch.equal(phi.affine_warp(x, matrix[:, :2], size=4), expected)
    assert torch.equal(layer(x, matrix), expected)
    assert torch.equal(phi.resize_argmax(x, np.array([4, 4])), phi.resize_argmax(x, 4))
    assert torch.equal(torch.fx.symbolic_trace(layer)(x, matrix), expected)


USUAL_CALLS = """
import torch
import torch_phi
from torch_phi import functional as phi

x = torch.ones(1, 1, 2, 2)
phi.affine_grid(x, x.shape), phi.affine_grid(x, (1, 1, 4, 4)), phi.reshape(x, (0, -1))
phi.interpolate(x, (4, 4)), phi.interpolate(x, x.shape[2:]), phi.interpolate(x, None, (2, 1.5))
phi.affine_warp(x, x, (4, 4)), phi.affine_warp(x, x, 64), phi.perspective_warp(x, x, x.shape[2:])
phi.resize_argmax(x, x.shape[2:]), phi.conv_transpose2d(x, x, stride=(2, 1), padding="same")
torch_phi.nn.AffineWarp(64, fill=(1, 2, 3))
phi.interpolate(x, "large")  # type: ignore[arg-type]
"""


def test_the_docs_examples_type_check(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "usual_calls.py").write_text(USUAL_CALLS)
    for page in PAGES:
        blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
        (tmp_path / f"page_{page.stem}.py").write_text("\n".join(blocks))
    flags = ["--warn-unused-ignores", "--follow-imports=silent"]
    run_python("-m", "mypy", *flags, *tmp_path.glob("*.py"), cwd=ROOT)


def test_the_command_has_help_and_refuses_what_it_lacks():
    assert "check" in run_python("-m", "torch_phi", "--help")
    done = subprocess.run([sys.executable, "-m", "torch_phi", "chek"], capture_output=True)
    assert done.returncode == 2 and b"invalid choice" in done.stderr


def test_the_check_passes_and_covers_every_operator():
    """Whether a machine's OpenCL drivers work is not up to us."""
    command = [sys.executable, "-m", "torch_phi", "check"]
    done = subprocess.run(command, capture_output=True, text=True)
    report = done.stdout
    failed = [row for row in re.findall(r"^\| .*", report, re.MULTILINE)[2:] if "| ok " not in row]
    assert [row for row in failed if "opencl" not in row] == []
    assert done.returncode == bool(failed)
    assert [name for name in phi.__all__ if name not in report] == ["quantize_filter"]


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        (lambda x: 2.01 * x, "WRONG"),
        (lambda x: x + x.detach(), "WRONG"),
        (lambda x: x * torch.nan, "WRONG"),
        (lambda x: x.view(7), "RuntimeError: shape"),
    ],
)
def test_the_check_reports_a_fault(monkeypatch, capsys, ours, verdict):
    case = _check.Case("double", [torch.ones(3)], ours, lambda x: 2 * x)
    monkeypatch.setattr(_check, "trials", lambda: [_check.Trial(case, "cpu", "CPU")])
    assert not _check.check()
    assert verdict in capsys.readouterr().out
