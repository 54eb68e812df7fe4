"""Paddle's ways to pass lengths, choices and layouts."""

from collections.abc import Collection, Sequence
from typing import Any

from torch import Tensor

Lengths = Tensor | Sequence[int | Tensor]
CHANNELS_FIRST = {3: "NCW", 4: "NCHW", 5: "NCDHW"}
CHANNELS_LAST = {3: "NWC", 4: "NHWC", 5: "NDHWC"}


def numbers(values: Any) -> list[Any]:
    """From a tensor, or a list of numbers and one-element tensors."""
    if isinstance(values, Tensor):
        return values.flatten().tolist()
    return [value.item() if isinstance(value, Tensor) else value for value in values]


def lengths(op: str, name: str, values: Any, count: int | None = None) -> list[int]:
    entries = numbers(values) if hasattr(values, "__len__") else None
    if entries is None or any(isinstance(entry, float) for entry in entries):
        raise TypeError(f"{op}: {name} must be a list or a tensor of integers, but got {values!r}")
    if count is not None and len(entries) != count:
        raise ValueError(f"{op}: {name} must have {count} entries, but got {entries}")
    return entries


def check_choice(op: str, name: str, value: Any, allowed: Collection[Any]) -> None:
    if value not in allowed:
        raise ValueError(f"{op}: {name} must be one of {list(allowed)}, but got {value!r}")


def is_channels_last(op: str, data_format: str | None, dims: int) -> bool:
    name = (data_format or CHANNELS_FIRST[dims]).upper()
    check_choice(op, "data_format", name, (CHANNELS_FIRST[dims], CHANNELS_LAST[dims]))
    return name == CHANNELS_LAST[dims]
