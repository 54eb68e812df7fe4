"""``convert``: swaps torch's layers for ours."""

from typing import Any, TypeVar

from torch import nn

from torch_phi.nn import ConvTranspose1d, ConvTranspose2d, ConvTranspose3d, Upsample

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


def convert(model: Model) -> Model:
    """Turns each ``Upsample`` and transposed convolution of ``model`` into ours, and returns it.

    The layers stay the same objects, with their parameters, hooks and ``state_dict`` keys, and
    their results keep torch's types and strides. Subclasses are left alone.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"convert: model must be an nn.Module, but got {type(model).__name__}")
    for layer in model.modules():
        if type(layer) not in LAYERS:
            continue
        ours, settings = LAYERS[type(layer)]
        # Some libraries hang their own `activation` on a layer.
        if not any(hasattr(layer, name) for name in settings):
            layer.__class__ = ours
            vars(layer).update(settings, as_stock=True)
    return model
