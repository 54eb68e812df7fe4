"""fuse, and the transposed convolution modules."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F
from support import with_scripted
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


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.norm, self.relu = conv(), norm(), nn.ReLU()
        self.body = nn.Sequential(conv(), norm(), nn.Tanh())

    def describe(self):
        return "still here"


class Functional(Block):
    def forward(self, x):
        return F.relu(self.norm(self.up(x, output_size=[10, 9]))) + 1


class SharedActivation(Block):
    def forward(self, x):
        return self.relu(self.relu(self.norm(self.up(x))) - 0.5)


class UsedTwice(Block):
    def forward(self, x):
        y = self.up(x)
        return self.norm(y) + y


class SharedNorm(Block):
    def forward(self, x):
        return self.norm(self.up(self.norm(x)))


class CalledTwice(Block):
    def forward(self, x):
        return self.up(self.norm(self.up(x)))


class ReadsWeight(Block):
    def forward(self, x):
        return self.norm(self.up(x)) * self.up.weight.sum()


class Stashes(Block):
    def forward(self, x):
        self.seen = self.up(x)
        return self.norm(self.seen)


class Branches(Block):
    def forward(self, x):
        return self.body(x) if x.sum() > 0 else self.body(-x)


class TapsItsBody(Block):
    def forward(self, x):
        return self.body[0](x) if x.sum() != 0 else self.body(x)


class Optional(Block):
    def forward(self, x, skip=None):
        y = self.up(x)
        return y if skip is None else self.norm(y)


class RequiredSkip(Block):
    def forward(self, x, skip):
        y = self.up(x)
        return y if skip is None else self.norm(y)


class PassesNone(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = RequiredSkip()

    def forward(self, x):
        return self.block(x, None) if x.sum() != 0 else x


class EditsInPlace(Block):
    def forward(self, x):
        kept = y = F.relu(self.up(x)) * 1
        y += 1
        return kept


class WalksItsStages(Block):
    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList([nn.Sequential(conv(), norm())])

    def forward(self, x):
        return next(layer(x) for stage in self.stages for layer in stage if x.sum() != 0)


class ChecksTypes(Block):
    def forward(self, x):
        return self.body(x) if isinstance(x, torch.Tensor) else x


class TapsALeaf(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = ChecksTypes()

    def forward(self, x):
        return self.block(x) + self.block.body[0](x)


class HasLogits(Block):
    def forward(self, x):
        return self.logits(x).sigmoid()

    def logits(self, x):
        return self.norm(self.up(x))


def test_other_methods_keep_their_results():
    model = nn.Sequential(HasLogits()).eval()
    fused = torch_phi.fuse(model)
    assert isinstance(fused[0].norm, nn.Identity)
    torch.testing.assert_close((fused(X), fused[0].logits(X)), (model(X), model[0].logits(X)))


def operators_run(model):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        model(X)
    return [event.name for event in profile.events() if event.cpu_parent is None]


@pytest.mark.parametrize(
    ("kind", "norms", "activations"),
    [
        (lambda: nn.Sequential(nn.Sequential(conv(), norm()), nn.Sigmoid(), conv()), 0, 0),
        (conv, 0, 0),
        (Functional, 0, 0),
        (SharedActivation, 0, 1),
        (UsedTwice, 1, 0),
        (SharedNorm, 2, 0),
        (CalledTwice, 1, 0),
        (ReadsWeight, 1, 0),
        (Stashes, 1, 0),
        (Branches, 0, 0),
        (TapsItsBody, 0, 0),
        (Optional, 0, 0),
        (PassesNone, 0, 0),
        (EditsInPlace, 0, 1),
        (WalksItsStages, 0, 0),
        (TapsALeaf, 1, 1),
    ],
)
@pytest.mark.parametrize("int16", [False, True])
def test_fuses_what_is_safe_and_no_more(kind, norms, activations, int16):
    model = kind().eval()
    before = copy.deepcopy(model.state_dict())
    fused = torch_phi.fuse(model, int16=int16)
    torch.testing.assert_close(model.state_dict(), before)
    torch.testing.assert_close(fused(X), model(X), rtol=0, atol=1e-4 if int16 else 1e-5)
    names = operators_run(fused)
    assert any(name.startswith("phi::conv2d_transpose") for name in names)
    assert names.count("aten::batch_norm") == norms
    assert (
        sum(name in ("aten::relu", "aten::tanh", "aten::sigmoid") for name in names) == activations
    )


def test_hooks_still_see_what_they_saw():
    model, seen = nn.Sequential(conv(), norm(), nn.ReLU()).eval(), []
    model[1].register_forward_hook(lambda module, given, out: seen.append((given[0], out)))
    model(X), torch_phi.fuse(model)(X)
    torch.testing.assert_close(*seen)


@pytest.mark.parametrize("kind", [Functional, SharedActivation, Branches])
@pytest.mark.parametrize("int16", [False, True])
def test_the_copy_can_be_stored_and_moved(kind, int16):
    fused = torch_phi.fuse(kind().eval(), int16=int16)
    assert isinstance(fused, kind) and fused.describe() == "still here"
    reloaded = torch_phi.fuse(kind().eval(), int16=int16)
    reloaded.load_state_dict(fused.state_dict())
    stored = io.BytesIO()
    torch.save(fused, stored)
    stored.seek(0)
    unpickled = torch.load(stored, weights_only=False)
    for other in (*with_scripted(fused), copy.deepcopy(fused), reloaded, unpickled):
        assert torch.equal(other(X), fused(X))
    dtype = torch.float16 if int16 else torch.float64
    torch.testing.assert_close(reloaded.to(dtype)(X.to(dtype)).float(), fused(X), rtol=0, atol=1e-2)


def test_training_mode_is_refused():
    model = nn.Sequential(conv(), norm()).eval()
    model[1].train()
    with pytest.raises(ValueError, match="1 is in training mode"):
        torch_phi.fuse(model)


@pytest.mark.parametrize("output_size", [None, (10, 9), [2, 4, 9, 10]])
def test_the_module_stands_in_for_stocks(output_size):
    stock, ours = conv(), torch_phi.nn.ConvTranspose2d(4, 4, 3, 2, 1, groups=2)
    ours.load_state_dict(stock.state_dict())
    for module in with_scripted(ours):
        torch.testing.assert_close(module(X, output_size), stock(X, output_size))
