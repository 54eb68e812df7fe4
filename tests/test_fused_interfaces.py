"""The fused samplers beside torchvision and transformers, and as their replacements."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from models import Call
from support import (
    enabled,
    gradients,
    operators_run,
    pickled,
    random,
    run_python,
    with_scripted,
)
from test_derivatives import check_two_orders
from test_fused_sampling import attention_inputs, deform, deform_inputs, some_boxes, with_shapes
from torch.func import vmap

import torch_phi
from torch_phi import functional as phi

ops = pytest.importorskip("torchvision.ops")
SHAPES, GEOMETRY = [(6, 7), (3, 4), (1, 2)], ((2, 1), (1, 2), (1, 2))
X, BOXES = random((2, 4, 9, 11)), some_boxes(12, 2, 18, 22).float()
LAYER = deform_inputs(X.shape, 6, (3, 2), GEOMETRY, 2, 4)
ATTENTION = attention_inputs(SHAPES)


def assert_same(ours, theirs, inputs):
    upstream = torch.rand_like(theirs(*inputs))
    results = [[call(*inputs), *gradients(call, inputs, upstream)] for call in (ours, theirs)]
    torch.testing.assert_close(*results)


def doubles(tensors):
    return [x.double().requires_grad_() for x in tensors]


def their_deform(x, offset, weight, bias=None, mask=None):
    return ops.deform_conv2d(x, offset, weight, bias, *GEOMETRY, mask)


def their_attention():
    from transformers.models.deformable_detr import modeling_deformable_detr as detr

    return detr.MultiScaleDeformableAttention()


def as_function(module):
    starts = torch.tensor([0, 42, 54])
    return lambda value, *points: module(value, torch.tensor(SHAPES), SHAPES, starts, *points, 64)


def test_attention_is_transformers():
    ours = with_shapes(phi.deformable_attention, SHAPES)
    assert_same(ours, as_function(their_attention()), doubles(ATTENTION))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "rule", [(0.5, -1, False), (0.5, 2, True), (1.0, 0, True), (0.3, 3, False)]
)
def test_roi_align_is_torchvisions_on_its_edges_too(rule, dtype):
    whole = torch.cat(
        [BOXES[:, :1], BOXES[:, 1:].view(-1, 2, 2).sort(1).values.flatten(1).round()], 1
    )
    for boxes in (whole.to(dtype), [whole[:5, 1:].to(dtype), whole[5:, 1:].to(dtype)]):
        ours, theirs = (
            lambda x, m=m, b=boxes: m.roi_align(x, b, (2, 4), *rule) for m in (phi, ops)
        )
        assert_same(ours, theirs, [X.to(dtype)])


@pytest.mark.parametrize("operands", [3, 5])
@pytest.mark.parametrize("whole_offsets", [False, True])
def test_deform_conv_is_torchvisions(operands, whole_offsets):
    inputs = doubles(
        [LAYER[0], LAYER[1].round() if whole_offsets else LAYER[1], *LAYER[2:operands]]
    )
    assert_same(partial(deform, GEOMETRY), their_deform, inputs)


def test_every_argument_has_derivatives_in_both_modes_and_maps():
    calls = [
        (with_shapes(phi.deformable_attention, torch.tensor(SHAPES)), doubles(ATTENTION)),
        (partial(deform, GEOMETRY), doubles(LAYER)),
    ]
    for call, inputs in calls:
        check_two_orders(call, *inputs)
    calls.append((partial(phi.roi_align, output_size=2), [X, BOXES]))
    calls.append((partial(phi.resize_argmax, size=[5, 13]), [X]))
    for call, inputs in calls:
        for i, x in enumerate(inputs):

            def alone(x, call=call, inputs=inputs, i=i):
                return call(*inputs[:i], x, *inputs[i + 1 :])

            maps = torch.stack([x, x / 2], -1)
            torch.testing.assert_close(vmap(alone, -1)(maps), torch.stack([alone(x), alone(x / 2)]))


def test_boxes_get_no_gradient():
    assert not phi.roi_align(X, BOXES.clone().requires_grad_(), 2).requires_grad


BAD_CALLS = {
    "add up to 54 pixels, but value has 56": lambda: phi.deformable_attention(
        ATTENTION[0], torch.tensor([(6, 7), (2, 4), (2, 2)]), *ATTENTION[1:]
    ),
    "must be at least 1": lambda: phi.deformable_attention(
        ATTENTION[0], [(-6, -7), *SHAPES[1:]], *ATTENTION[1:]
    ),
    "each of the 3 levels": lambda: phi.deformable_attention(
        ATTENTION[0], [(7, 8)], *ATTENTION[1:]
    ),
    "attention_weights must have shape": lambda: phi.deformable_attention(
        ATTENTION[0], SHAPES, ATTENTION[1], ATTENTION[1]
    ),
    "box 0 is of image 2, but input has 2": lambda: phi.roi_align(X, torch.full((1, 5), 2.0), 2),
    "box 0 is of image -?nan": lambda: phi.roi_align(X, torch.full((1, 5), torch.nan), 2),
    r"boxes must have shape \[K, 5\]": lambda: phi.roi_align(X, BOXES[:, 1:], 2),
    r"boxes must have shape \[K, 4\]": lambda: phi.roi_align(X, [BOXES], 2),
    "sampling_ratio may be at most": lambda: phi.roi_align(X, BOXES, 2, 1.0, 10**9),
    r"offset must have shape \[2, 12 \* groups, 5, 13\]": lambda: deform(
        GEOMETRY, X, LAYER[1][:, 1:], LAYER[2]
    ),
    "mask must have shape": lambda: deform(GEOMETRY, *LAYER[:4], LAYER[1]),
    "mode must be 'linear'": lambda: phi.resize_argmax(X, [4, 4], "bicubic"),
    "at least one channel": lambda: phi.resize_argmax(X[:, :0], [4, 4]),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input_is_named(message):
    with pytest.raises((RuntimeError, ValueError, IndexError, AssertionError), match=message):
        BAD_CALLS[message]()


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.offsets = torch.nn.Conv2d(4, 18, 3, padding=1)
        self.conv, self.pool = ops.DeformConv2d(4, 6, 3, padding=1), ops.RoIAlign((2, 3), 0.5, 2)
        self.register_buffer("boxes", BOXES)

    def forward(self, x):
        return self.pool(self.conv(x, self.offsets(x)), self.boxes)


def torchvisions_kernels_run(run):
    """Under the switch torchvision's names are still called, so ours must follow each."""
    names = operators_run(run)
    theirs = sum(name.startswith("torchvision::") for name in names)
    return theirs > 0 and not {"phi::_roi_align", "phi::_deform_conv"} <= set(names)


