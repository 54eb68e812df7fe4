"""override(), on its own and under models that others wrote."""

import threading
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import HAS_TORCHSCRIPT, channels_last, random
from torch.nn.functional import interpolate
from torch.utils.checkpoint import checkpoint

import torch_phi

X, THETA, WEIGHT = random((2, 3, 6, 7)), random((2, 2, 3)), random((3, 2, 3, 3))
STOCK_CALLS = {
    "affine_grid": lambda x: F.affine_grid(THETA, x[[0, 0]].shape, align_corners=True),
    "grid_sample": lambda x: F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), align_corners=False),
    "bilinear": lambda x: interpolate(x, scale_factor=1.5, mode="bilinear"),
    "area": lambda x: interpolate(x, size=(torch.tensor(2), 3), mode="area"),
    "signal": lambda x: interpolate(x[:, :, 0], size=9, mode="linear"),
    "conv_transpose2d": lambda x: F.conv_transpose2d(x, weight=WEIGHT, stride=np.int64(2)),
}
every_call = pytest.mark.parametrize("call", STOCK_CALLS.values(), ids=STOCK_CALLS)


def runs_ours(run):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        run()
    return any(event.name.startswith("phi::") for event in profile.events())


@pytest.mark.parametrize("x", [X, channels_last(X), channels_last(X)[0][None], X.transpose(2, 3)])
@every_call
def test_results_and_strides_are_stocks(call, x):
    overridden = torch_phi.override()(call)
    torch.testing.assert_close(overridden(x), call(x), check_stride=True)
    assert runs_ours(partial(overridden, x)) and not runs_ours(partial(call, x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", STOCK_CALLS)
def test_autocast_types_are_stocks_but_grids_stay_wide(name, dtype):
    call = partial(STOCK_CALLS[name], X.to(dtype))
    with torch.autocast("cpu"):
        expected = torch.float32 if name == "affine_grid" else call().dtype
        assert torch_phi.override()(call)().dtype == expected


@pytest.mark.parametrize("inside", [False, True])
def test_under_compile(inside):
    def model(x):
        return STOCK_CALLS["grid_sample"](
            STOCK_CALLS["conv_transpose2d"](STOCK_CALLS["bilinear"](x))
        )

    def overriding(x):
        with torch_phi.override():
            return model(x)

    torch._dynamo.reset()
    compile = partial(torch.compile, backend="aot_eager", fullgraph=True)
    compiled = compile(overriding) if inside else torch_phi.override()(compile(model))
    torch.testing.assert_close(compiled(X), model(X), rtol=1e-4, atol=1e-4)
    assert runs_ours(partial(compiled, X))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_keeps_gradients(reentrant):
    def block(x):
        return F.grid_sample(x, X[:, :2].permute(0, 2, 3, 1), align_corners=False).sin()

    def gradient():
        x = X.clone().requires_grad_()
        checkpoint(block, x, use_reentrant=reentrant).sum().backward()
        return x.grad

    torch.testing.assert_close(torch_phi.override()(gradient)(), gradient())


def test_what_is_not_served_goes_to_stock():
    class Marked(torch.Tensor):
        pass

    quantized = torch.quantize_per_tensor(X, 0.1, 0, torch.qint8)
    with torch_phi.override():
        for x in (X.as_subclass(Marked), X.to("meta"), quantized):
            assert not runs_ours(partial(interpolate, x, 4))
        with pytest.raises(ValueError, match=r"nn\.functional\.grid_sample"):
            F.grid_sample(X, X, padding_mode="circular")


def test_it_nests_ends_on_an_exception_and_stays_on_its_thread():
    def takes_labels():
        try:
            return interpolate(X.long(), 4).dtype == torch.int64
        except NotImplementedError:
            return False

    elsewhere = []
    with pytest.raises(KeyError), torch_phi.override():
        with torch_phi.override():
            assert takes_labels()
        assert takes_labels()
        thread = threading.Thread(target=lambda: elsewhere.append(takes_labels()))
        thread.start()
        thread.join()
        raise KeyError
    assert not takes_labels() and elsewhere == [False]


@pytest.mark.parametrize("name", ["RAFT", "LR-ASPP", "FPN", "v2 transforms", "kornia", "MONAI"])
def test_third_party_models_keep_their_outputs_and_gradients(name):
    pytest.importorskip("torchvision")
    if name == "MONAI" and not HAS_TORCHSCRIPT:
        pytest.skip("MONAI cannot be imported without TorchScript")
    from benchmarks.models import MODELS

    function, inputs = MODELS[name](128)

    def step():
        leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
        out = function(*leaves)
        weights = torch.linspace(0, 1, out.numel()).view_as(out)
        return [out, *torch.autograd.grad(out, [x for x in leaves if x.requires_grad], weights)]

    overridden = torch_phi.override()(step)
    for ours, stock in zip(overridden(), step(), strict=True):
        assert (ours - stock).norm() <= 2e-2 * stock.norm()  # slopes jump at the pixels' edges
    torch.testing.assert_close(overridden()[0], step()[0], rtol=1e-3, atol=1e-3)
    assert runs_ours(overridden)
