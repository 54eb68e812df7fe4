"""Trains a spatial transformer to undo a warp of a photo that it is not told."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from photos import load_photo, save_panels
from torch import Tensor
from tqdm import tqdm

from torch_phi import functional as phi

UNKNOWN_WARP = torch.tensor([[[1.10, -0.35, 0.12], [0.30, 1.15, -0.08]]])
SIDES = (16, 32, 64, 128)  # coarse to fine, so that early steps can see far


def train(
    warped: Tensor, target: Tensor, steps: int, warp: Callable[[Tensor, Tensor], Tensor]
) -> Iterator[tuple[float, Tensor]]:
    """Yields the loss and the transformer's matrix after each step."""
    theta = torch.eye(2, 3, dtype=warped.dtype)[None].requires_grad_()
    optimizer = torch.optim.Adam([theta], lr=0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for side in SIDES:
        given, wanted = (
            phi.interpolate(image, side, mode="bilinear", antialias=True)
            for image in (warped, target)
        )
        for _ in range(steps // len(SIDES)):
            loss = F.mse_loss(warp(given, theta), wanted)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            yield loss.item(), theta.detach()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path)
    parser.add_argument("--output", type=Path, default=Path("out/transformer.png"))
    options = parser.parse_args()
    photo, steps = load_photo(options.image), 400
    warped = phi.affine_warp(photo, UNKNOWN_WARP)
    progress = tqdm(train(warped, photo, steps, phi.affine_warp), total=steps)
    for loss, theta in progress:  # noqa: B007  (the last theta is the result)
        progress.set_postfix(loss=f"{loss:.5f}", refresh=False)
    panels = {"photo": photo, "unknown warp": warped, "undone": phi.affine_warp(warped, theta)}
    save_panels(panels, options.output)


if __name__ == "__main__":
    main()
