"""The OpenCL image sampler, on a GPU, or else in the Oclgrind simulator."""

import doctest
import math
import sys

import pytest
import reference
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import PADDINGS, assert_rounded, laid_out, layouts, random, seeds

from torch_phi import functional as phi
from torch_phi import opencl
from torch_phi.opencl._runtime import devices, sampler_on

pytest.importorskip("pyopencl")
X, GRID = torch.ones(1, 1, 2, 2), torch.zeros(1, 1, 1, 2)


@pytest.fixture(autouse=True)
def checked_device(monkeypatch, capfd):
    """Oclgrind reports accesses out of bounds on stderr. PoCL's wheel fails on newer CPUs."""
    usable = [each for each in opencl.devices() if "Portable" not in each.platform.name]
    monkeypatch.setattr(opencl, "devices", lambda: usable)
    yield
    assert capfd.readouterr().err == ""


@given(
    sizes=st.lists(st.integers(1, 11), min_size=5, max_size=5),
    batches=st.sampled_from([(1, 1), (3, 3), (1, 2), (2, 1)]),
    dtype=st.sampled_from([torch.float32, torch.float16]),
    options=st.tuples(st.sampled_from(opencl.MODES), st.sampled_from(PADDINGS[:3]), st.booleans()),
    layout=layouts,
    _=seeds,
)
def test_matches_reference(sizes, batches, dtype, options, layout, _):
    image = laid_out(random((batches[0], *sizes[:3]), dtype), layout)
    grid = random((batches[1], *sizes[3:], 2)) * 2.5
    grid.view(-1)[::7] = torch.tensor([math.nan, math.inf, -math.inf])[sizes[0] % 3]
    out = opencl.grid_sample(image, grid, *options)
    assert out.dtype == dtype
    # OpenCL lets a device round halves towards zero.
    slack = 1e-5 if dtype == torch.float32 else 5e-4
    assert_rounded(out, reference.grid_sample(image, grid, *options), slack)


def test_ties_and_edges_equal_the_cpu_operator():
    image, grid = random((2, 6, 4, 8)), torch.randint(-24, 25, (2, 9, 9, 2)) / 16
    for padding in PADDINGS[:3]:
        out = opencl.grid_sample(image, grid, "nearest", padding)
        assert torch.equal(out, phi.grid_sample(image, grid, "nearest", padding))


def test_work_past_the_image_limits_is_split(monkeypatch):
    sampler = sampler_on(opencl.devices()[0])
    for name in ("max_width", "max_height"):
        monkeypatch.setattr(sampler, name, 16)
    create = sampler.image

    def checked(texels, flags):
        assert max(texels.shape[:2]) <= 16
        return create(texels, flags)

    monkeypatch.setattr(sampler, "image", checked)
    for points in [(3, 5), (37, 21)]:
        image, grid = random((5, 14, 7, 6)), random((5, *points, 2))
        assert_rounded(opencl.grid_sample(image, grid), reference.grid_sample(image, grid))
    with pytest.raises(RuntimeError, match=r"at most 16 high.* 17x2"):
        opencl.grid_sample(torch.ones(1, 1, 17, 2), GRID)


def test_a_device_can_be_chosen_and_is_compiled_for_once():
    device = opencl.devices()[0]
    for choice in (0, device, device.name[:5].upper()):
        assert opencl.grid_sample(X, GRID, device=choice).item() == 1
    assert sampler_on.cache_info().misses == 1
    with pytest.raises(ValueError, match="device must be"):
        opencl.grid_sample(X, GRID, device="abacus")


def test_refusals_say_what_to_do(monkeypatch):
    with pytest.raises(RuntimeError, match="for inference"):
        opencl.grid_sample(X.clone().requires_grad_(), GRID)
    with pytest.raises(ValueError, match="mode must be"):
        opencl.grid_sample(X, GRID, "bicubic")
    monkeypatch.setattr("pyopencl.get_platforms", list)
    with pytest.raises(RuntimeError, match="pip install pocl"):
        devices.__wrapped__()
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    with pytest.raises(ImportError, match="pip install pyopencl"):
        devices.__wrapped__()


def test_the_docstrings_examples():
    for module in (opencl, opencl._runtime):
        assert doctest.testmod(module) == (0, 1)
