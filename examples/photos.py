"""Photos in, and pictures of results out, for the examples."""

from pathlib import Path

import numpy as np
import torch
from matplotlib import cbook
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from torch import Tensor


def load_photo(path: Path | None) -> Tensor:
    """[1, 3, H, W] in 0..1, upright and over white. The default photo comes with matplotlib."""
    source = path or str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    try:
        with Image.open(source) as stored:
            upright = ImageOps.exif_transpose(stored)
    except (OSError, Image.DecompressionBombError) as error:
        raise SystemExit(f"cannot read {source} as an image: {error}") from error
    if upright.mode.startswith("I;16"):  # Pillow would clip these to 8 bits, not scale them
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    page = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    return torch.from_numpy(np.array(page)[..., :3]).permute(2, 0, 1)[None].contiguous() / 255


def save_panels(panels: dict[str, Tensor], path: Path) -> None:
    height, width = next(iter(panels.values())).shape[-2:]
    shape = min(max(height / width, 0.3), 2)
    figure = Figure(figsize=(2.2 * len(panels), 2.2 * shape + 0.4), layout="constrained")
    for axes, (title, photo) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(photo[0].detach().clamp(0, 1).permute(1, 2, 0))
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"wrote {path}")
