"""Resamples a made-up scan with thick slices, and its labels, to cubic voxels."""

import argparse
from pathlib import Path

import torch
from photos import save_panels
from torch import Tensor

from torch_phi import functional as phi

Spacing = tuple[float, float, float]  # millimetres along D, H and W
THICK, CUBIC, EXTENT = (6.0, 1.5, 1.5), (1.0, 1.0, 1.0), 144
# Each organ's centre and radius, and its value in the scan.
ORGANS = [((0, 0, 0), 66, 40), ((14, 0, -18), 34, 300), ((-24, 0, 26), 22, -500)]
COLOURS = torch.tensor([[0, 0, 0], [0.3, 0.3, 0.6], [0.9, 0.6, 0.1], [0.2, 0.7, 0.4]])


def phantom(spacing: Spacing) -> tuple[Tensor, Tensor]:
    """An int16 scan, blurred as a scanner would, and its uint8 labels."""
    axes = [torch.arange((step - EXTENT) / 2, EXTENT / 2, step) for step in spacing]
    places = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)
    scan, labels = torch.full(places.shape[:3], -1000.0), torch.zeros(places.shape[:3])
    for label, (centre, radius, value) in enumerate(ORGANS, 1):
        depth = radius - (places - torch.tensor(centre)).norm(dim=-1)
        scan = scan.lerp(torch.tensor(float(value)), (depth / 2.5).sigmoid())
        labels[depth > 0] = label
    return scan.short()[None, None], labels.byte()[None, None]


def respace(volume: Tensor, old: Spacing, new: Spacing, mode: str) -> Tensor:
    factors = [before / after for before, after in zip(old, new, strict=True)]
    return phi.interpolate(volume, scale_factor=factors, mode=mode)


def middle_slice(volume: Tensor) -> Tensor:
    plane = volume[0, 0, :, volume.shape[3] // 2, :, None]
    colours = COLOURS[plane[..., 0].long()] if plane.dtype == torch.uint8 else plane / 1400 + 0.72
    return colours.expand(-1, -1, 3).permute(2, 0, 1)[None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("out/volume.png"))
    scan, labels = phantom(THICK)
    volumes = {
        'scan, "nearest-exact"': respace(scan, THICK, CUBIC, "nearest-exact"),
        'scan, "bspline"': respace(scan, THICK, CUBIC, "bspline"),
        'labels, "nearest-exact"': respace(labels, THICK, CUBIC, "nearest-exact"),
        'labels, "label"': respace(labels, THICK, CUBIC, "label"),
    }
    panels = {title: middle_slice(volume) for title, volume in volumes.items()}
    save_panels(panels, parser.parse_args().output)


if __name__ == "__main__":
    main()
