"""The samplers as GridSample."""

import math
from collections.abc import Sequence

from onnxscript import ir
from onnxscript import opset20 as op

from torch_phi._options import Padding, SamplerOptions, SamplingFilter, Source
from torch_phi.onnx._graph import (
    DOUBLE,
    FLOAT,
    Value,
    clamp,
    indices,
    integers,
    keys_cubic,
    narrowed,
    number,
    refuse,
    tent,
)

MODES = {each.value: each.name.lower() for each in SamplingFilter}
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


def _radius(lengths: Value, aligned: int, dtype: ir.DataType) -> Value:
    """Pixels per normalised unit. With `aligned`, that is also where the centre lies."""
    return op.Mul(op.Sub(lengths, number(aligned, dtype)), number(0.5, dtype))


def _transformed(base: Value, matrices: Value, rank: int, dtype: ir.DataType) -> Value:
    """[N, *size, rank], from points [*size, rank] and affine matrices [N, rank, rank + 1]."""
    rows = op.Pad(
        op.Reshape(base, integers(1, -1, rank)), integers(0, 0, 0, 0, 0, 1), number(1, dtype)
    )
    points = op.MatMul(rows, op.Transpose(matrices, perm=[0, 2, 1]))
    return op.Reshape(points, integers(0, op.Shape(base)))


def _affine_points(theta: Value, size: Sequence[Value], aligned: int, dtype: ir.DataType) -> Value:
    """Written out, because AffineGrid has no 1-D form, and its own rule for axes of length 1."""
    rank, lengths = len(size), integers(*size)
    base = _normalise(_place(lengths, rank, dtype), _x_first(lengths, rank, dtype), aligned, dtype)
    return _transformed(base, op.Cast(theta, to=dtype), rank, dtype)


def _mapped_positions(
    matrix: Value, size: Sequence[Value], lengths: Value, rule: SamplerOptions, dtype: ir.DataType
) -> Value:
    """In pixels about the centres, as the kernels work, so that ties and edges fall alike."""
    rank, out_lengths = len(size), _x_first(integers(*size), len(size), dtype)
    base, rows = _place(integers(*size), rank, dtype), op.Cast(matrix, to=dtype)
    divides, one = rule.source == Source.PROJECTIVE, number(1, dtype)
    if not rule.matrix_in_pixels:
        base = op.Sub(base, _radius(out_lengths, 1, dtype))
        out_radius = op.Max(_radius(out_lengths, rule.align_corners, dtype), number(0.5, dtype))
        units = op.Pad(_radius(lengths, rule.align_corners, dtype), integers(0, int(divides)), one)
        zoom = op.Div(op.Unsqueeze(units, integers(1)), op.Pad(out_radius, integers(0, 1), one))
        rows = op.Mul(rows, zoom)
    moves = _transformed(
        base, op.Slice(rows, integers(0), integers(rank), integers(1)), rank, dtype
    )
    if divides:
        divisors = _transformed(
            base, op.Gather(rows, integers(*[rank] * rank), axis=1), rank, dtype
        )
        moves = op.Div(moves, divisors)
    return moves if rule.matrix_in_pixels else op.Add(moves, _radius(lengths, 1, dtype))


def affine_grid(theta: Value, size: Sequence[int], align_corners: bool, backend: int) -> Value:
    dtype = DOUBLE if theta.dtype == DOUBLE else FLOAT
    return op.Cast(_affine_points(theta, size, align_corners, dtype), to=theta.dtype)


def spline_filter(image: Value, padding: int, align_corners: bool, transposed: bool) -> Value:
    refuse("mode='bspline'")


def _check(rule: SamplerOptions, rank: int, fills: Sequence[float]) -> None:
    if rule.filter == SamplingFilter.SPLINE:
        refuse("mode='bspline-coefficients'")
    if rule.filter == SamplingFilter.LABEL:
        refuse("mode='label'")
    if rule.antialias:
        refuse("a warp with antialias=True")
    if rule.padding == Padding.CIRCULAR:
        refuse("padding_mode='circular'")
    if rule.filter == SamplingFilter.CUBIC and rank == 3:
        refuse("mode='bicubic' on a volume")
    for fill in fills:
        if not math.isfinite(fill):
            refuse(f"fill={fill}")
    if rule.order_x or rule.order_y or rule.order_z:
        refuse("the derivatives of sampling")


