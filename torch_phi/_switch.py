"""Switches torch's own operators to ours, in its dispatcher. ``csrc/switching`` does the work."""

import ctypes
from dataclasses import dataclass

import torch

from torch_phi._library import LIBRARY

# PyDLL keeps the interpreter's lock, so that no Python thread calls torch during registration.
library = ctypes.PyDLL(str(LIBRARY))
set_enabled, set_overriding = library.torch_phi_enable, library.torch_phi_override
for setter in (set_enabled, set_overriding):
    setter.argtypes, setter.restype = [ctypes.c_bool], None


def enable() -> None:
    """From now on, torch's operators for sampling, resizing and transposed convolution run here.

    That holds forward and backward, in every thread and in forked workers. Results keep torch's
    types and strides. :func:`usage` tells which calls were served.

    >>> enable()
    >>> torch.nn.functional.interpolate(torch.tensor([[[1, 2]]]), 4)  # torch refuses int64
    tensor([[[1, 1, 2, 2]]])
    >>> disable()
    """
    set_enabled(True)


def disable() -> None:
    """Undoes :func:`enable`, however often that was called.

    >>> enable()
    >>> disable()
    """
    set_enabled(False)


@dataclass(frozen=True)
class Calls:
    """The forward calls of one function: how many ran here, and how many torch kept, and why."""

    served: int
    left: int
    reasons: dict[str, int]


class Usage(dict[str, Calls]):
    """The calls of each function, by its name in ``torch.nn.functional``."""

    def __repr__(self) -> str:
        width = max(map(len, ["function", *self]))
        lines = [f"{'function':{width}} {'served':>9} {'left':>9}  why left"]
        for name, calls in self.items():
            why = "; ".join(f"{reason} ({count})" for reason, count in calls.reasons.items())
            lines.append(f"{name:{width}} {calls.served:9} {calls.left:9}  {why}".rstrip())
        return "\n".join(lines)


def usage(reset: bool = False) -> Usage:
    """This process's calls under :func:`enable` and ``override``. It prints as a table.

    With ``reset``, counting then starts again from zero.

    >>> _ = usage(reset=True)
    >>> with torch_phi.override():
    ...     _ = torch.nn.functional.interpolate(torch.rand(1, 3, 8, 8), 16)
    >>> usage()["interpolate"]
    Calls(served=1, left=0, reasons={})
    """
    table = Usage()
    for name, outcomes in torch.ops.phi._usage(reset).items():
        served = outcomes.pop("served")
        reasons = {reason: count for reason, count in outcomes.items() if count}
        table[name] = Calls(served, sum(reasons.values()), reasons)
    return table
