"""torch's OpInfo inputs and ONNX's node cases, run from their own packages."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
from support import enabled

from torch_phi import functional as phi

ONNX_MODES = {"linear": "bilinear", "cubic": "bicubic", "nearest": "nearest"}


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize(
    "name", ["grid_sample", "interpolate", *(f"conv_transpose{rank}d" for rank in (1, 2, 3))]
)
@pytest.mark.parametrize("switched", [False, True])
def test_opinfo_inputs(device, name, dtype, switched):
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    def results(module, sample):
        out = getattr(module, name)(sample.input, *sample.args, **sample.kwargs)
        leaves = [
            each for each in (sample.input, *sample.args) if getattr(each, "requires_grad", False)
        ]
        if sample.kwargs.get("mode") == "inter-area":  # torch's has no derivative
            return out
        upstream = torch.linspace(-1, 1, out.numel()).view(out.shape).to(out)
        return out, torch.autograd.grad(out, leaves, upstream)

    infos = [info for info in op_db if info.name == f"nn.functional.{name}"]
    samples = [
        s for info in infos for s in info.reference_inputs(device, dtype, requires_grad=True)
    ]
    assert len(samples) > 5
    for sample in samples:
        has_float32_weights = sample.kwargs.get("mode") == "inter-area"
        tolerance = 5e-3 if dtype == torch.float32 else 1e-6 if has_float32_weights else 1e-7
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            stock = results(F, sample)
            with enabled() if switched else contextlib.nullcontext():
                ours = results(F if switched else phi, sample)
        torch.testing.assert_close(
            ours, stock, rtol=tolerance, atol=tolerance, msg=lambda text, s=sample: f"{s}: {text}"
        )


def affine_grid(theta, size, align_corners=0):
    return phi.affine_grid(theta, size.tolist(), bool(align_corners))


def grid_sample(x, grid, mode="linear", padding_mode="zeros", align_corners=0):
    return phi.grid_sample(x, grid, ONNX_MODES[mode], padding_mode, bool(align_corners))


def conv_transpose(x, weight, bias=None, **given):
    if "output_shape" in given:
        return None
    rank = x.dim() - 2
    pads = given.get("pads", [0] * 2 * rank)
    sides = [side for a in range(rank) for side in pads[a::rank]]
    padding = "same" if given.get("auto_pad") == "SAME_UPPER" else sides
    geometry = [given.get("strides", 1), padding, given.get("output_padding", 0)]
    return getattr(phi, f"conv_transpose{rank}d")(
        x, weight, bias, *geometry, given.get("group", 1), given.get("dilations", 1)
    )


def resize(x, target, mode="nearest", coordinate_transformation_mode="half_pixel", **rest):
    """Only the conventions that both define alike."""
    has_scales, convention = target.is_floating_point(), coordinate_transformation_mode
    if rest.pop("axes", None) == [3, 2]:
        target = target.flip(0)
    size = {"scale_factor" if has_scales else "size": target[-2:].tolist()}
    if (mode, convention, rest) == ("nearest", "half_pixel", {"nearest_mode": "round_prefer_ceil"}):
        return phi.interpolate(x, **size, mode="nearest-exact")
    aligned = convention == "align_corners" and not has_scales
    if rest or not (aligned or convention == "half_pixel"):
        return None
    if mode == "nearest":  # ONNX rounds ties down, and whole scales have none
        is_whole = has_scales and torch.equal(target, target.round())
        return phi.interpolate(x, **size, mode="nearest-exact") if is_whole else None
    return phi.interpolate(x, **size, mode=ONNX_MODES[mode], align_corners=aligned)


def reshape(x, shape, allowzero=0):
    return None if allowzero else phi.reshape(x, shape.tolist())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_onnx_node_cases():
    onnx = pytest.importorskip("onnx")
    from onnx.backend.test.case.node import collect_testcases

    calls = {
        "AffineGrid": affine_grid,
        "GridSample": grid_sample,
        "ConvTranspose": conv_transpose,
        "Resize": resize,
        "Reshape": reshape,
    }
    single = [case for case in collect_testcases(None) if len(case.model.graph.node) == 1]
    cases = [case for case in single if case.model.graph.node[0].op_type in calls]
    ran = []
    for case in cases:
        node = case.model.graph.node[0]
        values = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        options = {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}
        (inputs, (expected,)), *_ = case.data_sets
        if node.op_type == "Resize" and len(inputs) > 2:  # a region of interest
            continue
        out = calls[node.op_type](*map(torch.tensor, inputs), **options)
        if out is not None:
            torch.testing.assert_close(
                out, torch.tensor(expected), rtol=1e-3, atol=1e-4, msg=case.name
            )
            ran.append(node.op_type)
    assert all(ran.count(op) >= 4 for op in calls)
