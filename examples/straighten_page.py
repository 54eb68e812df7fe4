"""Straightens a photographed page, given its corners. By default it makes up such a photo."""

import argparse
from pathlib import Path

import numpy as np
import torch
from photos import load_photo, save_panels
from PIL import Image, ImageDraw
from torch import Tensor

from torch_phi import functional as phi

PAGE_SIZE = [297, 210]
MADE_UP_CORNERS = torch.tensor([[420.0, 130], [1090, 250], [980, 1480], [90, 1190]])


def page_to_photo(corners: Tensor, size: list[int]) -> Tensor:
    """The homography, in pixels, that takes a page's corners to these, clockwise from top left."""
    outline = torch.tensor([[0, 0], [1, 0], [1, 1], [0, 1]]) * torch.tensor(size[::-1]) - 0.5

    def from_basis(points: Tensor) -> Tensor:
        columns = torch.cat([points.double().T, torch.ones(1, 4)])
        return columns[:, :3] * torch.linalg.solve(columns[:, :3], columns[:, 3])

    return (from_basis(corners) @ from_basis(outline).inverse())[None]


def straighten(photo: Tensor, corners: Tensor, antialias: bool = True) -> Tensor:
    matrix = page_to_photo(corners, PAGE_SIZE)
    return phi.perspective_warp(
        photo, matrix, PAGE_SIZE, "bicubic", "border", pixel_coords=True, antialias=antialias
    )


def made_up_page() -> Tensor:
    page = Image.new("RGB", (840, 1188), "white")
    pen = ImageDraw.Draw(page)
    pen.text((80, 70), "A straight page", fill="navy", font_size=90)
    for y in range(230, 700, 60):
        pen.text((80, y), "Small print needs antialiasing to be read.", fill="black", font_size=37)
    for x in range(80, 760, 5):
        pen.line((x, 760, x, 1100), fill="black", width=2)
    return torch.from_numpy(np.array(page)).permute(2, 0, 1)[None] / 255


def photograph(page: Tensor) -> Tensor:
    matrix, desk = page_to_photo(MADE_UP_CORNERS, list(page.shape[2:])).inverse(), [0.4, 0.25, 0.15]
    return phi.perspective_warp(
        page, matrix, [1600, 1200], padding_mode="constant", fill=desk, pixel_coords=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path)
    parser.add_argument(
        "--corners", nargs=8, type=float, metavar=("X", "Y") * 4, help="clockwise from top left"
    )
    parser.add_argument("--output", type=Path, default=Path("out/page.png"))
    options = parser.parse_args()
    if (options.image is None) != (options.corners is None):
        parser.error("an image and its --corners go together")
    photo = load_photo(options.image) if options.image else photograph(made_up_page())
    corners = torch.tensor(options.corners).view(4, 2) if options.image else MADE_UP_CORNERS
    try:
        plain, smooth = (straighten(photo, corners, antialias) for antialias in (False, True))
    except torch.linalg.LinAlgError:
        parser.error("three of the corners lie on one line")
    save_panels({"photo": photo, "straightened": plain, "antialias=True": smooth}, options.output)


if __name__ == "__main__":
    main()
