"""``convert``: swaps torch's layers for ours."""

import inspect
from typing import Any, TypeVar

from torch import nn

from torch_phi.nn import (
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
    DeformConv2d,
    MultiScaleDeformableAttention,
    RoIAlign,
    Upsample,
)

Model = TypeVar("Model", bound=nn.Module)

# Our class for each of torch's, and the settings that it has beyond torch's.
UPSAMPLE = (Upsample, {"antialias": False, "backend": "auto"})
CONVOLUTION = {"activation": None, "backend": "auto"}
LAYERS: dict[type, tuple[type, dict[str, Any]]] = {
    nn.Upsample: UPSAMPLE,
    nn.UpsamplingNearest2d: UPSAMPLE,
    nn.UpsamplingBilinear2d: UPSAMPLE,
    nn.ConvTranspose1d: (ConvTranspose1d, CONVOLUTION),
    nn.ConvTranspose2d: (ConvTranspose2d, CONVOLUTION),
    nn.ConvTranspose3d: (ConvTranspose3d, CONVOLUTION),
}

# Other libraries' layers are known by name, so that none has to be imported.
FOREIGN_LAYERS: dict[tuple[str, str], Any] = {
    ("torchvision", "RoIAlign"): RoIAlign,
    ("torchvision", "DeformConv2d"): DeformConv2d,
    ("transformers", "MultiScaleDeformableAttention"): MultiScaleDeformableAttention,
}


def ours_for_foreign(kind: Any) -> type | None:
    ours = FOREIGN_LAYERS.get((kind.__module__.partition(".")[0], kind.__qualname__))
    if ours is None:
        return None
    # Some releases of transformers give the name to a layer that holds the projections too.
    names = [list(inspect.signature(each.forward).parameters) for each in (kind, ours)]
    return ours if names[0] == names[1] else None


def convert(model: Model) -> Model:
    """Turns each layer of ``model`` that we have into ours, and returns the model.

    Those are ``Upsample``, the transposed convolutions, torchvision's ``RoIAlign`` and
    ``DeformConv2d``, and transformers' ``MultiScaleDeformableAttention``. They stay the same
    objects, with their parameters, hooks and ``state_dict`` keys, and their results keep their
    types and strides. Subclasses are left alone.

    >>> model = convert(nn.Sequential(nn.Conv2d(3, 8, 3), nn.Upsample(scale_factor=2)))
    >>> type(model[1])
    <class 'torch_phi.nn.Upsample'>
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"convert: model must be an nn.Module, but got {type(model).__name__}")
    for layer in model.modules():
        if foreign := ours_for_foreign(type(layer)):
            vars(layer).update(converted_from=type(layer).__module__)
            layer.__class__ = foreign
        if type(layer) not in LAYERS:
            continue
        ours, settings = LAYERS[type(layer)]
        # Some libraries hang their own `activation` on a layer.
        if not any(hasattr(layer, name) for name in settings):
            layer.__class__ = ours
            vars(layer).update(settings, as_stock=True)
    return model
