"""enable() and usage(): unedited code runs here, whoever calls it, and keeps its meaning."""

import threading
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st
from support import (
    HAS_TORCHSCRIPT,
    MODES,
    PADDINGS,
    enabled,
    laid_out,
    layouts,
    needs_torchscript,
    operators_run,
    random,
    run_python,
    runs_ours,
    seeds,
)
from torch.utils.checkpoint import checkpoint

import torch_phi

X = random((2, 3, 6, 7))
lengths = st.sampled_from([1, 2, 3, 5, 8, 13, 40])
scales = st.sampled_from([1.0, 2.0, 0.5, 1.1, 2.02, 0.7, 3.3, 1.5, 1 / 3])


def served_and_left(run, name):
    torch_phi.usage(reset=True)
    with enabled():
        run()
    calls = torch_phi.usage()[name]
    return calls.served, calls.left


def assert_unchanged(call, inputs, upstream_layout):
    """The values and strides of the result, and of its gradients, with the switch off and on."""

    def step():
        leaves = [x.detach().requires_grad_() for x in inputs]
        out = call(*leaves)
        upstream = torch.linspace(-1, 1, out.numel(), dtype=out.dtype).view(out.shape)
        upstream = laid_out(upstream, upstream_layout, out.device)
        return [out, *torch.autograd.grad(out, leaves, upstream)]

    stock = step()
    with enabled():
        ours = step()
    for actual, expected in zip(ours, stock, strict=True):
        torch.testing.assert_close(actual, expected, rtol=1e-6, atol=1e-6)
        axes = [axis for axis, length in enumerate(actual.shape) if length > 1]
        assert [actual.stride(a) for a in axes] == [expected.stride(a) for a in axes]


@given(st.data(), st.integers(1, 3), st.sampled_from([1, 3, 4]), layouts, layouts, seeds)
def test_resizing_is_stocks(device, data, rank, channels, layout, upstream_layout, _):
    each_axis = partial(st.lists, min_size=rank, max_size=rank)
    size = data.draw(each_axis(lengths))
    linear = ["linear", "bilinear", "trilinear"][rank - 1]
    modes = ["nearest", "nearest-exact", "area", linear, *["bicubic"] * (rank == 2)]
    options = {"mode": data.draw(st.sampled_from(modes))}
    if data.draw(st.booleans()):
        options["size"] = data.draw(each_axis(lengths))
    else:
        options["scale_factor"] = data.draw(each_axis(scales))
        assume(all(n * s >= 1 for n, s in zip(size, options["scale_factor"], strict=True)))
    if options["mode"] in (linear, "bicubic"):
        options["antialias"] = rank == 2 and data.draw(st.booleans())
        options["align_corners"] = not options["antialias"] and data.draw(st.booleans())
    x = laid_out(random((2, channels, *size), torch.float64), layout, device)
    assert_unchanged(partial(F.interpolate, **options), [x], upstream_layout)


@given(st.sampled_from(MODES), st.sampled_from(PADDINGS[:3]), st.booleans(), layouts, seeds)
def test_sampling_is_stocks(device, mode, padding_mode, align_corners, layout, _):
    x, grid = random((2, 3, 5, 6), torch.float64), 1.3 * random((2, 4, 7, 2), torch.float64)
    call = partial(F.grid_sample, mode=mode, padding_mode=padding_mode, align_corners=align_corners)
    assert_unchanged(call, [laid_out(each, layout, device) for each in (x, grid)], layout)


@given(st.integers(1, 3), st.sampled_from([1, 2]), layouts, st.booleans(), seeds)
def test_convolution_is_stocks(device, stride, groups, layout, weight_is_channels_last, _):
    x = laid_out(random((2, 4, 5, 6), torch.float64), layout, device)
    weight = random((4, 3, 3, 2), torch.float64)
    weight = laid_out(weight, "channels_last" if weight_is_channels_last else "contiguous", device)
    assert_unchanged(partial(F.conv_transpose2d, stride=stride, groups=groups), [x, weight], layout)


