"""Keeps sizes that come from other tensors' shapes open under ``torch.jit.trace``."""

from typing import Any

import torch


def note_size(size: Any) -> None:
    """Called just before an operator that takes `size`. In a trace, lengths are tensors."""
    if size is not None and torch.jit.is_tracing():
        torch.ops.phi._trace_size([n if torch.is_tensor(n) else torch.full((), n) for n in size])
