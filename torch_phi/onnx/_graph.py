"""Small pieces of ONNX graph that the translations share."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from onnxscript import ir
from onnxscript import opset20 as op

Value = Any
FLOAT, DOUBLE, INT64 = ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.INT64


def refuse(what: str) -> NoReturn:
    raise NotImplementedError(f"torch_phi.onnx.export: ONNX cannot express {what}")


def integers(*parts: int | Value) -> Value:
    """A 1-D int64 tensor, from numbers and from values that are known only at run time."""
    if all(isinstance(part, int) for part in parts):
        return op.Constant(value_ints=list(parts))
    pieces = [integers(p) if isinstance(p, int) else op.Reshape(p, integers(-1)) for p in parts]
    return op.Concat(*pieces, axis=0)


def number(value: float | Sequence[float], dtype: ir.DataType = FLOAT) -> Value:
    return op.Constant(value=ir.tensor(value, dtype=dtype))


def indices(length: Value, dtype: ir.DataType = INT64) -> Value:
    """0, 1, ... up to a length given as a one-element tensor."""
    steps = op.Range(number(0, INT64), op.Squeeze(length), number(1, INT64))
    return op.Cast(steps, to=dtype)


def narrowed(value: Value, dtype: ir.DataType) -> Value:
    """A float32 or float64 result in the image's type. Small integers are rounded and saturate."""
    if dtype.is_integer() and dtype.itemsize <= 2:
        limits = torch.iinfo(getattr(torch, dtype.name.lower()))
        value = op.Clip(op.Round(value), number(limits.min), number(limits.max))
    return op.Cast(value, to=dtype)