def test_enable_and_override_serve_torchvision_both_ways():
    model = Head()
    assert_same(torch_phi.override()(model), model, [X])
    out = torch_phi.override()(model)(X)
    backward = operators_run(out.sum().backward)
    assert {"phi::_roi_align_backward", "phi::_deform_conv_backward"} <= set(backward)
    assert torchvisions_kernels_run(partial(model, X))
    torch_phi.usage(reset=True)
    with enabled():
        assert not torchvisions_kernels_run(partial(model, X))
        assert "phi" not in str(torch.export.export(model, (X,)).graph)
        with pytest.raises(RuntimeError, match="offset"):
            their_deform(X, LAYER[1][..., 1:], LAYER[2])
    calls = torch_phi.usage()
    assert [calls["roi_align"].served, calls["deform_conv2d"].served] == [1, 1]


def test_torchvision_may_be_imported_after_enable():
    script = """
import sys, torch, torch_phi
torch_phi.enable()
torch_phi.fuse(torch.export.export(torch_phi.convert(torch.nn.Upsample(4)), (torch.ones(1, 1, 2),)))
assert "transformers" not in sys.modules and "torchvision" not in sys.modules
import torchvision
torchvision.ops.roi_align(torch.ones(1, 1, 4, 4), torch.zeros(1, 5), 2)
print(torch_phi.usage()["roi_align"].served)
"""
    assert run_python("-W", "error::UserWarning", "-c", script) == "1\n"


