"""override(), as a block and as a decorator of anything that can be called."""

import asyncio
import copy
import inspect
import pickle
import threading
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import channels_last, operators_run, pickled, random, runs_ours, with_scripted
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


def is_overriding():
    """torch's own kernel refuses int64."""
    try:
        return interpolate(X.long(), 4).dtype == torch.int64
    except NotImplementedError:
        return False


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


def test_a_compiled_call_is_still_refused_without_its_batch_axis():
    with pytest.raises(Exception, match="only for an input with 4 axes"):
        torch.compile(torch_phi.override()(lambda x: interpolate(x, 4, mode="bicubic")))(X[0])


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("autocast", [False, True])
def test_checkpointing_may_repeat_a_block_after_it_has_ended(reentrant, autocast):
    def block(x):
        grid = F.affine_grid(x[:, 0, :2, :3], x.shape, align_corners=False)
        return F.grid_sample(x, grid.sin(), align_corners=False).sin()

    def loss(x):
        with torch.autocast("cpu", enabled=autocast):
            return checkpoint(block, x, use_reentrant=reentrant).sum()

    ours, stock = X.clone().requires_grad_(), X.clone().requires_grad_()
    torch_phi.usage(reset=True)
    torch_phi.override()(loss)(ours).backward(), loss(stock).backward()
    torch.testing.assert_close(ours.grad, stock.grad, rtol=1e-3, atol=1e-3)
    assert torch_phi.usage()["grid_sample"].served == 1


def test_backward_follows_forward_out_of_the_block():
    x = X.clone().requires_grad_()
    with torch_phi.override():
        inside = STOCK_CALLS["grid_sample"](STOCK_CALLS["bilinear"](x))
    outside = STOCK_CALLS["grid_sample"](STOCK_CALLS["bilinear"](x))
    assert {"phi::_sample_backward", "phi::_resize"} < set(operators_run(inside.sum().backward))
    assert not runs_ours(outside.sum().backward)


def test_it_nests_ends_on_an_exception_and_stays_on_its_thread():
    elsewhere = []
    with pytest.raises(KeyError), torch_phi.override():
        with torch_phi.override():
            assert is_overriding()
        assert is_overriding()
        thread = threading.Thread(target=lambda: elsewhere.append(is_overriding()))
        thread.start()
        thread.join()
        raise KeyError
    assert not is_overriding() and elsewhere == [False]


def test_transformer_layers_keep_their_fused_path():
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    with torch.no_grad(), torch_phi.override():
        names = operators_run(partial(layer, random((1, 3, 8))))
    assert "aten::_transformer_encoder_layer_fwd" in names


def layer():
    return torch.nn.ConvTranspose2d(3, 2, 3, 2)


class DecoratedForward(torch.nn.ConvTranspose2d):
    @torch_phi.override()
    def forward(self, x):
        return F.conv_transpose2d(x, self.weight, self.bias, 2)


class Patched(torch.nn.ConvTranspose2d):
    pass


Patched.forward = torch_phi.override()(Patched.forward)


def with_replaced_forward():
    module = layer()
    module.forward = torch_phi.override()(module.forward)
    return module


DECORATED = {
    "replaced forward": with_replaced_forward,
    "decorated forward": lambda: DecoratedForward(3, 2, 3),
    "patched class": lambda: Patched(3, 2, 3),
    "module": lambda: torch_phi.override()(layer()),
    "module twice": lambda: torch_phi.override()(torch_phi.override()(with_replaced_forward())),
    "fused module": lambda: torch_phi.override()(
        torch_phi.fuse(torch.nn.Sequential(layer()).eval())
    ),
}


@pytest.mark.parametrize("clone", [copy.deepcopy, pickled])
@pytest.mark.parametrize("make", DECORATED.values(), ids=DECORATED)
def test_a_copy_runs_and_trains_its_own_weights(make, clone):
    model = torch.nn.Sequential(make())
    before, twin = model(X), clone(model)
    for parameter in twin.parameters():
        torch.nn.init.zeros_(parameter)
    twin(X).sum().backward()
    assert not twin(X).any() and torch.equal(model(X), before)
    assert all(each.grad is None for each in model.parameters())
    assert runs_ours(partial(twin, X))


@pytest.mark.parametrize("make", DECORATED.values(), ids=DECORATED)
def test_a_decorated_module_compiles_and_exports(make):
    torch._dynamo.reset()
    model = torch.nn.Sequential(make())
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(X), model(X))
    assert runs_ours(partial(compiled, X))
    torch.testing.assert_close(torch.export.export(model, (X,)).module()(X), model(X))


@pytest.mark.parametrize("name", ["replaced forward", "decorated forward", "module"])
def test_a_decorated_module_scripts(name):
    model = DECORATED[name]()
    torch.testing.assert_close(with_scripted(model)[-1](X), model(X))


def test_a_module_stays_a_module_and_the_original_is_not_switched():
    original = layer()
    view = torch_phi.override()(original).eval()
    assert isinstance(view, torch.nn.ConvTranspose2d) and view.weight is original.weight
    assert not original.training and view.state_dict().keys() == original.state_dict().keys()
    assert inspect.signature(view.forward) == inspect.signature(original.forward)
    assert runs_ours(partial(view.forward, X)) and not runs_ours(partial(original, X))


def test_a_view_follows_what_is_done_to_modules():
    lazy = torch.nn.LazyConvTranspose2d(2, 3)
    view = torch_phi.override()(lazy)
    torch.testing.assert_close(view(X), lazy(X))
    torch.nn.utils.parametrizations.weight_norm(view)
    torch.testing.assert_close(view(X), lazy(X))
    part = torch_phi.override()(torch.nn.Sequential(layer(), layer()))[:1]
    for clone in (copy.deepcopy, copy.copy):
        assert runs_ours(partial(clone(part), X))
    with pytest.raises(TypeError, match="Decorate an instance"):
        torch_phi.override()(torch.nn.Upsample)


@torch_phi.override()
def decorated(size=4):
    """Its own words."""
    return is_overriding()


def test_functions_keep_their_looks_and_pickle():
    assert decorated.__name__ == "decorated" and decorated.__doc__ == "Its own words."
    assert list(inspect.signature(decorated).parameters) == ["size"]
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    for function in (is_overriding, partial(is_overriding), decorated):
        assert pickle.loads(pickle.dumps(torch_phi.override()(function)))()
    method = with_replaced_forward().forward
    torch.testing.assert_close(pickled(method)(X), method(X))


def test_a_generator_is_switched_only_while_it_runs():
    closed = []

    @torch_phi.override()
    def steps():
        try:
            sent = yield is_overriding()
            yield sent, is_overriding()
        except KeyError:
            yield is_overriding()
        finally:
            closed.append(is_overriding())

    generator = steps()
    assert next(generator) and not is_overriding()
    assert generator.send(7) == (7, True) and generator.throw(KeyError())
    generator.close()
    assert closed == [True] and not is_overriding()


def test_coroutines_are_switched_only_while_they_run():
    async def look():
        await asyncio.sleep(0)
        return is_overriding()

    @torch_phi.override()
    async def stream():
        for _ in range(2):
            yield await look()

    async def main():
        both = await asyncio.gather(torch_phi.override()(look)(), look())
        return both, [(inside, is_overriding()) async for inside in stream()]

    assert asyncio.run(main()) == ([True, False], [(True, False)] * 2)