class Warps(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.theta = torch.nn.Parameter(random((2, 2, 3)))
        self.up = torch.nn.ConvTranspose2d(3, 2, 3, 2)

    def forward(self, x):
        grid = F.affine_grid(self.theta, x.shape, align_corners=False)
        warped = F.grid_sample(x, grid, align_corners=False)
        return F.interpolate(self.up(warped), scale_factor=1.5, mode="bilinear")


def in_a_thread(model):
    results = []
    thread = threading.Thread(target=lambda: results.append(model(X)))
    thread.start()
    thread.join()
    return results[0]


class Marked(torch.Tensor):
    pass


CALLERS = {
    "thread": in_a_thread,
    "subclass": lambda model: model(X.as_subclass(Marked)).as_subclass(torch.Tensor),
    "checkpoint": lambda model: checkpoint(model, X, use_reentrant=False),
    "inference mode": lambda model: torch.inference_mode()(model)(X),
    "vmap": lambda model: torch.vmap(model)(X[None])[0],
    "exported": lambda model: torch.export.export(model, (X,)).module()(X),
    **({"scripted": lambda model: torch.jit.script(model)(X)} if HAS_TORCHSCRIPT else {}),
}


@pytest.mark.parametrize("caller", CALLERS.values(), ids=CALLERS)
def test_every_caller_is_served(caller):
    model = Warps()
    torch_phi.usage(reset=True)
    with enabled():
        out = caller(model)
    torch.testing.assert_close(out, model(X), rtol=1e-4, atol=1e-4)
    names = ("affine_grid", "grid_sample", "interpolate", "conv_transpose2d")
    assert [torch_phi.usage()[name].served for name in names] == [1] * 4


def test_backward_is_served_too():
    with enabled():
        out = Warps()(X.clone().requires_grad_())
        names = set(operators_run(out.sum().backward))
    assert {
        "phi::_sample_backward",
        "phi::_theta_gradient",
        "phi::_resize",
    } < names


def test_the_sampler_gains_forward_mode_and_higher_derivatives():
    inputs = [random((1, 2, 4, 5), torch.float64), random((1, 2, 3), torch.float64)]

    def warp(x, theta):
        grid = F.affine_grid(theta, x.shape, align_corners=False)
        return F.grid_sample(x, grid, "bicubic", align_corners=False)

    with enabled():
        leaves = [x.requires_grad_() for x in inputs]
        assert torch.autograd.gradcheck(warp, leaves, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(warp, leaves)
        jacobians = [jac(warp, 1)(*inputs) for jac in (torch.func.jacfwd, torch.func.jacrev)]
    torch.testing.assert_close(*jacobians)


@pytest.mark.parametrize("switch", [enabled, torch_phi.override])
@pytest.mark.parametrize("strict", [False, True])
def test_an_export_holds_only_torchs_operators(switch, strict):
    with switch():
        program = torch.export.export(Warps(), (X,), strict=strict)
        graphs = [program.graph, program.run_decompositions().graph]
    assert not [node for graph in graphs for node in graph.nodes if "phi" in str(node.target)]


@needs_torchscript
def test_a_trace_holds_only_torchs_operators():
    with enabled():
        assert "phi::" not in str(torch.jit.trace(Warps(), X).inlined_graph)


def test_inductor_gets_the_strides_that_it_expects():
    volume = laid_out(random((1, 3, 4, 5, 6)), "channels_last").requires_grad_()

    def model(x):
        larger = F.interpolate(x, scale_factor=2.0, mode="trilinear")
        return F.grid_sample(larger, x.movedim(1, -1), align_corners=False).sum()

    expected = torch.autograd.grad(model(volume), volume)
    with enabled():
        actual = torch.autograd.grad(torch.compile(model)(volume), volume)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda: F.interpolate(X[0], 4, mode="bicubic"),
        lambda: F.interpolate(X[0], 4, mode="linear", antialias=True),
        lambda: F.interpolate(X, (0, 4)),
        lambda: F.interpolate(X[:, :0], 4),
        lambda: F.grid_sample(X, random((1, 4, 4, 2)), align_corners=False),
        lambda: F.grid_sample(X, random((2, 4, 2)), align_corners=False),
        lambda: F.grid_sample(X, X, padding_mode="circular"),
        lambda: F.affine_grid(random((1, 2, 3)), X.shape, align_corners=False),
        lambda: F.conv_transpose2d(X, random((2, 2, 3, 3))),
        lambda: F.conv_transpose2d(X, random((3, 2, 3, 3)), padding=(1, 0, 1, 0)),
    ],
)
def test_what_stock_refuses_is_refused_in_its_words(call):
    with pytest.raises(Exception) as stock:
        call()
    with enabled(), pytest.raises(stock.type) as ours:
        call()
    assert str(ours.value).splitlines()[0] == str(stock.value).splitlines()[0]


