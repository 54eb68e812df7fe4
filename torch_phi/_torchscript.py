"""What the wrappers need from TorchScript. Where a torch lacks a piece, only scripting is lost."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import torch

try:
    from torch._jit_internal import _overload as overload
except ImportError:

    def overload(func: Any) -> Any:  # type: ignore[misc]
        return func


# To TorchScript, each of these is an int, a tuple or a list.
Entry = TypeVar("Entry")
BroadcastingList1: TypeAlias = Entry | Sequence[Entry]
BroadcastingList2: TypeAlias = Entry | Sequence[Entry]
BroadcastingList3: TypeAlias = Entry | Sequence[Entry]
if not TYPE_CHECKING:
    with contextlib.suppress(ImportError):
        from torch.jit.annotations import BroadcastingList1, BroadcastingList2, BroadcastingList3

__all__ = ["BroadcastingList1", "BroadcastingList2", "BroadcastingList3", "note_size", "overload"]


def note_size(size: Any) -> None:
    """Called just before an operator that takes `size`, so that lengths from other tensors' shapes
    stay open under ``torch.jit.trace``. There, such lengths are tensors."""
    if size is not None and torch.jit.is_tracing():
        torch.ops.phi._trace_size([n if torch.is_tensor(n) else torch.full((), n) for n in size])
