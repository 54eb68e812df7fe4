"""The functions that sample and reduce in one step, and so store no samples."""

from typing import Any

import torch
from torch import Tensor

from torch_phi._eager import call, for_all_axes, recorded_by_fx
from torch_phi._torchscript import BroadcastingList1, BroadcastingList2, note_size, scripted_size


def deformable_attention(
    value: Tensor,
    spatial_shapes: Tensor | list[tuple[int, int]],
    sampling_locations: Tensor,
    attention_weights: Tensor,
) -> Tensor:
    """Deformable DETR's multi-scale attention: a weighted sum of bilinear samples.

    Args:
        value: ``[N, pixels of all levels, heads, C]``.
        spatial_shapes: ``(H, W)`` for each level, as a list or a ``[levels, 2]`` tensor. A tensor
            is read on the host, so on a GPU the list is faster.
        sampling_locations: ``[N, Q, heads, levels, points, 2]``: x and then y, from 0 to 1 between
            the level's outer edges. Outside them it is zero.
        attention_weights: ``[N, Q, heads, levels, points]``.

    Returns:
        ``[N, Q, heads * C]``.

    >>> value = torch.arange(4.0).view(1, 4, 1, 1)
    >>> centre, weight = torch.full((1, 1, 1, 1, 1, 2), 0.5), torch.ones(1, 1, 1, 1, 1)
    >>> deformable_attention(value, [(2, 2)], centre, weight)
    tensor([[[1.5000]]])
    """
    if torch.jit.is_scripting():
        if isinstance(spatial_shapes, Tensor):
            return torch.ops.phi.deformable_attention(
                value, spatial_shapes, sampling_locations, attention_weights
            )
        else:
            sizes: list[int] = []
            for height, width in spatial_shapes:
                sizes += [height, width]
            return torch.ops.phi.deformable_attention(
                value, None, sampling_locations, attention_weights, sizes
            )
    else:
        return attend_eagerly(value, spatial_shapes, sampling_locations, attention_weights)


def attend_eagerly(value: Tensor, shapes: Any, locations: Tensor, weights: Tensor) -> Tensor:
    if (
        proxy := recorded_by_fx(deformable_attention, value, shapes, locations, weights)
    ) is not None:
        return proxy
    if not isinstance(shapes, (list, tuple)):
        return call(torch.ops.phi.deformable_attention, (value, shapes, locations, weights, None))
    if not all(hasattr(level, "__len__") and len(level) == 2 for level in shapes):
        raise ValueError(
            f"deformable_attention: spatial_shapes must hold (H, W) pairs, but got {shapes!r}"
        )
    sizes = [side for level in shapes for side in level]
    note_size(sizes)
    return call(torch.ops.phi.deformable_attention, (value, None, locations, weights, sizes))


def numbered_boxes(boxes: list[Tensor]) -> Tensor:
    """``[K, 5]``, from each image's ``[K, 4]``."""
    rows: list[Tensor] = []
    for image, corners in enumerate(boxes):
        if corners.dim() != 2 or corners.size(1) != 4:
            raise AssertionError(  # as torchvision does
                f"roi_align: each image's boxes must have shape [K, 4], but got {corners.shape}"
            )
        # 16 bits would not hold the number of every image.
        wide = corners if corners.dtype == torch.float64 else corners.float()
        rows.append(torch.cat([torch.full_like(wide[:, :1], image), wide], 1))
    return torch.cat(rows)


