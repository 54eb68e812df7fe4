"""A ``Sequential`` that merges layers while it runs.

A call of a Sequential is a straight line, whoever makes it. Its children stay as they were, and are
read anew on each call, so it is right however else they are used or changed.
"""

# TorchScript must infer what `forward` returns.
# mypy: disable-error-code="no-untyped-def"

from typing import Any

import torch
from torch import Tensor, nn

from torch_phi._conv_modules import (
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose2dInt16,
    ConvTranspose3d,
)
from torch_phi._eager import is_served
from torch_phi._mixins import mixed_class

ACTIVATIONS: dict[type, str] = {nn.ReLU: "relu", nn.Tanh: "tanh", nn.Sigmoid: "sigmoid"}
DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)
# The layers that can hold more, and the norm that each can hold.
NORMS: dict[type, type] = {
    ConvTranspose1d: nn.BatchNorm1d,
    ConvTranspose2d: nn.BatchNorm2d,
    ConvTranspose2dInt16: nn.BatchNorm2d,
    ConvTranspose3d: nn.BatchNorm3d,
}


class Merging:
    def forward(self, input):
        if torch.jit.is_scripting():
            for module in self:  # type: ignore[attr-defined]
                input = module(input)
            return input
        else:
            return run_merged(self, input)

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        return new_merging, (type(self).__bases__[1],), self.__getstate__()


def new_merging(base: type) -> Any:
    """Pickles name this function."""
    return object.__new__(mixed_class(Merging, base))


def runs_in_a_line(module: nn.Module) -> bool:
    if not isinstance(module, nn.Sequential) or "parametrizations" in module._modules:
        return False
    forward = type(module).forward
    is_sequential = forward is nn.Sequential.forward or forward is Merging.forward
    return is_sequential and type(module).__call__ is nn.Module.__call__


def is_unwatched(module: nn.Module) -> bool:
    """Whether a call of `module` runs its class's `forward`, and nothing else."""
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or module._compiled_call_impl is not None
        or "forward" in module.__dict__
    )


def steps_of(sequence: Any) -> list[nn.Module]:
    """The layers that a call runs, through nested sequences, without those that do nothing."""
    steps = []
    for module in sequence:
        if runs_in_a_line(module) and is_unwatched(module):
            steps += steps_of(module)
            continue
        is_idle = type(module) is nn.Identity or (type(module) in DROPOUTS and not module.training)
        if not (is_idle and is_unwatched(module)):
            steps.append(module)
    return steps


def can_hold_more(layer: Any, input: Any) -> bool:
    return (
        type(layer) in NORMS
        and layer.activation is None
        and layer.backend == "auto"
        and is_unwatched(layer)
        and isinstance(input, Tensor)
        and is_served(input)
    )


def is_fixed_norm(layer: Any, kind: Any) -> bool:
    return (
        type(layer) is kind
        and not layer.training
        and layer.running_mean is not None
        and layer.running_var is not None
        and is_unwatched(layer)
    )


def run_merged(sequence: Any, value: Any) -> Any:
    if nn.modules.module._has_any_global_hook():
        return nn.Sequential.forward(sequence, value)
    steps: list[Any] = steps_of(sequence)
    while steps:
        layer = steps.pop(0)
        if not can_hold_more(layer, value):
            value = layer(value)
            continue
        # Without a batch axis, BatchNorm1d would take a signal's length for its channels.
        has_batch = value.dim() == layer.spatial_axes + 2
        normalises = bool(steps) and has_batch and is_fixed_norm(steps[0], NORMS[type(layer)])
        norm = steps.pop(0) if normalises else None
        activates = bool(steps) and type(steps[0]) in ACTIVATIONS and is_unwatched(steps[0])
        activation = ACTIVATIONS[type(steps.pop(0))] if activates else None
        value = layer.run_merged(value, norm, activation)
    return value
