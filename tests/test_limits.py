"""Huge tensors, many threads, forked workers, and memory over time."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from models import CALLS
from support import gradients, random, run_python

from torch_phi import functional as phi

SIDE = 46_400  # a square of this side has more than 2^31 pixels


def test_an_input_past_2_31_elements(device):
    image = torch.empty(1, 1, SIDE, SIDE, dtype=torch.uint8, device=device)  # mostly untouched
    image[..., -2:, -2:] = torch.tensor([[10, 20], [30, 40]])
    points = torch.tensor([[[-1.0, -1.0], [-1.5, -1.5]]], device=device) + SIDE
    assert phi.grid_sample(image, points, pixel_coords=True).flatten().tolist() == [40, 25]
    assert phi.grid_sample(image, points[:, :1], "nearest", pixel_coords=True).item() == 40
    assert phi.interpolate(image, 2, mode="bilinear", align_corners=True)[0, 0, 1, 1] == 40


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_an_output_past_2_31_elements(device, mode):
    image = torch.tensor([[[[10, 20], [30, 40]]]], dtype=torch.uint8, device=device)
    theta = torch.eye(2, 3, device=device)[None]
    for enlarge in (
        lambda: phi.interpolate(image, SIDE, mode=mode),
        lambda: phi.affine_warp(image, theta, [SIDE, SIDE], mode, "border"),
    ):
        assert torch.equal(enlarge()[..., :: SIDE - 1, :: SIDE - 1], image)


def test_a_signal_past_2_31_elements(device):
    length = SIDE * SIDE
    ends = torch.tensor([[[10, 20]]], dtype=torch.uint8, device=device)
    signal = phi.interpolate(ends, length)
    assert signal[0, 0, [0, length // 2 - 999, length // 2 + 999, -1]].tolist() == [10, 10, 20, 20]
    shrunk = phi.interpolate(signal, 100_000, mode="linear")
    assert torch.equal(shrunk, ends.repeat_interleave(50_000, -1))


def test_a_convolution_past_2_31_elements(device):
    x = torch.ones(1, 1, SIDE // 8, SIDE // 8, dtype=torch.half, device=device)
    weight = torch.arange(64, dtype=torch.half, device=device).view(1, 1, 8, 8)
    out = phi.conv_transpose2d(x, weight, stride=8, backend="native")
    assert torch.equal(out[..., :8, :8], weight) and torch.equal(out[..., -8:, -8:], weight)


def everything(x):
    return [gradients(call, [x], torch.ones_like(call(x)))[0] for call in CALLS.values()]


def test_eight_threads_at_once():
    inputs = [random((2, 3, 20 + i, 60 - i)) for i in range(32)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(everything, inputs))
    torch.testing.assert_close(results, [everything(x) for x in inputs], rtol=1e-4, atol=1e-4)


def test_a_thread_with_a_small_stack():
    script = """
import threading, torch
from models import CALLS
from torch_phi import functional as phi

def work():
    for channels in (3, 20):
        x = torch.rand(2, channels, 6, 7, 8, dtype=torch.float64, requires_grad=True)
        for mode in ("bilinear", "bicubic"):
            phi.affine_warp(x, x[:, 0, 0, :3, :4], None, mode, "circular").sum().backward()
            phi.flow_warp(x, x[:, :3], mode).sum().backward()
    for call in CALLS.values():
        call(x[:, :3, 0]).sum().backward()
    print("done")

threading.stack_size(128 << 10)
threading.Thread(target=work).start()
"""
    assert run_python("-c", script, cwd=Path(__file__).parent) == "done\n"


def forward_only(x):
    """Where there is a GPU, torch's autograd cannot be used on both sides of a fork."""
    return [call(x) for call in CALLS.values()]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_after_threads_have_run():
    inputs = [random((2, 3, 100, 100)) for _ in range(4)]
    work = forward_only if torch.cuda.is_available() else everything
    expected = [work(x) for x in inputs]
    loader = torch.utils.data.DataLoader(
        inputs,
        None,
        num_workers=2,
        collate_fn=work,
        multiprocessing_context="fork",
        timeout=60,
    )
    torch.testing.assert_close(list(loader), expected, rtol=1e-4, atol=1e-4)


