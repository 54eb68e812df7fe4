"""The resizer as Resize, or as Gather where Resize would give another result."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from onnxscript import ir
from onnxscript import opset20 as op

from torch_phi._options import Alignment, Filter, ResizeOptions, Unchanged
from torch_phi.onnx import _taps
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


class Axis(NamedTuple):
    """Lengths are one-element tensors, and `known` holds those two that are fixed at export."""

    dim: int
    old: Value
    new: Value
    known: tuple[int, int] | None
    scale: float | None


def _axes(input: Value, size: Sequence[int], scales: Sequence[float]) -> list[Axis]:
    axes = []
    for dim, (old, new) in enumerate(zip(input.shape[2:], size, strict=True), start=2):
        known = (old, new) if isinstance(old, int) and isinstance(new, int) else None
        length = op.Shape(input, start=dim, end=dim + 1)
        axes.append(Axis(dim, length, integers(new), known, scales[dim - 2] if scales else None))
    return axes


def multiply(self: Value, other: Value) -> Value:
    """Python's `*` on sizes. The exporter's is in float32, where 720 * 0.7 rounds up to 504, and so
    gives another length than eager code."""
    if not isinstance(other, float) or getattr(self, "dtype", None) != FLOAT:
        return op.Mul(self, other)
    exact = op.Mul(_taps.real(self), _taps.real(other))
    rounded = op.Cast(exact, to=FLOAT)
    overshoots = op.Greater(op.Floor(rounded), op.Cast(op.Floor(exact), to=FLOAT))
    # Not a product with a number just under 1, which the exporter's optimizer would take for 1.
    return op.Where(overshoots, op.Sub(rounded, op.Mul(rounded, number(2**-23))), rounded)


def _ratio(axis: Axis, axes: list[Axis], rule: ResizeOptions) -> Value:
    """Input pixels per output pixel, in float64."""
    old, new, one = _taps.real(axis.old), _taps.real(axis.new), _taps.real(1)
    if rule.alignment == Alignment.CORNERS:
        return op.Div(op.Sub(old, one), op.Max(op.Sub(new, one), one))
    if axis.scale is None:
        return op.Div(one, op.Div(new, old)) if rule.filter == Filter.COVERAGE else op.Div(old, new)
    ratio = _taps.real(1 / axis.scale)
    if rule.unchanged == Unchanged.RESAMPLE:
        return ratio
    deciding = [axis] if rule.unchanged == Unchanged.COPY_EACH else axes
    copied = functools.reduce(op.And, [op.Equal(each.old, each.new) for each in deciding])
    return op.Where(copied, one, ratio)


def _nearest_pixels(axis: Axis, ratio: Value, alignment: int) -> Value:
    """Resize divides where torch multiplies, and so picks other pixels at some sizes."""
    old, new, one = axis.old, axis.new, integers(1)
    if alignment == Alignment.EXACT_CENTRES:
        twice = op.Add(op.Mul(indices(new), integers(2)), one)
        return op.Div(op.Mul(twice, old), op.Add(new, new))
    places = op.Add(indices(new, FLOAT), number(0.5 * (alignment == Alignment.CENTRES)))
    positions = op.Mul(places, op.Cast(ratio, to=FLOAT))
    if alignment == Alignment.CORNERS:
        positions = op.Add(positions, number(0.5))
    return op.Min(op.Cast(positions, to=INT64), op.Sub(old, one))


def _resize_agrees(axis: Axis) -> bool:
    """Resize finds its length in float32, and runtimes copy an axis whose length is unchanged."""
    if axis.scale is None or axis.scale == 1:
        return True
    if axis.known:
        old, new = axis.known
        return old != new and int(old * torch.tensor(axis.scale)) == new
    return (axis.scale * 16).is_integer() and not 1 < axis.scale < 1.5


def _by_resize(image: Value, chosen: list[Axis], axes: list[Axis], rule: ResizeOptions) -> Value:
    attributes: dict[str, object] = {
        "mode": "cubic" if rule.filter == Filter.CUBIC else "linear",
        "coordinate_transformation_mode": TRANSFORMS[rule.alignment],
    }
    if rule.antialias:
        attributes |= {"antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1}
    is_signal = len(axes) == 1  # runtimes want an image
    if is_signal:
        image = op.Unsqueeze(image, integers(3))
    dims, wanted = range(max(len(axes), 2) + 2), {axis.dim: axis for axis in chosen}
    if axes[0].scale is None:
        sizes = [
            wanted[d].new if d in wanted else op.Shape(image, start=d, end=d + 1) for d in dims
        ]
        image = op.Resize(image, None, None, integers(*sizes), **attributes)
    else:
        factors = [wanted[d].scale or 1 if d in wanted else 1 for d in dims]
        image = op.Resize(image, None, number(factors), **attributes)
    return op.Squeeze(image, integers(3)) if is_signal else image


def _taps_along(axis: Axis, axes: list[Axis], rule: ResizeOptions) -> _taps.Taps:
    if rule.filter == Filter.AREA:
        return _taps.area(axis.old, axis.new)
    ratio = _ratio(axis, axes, rule)
    if rule.filter != Filter.COVERAGE:
        return _taps.interpolating(axis.old, axis.new, ratio, rule)
    least = op.Min(*(_ratio(each, axes, rule) for each in axes))
    return _taps.coverage(axis.old, axis.new, ratio, op.Less(least, _taps.real(1)))


def _check(rule: ResizeOptions, rank: int) -> None:
    if rule.transposed:
        refuse("the gradient of interpolate")
    if rule.filter == Filter.SPLINE:
        refuse("mode='bspline-coefficients'")
    if rule.filter == Filter.LANCZOS:
        refuse("mode='lanczos'")
    if rule.filter == Filter.CUBIC and rank == 3:
        refuse("mode='bicubic' on a volume")
    if rule.antialias and rule.alignment == Alignment.CORNERS:
        refuse("antialias=True with align_corners=True")


def _blend(input: Value, axes: list[Axis], rule: ResizeOptions) -> Value:
    by_resize = rule.filter in (Filter.LINEAR, Filter.CUBIC) and all(map(_resize_agrees, axes))
    dtype = DOUBLE if input.dtype == DOUBLE and not by_resize else FLOAT
    image, rounds = op.Cast(input, to=dtype), input.dtype == ir.DataType.UINT8
    if by_resize and not rounds:
        return narrowed(_by_resize(image, axes, axes, rule), input.dtype)
    for axis in reversed(axes):
        if by_resize:
            image = _by_resize(image, [axis], axes, rule)
        else:
            taps = _taps_along(axis, axes, rule)
            image = _taps.apply(image, axis.dim, len(axes) + 2, taps, dtype)
        if rounds:
            image = op.Floor(op.Add(op.Clip(image, number(0), number(255)), number(0.5)))
    return narrowed(image, input.dtype)


def resize(
    input: Value, size: Sequence[int], scales: Sequence[float] | None, options: Sequence[int]
) -> Value:
    rule = ResizeOptions(*options)
    _check(rule, len(size))
    if scales is None or rule.alignment in (Alignment.CORNERS, Alignment.EXACT_CENTRES):
        scales = []
    axes = _axes(input, size, scales)
    if rule.filter != Filter.NEAREST:
        return _blend(input, axes, rule)
    if scales and all(scale in (1, 2, 4, 8) for scale in scales) and input.dtype == FLOAT:
        factors = number([1.0, 1.0, *scales])
        transform = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return op.Resize(input, None, factors, mode="nearest", **transform)
    out = input
    for axis in axes:
        pixels = _nearest_pixels(axis, _ratio(axis, axes, rule), rule.alignment)
        out = op.Gather(out, pixels, axis=axis.dim)
    return out
