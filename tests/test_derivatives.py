"""Higher derivatives, forward mode, torch.func, and repeatable gradients."""

from functools import partial

import pytest
import reference
import torch
from models import CALLS
from support import MODES, PADDINGS, assert_rounded, deterministic, laid_out, random, threads
from torch.autograd import gradcheck, gradgradcheck
from torch.func import grad, hessian, jacrev, jvp, vmap
from torch.utils.checkpoint import checkpoint

from torch_phi import functional as phi

every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def leaf(*shape, device="cpu"):
    return random(shape, torch.float64).to(device).requires_grad_()


def check_two_orders(function, *inputs):
    common = {"fast_mode": True, "nondet_tol": 1e-10, "check_batched_grad": True}
    assert gradcheck(function, inputs, check_forward_ad=True, **common)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, **common)


def profiled_names(run):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        run()
    return [event.name for event in profile.events()]


@pytest.mark.kernels
@pytest.mark.parametrize("size", [(5,), (4, 5), (3, 4, 2)])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", MODES)
def test_samplers_pass_gradcheck(device, mode, padding, size):
    rank, new = len(size), partial(leaf, device=device)
    options = {"mode": mode, "padding_mode": padding, "fill": 0.5 * (padding == "constant")}
    image = new(2, 2, *size)
    check_two_orders(lambda x, g: phi.grid_sample(x, 1.5 * g, **options), image, new(2, 7, rank))
    check_two_orders(partial(phi.affine_warp, **options), image, new(1, rank, rank + 1))
    check_two_orders(partial(phi.flow_warp, **options), new(1, 2, *size), new(2, rank, *size))


@every_call
def test_every_operator_passes_gradcheck(device, call):
    check_two_orders(call, leaf(2, 3, 4, 5, device=device))


@pytest.mark.parametrize("padding", [1, (0, 2, 1, 0)])
@pytest.mark.parametrize("activation", [None, "relu", "sigmoid"])
def test_convolution_passes_gradcheck(device, activation, padding):
    options = {"stride": 2, "padding": padding, "groups": 2, "activation": activation}
    inputs = [leaf(*shape, device=device) for shape in [(2, 4, 3, 4), (4, 3, 3, 2), (6,)]]
    check_two_orders(partial(phi.conv_transpose2d, **options), *inputs)


@pytest.mark.kernels
@pytest.mark.parametrize("padding", ["constant", "reflection"])
def test_derivatives_to_the_fifth_order(device, padding):
    inputs = leaf(1, 2, 5, 6, device=device), leaf(1, 2, 3, device=device)
    options = {"mode": "bicubic", "padding_mode": padding, "fill": 0.5 * (padding == "constant")}
    totals = [module.affine_warp(*inputs, **options).sum() for module in (phi, reference)]
    for _ in range(5):
        slopes = [torch.autograd.grad(total, inputs[1], create_graph=True)[0] for total in totals]
        torch.testing.assert_close(*slopes)
        totals = [(slope * inputs[1].detach()).sum() for slope in slopes]


@every_call
def test_torch_func_matches_autograd_without_loops(device, call):
    x = leaf(2, 3, 3, 4, device=device).detach()
    batch, tangent = torch.stack([x, x / 2, -x], 2), torch.rand_like(x)

    def loss(tensor):
        return call(tensor).sin().sum()

    torch._C._functorch._set_vmap_fallback_enabled(False)
    try:
        jacobian, curvature = jacrev(call)(x), hessian(loss)(x)
        mapped, per_sample = vmap(call, 2)(batch), vmap(grad(loss), 2)(batch)
    finally:
        torch._C._functorch._set_vmap_fallback_enabled(True)
    close = torch.testing.assert_close
    close(jacobian, torch.autograd.functional.jacobian(call, x))
    close(curvature, torch.autograd.functional.hessian(loss, x))
    close(jvp(call, (x,), (tangent,))[1], (jacobian * tangent).sum((-4, -3, -2, -1)))
    close(mapped, torch.stack([call(each) for each in batch.unbind(2)]))
    close(per_sample, torch.stack([grad(loss)(each) for each in batch.unbind(2)]))


@pytest.mark.parametrize("dims", [(0, None, None), (None, 0, None), (None, None, 0), (0, 0, 0)])
def test_vmap_over_a_convolution(dims):
    shapes = [(2, 4, 3, 3), (4, 1, 2, 2), (2,)]
    stacks = [random((3, *shape)) for shape in shapes]
    conv = partial(phi.conv_transpose2d, stride=2, groups=2, activation="relu")
    given = [stack if dim == 0 else stack[0] for stack, dim in zip(stacks, dims, strict=True)]
    expected = [
        conv(*(stack[i if dim == 0 else 0] for stack, dim in zip(stacks, dims, strict=True)))
        for i in range(3)
    ]
    torch.testing.assert_close(vmap(conv, dims)(*given), torch.stack(expected))