@pytest.mark.parametrize(("mode", "scale"), [("nearest", 2.02), ("bilinear", 1.01)])
def test_a_scale_whose_answer_depends_on_the_path_is_left(mode, scale):
    call = partial(F.interpolate, X, scale_factor=scale, mode=mode)
    assert served_and_left(call, "interpolate") == (0, 1)
    assert "keeps or doubles a length (1)" in str(torch_phi.usage())


@pytest.mark.filterwarnings("ignore:torch.quantize_per_tensor")
def test_other_calls_are_left_and_counted():
    quantized = torch.quantize_per_tensor(X, 0.1, 0, torch.qint8)
    assert served_and_left(partial(F.interpolate, quantized, 4), "interpolate") == (0, 1)
    assert torch_phi.usage(reset=True)["interpolate"].reasons == {"a quantized tensor": 1}
    assert torch_phi.usage()["interpolate"].left == 0
    with enabled():
        assert not runs_ours(partial(F.conv2d, X, random((2, 3, 3, 3))))
        assert F.interpolate(X.to("meta"), 4).shape == (2, 3, 4, 4)


def test_a_convolution_that_we_hand_to_torch_counts_once():
    x, weight = random((4, 256, 16, 16), torch.bfloat16), random((256, 256, 1, 1), torch.bfloat16)
    assert served_and_left(partial(F.conv_transpose2d, x, weight), "conv_transpose2d") == (1, 0)


def test_one_disable_undoes_any_number_of_enables():
    with enabled():
        torch_phi.enable()
        assert runs_ours(partial(F.interpolate, X, 4))
    assert not runs_ours(partial(F.interpolate, X, 4))


def test_data_loader_workers(tmp_path):
    pytest.importorskip("torchvision")
    script = """
import torch, torch_phi
from torchvision.transforms import v2

class Photos(torch.utils.data.Dataset):
    def __init__(self, transform):
        self.transform = transform
    def __len__(self):
        return 1
    def __getitem__(self, i):
        torch_phi.usage(reset=True)
        self.transform(torch.rand(3, 20, 20))
        return [torch_phi.usage()[name].served for name in ("interpolate", "grid_sample")]

def served(transform, start):
    loader = torch.utils.data.DataLoader(Photos(transform), None, num_workers=1,
                                         multiprocessing_context=start)
    return list(next(iter(loader)))

if __name__ == "__main__":
    transform = v2.Compose([v2.Resize(8), v2.RandomRotation((10, 30))])
    assert served(transform, "fork") == [0, 0]
    assert served(torch_phi.override()(transform), "spawn") == [1, 1]
    torch_phi.enable()
    assert served(transform, "fork") == [1, 1]
    print("served")
"""
    Path(tmp_path / "train.py").write_text(script)
    assert run_python("-W", "error::UserWarning", tmp_path / "train.py") == "served\n"


@pytest.mark.parametrize(
    "name",
    ["RAFT", "LR-ASPP", "FPN", "v2 transforms", "kornia", "MONAI", "MONAI Rotate", "SegFormer"],
)
def test_third_party_models_keep_their_outputs_and_gradients(name):
    pytest.importorskip("torchvision")
    if "MONAI" in name and not HAS_TORCHSCRIPT:
        pytest.skip("MONAI cannot be imported without TorchScript")
    from benchmarks.models import MODELS

    function, inputs = MODELS[name](128)

    def step():
        leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
        out = function(*leaves)
        if not out.requires_grad:
            return [out]
        weights = torch.linspace(0, 1, out.numel()).view_as(out)
        return [out, *torch.autograd.grad(out, [x for x in leaves if x.requires_grad], weights)]

    stock = step()
    with enabled():
        ours = step()
        assert runs_ours(step)
    for actual, expected in zip(ours, stock, strict=True):
        assert (actual - expected).norm() <= 2e-2 * expected.norm()  # slopes jump at pixels' edges
    torch.testing.assert_close(ours[0], stock[0], rtol=1e-3, atol=1e-3)
