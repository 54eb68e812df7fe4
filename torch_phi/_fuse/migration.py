"""Opens what ``fuse`` of 0.1.0 stored. That folded each norm into its layer, and dropped it."""

from typing import Any

import torch
from torch import Tensor, nn

from torch_phi._conv_modules import ConvTranspose2d


def restored(base: type[nn.Module], paths: set[str], state: dict[str, Any]) -> nn.Module:
    """Unpickles a module whose `forward` was regenerated without some activations.

    It gets its own `forward` back, so the layers at `paths` must no longer apply them.
    """
    module = base.__new__(base)
    module.__setstate__(state)
    for path in paths:
        module.get_submodule(path).activation = None  # type: ignore[assignment]
    return module


def migrate_state_dict(model: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Before a fused model loads `state`: lets the norms that it lacks change nothing."""
    modules = dict(model.named_modules(prefix=prefix.removesuffix("."), remove_duplicate=False))
    layers = {path: each for path, each in modules.items() if isinstance(each, ConvTranspose2d)}
    missing = model.state_dict(prefix=prefix).keys() - state.keys()
    folded = {
        path: each
        for path, each in modules.items()
        if type(each) is nn.BatchNorm2d and f"{path}.running_var" in missing
    }
    neutral = {
        f"{path}.{name}": value
        for path, norm in folded.items()
        for name, value in neutral_state(norm).items()
    }
    # A part of a newer dict must not pass for an old one, so this needs a sign of folding.
    gains_bias = any(f"{path}.bias" in state for path, each in layers.items() if each.bias is None)
    if missing != neutral.keys() or not (gains_bias or any(was_identity(state, p) for p in folded)):
        return
    state.update(neutral)
    for path, layer in layers.items():
        make_room(layer, state.get(f"{path}.bias"))


def was_identity(state: dict[str, Tensor], path: str) -> bool:
    """torch notes the version of each module's class, though not every format keeps that."""
    return getattr(state, "_metadata", {}).get(path, {}).get("version") == nn.Identity._version


def neutral_state(norm: Any) -> dict[str, Tensor]:
    fills = {"weight": 1, "running_var": 1 - norm.eps}
    return {
        name: torch.full_like(value, fills.get(name, 0))
        for name, value in norm.state_dict().items()
    }


def make_room(layer: ConvTranspose2d, bias: Tensor | None) -> None:
    """Folding gave a layer a bias, and a weight that it no longer shared."""
    for name, value in list(layer.named_parameters(recurse=False)):
        setattr(layer, name, nn.Parameter(value.detach().clone(), value.requires_grad))
    if layer.bias is None and bias is not None:
        layer.bias = nn.Parameter(next(layer.parameters()).new_empty(bias.shape), False)