def test_convert_takes_torchvisions_layers():
    model = Head()
    converted = torch_phi.convert(copy.deepcopy(model))
    assert converted.state_dict().keys() == model.state_dict().keys()
    exported = torch.export.export(converted, (X,)).module()
    for each in [*with_scripted(converted), pickled(converted), exported]:
        assert_same(each, model, [X])
        assert not any("torchvision" in name for name in operators_run(partial(each, X)))
    own = torch_phi.nn.DeformConv2d(4, 6, 3, padding=1)
    own.load_state_dict(model.conv.state_dict())
    assert_same(own, model.conv, [X, model.offsets(X)])


def test_a_converted_layer_runs_its_old_class_on_other_devices(monkeypatch):
    model = torch_phi.convert(Head())
    monkeypatch.setattr("torch_phi._fused_modules.is_served", lambda tensor: False)
    assert torchvisions_kernels_run(partial(model, X))


@pytest.mark.parametrize("layer", [(np.int64(3), 0.5, 2), (1, 0.5, 1100)])
def test_a_converted_roi_align_takes_what_torchvisions_did(layer):
    model = ops.RoIAlign(*layer)
    torch.testing.assert_close(
        torch_phi.convert(copy.copy(model))(X, BOXES[:1]), model(X, BOXES[:1])
    )


def test_convert_takes_transformers_attention():
    theirs, ours = their_attention(), pickled(torch_phi.convert(their_attention()))
    assert "phi::_attention" in operators_run(partial(as_function(ours), *ATTENTION))
    for each in with_scripted(ours):
        assert_same(as_function(each), as_function(theirs), doubles(ATTENTION))
    traced = torch.fx.symbolic_trace(lambda v, s, w: ours.forward(v, None, SHAPES, None, s, w, 64))
    assert_same(traced, as_function(theirs), doubles(ATTENTION))
    lowered = [ATTENTION[0].bfloat16(), ATTENTION[1], ATTENTION[2].bfloat16()]
    with torch.autocast("cpu"):
        torch.testing.assert_close(as_function(ours)(*lowered), as_function(theirs)(*lowered))


def to_labels(x):
    return [
        F.interpolate(x, scale_factor=4, mode="bilinear").argmax(1),
        torch.argmax(F.interpolate(x, (17, 21), mode="bilinear", align_corners=True), -3, True),
        F.interpolate(x[:, :, 0], 44, mode="linear").argmax(dim=1, keepdim=True),
    ]


def not_to_labels(x):
    shared = F.interpolate(x, scale_factor=2, mode="bilinear")
    return [shared, shared.argmax(1), F.interpolate(x, (5, 6), mode="bilinear").argmax(2)]


@pytest.mark.parametrize(
    ("model", "counts"),
    [
        (Head(), {"phi::_roi_align": 1, "phi::_deform_conv": 1}),
        (Call(to_labels), {"phi::_resize_argmax": 3, "phi::_resize": 0}),
        (Call(not_to_labels), {"phi::_resize_argmax": 0, "phi::_resize": 2}),
    ],
)
def test_the_graph_passes(model, counts):
    program = torch_phi.fuse(torch.export.export(model, (X,)))
    torch.compiler.reset()
    for fused in (program.module(), torch.compile(model, backend="torch_phi", fullgraph=True)):
        with torch.no_grad():
            torch.testing.assert_close(fused(X), model(X))
            names = operators_run(partial(fused, X))
        assert {name: names.count(name) for name in counts} == counts


@pytest.mark.parametrize("name", ["Deformable DETR", "RT-DETR", "Faster R-CNN, MobileNet"])
def test_detectors_keep_their_outputs(name):
    from benchmarks.case import OURS, STOCK
    from benchmarks.detectors import detect

    runs = detect(name, 160).contenders
    assert {"phi::_attention", "phi::_roi_align"} & set(operators_run(runs[OURS]))
    torch.testing.assert_close(runs[OURS](), runs[STOCK](), rtol=1e-3, atol=1e-3)
