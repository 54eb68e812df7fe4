"""The samplers as GridSample."""

import math
from collections.abc import Sequence

from onnxscript import ir
from onnxscript import opset20 as op

from torch_phi._options import Padding, SamplerOptions, Source
from torch_phi.onnx._graph import DOUBLE, FLOAT, Value, indices, integers, narrowed, number, refuse

MODES = {1: "nearest", 2: "linear", 4: "cubic"}
PADDING_MODES = ("zeros", "border", "reflection")


def _place(lengths: Value, rank: int, dtype: ir.DataType) -> Value:
    """[*lengths, rank]: each pixel's own indices, x first."""
    shape, columns = integers(lengths, 1), []
    for axis in reversed(range(rank)):
        along = indices(op.Gather(lengths, integers(axis)), dtype)
        columns.append(op.Expand(op.Reshape(along, integers(-1, *[1] * (rank - axis))), shape))
    return op.Concat(*columns, axis=-1)


def _x_first(lengths: Value, rank: int, dtype: ir.DataType) -> Value:
    return op.Cast(op.Gather(lengths, integers(*reversed(range(rank)))), to=dtype)


def _normalise(pixels: Value, lengths: Value, aligned: int, dtype: ir.DataType) -> Value:
    one = number(1, dtype)
    last = op.Sub(lengths, one)
    return op.Div(op.Sub(op.Add(pixels, pixels), last), op.Max(last, one) if aligned else lengths)


def _affine_points(theta: Value, size: Sequence[Value], aligned: int, dtype: ir.DataType) -> Value:
    """Written out, because AffineGrid has no 1-D form, and its own rule for axes of length 1."""
    rank, lengths = len(size), integers(*size)
    base = _normalise(_place(lengths, rank, dtype), _x_first(lengths, rank, dtype), aligned, dtype)
    rows = op.Pad(
        op.Reshape(base, integers(1, -1, rank)), integers(0, 0, 0, 0, 0, 1), number(1, dtype)
    )
    points = op.MatMul(rows, op.Transpose(op.Cast(theta, to=dtype), perm=[0, 2, 1]))
    return op.Reshape(points, integers(0, lengths, rank))


def affine_grid(theta: Value, size: Sequence[int], align_corners: bool, backend: int) -> Value:
    dtype = DOUBLE if theta.dtype == DOUBLE else FLOAT
    return op.Cast(_affine_points(theta, size, align_corners, dtype), to=theta.dtype)


def _check(rule: SamplerOptions, rank: int, fill: float) -> None:
    if rule.padding == Padding.CIRCULAR:
        refuse("padding_mode='circular'")
    if rule.taps == 4 and rank == 3:
        refuse("mode='bicubic' on a volume")
    if not math.isfinite(fill):
        refuse(f"fill={fill}")
    if rule.order_x or rule.order_y or rule.order_z:
        refuse("the derivatives of sampling")


def _grid(
    input: Value, coords: Value, size: Sequence[int], rule: SamplerOptions, dtype: ir.DataType
) -> Value:
    rank = len(input.shape) - 2
    if rule.source == Source.AFFINE:
        return _affine_points(coords, size, rule.align_corners, dtype)
    grid = op.Cast(coords, to=dtype)
    if rule.source == Source.FLOW:
        grid = op.Transpose(grid, perm=[0, *range(2, rank + 2), 1])
        grid = op.Add(grid, _place(op.Shape(coords, start=2), rank, dtype))
    if rule.source == Source.GRID:
        return grid
    lengths = _x_first(op.Shape(input, start=2), rank, dtype)
    return _normalise(grid, lengths, rule.align_corners, dtype)


def sample(
    input: Value, coords: Value, size: Sequence[int] | None, options: Sequence[int], fill: float
) -> Value:
    rule, rank = SamplerOptions(*options), len(input.shape) - 2
    _check(rule, rank, fill)
    is_wide = input.dtype == DOUBLE or (input.dtype.is_integer() and input.dtype.itemsize > 2)
    dtype = DOUBLE if is_wide else FLOAT
    image, grid = op.Cast(input, to=dtype), _grid(input, coords, size or [], rule, dtype)
    points_shape = op.Shape(grid, start=1, end=-1)

    # GridSample takes an image or a volume, with equal batches, and points on as many axes.
    points = op.Reshape(grid, integers(0, *[1] * max(rank - 1, 1), -1, rank))
    if rank == 1:
        image, points = op.Unsqueeze(image, integers(2)), op.Pad(points, integers(*[0] * 7, 1))
    ones = [1] * (max(rank, 2) + 1)
    if input.shape[0] == 1 and coords.shape[0] != 1:
        image = op.Expand(image, integers(op.Shape(coords, end=1), *ones))
    elif coords.shape[0] == 1 and input.shape[0] != 1:
        points = op.Expand(points, integers(op.Shape(input, end=1), *ones))

    # The weights sum to one, so constant padding is zeros padding about the fill.
    offset = number(fill, dtype)
    out = op.GridSample(
        op.Sub(image, offset) if fill else image,
        points,
        mode=MODES[rule.taps],
        padding_mode=PADDING_MODES[rule.padding],
        align_corners=rule.align_corners,
    )
    out = op.Reshape(op.Add(out, offset) if fill else out, integers(0, 0, points_shape))
    return narrowed(out, input.dtype)
