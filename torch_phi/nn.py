"""The operators as modules. Constructors take the functions' non-tensor arguments."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_phi import functional
from torch_phi._conv_modules import (
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose2dInt16,
    ConvTranspose3d,
)
from torch_phi._eager import is_sequence, is_served
from torch_phi._fused_modules import DeformConv2d, MultiScaleDeformableAttention, RoIAlign
from torch_phi._interpolate import interpolate_as_stock

__all__ = [
    "AffineGrid",
    "AffineWarp",
    "Cast",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose2dInt16",
    "ConvTranspose3d",
    "DeformConv2d",
    "Flatten",
    "FlowWarp",
    "GridSample",
    "MultiScaleDeformableAttention",
    "PerspectiveWarp",
    "Reshape",
    "RoIAlign",
    "Upsample",
]


def _as_lengths(size: Any) -> Any:
    return list(size) if is_sequence(size) else size


def _as_floats(fill: Any) -> Any:
    return [float(value) for value in fill] if is_sequence(fill) else float(fill)


class _Shim(torch.nn.Module):
    """A module that keeps each argument of its constructor under the same name."""

    def extra_repr(self) -> str:
        names = inspect.signature(type(self)).parameters
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names if hasattr(self, name))


class AffineGrid(_Shim):
    """See :func:`torch_phi.functional.affine_grid`."""

    def __init__(
        self, size: Sequence[int], align_corners: bool | None = None, backend: str = "auto"
    ) -> None:
        super().__init__()
        self.size = list(size)
        self.align_corners = align_corners
        self.backend = backend

    def forward(self, theta: Tensor) -> Tensor:
        return functional.affine_grid(theta, self.size, self.align_corners, self.backend)


class GridSample(_Shim):
    """See :func:`torch_phi.functional.grid_sample`."""

    def __init__(
        self,
        mode: str = "bilinear",
        padding_mode: str = "zeros",
        align_corners: bool | None = None,
        fill: float | Sequence[float] = 0.0,
        pixel_coords: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self.mode = mode
        self.padding_mode = padding_mode
        self.align_corners = align_corners
        self.fill = _as_floats(fill)
        self.pixel_coords = pixel_coords
        self.backend = backend

    def forward(self, input: Tensor, grid: Tensor) -> Tensor:
        return functional.grid_sample(
            input,
            grid,
            self.mode,
            self.padding_mode,
            self.align_corners,
            self.fill,
            self.pixel_coords,
            self.backend,
        )


class _MatrixWarp(_Shim):
    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        mode: str = "bilinear",
        padding_mode: str = "zeros",
        align_corners: bool | None = False,
        fill: float | Sequence[float] = 0.0,
        pixel_coords: bool = False,
        antialias: bool = False,
    ) -> None:
        super().__init__()
        self.size = _as_lengths(size)
        self.mode = mode
        self.padding_mode = padding_mode
        self.align_corners = align_corners
        self.fill = _as_floats(fill)
        self.pixel_coords = pixel_coords
        self.antialias = antialias


class AffineWarp(_MatrixWarp):
    """See :func:`torch_phi.functional.affine_warp`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A module that 0.1.0 pickled lacks the last two settings."""
        super().__setstate__({"pixel_coords": False, "antialias": False, **state})

    def forward(self, input: Tensor, theta: Tensor) -> Tensor:
        rule = (self.mode, self.padding_mode, self.align_corners)
        return functional.affine_warp(
            input, theta, self.size, *rule, self.fill, self.pixel_coords, self.antialias
        )


class PerspectiveWarp(_MatrixWarp):
    """See :func:`torch_phi.functional.perspective_warp`."""

    def forward(self, input: Tensor, matrix: Tensor) -> Tensor:
        rule = (self.mode, self.padding_mode, self.align_corners)
        return functional.perspective_warp(
            input, matrix, self.size, *rule, self.fill, self.pixel_coords, self.antialias
        )


class FlowWarp(_Shim):
    """See :func:`torch_phi.functional.flow_warp`."""

    def __init__(
        self,
        mode: str = "bilinear",
        padding_mode: str = "zeros",
        fill: float | Sequence[float] = 0.0,
    ) -> None:
        super().__init__()
        self.mode = mode
        self.padding_mode = padding_mode
        self.fill = _as_floats(fill)

    def forward(self, input: Tensor, flow: Tensor) -> Tensor:
        return functional.flow_warp(input, flow, self.mode, self.padding_mode, self.fill)


class Upsample(torch.nn.Upsample):
    """``torch.nn.Upsample``, with the ``antialias`` and ``backend`` of our ``interpolate``."""

    __constants__ = [*torch.nn.Upsample.__constants__, "antialias", "backend", "as_stock"]  # noqa: RUF012
    as_stock = False  # set by convert(), for torch's refusals, types and strides

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
        antialias: bool = False,
        backend: str = "auto",
    ) -> None:
        if isinstance(scale_factor, list):
            scale_factor = tuple(scale_factor)
        super().__init__(size, scale_factor, mode, align_corners, recompute_scale_factor)
        self.antialias = antialias
        self.backend = backend

    def forward(self, input: Tensor) -> Tensor:
        if self.as_stock and not self.antialias and self.backend == "auto":
            return self._forward_as_stock(input)
        return functional.interpolate(
            input,
            self.size,
            self.scale_factor,
            self.mode,
            self.align_corners,
            self.recompute_scale_factor,
            self.antialias,
            self.backend,
        )

    def _forward_as_stock(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102  (TorchScript skips only a whole branch)
            if not is_served(input):
                return super().forward(input)
        options = (self.mode, self.align_corners, self.recompute_scale_factor, False)
        return interpolate_as_stock(input, self.size, self.scale_factor, *options)


class Flatten(_Shim):
    """See :func:`torch_phi.functional.flatten`. Unlike torch's module, it starts at axis 0."""

    def __init__(self, start_dim: int = 0, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim = start_dim
        self.end_dim = end_dim

    def forward(self, input: Tensor) -> Tensor:
        return functional.flatten(input, self.start_dim, self.end_dim)


class Reshape(_Shim):
    """See :func:`torch_phi.functional.reshape`."""

    shape: list[int]

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.shape = list(shape)

    def forward(self, input: Tensor) -> Tensor:
        return functional.reshape(input, self.shape)


class Cast(_Shim):
    """See :func:`torch_phi.functional.cast`."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, input: Tensor) -> Tensor:
        return functional.cast(input, self.dtype)
