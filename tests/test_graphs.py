"""The rewrites of fuse(program), and of torch.compile(backend="torch_phi")."""

import io
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from stored_models import batch_norm
from support import channels_last, operators_run, random
from torch import nn
from torch.export import Dim

import torch_phi
from torch_phi._graph import rewrite

X, OTHER = random((2, 3, 6, 8)), random((3, 3, 9, 5))


class Model(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.up, self.norm = nn.ConvTranspose2d(3, 3, 3, 2, 1), batch_norm(3)
        self.eval()

    def forward(self, input):
        return self.function(self, input)


def grid_for(x, align_corners=False):
    return F.affine_grid(x[:, 0, :2, :3], x.shape, align_corners=align_corners)


def everything(m, x):
    size = (x.shape[0], 1, 5, 6)  # torch's affine_grid cannot be exported with an open one
    grid = F.affine_grid(x[:, 0, :2, :3], size, align_corners=False)
    warped = F.grid_sample(x, grid, padding_mode="border", align_corners=False)
    larger = F.relu(m.norm(m.up(warped)), inplace=True)
    pooled = F.interpolate(F.interpolate(larger, 9), (4, 5), mode="area")
    return F.interpolate(larger, x.shape[2:], mode="bicubic"), F.interpolate(pooled, None, 2.0)


def changes_theta(m, x):
    theta = x[:, 0, :2, :3].clone()
    grid = F.affine_grid(theta, x.shape, align_corners=False)
    theta.mul_(2)
    return F.grid_sample(x, grid, align_corners=False)


def changes_grid(m, x):
    grid = grid_for(x)
    grid[..., 0] += 0.25
    return F.grid_sample(x, grid, align_corners=False)


def changes_input(m, x):
    changed = x.detach().clone()
    y = F.conv_transpose2d(changed, m.up.weight.detach())
    changed.mul_(2)
    return m.norm(y).tanh() + x.mean()


def reads_between(m, x):
    y = m.up(x)
    return m.norm(y).sigmoid() + y


def stops_gradients(m, x):
    y = m.up(x)
    with torch.no_grad():
        z = y.relu()
    return z * x.sum()


def widens(m, x):
    with torch.autocast("cpu"):
        grid = F.affine_grid(torch.eye(2, 3).expand(2, 2, 3), (2, 3, 4, 4), align_corners=False)
        return F.grid_sample(x.bfloat16(), grid, align_corners=False)


# The warps and the merged layers that each should get.
CASES = {
    "everything": (everything, 1, 1),
    "changes theta": (changes_theta, 1, 0),
    "changes the grid": (changes_grid, 0, 0),
    "changes the input": (changes_input, 0, 0),
    "reads between": (reads_between, 0, 0),
    "stops gradients": (stops_gradients, 0, 0),
    "widens": (widens, 1, 0),
    "other corners": (lambda m, x: F.grid_sample(x, grid_for(x, True), align_corners=False), 0, 0),
    "a method in place": (lambda m, x: m.up(x).sigmoid_(), 0, 1),
    "batch statistics": (lambda m, x: F.batch_norm(m.up(x), None, None, training=True), 0, 0),
    "doubles a length": (lambda m, x: F.interpolate(x, scale_factor=2.02), 0, 0),
}


def targets_in(root):
    graphs = [each.graph for each in root.modules() if isinstance(each, torch.fx.GraphModule)]
    return [str(node.target) for graph in graphs for node in graph.nodes]


def results_and_gradient(model, x):
    x = x.clone().requires_grad_()
    results = torch.utils._pytree.tree_leaves(model(x))
    return results, torch.autograd.grad(sum(each.square().sum() for each in results), x)


def assert_same(model, original, x=X):
    ours, stock = results_and_gradient(model, x), results_and_gradient(original, x)
    torch.testing.assert_close(ours[0], stock[0], rtol=1e-4, atol=1e-4, check_stride=True)
    torch.testing.assert_close(ours[1], stock[1], rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("exported", [True, False])
@pytest.mark.parametrize(("function", "warps", "layers"), CASES.values(), ids=CASES)
def test_merges_what_is_certain_and_no_more(function, warps, layers, exported):
    model, targets = Model(function), []

    def backend(module, _):
        rewrite(module)
        targets.extend(targets_in(module))
        return module

    if exported:
        program = torch_phi.fuse(torch.export.export(model, (X,)))
        rewritten, targets = program.module(), targets_in(program.graph_module)
    else:
        torch._dynamo.reset()
        rewritten = torch.compile(model, backend=backend, fullgraph=True)
    assert_same(rewritten, model)
    assert targets.count("phi.affine_warp.default") == warps
    assert targets.count("phi._conv_transpose_merged.default") == layers


@pytest.mark.parametrize("decomposed", [False, True])
def test_a_fused_program_is_new_keeps_sizes_open_and_can_be_stored(decomposed):
    model = Model(everything)
    program = torch.export.export(
        model, (X,), dynamic_shapes=[dict.fromkeys((0, 2, 3), Dim.DYNAMIC)]
    )
    program = program.run_decompositions() if decomposed else program
    before, fused = str(program), torch_phi.fuse(program)
    assert str(program) == before
    stock = ("upsample", "aten.grid_sampler", "aten.conv", "batch_norm", "relu", "pool")
    assert not [each for each in targets_in(fused.graph_module) if any(s in each for s in stock)]
    stored = io.BytesIO()
    torch.export.save(fused, stored)
    stored.seek(0)
    for each in (fused, torch.export.load(stored), fused.run_decompositions()):
        torch.testing.assert_close(each.module()(OTHER), model(OTHER), rtol=1e-4, atol=1e-4)
    assert_same(fused.module(), model, channels_last(OTHER))


def test_a_compiled_warp_keeps_its_size_open():
    torch._dynamo.reset()
    model = Model(changes_theta)
    compiled = torch.compile(model, backend="torch_phi", dynamic=True, fullgraph=True)
    assert_same(compiled, model), assert_same(compiled, model, OTHER)


@pytest.mark.parametrize("preserved", ["up", "norm"])
def test_a_preserved_submodule_keeps_its_inputs_and_outputs(preserved):
    model = Model(everything)
    fused = torch_phi.fuse(
        torch.export.export(model, (X,), preserve_module_call_signature=(preserved,))
    )
    torch.export.save(fused, io.BytesIO())
    assert_same(fused.module(), model)


def test_autocast_survives_decomposition():
    def lowered(m, x):
        with torch.autocast("cpu"):
            return (
                m.up(x),
                m.norm(m.up(x)),
                F.grid_sample(x.bfloat16(), x[..., :2], align_corners=False),
            )

    model = Model(lowered)
    program = torch_phi.fuse(torch.export.export(model, (X,))).run_decompositions()
    torch.testing.assert_close(program.module()(X), model(X), rtol=0, atol=0.05)


def test_a_program_cannot_be_quantized():
    with pytest.raises(ValueError, match="Fuse the model, and then export it"):
        torch_phi.fuse(torch.export.export(Model(everything), (X,)), int16=True)


def test_the_backend_is_found_by_name():
    torch._dynamo.reset()
    model = Model(everything)
    compiled = torch.compile(
        model, backend="torch_phi", dynamic=True, fullgraph=True, mode="default"
    )
    assert_same(compiled, model), assert_same(compiled, model, OTHER)
    names = set(operators_run(partial(compiled, OTHER.clone().requires_grad_())))
    assert {"phi::_sample", "phi::_resize", "phi::_conv_transpose"} < names
    assert "phi::_affine_grid" not in names
