"""What the wrappers need from TorchScript. Where a torch lacks a piece, only scripting is lost."""

from typing import Any

import torch

try:
    from torch._jit_internal import _overload as overload
except ImportError:

    def overload(func: Any) -> Any:  # type: ignore[misc]
        return func


try:
    # To TorchScript, this is an int, a tuple or a list.
    from torch.jit.annotations import BroadcastingList1, BroadcastingList2, BroadcastingList3
except ImportError:
    from collections.abc import Sequence as BroadcastingList1  # type: ignore[assignment]
    from collections.abc import Sequence as BroadcastingList2  # type: ignore[assignment]
    from collections.abc import Sequence as BroadcastingList3  # type: ignore[assignment]

__all__ = ["BroadcastingList1", "BroadcastingList2", "BroadcastingList3", "note_size", "overload"]


def note_size(size: Any) -> None:
    """Called just before an operator that takes `size`, so that lengths from other tensors' shapes
    stay open under ``torch.jit.trace``. There, such lengths are tensors."""
    if size is not None and torch.jit.is_tracing():
        torch.ops.phi._trace_size([n if torch.is_tensor(n) else torch.full((), n) for n in size])
