"""``functional.interpolate``, and the forms that stand in for torch's."""

import operator
from typing import Any, Optional

import torch
from torch import Tensor

from torch_phi._eager import call, recorded_by_fx
from torch_phi._torchscript import BroadcastingList1, note_size, scripted_scales, scripted_size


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


def resize_eagerly(function: Any, resizer: Any, *arguments: Any) -> Any:
    if (proxy := recorded_by_fx(function, *arguments)) is not None:
        return proxy
    return call_resizer(resizer, arguments)


def interpolate_as_stock(
    input: Tensor,
    size: Optional[BroadcastingList1[int]],
    scale_factor: Optional[BroadcastingList1[float]],
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
    backend: str = "auto",
) -> Tensor:
    """Keeps torch's refusals, and its result's type and strides."""
    options = (mode, align_corners, recompute_scale_factor, antialias, backend)
    if torch.jit.is_scripting():
        sizes, scales = scripted_size(size, input), scripted_scales(scale_factor, input)
        return torch.ops.phi._interpolate_as_stock(input, sizes, scales, *options)
    else:
        resizer = torch.ops.phi._interpolate_as_stock
        return resize_eagerly(interpolate_as_stock, resizer, input, size, scale_factor, *options)


def interpolate_argmax_as_stock(*arguments: Any) -> Any:
    """The same, followed by ``argmax(1)``."""
    return call_resizer(torch.ops.phi._interpolate_argmax_as_stock, (*arguments, "auto"))


def interpolate(
    input: Tensor,
    size: Optional[BroadcastingList1[int]] = None,
    scale_factor: Optional[BroadcastingList1[float]] = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    backend: str = "auto",
) -> Tensor:
    """Resizes ``input``, as ``torch.nn.functional.interpolate`` does, with more modes and types.

    Args:
        input: ``[N, C, *spatial]``, with 1, 2 or 3 spatial axes.
        size: the output's spatial size, as (D, H, W), or one length for all axes.
        scale_factor: in place of ``size``. Each length becomes ``floor(length * scale)``.
        mode: "linear", "bilinear" or "trilinear", as suits the rank. At every rank: "nearest" and
            "nearest-exact", which take any type; "bicubic"; "lanczos", with ``antialias``; "area";
            OpenCV's "inter-area"; SciPy's "bspline", and "bspline-coefficients" without its
            prefilter; and "label", the integer with the largest sum of linear weights.
        align_corners: whether the outer pixels' centres stay in place, and not their outer edges.
        recompute_scale_factor: whether pixels are placed by the ratio of the lengths.
        antialias: whether the filter widens on an axis that shrinks, as in Pillow.
        backend: "auto", "native" or "onednn".

    Returns:
        ``[N, C, *size]``, of the input's type.

    >>> interpolate(torch.tensor([[[0.0, 4]]]), 4, mode="linear")
    tensor([[[0., 1., 3., 4.]]])
    """
    options = (mode, align_corners, recompute_scale_factor, antialias, backend)
    if torch.jit.is_scripting():
        sizes, scales = scripted_size(size, input), scripted_scales(scale_factor, input)
        return torch.ops.phi.interpolate(input, sizes, scales, *options)
    else:
        resizer = torch.ops.phi.interpolate
        return resize_eagerly(interpolate, resizer, input, size, scale_factor, *options)
