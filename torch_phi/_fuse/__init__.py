"""``fuse``: an inference copy of a module or an exported program, with layers merged."""

import copy
from collections import Counter
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from torch_phi._conv_modules import ConvTranspose, ConvTranspose2d, ConvTranspose2dInt16
from torch_phi._convert import convert
from torch_phi._fuse.migration import migrate_state_dict, restored
from torch_phi._fuse.sequential import Merging, runs_in_a_line
from torch_phi._graph import fuse_program
from torch_phi._mixins import mixed_class

__all__ = ["fuse", "restored"]  # pickles from 0.1.0 name the second

Model = TypeVar("Model", bound="nn.Module | torch.export.ExportedProgram")


def fuse(model: Model, int16: bool = False) -> Model:
    """An inference copy of ``model`` that runs our operators, and answers as ``model`` does.

    In a module, each ``Sequential`` runs a transposed convolution as one operator with the batch
    norm and activation after it. With ``int16``, 2-D filters are quantized. In an
    ``ExportedProgram`` such layers merge wherever they are, and ``affine_grid`` into
    ``grid_sample`` becomes one warp.

    >>> model = nn.Sequential(nn.ConvTranspose2d(8, 4, 2, 2), nn.BatchNorm2d(4), nn.ReLU()).eval()
    >>> x = torch.rand(1, 8, 9, 9)
    >>> torch.allclose(fuse(model)(x), model(x), atol=1e-5)
    True
    """
    if isinstance(model, torch.export.ExportedProgram):
        if int16:
            raise ValueError("fuse: int16=True needs a module. Fuse the model, and then export it")
        return fuse_program(model)  # type: ignore[return-value]
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"fuse: model must be a Module or an ExportedProgram, but got {type(model).__name__}"
        )
    training = [name or "the model" for name, each in model.named_modules() if each.training]
    if training:
        raise ValueError(
            f"fuse is for inference, but {training[0]} is in training mode: call .eval()"
        )
    with CopyResults():
        fused = convert(copy.deepcopy(model))
    # A view from override() shares a layer's state, but would not follow its change of class.
    owners = Counter(id(vars(module)) for module in fused.modules())
    for module in fused.modules():
        if runs_in_a_line(module) and holds_a_convolution(module):
            module.__class__ = mixed_class(Merging, type(module))
        elif int16 and type(module) is ConvTranspose2d and owners[id(vars(module))] == 1:
            ConvTranspose2dInt16.take_over(module)
    if holds_a_convolution(fused):
        fused.register_load_state_dict_pre_hook(migrate_state_dict)
    return fused  # type: ignore[return-value]


def holds_a_convolution(module: nn.Module) -> bool:
    return any(isinstance(each, ConvTranspose) for each in module.modules())


class CopyResults(TorchFunctionMode):
    """Lets ``deepcopy`` take tensors that autograd computed, such as ``weight_norm``'s weight."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))
