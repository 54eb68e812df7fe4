"""opcheck, torch.compile, torch.export, and torch's other tools."""

import pytest
import torch
from models import CALLS, Call, Everything
from support import channels_last, gradients, random, run_cpp_example, run_python
from torch._dynamo.testing import CompileCounter
from torch.export import Dim

import torch_phi
from torch_phi import functional as phi

ops = torch.ops.phi
DYNAMIC = [{0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}]
X, OTHER = random((2, 3, 6, 8)), random((3, 3, 11, 7))
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def sample_calls(x):
    def leaf(*shape):
        return random(shape).to(x.device).requires_grad_()

    quantized = phi.quantize_filter(leaf(3, 2, 3, 3))
    return [
        (ops.affine_grid, (leaf(2, 2, 3), [2, 3, 4, 5])),
        (ops.grid_sampler, (x, leaf(1, 5, 2), "bicubic")),
        (ops.affine_warp, (x, leaf(2, 2, 3))),
        (ops.flow_warp, (x, leaf(2, 2, 3, 4))),
        (ops.interpolate, (x, None, [1.5, 0.5], "bilinear")),
        (ops.bilinear_interp, (x, None, None, None, "NCHW", -1, 3, 4)),
        (ops.nearest_interp, (x, None, None, None, "NHWC", -1, -1, -1, [2.0])),
        (ops.conv2d_transpose, (x, leaf(3, 2, 3, 3), leaf(2), [2, 2], [1, 0, 0, 1])),
        (ops.conv2d_transpose_int16, (x.detach(), *quantized)),
        (ops.quantize_filter, (x.detach(),)),
        (ops.flatten, (x, 1, 2)),
        (ops.flatten_with_xshape, (x, 2, 2)),
        (ops.reshape, (x, [0, -1])),
        (ops.reshape_with_xshape, (x, [0, 0, -1])),
        (ops.cast, (x, torch.float32)),
    ]


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
@pytest.mark.parametrize("i", range(15))
def test_opcheck(device, i, layout):
    op, arguments = sample_calls(layout(X).to(device).requires_grad_())[i]
    assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


@every_call
def test_compile_with_dynamic_shapes(device, call):
    torch._dynamo.reset()
    compiled = torch.compile(call, fullgraph=True, dynamic=True, backend="aot_eager")
    for x in (X.to(device), OTHER.to(device)):
        upstream = torch.rand_like(call(x))
        torch.testing.assert_close(compiled(x), call(x))
        torch.testing.assert_close(
            gradients(compiled, [x], upstream), gradients(call, [x], upstream)
        )


def test_inductor_forward_and_backward(device):
    def total(x):
        return sum(call(x).square().mean() for call in CALLS.values())

    x = channels_last(X).to(device)
    compiled = torch.compile(total, fullgraph=True)
    torch.testing.assert_close(gradients(compiled, [x], None), gradients(total, [x], None))


@every_call
def test_export_with_dynamic_batch_and_size(call, tmp_path):
    program = torch.export.export(Call(call), (X,), dynamic_shapes=DYNAMIC)
    for stored in (program, program.run_decompositions()):
        torch.export.save(stored, tmp_path / "model.pt2")
        torch.testing.assert_close(
            torch.export.load(tmp_path / "model.pt2").module()(OTHER), call(OTHER)
        )


