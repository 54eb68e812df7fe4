"""What only a GPU can show. The other tests also run on CUDA wherever there is one."""

from functools import partial

import pytest
import reference
import torch
from models import CALLS
from support import assert_gradients, assert_rounded, deterministic, gradients, random

from torch_phi import functional as phi

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
UNREPEATABLE = [CALLS[name] for name in ("deformable_attention", "roi_align", "deform_conv2d")]


def step(call, x):
    out = call(x)
    return out, *gradients(call, [x], torch.ones_like(out))


@pytest.mark.parametrize("batch", [2, 70_000])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_cudnn_matches_reference(dtype, aligned, batch):
    image, theta = random((batch, 3, 4, 5), dtype).cuda(), random((batch, 2, 3), dtype).cuda()

    def ours(image, theta):
        grid = phi.affine_grid(theta, [batch, 3, 3, 6], aligned, backend="cudnn")
        return phi.grid_sample(image, grid, align_corners=aligned, backend="cudnn")

    exact = partial(reference.affine_warp, size=[3, 6], align_corners=aligned)
    assert_rounded(ours(image, theta), exact(image, theta))
    if batch == 2 or dtype == torch.float64:  # in float32, some of so many points change cells
        assert_gradients(ours, exact, [image, theta], random((batch, 3, 3, 6), dtype).cuda())


def test_cudnn_keeps_half_coordinates_wide():
    image, grid = (
        random((1, 2, 4, 5000), torch.half).cuda(),
        random((1, 3, 99, 2), torch.half).cuda(),
    )
    out = phi.grid_sample(image, grid, backend="cudnn")
    assert_rounded(out, reference.grid_sample(image, grid), 5e-3)


@pytest.mark.parametrize(
    ("dtype", "options", "reason"),
    [
        (torch.bfloat16, {}, "float64, float32 or float16"),
        (torch.float32, {"mode": "nearest"}, "mode must be"),
        (torch.float32, {"padding_mode": "border"}, "padding_mode must be"),
    ],
)
def test_cudnn_says_why_it_cannot(dtype, options, reason):
    x = torch.ones(1, 2, 2, 2, dtype=dtype, device="cuda")
    with pytest.raises(RuntimeError, match=reason):
        phi.grid_sample(x, x, **options, backend="cudnn")


def test_tensors_on_different_devices_are_refused():
    with pytest.raises(RuntimeError, match="grid must be on input's device"):
        phi.grid_sample(torch.ones(1, 1, 2, 2, device="cuda"), torch.ones(1, 1, 2))


@every_call
def test_a_side_stream_is_followed(call):
    source, x = random((2, 3, 16, 16)).cuda(), torch.zeros(2, 3, 16, 16, device="cuda")
    expected = step(call, source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)
        results = step(call, x.copy_(source))
    torch.cuda.synchronize()
    torch.testing.assert_close(results, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("repeatable", [False, True])
@every_call
def test_a_cuda_graph_replays_on_new_data(call, repeatable):
    if repeatable and call in UNREPEATABLE:
        pytest.skip("its gradient is summed by atomic additions")
    x, graph = random((2, 3, 16, 16)).cuda(), torch.cuda.CUDAGraph()
    with deterministic(repeatable):
        step(call, x)
        with torch.cuda.graph(graph):
            results = step(call, x)
        x.copy_(random(x.shape))
        graph.replay()
        torch.testing.assert_close(results, step(call, x), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("call", UNREPEATABLE)
def test_deterministic_mode_refuses_atomic_sums(call):
    with deterministic(), pytest.raises(RuntimeError, match="deterministic"):
        step(call, random((2, 3, 16, 16)).cuda())


def test_a_box_of_a_missing_image_gives_nan():
    boxes = torch.tensor([[0, 0, 0, 2, 2], [7, 0, 0, 2, 2.0]]).cuda()
    out = phi.roi_align(torch.ones(1, 3, 4, 4).cuda(), boxes, 2)
    assert (out[0] == 1).all() and out[1].isnan().all()
