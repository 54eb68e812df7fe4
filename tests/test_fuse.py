"""convert and fuse on modules, and the transposed convolution modules."""

import copy
import threading
from functools import partial

import pytest
import torch
from support import laid_out, operators_run, pickled, runs_ours, with_scripted
from torch import nn

import torch_phi

X = torch.linspace(-2, 2, 200).cos().view(2, 4, 5, 5)


def conv():
    return nn.ConvTranspose2d(4, 4, 3, 2, 1, groups=2)


def norm():
    layer = nn.BatchNorm2d(4)
    for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        nn.init.uniform_(tensor, 0.5, 1.5)
    return layer


def stage():
    return nn.Sequential(conv(), norm(), nn.ReLU(inplace=True))


class Stage(nn.Sequential):
    def __init__(self):
        super().__init__(conv(), nn.Identity(), norm(), nn.Dropout(), nn.Tanh())


class Odd(nn.Module):
    """Every way in which a layer is used other than by a call of its Sequential."""

    def __init__(self):
        super().__init__()
        self.body, self.up, self.tied = stage(), conv(), conv()
        self.tied.weight = self.body[0].weight
        self.held = [self.body[1]]
        self.raw = False

    def logits(self, x):
        return self.body[:2](x)

    @torch.no_grad()
    def forward(self, x, batch=None):
        self.seen = self.body[0](x)
        if self.raw or (batch or {}).get("skip") is not None or x.dtype == torch.float64:
            return self.seen
        return self.body(x) + self.held[0](self.up(x)) * self.tied.weight.sum() + self.tied(x)


both_precisions = pytest.mark.parametrize("int16", [False, True])


def assert_same(actual, expected, int16=False):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-3 if int16 else 1e-5)


@both_precisions
def test_the_copy_answers_as_the_original_does(int16):
    model = Odd().eval()
    model.result = model.up(X)  # which deepcopy refuses
    before = copy.deepcopy(model.state_dict())
    fused = torch_phi.fuse(model, int16)
    torch.testing.assert_close(model.state_dict(), before)

    def answers(m):
        results = [m(X), m.seen, m.logits(X), m(X, {"skip": 1}), m.body[0].weight, m.body[1](X)]
        m.body[1].eps = 0.5
        m.body[1].running_mean.data += 1
        results.append(m(X))
        m.body[2] = nn.Tanh()
        results.append(m(X))
        results.append(m.train()(X))
        results.append(m.double()(X.double()))
        m.raw = True
        return [*results, m.float()(X)]

    assert_same(answers(fused), answers(model), int16)


@pytest.mark.parametrize(
    ("kind", "merged"),
    [
        (stage, 1),
        (Stage, 1),
        (lambda: nn.Sequential(nn.Sequential(conv(), norm()), nn.Sigmoid(), conv(), nn.Tanh()), 2),
        (lambda: nn.Sequential(nn.ConvTranspose2d(4, 4, [3, 3], [2], [1]), norm(), nn.ReLU()), 1),
        (lambda: nn.Sequential(conv(), nn.BatchNorm2d(4, affine=False)), 1),
    ],
)
@both_precisions
def test_a_sequence_runs_its_layers_as_one(kind, merged, int16):
    model = kind().eval()
    fused = torch_phi.fuse(model, int16)
    assert_same(fused(X), model(X), int16)
    names = operators_run(partial(fused, X))
    assert names.count("phi::_conv_transpose_merged") == merged
    assert not {"aten::batch_norm", "aten::relu", "aten::relu_", "aten::tanh"} & set(names)


@both_precisions
def test_a_layer_with_more_weights_than_outputs(int16):
    model = nn.Sequential(nn.ConvTranspose2d(64, 4, 4), norm(), nn.Tanh()).eval()
    x = torch.randn(1, 64, 1, 1)
    assert_same(torch_phi.fuse(model, int16)(x), model(x), int16)


def test_gradients_reach_the_layers_that_were_merged():
    model = stage().eval()
    gradients = [
        torch.autograd.grad(each(X).square().sum(), list(each.parameters()))
        for each in (torch_phi.fuse(model), model)
    ]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("place", [0, 1, 2, "everywhere"])
def test_hooks_see_what_they_would_have(place):
    model, seen = stage().eval(), []
    for each in (model, torch_phi.fuse(model)):
        seen.append([])
        everywhere = nn.modules.module.register_module_forward_hook
        register = everywhere if place == "everywhere" else each[place].register_forward_hook
        with register(lambda module, given, out: seen[-1].append(out.clone())):
            each(X)
    assert_same(*seen)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
@both_precisions
def test_weight_norm(wrap, int16):
    model = nn.Sequential(wrap(conv()), norm(), nn.ReLU()).eval()
    assert_same(torch_phi.fuse(model, int16)(X), model(X))


