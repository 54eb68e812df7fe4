"""torch's OpInfo inputs and ONNX's node cases, run from their own packages."""

import pytest
import torch
import torch.nn.functional as F

from torch_phi import functional as phi

pytest.importorskip("expecttest")
ONNX_MODES = {"linear": "bilinear", "cubic": "bicubic", "nearest": "nearest"}


@pytest.mark.parametrize("name", ["grid_sample", "interpolate", "conv_transpose2d"])
def test_opinfo_inputs(device, name):
    from torch.testing._internal.common_methods_invocations import op_db

    infos = [info for info in op_db if info.name == f"nn.functional.{name}"]
    samples = [s for info in infos for s in info.reference_inputs(device, torch.float64)]
    assert len(samples) > 5
    for sample in samples:
        ours, stock = (
            getattr(m, name)(sample.input, *sample.args, **sample.kwargs) for m in (phi, F)
        )
        torch.testing.assert_close(ours, stock, msg=lambda text, sample=sample: f"{sample}: {text}")


def affine_grid(theta, size, align_corners=0):
    return phi.affine_grid(theta, size.tolist(), bool(align_corners))


def grid_sample(x, grid, mode="linear", padding_mode="zeros", align_corners=0):
    return phi.grid_sample(x, grid, ONNX_MODES[mode], padding_mode, bool(align_corners))


def conv_transpose(x, weight, bias=None, **given):
    if x.dim() != 4 or {"output_shape", "auto_pad"} & set(given):
        return None
    top, left, bottom, right = given.get("pads", [0] * 4)
    geometry = [given.get("strides", 1), (top, bottom, left, right), given.get("output_padding", 0)]
    return phi.conv_transpose2d(
        x, weight, bias, *geometry, given.get("group", 1), given.get("dilations", 1)
    )


def resize(x, target, mode="nearest", coordinate_transformation_mode="half_pixel", **rest):
    """Half-pixel linear and cubic, and aligned corners with a size, are what both define alike."""
    aligned = coordinate_transformation_mode == "align_corners" and not target.is_floating_point()
    if rest or mode == "nearest" or not (aligned or coordinate_transformation_mode == "half_pixel"):
        return None
    size = {"scale_factor" if target.is_floating_point() else "size": target[2:].tolist()}
    return phi.interpolate(x, **size, mode=ONNX_MODES[mode], align_corners=aligned)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_onnx_node_cases():
    onnx = pytest.importorskip("onnx")
    from onnx.backend.test.case.node import collect_testcases

    calls = {
        "AffineGrid": affine_grid,
        "GridSample": grid_sample,
        "ConvTranspose": conv_transpose,
        "Resize": resize,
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
