"""Export to ONNX, with standard operators only. It needs ``onnx`` and ``onnxscript``."""

import operator
from typing import Any

import torch

__all__ = ["export"]

OPSET = 20  # the first with GridSample for volumes


def export(*args: Any, **kwargs: Any) -> Any:
    """``torch.onnx.export``, with its arguments, for models that use torch_phi's operators."""
    # These import onnxscript, which is slow.
    from torch_phi.onnx import _conv, _fused_sampling, _resize, _sampling

    if not kwargs.setdefault("dynamo", True):
        raise ValueError("torch_phi.onnx.export needs dynamo=True, the torch.export-based exporter")
    kwargs["opset_version"] = kwargs.get("opset_version") or OPSET
    if kwargs["opset_version"] < OPSET:
        raise ValueError(
            f"torch_phi.onnx.export needs an opset_version of at least {OPSET}, "
            f"but got {kwargs['opset_version']}"
        )
    phi = torch.ops.phi
    # A table of the exporter's own: torch's global one would change torch.compile too.
    kwargs["custom_translation_table"] = {
        phi._affine_grid.default: _sampling.affine_grid,
        phi._sample.default: _sampling.sample,
        phi._spline_filter.default: _sampling.spline_filter,
        phi._resize.default: _resize.resize,
        phi._resize_argmax.default: _fused_sampling.resize_argmax,
        phi._attention.default: _fused_sampling.attention,
        phi._roi_align.default: _fused_sampling.roi_align,
        phi._deform_conv.default: _fused_sampling.deform_conv,
        operator.mul: _resize.multiply,
        phi._conv_transpose.default: _conv.conv_transpose,
        phi._conv_transpose_measured.default: _conv.conv_transpose_measured,
        **(kwargs.get("custom_translation_table") or {}),
    }
    return torch.onnx.export(*args, **kwargs)
