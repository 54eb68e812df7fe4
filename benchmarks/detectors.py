"""Untrained detectors and segmenters, as their libraries build them, and then switched."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import torch_phi
from benchmarks.case import OURS, STOCK, Case, Table, image
from benchmarks.models import enabled

# A model, and how to get one tensor from it for a batch of images.
Detector = tuple[torch.nn.Module, Callable[[Any, Tensor], Tensor]]


def from_transformers(model: str, config: str, result: str, **settings: Any) -> Detector:
    import transformers

    stages = settings.pop("stages", None)
    if stages:
        settings["backbone_config"] = transformers.ResNetConfig.from_dict({"out_features": stages})
    built = getattr(transformers, model)(getattr(transformers, config)(**settings))
    return built, lambda module, x: module(x)[result]


def from_torchvision(name: str, side: int, **settings: Any) -> Detector:
    from torchvision.models import detection

    built = getattr(detection, name)(weights_backbone=None, min_size=side, **settings)
    # Untrained, its norms give zeros in evaluation mode, until they have seen an image.
    for layer in built.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    built.backbone(torch.randn(2, 3, 128, 128))
    return built, lambda module, x: module(list(x))[0]["scores"]


def detectors(side: int) -> dict[str, Callable[[], Detector]]:
    return {
        "Deformable DETR": partial(
            from_transformers,
            "DeformableDetrForObjectDetection",
            "DeformableDetrConfig",
            "logits",
            stages=["stage2", "stage3", "stage4"],
        ),
        "RT-DETR": partial(from_transformers, "RTDetrForObjectDetection", "RTDetrConfig", "logits"),
        "Mask2Former": partial(
            from_transformers,
            "Mask2FormerForUniversalSegmentation",
            "Mask2FormerConfig",
            "class_queries_logits",
        ),
        "Faster R-CNN, MobileNet": partial(
            from_torchvision,
            "fasterrcnn_mobilenet_v3_large_fpn",
            side,
            box_score_thresh=0.012,
            rpn_score_thresh=0.0,
        ),
        "Mask R-CNN": partial(
            from_torchvision, "maskrcnn_resnet50_fpn", side, box_score_thresh=0.012
        ),
    }


def detect(name: str, side: int = 640) -> Case:
    model, run = detectors(side)[name]()
    converted, x = torch_phi.convert(copy.deepcopy(model.eval())), image((1, 3, side, side))
    run = torch.no_grad()(run)
    switched = enabled(partial(run, converted, x))
    if name == "Mask2Former":  # which calls the attention as a function
        recipe = f"{type(model).__module__}.multi_scale_deformable_attention"
        switched = mock.patch(recipe, torch_phi.functional.deformable_attention)(switched)
    return Case([x], {OURS: switched, STOCK: partial(run, model, x)})


DETECTORS: Table = {name: partial(detect, name) for name in detectors(0)}
