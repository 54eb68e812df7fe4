"""``functional.interpolate``. TorchScript's unions refuse tuples, hence the overloads."""

# mypy: disable-error-code="no-redef,empty-body"

from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch._jit_internal import _overload

from torch_phi._tracing import note_size

INTEGERS = (int, torch.SymInt, Tensor, Integral)


def per_axis(input: Tensor, size: Any, scale_factor: Any) -> tuple[Any, Any]:
    """The size and the scale as torch takes them in eager code, with an entry for each axis."""
    if size is not None:
        if not isinstance(size, (list, tuple)):
            size = [size] * (input.dim() - 2)
        for length in size:
            if not isinstance(length, INTEGERS):
                raise TypeError(f"interpolate: size must hold integers, but got {size}")
        note_size(size)
    if scale_factor is not None and not isinstance(scale_factor, (list, tuple)):
        scale_factor = [scale_factor] * (input.dim() - 2)
    return size, scale_factor


@_overload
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


@_overload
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


@_overload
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

    Beyond that, ``antialias``, "bicubic" and "lanczos" work at every rank, and the nearest modes
    take any type.
    """
    if not torch.jit.is_scripting():
        sizes, scales = per_axis(input, size, scale_factor)
    else:
        sizes = [size] * (input.dim() - 2) if isinstance(size, int) else size
        scales = (
            [scale_factor] * (input.dim() - 2) if isinstance(scale_factor, float) else scale_factor
        )
    return torch.ops.phi.interpolate(
        input, sizes, scales, mode, align_corners, recompute_scale_factor, antialias, backend
    )