@every_call
def test_checkpointing_and_compiled_autograd(call):
    def gradient(run, x):
        run(x).square().sum().backward()
        return x.grad

    torch._dynamo.reset()
    for shape in [(2, 3, 4, 5), (3, 3, 6, 4), (4, 3, 5, 7)]:
        x = leaf(*shape)
        expected = gradient(call, x.detach().requires_grad_())
        saving = partial(checkpoint, call, use_reentrant=False)
        torch.testing.assert_close(gradient(saving, x.detach().requires_grad_()), expected)
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
            torch.testing.assert_close(gradient(call, x), expected)


def test_only_wanted_gradients_are_computed():
    image, theta = leaf(1, 2, 4, 4), leaf(1, 2, 3)
    for wanted, absent in [(image, "phi::_coords_gradient"), (theta, "phi::_scatter")]:
        out = phi.affine_warp(image, theta).sum()
        names = profiled_names(partial(torch.autograd.grad, out, wanted))
        assert any(name.startswith("phi::") for name in names)
        assert absent not in names and "phi::_affine_grid" not in names


def test_both_gradients_come_from_one_call():
    image, theta = leaf(1, 2, 4, 4), leaf(1, 2, 3)
    out = phi.affine_warp(image, theta).sum()
    names = profiled_names(partial(torch.autograd.grad, out, [image, theta]))
    assert {name for name in names if name.startswith("phi::") and "_backward" not in name} == set()
    assert "phi::_sample_backward" in names


@pytest.mark.skipif(
    not hasattr(torch.autograd.graph, "node_creation_hook"), reason="too old a torch"
)
def test_the_node_creation_hook_sees_our_nodes():
    seen = []
    with torch.autograd.graph.node_creation_hook(seen.append):
        out = phi.interpolate(leaf(1, 2, 4, 4), 8)
    assert seen.count(out.grad_fn) == 1


def test_only_needed_tensors_are_saved():
    x = leaf(1, 2, 4, 4)
    image, weight = x * 1, leaf(2, 2, 2, 2)
    out = phi.interpolate(image, 8).sum() + phi.flow_warp(image, x.detach()).sum()
    image += 1
    (out + phi.conv_transpose2d(x, weight).relu_().sum()).backward()
    assert x.grad.isfinite().all()

    image = x * 1
    out = phi.flow_warp(image, x)
    image += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


@pytest.mark.kernels
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("shape", [(1, 1, 90, 90), (1, 2, 90, 90), (1, 3, 90, 90), (2, 21, 40, 40)])
def test_gradients_have_the_same_bits_on_every_run(device, shape, layout):
    image = laid_out(random(shape), layout, device).requires_grad_()
    theta = (random((shape[0], 2, 3)) / 3).to(device).requires_grad_()
    upstream = torch.randn(shape, device=device)

    def run(count):
        with threads(count), deterministic():
            out = phi.affine_warp(image, theta) + phi.interpolate(
                image[..., :9], shape[2:], mode="bicubic"
            )
            return torch.autograd.grad(out, (image, theta), upstream)

    first = run(1)
    for count in [2, 3, 7] + [2] * (17 * (device == "cuda")):
        assert all(map(torch.equal, first, run(count)))


@pytest.mark.kernels
def test_repeatable_sums_keep_small_channels_beside_large(device):
    scales = torch.tensor([1e-30, 1.0, 1e30]).view(1, 3, 1).to(device)
    image, grid = random((1, 3, 6)).to(device).requires_grad_(), random((1, 500, 1)).to(device)
    with deterministic():
        (slope,) = torch.autograd.grad((phi.grid_sample(image, grid) * scales).sum(), image)
    (expected,) = torch.autograd.grad(reference.grid_sample(image, grid).sum(), image)
    assert_rounded(slope / scales, expected.cpu().double())


def test_autocast_lowers_only_the_convolution(device):
    x = random((1, 3, 4, 5)).to(device).requires_grad_()
    with torch.autocast(device, torch.bfloat16):
        results = {name: call(x) for name, call in CALLS.items() if name != "shapes"}
    for rank in (1, 2, 3):
        assert results.pop(f"conv_transpose{rank}d").dtype == torch.bfloat16
    for name, out in results.items():
        assert torch.equal(out, CALLS[name](x))


def test_complex_images_have_gradients():
    image = torch.randn(1, 2, 3, 4, dtype=torch.complex128, requires_grad=True)
    assert gradcheck(
        lambda x, g: phi.interpolate(phi.grid_sample(x, g), 5), (image, leaf(1, 2, 3, 2))
    )


def test_an_antialiased_axis_that_is_copied_has_a_copys_gradient(device):
    x = torch.ones(1, 1, 1, 2, device=device, requires_grad=True)
    out = phi.interpolate(x, scale_factor=1.4, mode="bilinear", antialias=True)
    assert torch.autograd.grad(out.sum(), x)[0].flatten().tolist() == [1, 1]
