"""The resizer's tables as graphs, for the calls that Resize would get wrong.

Lengths are one-element int64 tensors, and a ratio is input pixels per output pixel, in float64.
"""

from typing import NamedTuple

from onnxscript import ir
from onnxscript import opset20 as op

from torch_phi._options import Alignment, Filter, ResizeOptions
from torch_phi.onnx._graph import (
    DOUBLE,
    INT64,
    Value,
    clamp,
    indices,
    integers,
    keys_cubic,
    number,
    tent,
)


class Taps(NamedTuple):
    """The input pixels of each output pixel, and their weights. Both are [out, taps]."""

    pixels: Value
    weights: Value


def real(value: float | Value) -> Value:
    return number(value, DOUBLE) if isinstance(value, (int, float)) else op.Cast(value, to=DOUBLE)


def _outputs(new: Value, dtype: ir.DataType = DOUBLE) -> Value:
    return op.Unsqueeze(indices(new, dtype), integers(1))


def _run(first: Value, count: Value) -> Value:
    """The pixels from floor(first) on. `count` is rounded down too."""
    return op.Add(op.Floor(first), indices(op.Cast(count, to=INT64), DOUBLE))


def _normalised(weights: Value) -> Value:
    return op.Div(weights, op.ReduceSum(weights, integers(1)))


def interpolating(old: Value, new: Value, ratio: Value, rule: ResizeOptions) -> Taps:
    shift = real(0.5 * (rule.alignment == Alignment.CENTRES))
    position = op.Sub(op.Mul(op.Add(_outputs(new), shift), ratio), shift)
    stretch = op.Max(ratio, real(1)) if rule.antialias else real(1)
    reach = op.Mul(real(2 if rule.filter == Filter.CUBIC else 1), stretch)
    pixels = _run(op.Add(op.Sub(position, reach), real(1)), op.Ceil(op.Add(reach, reach)))
    distance = op.Div(op.Sub(pixels, position), stretch)
    if rule.filter == Filter.CUBIC:
        weights = keys_cubic(distance, -0.5 if rule.antialias else -0.75, DOUBLE)
    else:
        weights = tent(distance, DOUBLE)
    if rule.antialias:
        inside = op.And(op.GreaterOrEqual(pixels, real(0)), op.Less(pixels, real(old)))
        weights = _normalised(op.Mul(weights, real(inside)))
    return Taps(pixels, weights)


def area(old: Value, new: Value) -> Taps:
    """Input i lies under output j if the two intervals overlap."""
    starts = op.Mul(_outputs(new, INT64), old)
    pixels = op.Add(op.Div(starts, new), indices(op.Add(op.Div(old, new), integers(2))))
    return Taps(pixels, _normalised(real(op.Less(op.Mul(pixels, new), op.Add(starts, old)))))


def coverage(old: Value, new: Value, ratio: Value, some_axis_grows: Value) -> Taps:
    """OpenCV's INTER_AREA, in both its forms."""
    begin = op.Mul(_outputs(new), ratio)
    end = op.Min(op.Add(begin, ratio), real(old))
    pixels = _run(begin, op.Add(ratio, real(2)))
    covered = op.Sub(op.Min(op.Add(pixels, real(1)), end), op.Max(pixels, begin))
    covered = op.Mul(covered, real(op.Greater(covered, real(1e-3))))
    whole = op.Div(covered, op.Sub(end, begin))

    second = op.Add(op.Floor(begin), real(1))
    beyond = op.Max(op.Sub(op.Add(_outputs(new), real(1)), op.Div(second, ratio)), real(0))
    beyond = real(op.Cast(beyond, to=ir.DataType.FLOAT))
    position = op.Add(op.Floor(begin), op.Sub(beyond, op.Floor(beyond)))
    return Taps(pixels, op.Where(some_axis_grows, tent(op.Sub(pixels, position), DOUBLE), whole))


def apply(image: Value, axis: int, dims: int, taps: Taps, dtype: ir.DataType) -> Value:
    """Pixels past an end of the axis read the one at that end."""
    last = op.Sub(op.Shape(image, start=axis, end=axis + 1), integers(1))
    pixels = clamp(op.Cast(taps.pixels, to=INT64), integers(0), last)
    weights = op.Reshape(op.Cast(taps.weights, to=dtype), integers(0, 0, *[1] * (dims - axis - 1)))
    terms = op.Mul(op.Gather(image, pixels, axis=axis), weights)
    return op.ReduceSum(terms, integers(axis + 1), keepdims=0)