@both_precisions
def test_autocast_and_other_types(int16):
    model = stage().eval()
    fused = torch_phi.fuse(model, int16)
    with torch.autocast("cpu"):
        torch.testing.assert_close(fused(X), model(X), rtol=0, atol=0.05)
    for dtype in (torch.float64, torch.float16, torch.bfloat16):
        layer = torch_phi.fuse(conv().eval(), int16).to(dtype)
        assert next(layer.parameters()).dtype == layer(X.to(dtype)).dtype == dtype
        torch.testing.assert_close(
            fused.to(dtype)(X.to(dtype)).float(), model(X), rtol=0, atol=0.05
        )


@pytest.mark.parametrize("kind", [stage, Stage])
@both_precisions
def test_the_copy_can_be_stored_compiled_and_exported(kind, int16):
    model = kind().eval()
    fused = torch_phi.fuse(model, int16)
    assert isinstance(fused, type(model))
    reloaded = torch_phi.fuse(kind().eval(), int16)
    reloaded.load_state_dict(fused.state_dict())
    torch._dynamo.reset()
    others = [copy.deepcopy(fused), reloaded, pickled(fused), torch_phi.fuse(fused, int16)]
    others.append(torch.compile(fused, backend="aot_eager", fullgraph=True))
    others += [torch.export.export(fused, (X,)).module(), torch.fx.symbolic_trace(fused)]
    for other in (*others, *with_scripted(fused)):
        assert_same(other(X), fused(X))


def test_a_part_of_a_state_dict_leaves_the_norms_alone():
    fused = torch_phi.fuse(stage().eval())
    expected, state = fused(X), fused.state_dict()
    for key in [key for key in state if key.startswith("1.")]:
        del state[key]
    for part in (state, dict(state)):
        assert "1.running_var" in fused.load_state_dict(part, strict=False).missing_keys
        assert torch.equal(fused(X), expected)


@both_precisions
def test_scripted_children_and_views(int16):
    layer = conv()
    children = [stage(), with_scripted(nn.ReLU())[-1], layer, torch_phi.override()(layer)]
    model = nn.Sequential(*children).eval()
    assert_same(torch_phi.fuse(model, int16)(X), model(X), int16)


def test_threads_may_fuse_and_call_at_once():
    model, results = stage().eval(), []

    def work():
        results.extend(each(X) for _ in range(10) for each in (torch_phi.fuse(model), model))

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(results, [model(X)] * 60)


def test_training_mode_is_refused():
    model = nn.Sequential(conv(), norm()).eval()
    model[1].train()
    with pytest.raises(ValueError, match="1 is in training mode"):
        torch_phi.fuse(model)


def convertible():
    return nn.Sequential(
        nn.UpsamplingBilinear2d(scale_factor=1.5),
        conv(),
        nn.Upsample(scale_factor=2.02),
        nn.Upsample((9, 8), mode="bicubic"),
    )


def test_convert_keeps_the_model_and_its_parameters():
    model = convertible()
    stock, parameters = copy.deepcopy(model), list(model.parameters())
    assert torch_phi.convert(model) is model and list(model.parameters()) == parameters
    assert {type(layer) for layer in model} == {torch_phi.nn.Upsample, torch_phi.nn.ConvTranspose2d}
    assert model.state_dict().keys() == stock.state_dict().keys()
    assert runs_ours(partial(model, X))
    for each in (model, stock):
        each(X).square().sum().backward()
    torch.testing.assert_close(model[1].weight.grad, stock[1].weight.grad, rtol=1e-4, atol=1e-4)
    exported = torch.export.export(model, (X,)).module()
    for other in (copy.deepcopy(model), pickled(model), exported, *with_scripted(model)):
        assert_same(other(X), stock(X))


@pytest.mark.parametrize("layout", ["channels_last", "reversed"])
def test_converted_layers_keep_stocks_strides_and_refusals(layout):
    x = laid_out(X, layout)
    for layer, given in [(conv(), x), (nn.Upsample(7, mode="linear"), x[:, :, 0])]:
        expected = layer(given)
        torch.testing.assert_close(torch_phi.convert(layer)(given), expected, check_stride=True)
    with pytest.raises(NotImplementedError):
        torch_phi.convert(nn.Upsample(7, mode="bicubic"))(x[0])


@pytest.mark.parametrize("output_size", [None, (10, 9), [2, 4, 9, 10]])
def test_the_module_stands_in_for_stocks(output_size):
    stock, ours = conv(), torch_phi.nn.ConvTranspose2d(4, 4, 3, 2, 1, groups=2)
    ours.load_state_dict(stock.state_dict())
    for module in with_scripted(ours):
        torch.testing.assert_close(module(X, output_size), stock(X, output_size))
