"""What the wrappers need in order to be scripted and traced."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import torch

# TorchScript reads only these names: it takes a list or a tuple, or repeats one value that often.
Entry = TypeVar("Entry")
BroadcastingList1: TypeAlias = Entry | Sequence[Entry]
BroadcastingList2: TypeAlias = Entry | Sequence[Entry]
# To TorchScript this is the first again. Eager code also takes a padding's name.
BroadcastingList01: TypeAlias = Entry | Sequence[Entry] | str

if TYPE_CHECKING:
    Lengths: TypeAlias = Sequence[int]
else:
    Lengths = list[int]


def scripted_size(size: list[int] | None, input: torch.Tensor) -> list[int] | None:
    """One length stands for all spatial axes."""
    return size * (input.dim() - 2) if size is not None and len(size) == 1 else size


def scripted_scales(scales: list[float] | None, input: torch.Tensor) -> list[float] | None:
    return scales * (input.dim() - 2) if scales is not None and len(scales) == 1 else scales


def note_size(size: Any) -> None:
    """Called just before an operator that takes `size`, so that lengths from other tensors' shapes
    stay open under ``torch.jit.trace``. There, such lengths are tensors."""
    if size is not None and torch.jit.is_tracing():
        torch.ops.phi._trace_size([n if torch.is_tensor(n) else torch.full((), n) for n in size])