def roi_align(
    input: Tensor,
    boxes: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Cuts each box into bins, and gives each bin's mean, as ``torchvision.ops.roi_align`` does.

    Args:
        input: ``[N, C, H, W]``.
        boxes: ``[K, 5]``, with rows of (image, x1, y1, x2, y2), or a ``[K, 4]`` for each image.
            They get no gradient.
        output_size: the bins along H and W.
        spatial_scale: input pixels per unit of the boxes.
        sampling_ratio: samples along each side of a bin. If not positive, about one to a pixel.
        aligned: whether pixels' centres lie at halves, which is exact, and not at whole numbers.

    Returns:
        ``[K, C, *output_size]``.

    >>> image = torch.arange(4.0).view(1, 1, 2, 2)
    >>> roi_align(image, torch.tensor([[0.0, 0, 0, 2, 2]]), 1, aligned=True)
    tensor([[[[1.5000]]]])
    """
    if torch.jit.is_scripting():
        rois = boxes if isinstance(boxes, Tensor) else numbered_boxes(boxes)
        return torch.ops.phi.roi_align(
            input, rois, output_size, spatial_scale, sampling_ratio, aligned
        )
    else:
        return align_eagerly(input, boxes, output_size, spatial_scale, sampling_ratio, aligned)


def align_eagerly(input: Tensor, boxes: Any, size: Any, *rule: Any) -> Tensor:
    if (proxy := recorded_by_fx(roi_align, input, boxes, size, *rule)) is not None:
        return proxy
    rois = numbered_boxes(list(boxes)) if isinstance(boxes, (list, tuple)) else boxes
    if isinstance(rois, Tensor) and (rois.dim() != 2 or rois.size(1) != 5):
        raise AssertionError(f"roi_align: boxes must have shape [K, 5], but got {rois.shape}")
    return call(torch.ops.phi.roi_align, (input, rois, pair(size), *rule))


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: BroadcastingList2[int] = 1,
    padding: BroadcastingList2[int] = 0,
    dilation: BroadcastingList2[int] = 1,
    mask: Tensor | None = None,
) -> Tensor:
    """A convolution whose taps are moved, as ``torchvision.ops.deform_conv2d``.

    Args:
        input: ``[N, C, H, W]``. It is zero outside.
        offset: ``[N, offset groups * kH * kW * 2, *out]``: each tap's move in pixels, y and then x.
        weight: ``[outputs, C / groups, kH, kW]``.
        mask: ``[N, offset groups * kH * kW, *out]``: a factor for each tap.

    Returns:
        ``[N, outputs, *out]``.

    >>> row, right = torch.arange(3.0).view(1, 1, 1, 3), torch.tensor([0, 0.5]).view(1, 2, 1, 1)
    >>> deform_conv2d(row, right.expand(1, 2, 1, 3), torch.ones(1, 1, 1, 1))
    tensor([[[[0.5000, 1.5000, 1.0000]]]])
    """
    if torch.jit.is_scripting():
        return torch.ops.phi.deform_conv2d(
            input, offset, weight, bias, stride, padding, dilation, mask
        )
    else:
        arguments = (input, offset, weight, bias, pair(stride), pair(padding), pair(dilation), mask)
        return call(torch.ops.phi.deform_conv2d, arguments)


def resize_argmax(
    input: Tensor,
    size: BroadcastingList1[int],
    mode: str = "bilinear",
    align_corners: bool | None = None,
) -> Tensor:
    """``interpolate(input, size, ...).argmax(1)``, without storing the resized scores.

    Args:
        input: scores ``[N, classes, *spatial]``.
        size: the output's spatial size, or one length for all axes.
        mode: "linear", "bilinear" or "trilinear", as suits the rank.

    Returns:
        ``[N, *size]``, as int64.

    >>> resize_argmax(torch.tensor([[[1.0, 0.0], [0.0, 2.0]]]), [5], "linear")
    tensor([[0, 0, 1, 1, 1]])
    """
    if torch.jit.is_scripting():
        sizes = scripted_size(size, input)
        assert sizes is not None
        return torch.ops.phi.resize_argmax(input, sizes, mode, align_corners)
    else:
        return label_eagerly(input, size, mode, align_corners)


def label_eagerly(input: Tensor, size: Any, *options: Any) -> Tensor:
    if (proxy := recorded_by_fx(resize_argmax, input, size, *options)) is not None:
        return proxy
    sizes = for_all_axes(size, input.dim() - 2)
    note_size(sizes)
    return call(torch.ops.phi.resize_argmax, (input, sizes, *options))


def pair(value: Any) -> Any:
    return for_all_axes(value, 2)
