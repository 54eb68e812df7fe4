"""The resizer as Resize, or as Gather or MatMul where Resize would give another result."""

from collections.abc import Sequence

import torch
from onnxscript import ir
from onnxscript import opset20 as op

from torch_phi._options import Alignment, Filter, ResizeOptions, Unchanged
from torch_phi.onnx._graph import (
    DOUBLE,
    FLOAT,
    INT64,
    Value,
    indices,
    integers,
    narrowed,
    number,
    refuse,
)

TRANSFORMS = ("half_pixel", "align_corners", "asymmetric", "half_pixel")


def _nearest_pixels(old: Value, new: Value, scale: float | None, alignment: int) -> Value:
    """Resize divides where torch multiplies, and so picks other pixels at some sizes."""
    one = integers(1)
    if alignment == Alignment.EXACT_CENTRES:
        twice = op.Add(op.Mul(indices(new), integers(2)), one)
        return op.Div(op.Mul(twice, old), op.Add(new, new))
    corners = alignment == Alignment.CORNERS
    spans = (op.Sub(old, one), op.Max(op.Sub(new, one), one)) if corners else (old, new)
    ratio = op.Div(*(op.Cast(span, to=FLOAT) for span in spans))
    places = op.Add(indices(new, FLOAT), number(0.5 * (alignment == Alignment.CENTRES)))
    positions = op.Mul(places, number(1 / scale) if scale and not corners else ratio)
    pixels = op.Cast(op.Add(positions, number(0.5)) if corners else positions, to=INT64)
    return op.Min(pixels, op.Sub(old, one))


def _area_pass(
    image: Value, axis: int, dims: int, old: Value, new: Value, dtype: ir.DataType
) -> Value:
    """Input i lies under output j if the two intervals overlap."""
    starts, out_starts = op.Mul(indices(old), new), op.Mul(indices(new), old)
    starts = op.Unsqueeze(starts, integers(1))
    overlap = op.And(
        op.Less(starts, op.Add(out_starts, old)), op.Less(out_starts, op.Add(starts, new))
    )
    weights = op.Cast(overlap, to=dtype)
    weights = op.Div(weights, op.ReduceSum(weights, integers(0)))
    swap = [{axis: dims - 1, dims - 1: axis}.get(dim, dim) for dim in range(dims)]
    return op.Transpose(op.MatMul(op.Transpose(image, perm=swap), weights), perm=swap)


def _float32_scale(scale: float) -> float:
    """Rounded up, so that Resize's floor(length * scale) does not fall short of a whole number."""
    single = torch.tensor(scale)
    return (single if single.item() >= scale else single.nextafter(single * 2)).item()


def _filter_passes(
    image: Value, axes: list[int], lengths: list[Value], scales: list[float], rule: ResizeOptions
) -> Value:
    """One Resize over `axes`, given the lengths or scales of all axes."""
    attributes: dict[str, object] = {
        "mode": "cubic" if rule.filter == Filter.CUBIC else "linear",
        "coordinate_transformation_mode": TRANSFORMS[rule.alignment],
    }
    if rule.antialias:
        attributes |= {"antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1}
    every = range(len(lengths))
    if scales:
        factors = [_float32_scale(scales[a]) if a in axes else 1.0 for a in every]
        return op.Resize(image, None, number(factors), **attributes)
    sizes = [lengths[a] if a in axes else op.Shape(image, start=a, end=a + 1) for a in every]
    return op.Resize(image, None, None, integers(*sizes), **attributes)


def _scales_in_use(
    input: Value, size: Sequence[int], scales: Sequence[float], rule: ResizeOptions
) -> list[float]:
    if rule.alignment in (Alignment.CORNERS, Alignment.EXACT_CENTRES) or not scales:
        return []
    kept = [
        isinstance(new, int) and old == new for old, new in zip(input.shape[2:], size, strict=True)
    ]
    copies = rule.unchanged == Unchanged.COPY_EACH or (
        rule.unchanged == Unchanged.COPY_IF_ALL and all(kept)
    )
    return [1.0 if copies and same else scale for scale, same in zip(scales, kept, strict=True)]


def _check(rule: ResizeOptions, rank: int) -> None:
    if rule.transposed:
        refuse("the gradient of interpolate")
    if rule.filter == Filter.LANCZOS:
        refuse("mode='lanczos'")
    if rule.filter == Filter.CUBIC and rank == 3:
        refuse("mode='bicubic' on a volume")
    if rule.antialias and rule.alignment == Alignment.CORNERS:
        refuse("antialias=True with align_corners=True")


def _blend(input: Value, size: Sequence[int], scales: list[float], rule: ResizeOptions) -> Value:
    dtype = DOUBLE if input.dtype == DOUBLE and rule.filter == Filter.AREA else FLOAT
    image, lengths = op.Cast(input, to=dtype), [0, 0, *size]
    scales = scales and [1.0, 1.0, *scales]
    is_signal = len(size) == 1  # runtimes want an image
    if is_signal:
        image, lengths, scales = (
            op.Unsqueeze(image, integers(3)),
            [*lengths, 1],
            scales and [*scales, 1.0],
        )
    axes = list(reversed(range(2, 2 + len(size))))
    rounds = input.dtype == ir.DataType.UINT8
    for group in [[axis] for axis in axes] if rounds or rule.filter == Filter.AREA else [axes]:
        if rule.filter == Filter.AREA:
            old = op.Shape(image, start=group[0], end=group[0] + 1)
            image = _area_pass(
                image, group[0], len(lengths), old, integers(lengths[group[0]]), dtype
            )
        else:
            image = _filter_passes(image, group, lengths, scales, rule)
        if rounds:
            image = op.Floor(op.Add(op.Clip(image, number(0), number(255)), number(0.5)))
    return narrowed(op.Squeeze(image, integers(3)) if is_signal else image, input.dtype)


def resize(
    input: Value, size: Sequence[int], scales: Sequence[float] | None, options: Sequence[int]
) -> Value:
    rule = ResizeOptions(*options)
    _check(rule, len(size))
    scales = _scales_in_use(input, size, scales or [], rule)
    if rule.filter != Filter.NEAREST:
        return _blend(input, size, scales, rule)
    if scales and all(scale in (1, 2, 4, 8) for scale in scales) and input.dtype == FLOAT:
        factors = number([1.0, 1.0, *scales])
        transform = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return op.Resize(input, None, factors, mode="nearest", **transform)
    out = input
    for axis, new in enumerate(size, start=2):
        old, scale = op.Shape(input, start=axis, end=axis + 1), scales[axis - 2] if scales else None
        out = op.Gather(out, _nearest_pixels(old, integers(new), scale, rule.alignment), axis=axis)
    return out
