"""Inputs and comparisons that several test files use."""

import contextlib
import io
import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import strategies as st

import torch_phi

FLOATING = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
SMALL_INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.uint16]
MODES = ["bilinear", "nearest", "bicubic"]
PADDINGS = ["zeros", "border", "reflection", "circular", "constant"]
LAYOUTS = ["contiguous", "channels_last", "sliced", "cropped", "offset", "reversed", "expanded"]
WILD = torch.tensor([math.nan, math.inf, -math.inf, 3e38, -3e38, 2.0**31, -(2.0**31), 1e19])

HAS_TORCHSCRIPT = hasattr(torch.jit, "script")
needs_torchscript = pytest.mark.skipif(not HAS_TORCHSCRIPT, reason="this torch has no TorchScript")

layouts = st.sampled_from(["contiguous", "channels_last"] * 2 + LAYOUTS + ["overlapping", "grey"])
channel_counts = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 16, 21, 40])
seeds = st.integers(0, 2**31).map(torch.manual_seed)


def random(shape, dtype=torch.float32):
    if dtype.is_floating_point:
        return (torch.rand(shape, dtype=torch.float64) * 2 - 1).to(dtype)
    limits = torch.iinfo(dtype)
    return torch.randint(limits.min, limits.max + 1, shape).to(dtype)


def channels_last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def laid_out(tensor, layout, device="cpu"):
    """The same shape with unusual strides. The last three layouts repeat some values."""
    tensor = tensor.to(device)
    shape = tensor.shape
    if layout == "channels_last":
        return channels_last(tensor)
    if layout == "sliced":
        return tensor.new_zeros([2 * n for n in shape])[(slice(1, None, 2),) * len(shape)].copy_(
            tensor
        )
    if layout == "cropped":
        padded = channels_last(tensor.new_zeros([n + 1 for n in shape]))
        return padded[(slice(1, None),) * len(shape)].copy_(tensor)
    if layout == "offset":
        return tensor.new_zeros(tensor.numel() + 1)[1:].view(shape).copy_(tensor)
    if layout == "reversed":
        order = list(reversed(range(len(shape))))
        return tensor.permute(order).contiguous().permute(order)
    if layout == "expanded":
        return tensor[:1, ..., :1].expand(shape)
    if layout == "grey":
        return tensor[:, :1].expand(shape)
    if layout == "overlapping":
        return tensor.contiguous().as_strided(shape, [1] * len(shape))
    return tensor.contiguous()


def assert_rounded(actual, exact, slack=1e-5):
    """`actual` is `exact` rounded once to its type, give or take float32 arithmetic."""
    assert actual.shape == exact.shape
    dtype, exact = actual.dtype, exact.detach()
    scale = max(exact.abs().max().item(), 1) if exact.numel() else 1
    if dtype.is_floating_point:
        rtol, atol = (
            torch.finfo(dtype).eps / 2,
            (1e-11 if dtype == torch.float64 else slack) * scale,
        )
    else:
        limits = torch.iinfo(dtype)
        exact, rtol, atol = exact.clamp(limits.min, limits.max), 0, 0.5 + slack * limits.max
    torch.testing.assert_close(actual.detach().cpu().double(), exact, rtol=rtol, atol=atol)


def gradients(function, inputs, upstream):
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    return torch.autograd.grad(function(*leaves), leaves, upstream, materialize_grads=True)


def assert_gradients(ours, exact, inputs, upstream, slack=1e-5):
    wide = [tensor.cpu().double() for tensor in inputs]
    expected = gradients(exact, wide, upstream.cpu().double())
    narrowest = max(torch.finfo(tensor.dtype).eps for tensor in inputs)
    for actual, wanted in zip(gradients(ours, inputs, upstream), expected, strict=True):
        assert_rounded(
            actual if narrowest < 1e-10 else actual.to(_at_most_single(actual)), wanted, slack
        )


def _at_most_single(tensor):
    return torch.float32 if tensor.dtype == torch.float64 else tensor.dtype


@contextlib.contextmanager
def deterministic(enabled=True):
    torch.use_deterministic_algorithms(enabled)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@contextlib.contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def enabled():
    torch_phi.enable()
    try:
        yield
    finally:
        torch_phi.disable()


def operators_run(run):
    """The name of every operator that `run` calls, at any depth."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        run()
    return [event.name for event in profile.events()]


def runs_ours(run):
    return any(name.startswith("phi::") for name in operators_run(run))


def pickled(value):
    stored = io.BytesIO()
    torch.save(value, stored)
    stored.seek(0)
    return torch.load(stored, weights_only=False)


def with_scripted(module):
    """The module, and its scripted form where torch has one."""
    return [module, torch.jit.script(module)] if HAS_TORCHSCRIPT else [module]


def run_python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_cpp_example(name, model_path, shape, folder):
    """Builds a program of examples/, and returns the sum that it prints for a tensor of ones."""
    source, home = (
        Path(__file__).parent.parent / f"examples/{name}.cpp",
        Path(torch.__file__).parent,
    )
    libraries = home / "lib"
    build = ["c++", "-std=c++20", source, "-o", folder / name]
    build += [f"-I{home}/include", f"-I{home}/include/torch/csrc/api/include"]
    build += [
        f"-L{libraries}",
        f"-Wl,-rpath,{libraries}",
        "-ltorch",
        "-ltorch_cpu",
        "-lc10",
        "-ldl",
    ]
    subprocess.run(build, check=True)
    command = [folder / name, torch_phi.library_path(), model_path, *map(str, shape)]
    return float(subprocess.check_output(command, text=True).split()[-1])