def _positions(
    coords: Value,
    size: Sequence[int],
    lengths: Value,
    rank: int,
    rule: SamplerOptions,
    dtype: ir.DataType,
) -> Value:
    """[N, *out, rank], in pixels."""
    if rule.source in (Source.AFFINE, Source.PROJECTIVE):
        return _mapped_positions(coords, size, lengths, rule, dtype)
    given = op.Cast(coords, to=dtype)
    if rule.source == Source.FLOW:
        flow = op.Transpose(given, perm=[0, *range(2, rank + 2), 1])
        return op.Add(flow, _place(op.Shape(coords, start=2), rank, dtype))
    if rule.source == Source.PIXELS:
        return given
    scaled = op.Mul(op.Add(given, number(1, dtype)), _radius(lengths, rule.align_corners, dtype))
    return op.Sub(scaled, number(0.5 * (not rule.align_corners), dtype))


def _nearest_pixels(
    positions: Value, lengths: Value, rule: SamplerOptions, dtype: ir.DataType
) -> Value:
    """Rounded here, since a tie would not survive the way through normalised coordinates."""
    if rule.padding == Padding.REFLECTION:
        edge = number(-0.5 * (not rule.align_corners), dtype)
        period = op.Mul(_radius(lengths, rule.align_corners, dtype), number(4, dtype))
        forward = op.Mod(op.Abs(op.Sub(positions, edge)), op.Max(period, number(1, dtype)), fmod=1)
        mirrored = op.Add(op.Min(forward, op.Sub(period, forward)), edge)
        positions = clamp(mirrored, number(0, dtype), op.Sub(lengths, number(1, dtype)))
    return op.Round(positions)


def _fill_weight(
    positions: Value, lengths: Value, rank: int, filter: int, dtype: ir.DataType
) -> Value:
    """[N, 1, *out]: the weight of the taps outside the image: exactly 0 if there are none."""
    one = number(1, dtype)
    bounded = clamp(positions, number(-4, dtype), op.Add(lengths, number(4, dtype)))
    shares = number(0, dtype)
    is_cubic = filter == SamplingFilter.CUBIC
    for step in [-1, 0, 1, 2] if is_cubic else [0, 1]:
        pixel = op.Add(op.Floor(bounded), number(step, dtype))
        distance = op.Sub(pixel, bounded)
        weight = keys_cubic(distance, -0.75, dtype) if is_cubic else tent(distance, dtype)
        outside = op.Or(op.Less(pixel, number(0, dtype)), op.GreaterOrEqual(pixel, lengths))
        shares = op.Add(shares, op.Mul(weight, op.Cast(outside, to=dtype)))
    total = number(0, dtype)
    for axis in range(rank):
        share = op.Gather(shares, number(axis, ir.DataType.INT64), axis=-1)
        total = op.Add(total, op.Mul(share, op.Sub(one, total)))
    return op.Unsqueeze(total, integers(1))


def sample(
    input: Value,
    coords: Value,
    size: Sequence[int] | None,
    options: Sequence[int],
    fill: float,
    fills: Sequence[float] | None = None,
) -> Value:
    rule, rank = SamplerOptions(*options), len(input.shape) - 2
    fills = fills or [fill]
    _check(rule, rank, fills)
    is_wide = input.dtype == DOUBLE or (input.dtype.is_integer() and input.dtype.itemsize > 2)
    dtype = DOUBLE if is_wide else FLOAT
    image, lengths = op.Cast(input, to=dtype), _x_first(op.Shape(input, start=2), rank, dtype)
    positions = _positions(coords, size or [], lengths, rank, rule, dtype)
    if rule.filter == SamplingFilter.NEAREST:
        positions = _nearest_pixels(positions, lengths, rule, dtype)
    if rule.source == Source.GRID and rule.filter != SamplingFilter.NEAREST:
        grid = op.Cast(coords, to=dtype)
    else:
        grid = _normalise(positions, lengths, rule.align_corners, dtype)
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

    out = op.GridSample(
        image,
        points,
        mode=MODES[rule.filter],
        padding_mode=PADDING_MODES[rule.padding],
        align_corners=rule.align_corners,
    )
    out = op.Reshape(out, integers(0, 0, points_shape))
    if any(fills):
        weight = _fill_weight(positions, lengths, rank, rule.filter, dtype)
        point_axes = op.Expand(integers(1), op.Shape(points_shape))
        colour = op.Reshape(number(list(fills), dtype), integers(-1, point_axes))
        out = op.Add(out, op.Mul(weight, colour))
    return narrowed(out, input.dtype)
