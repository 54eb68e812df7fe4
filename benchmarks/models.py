"""Other people's models, with and without enable(). None of them downloads anything."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import torch_phi
from benchmarks.case import OURS, STOCK, Case, Run, Table, image, rotations, smooth_flow

Model = tuple[Callable[..., Tensor], list[Tensor]]


def raft(side: int) -> Model:
    from torchvision.models.optical_flow import raft_small

    model, frames = raft_small().eval(), [image((1, 3, side, side)) for _ in range(2)]
    return lambda first, second: model(first, second, num_flow_updates=4)[-1], frames


def segmentation(side: int) -> Model:
    from torchvision.models.segmentation import lraspp_mobilenet_v3_large

    # In training mode, as its untrained batch norms would otherwise give zeros.
    model = lraspp_mobilenet_v3_large(weights_backbone=None)
    return lambda x: model(x)["out"], [image((2, 3, side, side))]


def pyramid(side: int) -> Model:
    from torchvision.ops import FeaturePyramidNetwork

    model = FeaturePyramidNetwork([32, 64, 128], 64)
    levels = [image((1, 32 << i, side >> (2 + i), side >> (2 + i))) for i in range(3)]
    return lambda *maps: model({str(i): x for i, x in enumerate(maps)})["0"], levels


def transforms(side: int) -> Model:
    from torchvision.transforms import InterpolationMode
    from torchvision.transforms.v2 import functional as v2

    def augment(x: Tensor) -> Tensor:
        turned = v2.rotate(x, 20.0, InterpolationMode.BILINEAR)
        return v2.resize(turned, [side // 2, side // 2], antialias=True)

    return augment, [image((4, 3, side, side))]


def kornia_warps(side: int) -> Model:
    from kornia.geometry import transform

    def warp(x: Tensor, matrices: Tensor) -> Tensor:
        return transform.resize(
            transform.warp_affine(x, matrices, (side, side)), (2 * side, 2 * side)
        )

    return warp, [image((4, 3, side, side)), rotations(4, 2)]


def monai_registration(side: int) -> Model:
    from monai.networks.blocks import DVF2DDF, Warp

    integrate, warp, shape = DVF2DDF(num_steps=4), Warp(), (1, 1, *[side // 6] * 3)
    return lambda x, velocity: warp(x, integrate(velocity)), [image(shape), smooth_flow(shape)]


def monai_rotate(side: int) -> Model:
    from monai.data import MetaTensor
    from monai.transforms import Rotate

    rotate = Rotate((0.3, 0.1, 0.2))
    return lambda x: rotate(MetaTensor(x)).as_subclass(Tensor), [image((1, 1, *[side // 4] * 3))[0]]


def monai_unet(side: int) -> Model:
    from monai.networks.nets import UNet

    model = UNet(3, 1, 2, channels=(16, 32, 64, 128, 256), strides=(2, 2, 2, 2))
    return model.eval(), [image((1, 1, *[side // 4] * 3))]


def segformer(side: int) -> Model:
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    model = SegformerForSemanticSegmentation(SegformerConfig.from_dict({"num_labels": 150})).eval()

    def scores(x: Tensor) -> Tensor:
        return torch.nn.functional.interpolate(model(x).logits, x.shape[2:], mode="bilinear")

    return scores, [image((1, 3, side, side))]


def segformer_to_labels() -> Case:
    """Its export, with the resize and the argmax merged."""
    scores, (x,) = segformer(512)

    class Labels(torch.nn.Module):
        def forward(self, x: Tensor) -> Tensor:
            return scores(x).argmax(1)

    with torch.no_grad():
        fused = torch_phi.fuse(torch.export.export(Labels(), (x,))).module()
    runs = {OURS: partial(fused, x), STOCK: partial(Labels(), x)}
    return Case([x], {who: torch.no_grad()(run) for who, run in runs.items()})


def tiny_transformer(side: int) -> Model:
    """It samples nothing, and so shows what the switch costs on every other torch call."""
    return torch.nn.TransformerEncoderLayer(32, 2, 64, batch_first=True).eval(), [image((1, 8, 32))]


MODELS: dict[str, Callable[[int], Model]] = {
    "RAFT": raft,
    "LR-ASPP": segmentation,
    "FPN": pyramid,
    "v2 transforms": transforms,
    "kornia": kornia_warps,
    "MONAI": monai_registration,
    "MONAI Rotate": monai_rotate,
    "MONAI 3-D U-Net": monai_unet,
    "SegFormer": segformer,
    "tiny transformer layer": tiny_transformer,
}


def enabled(run: Run) -> Run:
    def switched() -> Tensor:
        torch_phi.enable()
        try:
            return run()
        finally:
            torch_phi.disable()

    return switched


def infer(name: str) -> Case:
    function, inputs = MODELS[name](384)
    stock = torch.no_grad()(lambda: function(*inputs))
    return Case(inputs, {OURS: enabled(stock), STOCK: stock})


# MONAI cannot be imported without TorchScript.
END_TO_END: Table = {
    name: partial(infer, name)
    for name in MODELS
    if "MONAI" not in name or hasattr(torch.jit, "script")
}
END_TO_END["SegFormer to labels, by fuse"] = segformer_to_labels
