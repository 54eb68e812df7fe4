"""The fused samplers, as ONNX's RoiAlign and DeformConv, or as their separate steps."""

from collections.abc import Sequence

from onnxscript import opset20 as op

from torch_phi.onnx._graph import DOUBLE, FLOAT, INT64, Value, integers, number, refuse
from torch_phi.onnx._resize import resize


def _widened(like: Value, *values: Value) -> list[Value]:
    dtype = DOUBLE if like.dtype == DOUBLE else FLOAT
    return [None if value is None else op.Cast(value, to=dtype) for value in values]


def resize_argmax(
    input: Value, size: Sequence[int], scales: Sequence[float] | None, options: Sequence[int]
) -> Value:
    return op.ArgMax(resize(input, size, scales, options), axis=1, keepdims=0)


def attention(
    value: Value, locations: Value, weights: Value, shapes: Value, sizes: Sequence[int] | None
) -> Value:
    levels = shapes.shape[0] if sizes is None else len(sizes) // 2
    if not isinstance(levels, int):
        refuse("a dynamic number of levels")
    sides = op.Reshape(
        op.Cast(shapes, to=INT64) if sizes is None else integers(*sizes), integers(-1, 2)
    )
    dtype = DOUBLE if value.dtype == DOUBLE else FLOAT
    pixels, places, factors = _widened(value, value, locations, weights)
    grids = op.Sub(op.Add(places, places), number(1, dtype))
    # Levels come first, and heads are folded into the batch.
    queries, points = op.Shape(weights, start=1, end=2), op.Shape(weights, start=4)
    grids = op.Transpose(grids, perm=[3, 0, 2, 1, 4, 5])
    grids = op.Reshape(grids, integers(levels, -1, queries, points, 2))
    factors = op.Transpose(factors, perm=[3, 0, 2, 1, 4])
    factors = op.Reshape(factors, integers(levels, -1, 1, queries, points))
    planes = op.Transpose(pixels, perm=[0, 2, 3, 1])

    total, first = number(0, dtype), integers(0)
    for level in (number(i, INT64) for i in range(levels)):
        size = op.Gather(sides, level)
        last = op.Add(first, op.ReduceProd(size))
        image = op.Slice(planes, first, last, integers(3))
        image = op.Reshape(image, integers(-1, op.Shape(value, start=3), size))
        weighted = op.Mul(op.GridSample(image, op.Gather(grids, level)), op.Gather(factors, level))
        total, first = op.Add(total, op.ReduceSum(weighted, integers(3), keepdims=0)), last
    by_item = op.Reshape(total, integers(op.Shape(value, end=1), -1, queries))
    return op.Cast(op.Transpose(by_item, perm=[0, 2, 1]), to=value.dtype)


def roi_align(
    input: Value,
    boxes: Value,
    bins: Sequence[int],
    scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> Value:
    if not all(isinstance(count, int) for count in bins):
        refuse("a dynamic output_size")
    image, rows = _widened(input, input, boxes)
    out = op.RoiAlign(
        image,
        op.Slice(rows, integers(1), integers(5), integers(1)),
        op.Cast(op.Gather(rows, number(0, INT64), axis=1), to=INT64),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=bins[0],
        output_width=bins[1],
        sampling_ratio=max(sampling_ratio, 0),
        spatial_scale=scale,
    )
    return op.Cast(out, to=input.dtype)


def deform_conv(
    input: Value, offset: Value, weight: Value, mask: Value, bias: Value, geometry: Sequence[int]
) -> Value:
    channels, entries, (depth, height, width) = input.shape[1], offset.shape[1], weight.shape[1:]
    if not all(isinstance(count, int) for count in (channels, entries, depth, height, width)):
        refuse("a deformable convolution with dynamic channels or taps")
    out = op.DeformConv(
        *_widened(input, input, weight, offset, bias, mask),
        strides=geometry[0:2],
        pads=[*geometry[2:4], *geometry[2:4]],
        dilations=geometry[4:6],
        group=channels // depth,
        offset_group=entries // (2 * height * width),
    )
    return op.Cast(out, to=input.dtype)