def peak_growth_in_mb(setup, work):
    script = f"""
import re, torch
from torch_phi import functional as phi
peak = lambda: int(re.search(r"VmHWM:(.*)kB", open("/proc/self/status").read())[1]) / 1024
{setup}
before = peak()
{work}
print(peak() - before)
"""
    return float(run_python("-c", script))


def test_memory_is_flat_over_new_shapes():
    setup = """
def run(i):
    x = torch.rand(1, 4, 8 + i % 61, 8 + i % 67, requires_grad=True)
    out = phi.interpolate(phi.flow_warp(x, x[:, :2]), (9 + i % 71, 500 + i), mode="bicubic")
    out.sum().backward()
    phi.conv_transpose2d(x.detach(), torch.ones(4, 2, 4, 4), stride=2, backend="native")
run(3000)
"""
    assert peak_growth_in_mb(setup, "for i in range(3000): run(i)") < 60


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_long_signal_needs_no_long_tables(mode):
    setup = "x = torch.rand(1, 1, 2**23, requires_grad=True)"
    work = f"phi.interpolate(x, scale_factor=3, mode='{mode}').sum().backward()"
    assert peak_growth_in_mb(setup, work) < 1.2 * 4 * 2**23 * 4 / 2**20


def test_a_long_filter_needs_no_table_of_all_its_products():
    setup = "x, weight = torch.rand(1, 1, 20_000, 32).movedim(-1, 1), torch.rand(32, 1, 1, 512)"
    assert (
        peak_growth_in_mb(setup, "phi.conv_transpose2d(x, weight, groups=32, backend='native')")
        < 30
    )


def test_affine_warp_stores_no_grid():
    setup = """
x, theta = torch.rand(1, 1, 64, 64), torch.eye(2, 3)[None].requires_grad_()
phi.affine_warp(x, theta, [512, 512]).sum().backward()
"""
    output_mb = 4096 * 4096 * 4 / 2**20
    work = "phi.affine_warp(x, theta, [4096, 4096]).sum().backward()"
    assert peak_growth_in_mb(setup, work) < 1.2 * output_mb


@pytest.mark.parametrize(
    "work",
    [
        "phi.conv_transpose2d(x, weight, None, 1, 2000, 1, 1, 2000).sum().backward()",
        "phi.interpolate(x[:, :1, :1, :1].expand(1, 1, 20000, 20000), (2, 20001), mode='bilinear')",
        "phi.interpolate(x[:, :1, :1, :1].expand(1, 1, 20000, 20000), (2, 20001), mode='area')",
        "phi.interpolate(windows[None, None], (2, 20001), mode='bicubic')",
        "phi.interpolate(torch.ones(1, 1, 2000, 2, 2).byte(), (1, 1000, 1000), mode='area')",
        "phi.interpolate(torch.ones(1, 1, 4000, 2).byte(), (1, 200_000), mode='area')",
    ],
)
def test_memory_follows_the_work(work):
    setup = """
x = torch.rand(1, 16, 4, 4, requires_grad=True)
weight, windows = x[0, :, None, :3, :3], torch.rand(60000).unfold(0, 40000, 1)[:, ::2]
phi.conv_transpose2d(x, weight).sum().backward()
"""
    assert peak_growth_in_mb(setup, work) < 60


def test_threads_share_their_tables():
    work = """
import threading
turn, done = threading.Lock(), threading.Barrier(16)
def resize(i):
    with turn:
        phi.interpolate(torch.ones(1, 1, 2, 2), (2, 600_000 + i), mode="bicubic")
    done.wait()
threads = [threading.Thread(target=resize, args=(i,)) for i in range(16)]
[each.start() for each in threads], [each.join() for each in threads]
"""
    assert peak_growth_in_mb("", work) < 200


@pytest.mark.skipif("without" in torch.ops.phi._build_info()["onednn"], reason="no oneDNN")
def test_onednn_keeps_few_large_tables():
    work = """
for i in range(40):
    phi.interpolate(torch.ones(1, 2, 9, 9), (1000, 1000 + i), mode="bilinear", backend="onednn")
"""
    assert peak_growth_in_mb("", work) < 400
