"""What the wrappers need in order to be scripted and traced."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Optional, TypeAlias, TypeVar

import torch

# TorchScript reads only these names: it takes a list or a tuple, or repeats one value that often.
Entry = TypeVar("Entry")
BroadcastingList1: TypeAlias = Entry | Sequence[Entry]
BroadcastingList2: TypeAlias = Entry | Sequence[Entry]
# TorchScript parses this suffix as 1 too. Eager code also takes a padding's name.
BroadcastingList01: TypeAlias = Entry | Sequence[Entry] | str

if TYPE_CHECKING:
    Lengths: TypeAlias = Sequence[int]
else:
    Lengths = list[int]


def scripted_size(size: Optional[BroadcastingList1[int]], input: torch.Tensor) -> list[int] | None:
    """One length stands for all spatial axes. In TorchScript, `size` has become a list."""
    given: list[int] | None = size  # type: ignore[assignment]
    return given * (input.dim() - 2) if given is not None and len(given) == 1 else given


def scripted_scales(
    scales: Optional[BroadcastingList1[float]], input: torch.Tensor
) -> list[float] | None:
    given: list[float] | None = scales  # type: ignore[assignment]
    return given * (input.dim() - 2) if given is not None and len(given) == 1 else given


def note_size(size: Any) -> None:
    """Called just before an operator that takes `size`, so that lengths from other tensors' shapes
    stay open under ``torch.jit.trace``. There, such lengths are tensors."""
    if size is not None and torch.jit.is_tracing():
        torch.ops.phi._trace_size([n if torch.is_tensor(n) else torch.full((), n) for n in size])
