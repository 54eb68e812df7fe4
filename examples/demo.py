"""Warps a photo with torch_phi and with torch.nn.functional, and compares results and times."""

import argparse
import math
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from photos import load_photo, save_panels
from torch import Tensor

from torch_phi import functional as phi

Run = Callable[[], Tensor]


def turn(photo: Tensor, degrees: float, zoom: float) -> Tensor:
    aspect = photo.shape[2] / photo.shape[3]
    cos, sin = (f(math.radians(degrees)) / zoom for f in (math.cos, math.sin))
    return torch.tensor([[[cos, -sin * aspect, 0], [sin / aspect, cos, 0]]])


def affine(photo: Tensor, theta: Tensor, mode: str, padding: str) -> tuple[Run, Run]:
    def stock() -> Tensor:
        grid = F.affine_grid(theta, list(photo.shape), align_corners=False)
        return F.grid_sample(photo, grid, mode, padding, align_corners=False)

    return lambda: phi.affine_warp(photo, theta, mode=mode, padding_mode=padding), stock


def ripple(photo: Tensor) -> tuple[Run, Run]:
    points = phi.affine_grid(turn(photo, 0, 1), list(photo.shape))
    grid = points + 0.012 * torch.sin(24 * points.flip(-1))
    return (
        lambda: phi.grid_sample(photo, grid, padding_mode="border"),
        lambda: F.grid_sample(photo, grid, padding_mode="border", align_corners=False),
    )


def milliseconds(run: Run) -> float:
    return 1e3 * statistics.median(timeit.repeat(run, number=1, repeat=31))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path)
    parser.add_argument("--output", type=Path, default=Path("out/demo.png"))
    options = parser.parse_args()
    photo = load_photo(options.image)
    warps = {
        "rotate": affine(photo, turn(photo, 25, 1), "bilinear", "zeros"),
        "shrink, reflected": affine(photo, turn(photo, -10, 0.45), "bilinear", "reflection"),
        "zoom, bicubic": affine(photo, turn(photo, 5, 2), "bicubic", "border"),
        "ripple": ripple(photo),
    }
    print(f"{photo.shape[3]}x{photo.shape[2]} pixels, {torch.get_num_threads()} threads")
    print(f"{'':<18} {'torch ms':>9} {'torch_phi ms':>13} {'speed-up':>9} {'largest error':>14}")
    for name, (ours, stock) in warps.items():
        slow, fast, error = milliseconds(stock), milliseconds(ours), (ours() - stock()).abs().max()
        print(f"{name:<18} {slow:>9.2f} {fast:>13.2f} {slow / fast:>8.1f}x {error:>14.1e}")
    save_panels(
        {"photo": photo} | {name: run() for name, (run, _) in warps.items()}, options.output
    )


if __name__ == "__main__":
    main()