@torch.no_grad()
def test_an_aot_inductor_package_runs(tmp_path):
    model = Everything().eval()
    program = torch.export.export(model, (X,), dynamic_shapes=DYNAMIC)
    path = torch._inductor.aoti_compile_and_package(
        program, package_path=str(tmp_path / "model.pt2")
    )
    results = torch._inductor.aoti_load_package(path)(OTHER)
    torch.testing.assert_close(results, model(OTHER), rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_a_libtorch_program_runs_an_aot_inductor_package(tmp_path):
    model = torch.nn.Sequential(Everything().up, Everything().conv)
    program = torch.export.export(model, (X,), dynamic_shapes=DYNAMIC)
    path = torch._inductor.aoti_compile_and_package(
        program, package_path=str(tmp_path / "model.pt2")
    )
    total = run_cpp_example("run_package", path, OTHER.shape, tmp_path)
    assert total == pytest.approx(model(torch.ones_like(OTHER)).sum().item(), 1e-4)


def test_a_scale_from_a_shape_stays_open():
    def call(x):
        return phi.interpolate(x, scale_factor=12 / x.shape[2], recompute_scale_factor=True)

    torch._dynamo.reset()
    graphs = CompileCounter()
    compiled = torch.compile(call, fullgraph=True, dynamic=True, backend=graphs)
    exported = torch.export.export(Call(call), (X,), dynamic_shapes=DYNAMIC).module()
    for x in (X, OTHER, random((2, 3, 4, 9))):
        assert torch.equal(compiled(x), call(x)) and torch.equal(exported(x), call(x))
    assert graphs.frame_count == 1


class SizesFromShapes(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.resize = torch_phi.nn.ConvTranspose2d(3, 2, 3, 2), torch_phi.nn.Upsample(7)
        self.register_buffer("table", random((1, 2, 3, 3)))

    def forward(self, x):
        height, width = x.shape[2:]
        return [
            phi.interpolate(x, 8),
            phi.interpolate(x * 2, x.shape[2:], mode="area"),
            phi.interpolate(self.table, (width, 2), mode="bilinear"),
            phi.interpolate(x, scale_factor=12 / height, recompute_scale_factor=True),
            self.resize(x),
            self.up(x, output_size=[2 * height + 2, 2 * width + 1]),
            phi.grid_sample(x, phi.affine_grid(x[:, 0, :2, :3], x.shape)),
            phi.affine_warp(x, x[:, 0, :2, :3], (width, 4)),
            phi.reshape(phi.conv_transpose2d(x, self.up.weight, stride=2), [x.shape[0], -1]),
        ]


def test_fx_traces():
    model = SizesFromShapes()
    torch.testing.assert_close(torch.fx.symbolic_trace(model)(OTHER), model(OTHER))


def test_the_flop_counter_counts_as_it_does_for_stock():
    script = """
import sys, torch
if sys.argv[1] == "first":
    import torch.utils.flop_counter
from torch_phi import functional as phi
from torch.utils.flop_counter import FlopCounterMode

def flops(run):
    with FlopCounterMode(display=False) as counter:
        run()
    return counter.get_total_flops()

x, weight = torch.rand(2, 4, 5, 6, requires_grad=True), torch.rand(4, 3, 3, 2, requires_grad=True)
options = {"stride": 2, "padding": 1, "groups": 2}
for step in (lambda out: out, lambda out: out.sum().backward()):
    ours, stock = (
        flops(lambda: step(module.conv_transpose2d(x, weight, **options)))
        for module in (phi, torch.nn.functional)
    )
    assert ours == stock > 0
quantized = phi.quantize_filter(weight)
print(flops(lambda: phi.conv_transpose2d_int16(x, *quantized, **options)))
"""
    for order in ("first", "last"):
        assert int(run_python("-c", script, order)) == 2 * 2 * 5 * 6 * 4 * 3 * 3 * 2


@pytest.mark.parametrize(
    "damage",
    [
        "packet = torch._ops.OpOverloadPacket\n"
        "packet._op = property(lambda self: None.gone, lambda *_: None)\n"
        "packet.__call__ = lambda self, *given: self.default(*given)",
        "del torch._jit_internal._overload, torch.jit.annotations.BroadcastingList2",
        "sys.modules['torch_phi._calls'] = None",
    ],
)
def test_importing_survives_the_loss_of_a_private_name(damage):
    script = f"""
import sys, torch
{damage}
from torch_phi import functional as phi
x = torch.ones(1, 1, 2, 2)
print(phi.conv_transpose2d(phi.interpolate(x, 3), x).sum().item())
"""
    assert run_python("-c", script) == "36.0\n"


def test_importing_loads_nothing_heavy():
    script = "import sys, torch_phi; print(*sys.modules)"
    heavy = {"torch._dynamo", "torch.distributed.tensor", "onnxscript", "pyopencl", "sympy"}
    assert not heavy & set(run_python("-c", script).split())
