"""``functional.interpolate``. TorchScript's unions refuse tuples, hence the overloads."""

# mypy: disable-error-code="no-redef,empty-body"

import operator
from typing import Any

import torch
from torch import Tensor

from torch_phi._eager import call, recorded_by_fx
from torch_phi._torchscript import note_size, overload


def as_length(value: Any, size: Any) -> Any:
    if isinstance(value, (int, torch.SymInt)):
        return value
    if isinstance(value, Tensor) and value.dim() == 0 and not value.is_floating_point():
        return value  # which a trace keeps open
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"interpolate: size must hold integers, but got {size!r}") from None


def scaled_length(length: Any, scale: Any) -> Any:
    product = length * scale
    return product.long() if isinstance(product, Tensor) else torch.sym_int(product)


def per_axis(
    input: Tensor, size: Any, scale_factor: Any, mode: str, recompute: Any
) -> tuple[Any, Any, Any]:
    """The size, the scale and `recompute` as the operator takes them."""
    rank = input.dim() - 2
    if size is not None:
        given = size if isinstance(size, (list, tuple)) else [size] * rank
        size = [as_length(length, size) for length in given]
    if scale_factor is None:
        return size, None, recompute
    scales = scale_factor if isinstance(scale_factor, (list, tuple)) else [scale_factor] * rank
    if size is None and len(scales) == rank and (recompute or mode == "area"):
        # The scale only gives the size. As in torch, that product is made in the scale's own type,
        # which may be NumPy's float32, a traced tensor or a symbol.
        is_plain = all(type(scale) in (int, float) for scale in scales)
        if not is_plain or torch.compiler.is_dynamo_compiling():
            return [scaled_length(input.size(2 + a), scales[a]) for a in range(rank)], None, None
    return size, scales, recompute


def call_resizer(resizer: Any, arguments: tuple[Any, ...]) -> Any:
    input, size, scale_factor, mode, align_corners, recompute, antialias, backend = arguments
    size, scales, recompute = per_axis(input, size, scale_factor, mode, recompute)
    note_size(size)
    return call(resizer, (input, size, scales, mode, align_corners, recompute, antialias, backend))


def interpolate_eagerly(*arguments: Any) -> Any:
    if (proxy := recorded_by_fx(interpolate, *arguments)) is not None:
        return proxy
    return call_resizer(torch.ops.phi.interpolate, arguments)


def interpolate_as_stock(*arguments: Any) -> Any:
    """Takes all of torch's arguments, and keeps its refusals, and its result's type and strides."""
    if (proxy := recorded_by_fx(interpolate_as_stock, *arguments)) is not None:
        return proxy
    return call_resizer(torch.ops.phi._interpolate_as_stock, (*arguments, "auto"))


def interpolate_argmax_as_stock(*arguments: Any) -> Any:
    """The same, followed by ``argmax(1)``."""
    return call_resizer(torch.ops.phi._interpolate_argmax_as_stock, (*arguments, "auto"))


@overload
def interpolate(
    input: Tensor,
    size: int | None = None,
    scale_factor: float | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    backend: str = "auto",
) -> Tensor:
    pass


@overload
def interpolate(  # noqa: F811
    input: Tensor,
    size: list[int] | None = None,
    scale_factor: float | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    backend: str = "auto",
) -> Tensor:
    pass


@overload
def interpolate(  # noqa: F811
    input: Tensor,
    size: int | None = None,
    scale_factor: list[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    backend: str = "auto",
) -> Tensor:
    pass


def interpolate(  # noqa: F811
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    backend: str = "auto",
) -> Tensor:
    """Resizes ``input``, as ``torch.nn.functional.interpolate`` does.

    Beyond that, ``antialias``, "bicubic", "lanczos" and "inter-area" work at every rank, and the
    nearest modes take any type. "bspline" is SciPy's cubic spline, "bspline-coefficients" the same
    without its prefilter, and "label" gives the label with the largest sum of linear weights.
    """
    options = (mode, align_corners, recompute_scale_factor, antialias, backend)
    if torch.jit.is_scripting():
        sizes = [size] * (input.dim() - 2) if isinstance(size, int) else size
        scales = (
            [scale_factor] * (input.dim() - 2) if isinstance(scale_factor, float) else scale_factor
        )
        return torch.ops.phi.interpolate(input, sizes, scales, *options)
    else:
        return interpolate_eagerly(input, size, scale_factor, *options)
