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


def clamp(value: Value, low: Value, high: Value) -> Value:
    """Unlike Clip, this takes limits of any shape."""
    return op.Min(op.Max(value, low), high)


def keys_cubic(distance: Value, a: float, dtype: ir.DataType) -> Value:
    """In factors, so that it is exactly 0 at the other pixels."""
    x, one, two = op.Abs(distance), number(1, dtype), number(2, dtype)
    quadratic = op.Sub(op.Mul(op.Sub(op.Mul(number(a + 2, dtype), x), one), x), one)
    gap = op.Min(op.Sub(x, two), number(0, dtype))
    rest = op.Where(op.Less(x, one), quadratic, op.Mul(number(a, dtype), op.Mul(gap, gap)))
    return op.Mul(op.Sub(x, one), rest)


def tent(distance: Value, dtype: ir.DataType) -> Value:
    return op.Max(op.Sub(number(1, dtype), op.Abs(distance)), number(0, dtype))


def narrowed(value: Value, dtype: ir.DataType) -> Value:
    """A float32 or float64 result in the image's type. Small integers are rounded and saturate."""
    if dtype.is_integer() and dtype.itemsize <= 2:
        limits = torch.iinfo(getattr(torch, dtype.name.lower()))
        value = op.Clip(op.Round(value), number(limits.min), number(limits.max))
    return op.Cast(value, to=dtype)
