"""Export to ONNX, with standard operators only. It needs ``onnx`` and ``onnxscript``."""

import operator
import os
from typing import Any

import torch

__all__ = ["export"]

OPSET = 20  # the first with GridSample for volumes


def export(
    model: torch.nn.Module | torch.export.ExportedProgram,
    args: tuple[Any, ...] = (),
    f: str | os.PathLike[str] | None = None,
    *,
    dynamic_shapes: Any = None,
    opset_version: int | None = OPSET,
    **options: Any,
) -> Any:
    """``torch.onnx.export``, for models that use torch_phi's operators.

    Args:
        args: an example of the model's inputs.
        f: the file to write, if any.
        dynamic_shapes: the axes that stay open, as ``torch.export.export`` takes them.
        opset_version: 20 or later.
        options: any other keyword of ``torch.onnx.export``.

    Returns:
        A ``torch.onnx.ONNXProgram``.

    >>> layer = torch_phi.nn.Upsample(scale_factor=2).eval()
    >>> program = export(layer, (torch.rand(1, 3, 4, 4),), verbose=False)
    >>> program(torch.rand(1, 3, 4, 4))[0].shape
    torch.Size([1, 3, 8, 8])
    """
    # These import onnxscript, which is slow.
    from torch_phi.onnx import _conv, _fused_sampling, _resize, _sampling

    if not options.setdefault("dynamo", True):
        raise ValueError("torch_phi.onnx.export needs dynamo=True, the torch.export-based exporter")
    opset_version = opset_version or OPSET
    if opset_version < OPSET:
        raise ValueError(
            f"torch_phi.onnx.export needs an opset_version of at least {OPSET}, "
            f"but got {opset_version}"
        )
    phi = torch.ops.phi
    # A table of the exporter's own: torch's global one would change torch.compile too.
    options["custom_translation_table"] = {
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
        **(options.get("custom_translation_table") or {}),
    }
    return torch.onnx.export(
        model, args, f, dynamic_shapes=dynamic_shapes, opset_version=opset_version, **options
    )
