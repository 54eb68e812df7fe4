"""The example programs, and the Python in the docs."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from support import run_python

from torch_phi import functional as phi

pytest.importorskip("matplotlib")
import respace_volume
import straighten_page
from photos import load_photo
from train_transformer import UNKNOWN_WARP, train

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_demo_agrees_with_stock_and_draws(tmp_path):
    printed = run_python(ROOT / "examples/demo.py", "--output", tmp_path / "demo.png")
    errors = [float(error) for error in re.findall(r"x +(\S+e\S+)$", printed, re.MULTILINE)]
    assert len(errors) == 4 and max(errors) < 1e-3
    assert np.array(Image.open(tmp_path / "demo.png")).std() > 20


@pytest.mark.parametrize(
    ("mode", "stored", "name", "expected"),
    [
        ("L", 51, "grey.png", [0.2, 0.2, 0.2]),
        ("I;16", 13107, "deep.png", [0.2, 0.2, 0.2]),
        ("RGBA", (255, 0, 0, 51), "faint.png", [1, 0.8, 0.8]),
        ("CMYK", (255, 0, 0, 0), "print.jpg", [0, 1, 1]),
    ],
)
def test_photos_of_every_kind_load_upright(tmp_path, mode, stored, name, expected):
    exif = Image.Exif()
    exif[0x0112] = 6  # orientation: lying on its side
    Image.new(mode, (8, 4), stored).save(tmp_path / name, exif=exif)
    photo = load_photo(tmp_path / name)
    assert photo.shape == (1, 3, 8, 4)
    assert photo[0, :, 0, 0].tolist() == pytest.approx(expected, abs=0.01)


def test_training_follows_stock_step_for_step_and_undoes_the_warp():
    def stock_warp(image, theta):
        return F.grid_sample(image, F.affine_grid(theta, image.shape, False), align_corners=False)

    photo, unknown = load_photo(None).double(), UNKNOWN_WARP.double()
    warped = phi.affine_warp(photo, unknown)
    ours, stock = (list(train(warped, photo, 200, warp)) for warp in (phi.affine_warp, stock_warp))
    assert [loss for loss, _ in ours] == pytest.approx([loss for loss, _ in stock], rel=1e-6)
    inverse = torch.cat([unknown[0], torch.eye(3)[2:]]).inverse()[:2]
    torch.testing.assert_close(ours[-1][1][0], inverse, rtol=0, atol=0.02)


@pytest.mark.parametrize("name", ["straighten_page", "respace_volume"])
def test_the_geometry_examples_draw(name, tmp_path):
    run_python(ROOT / f"examples/{name}.py", "--output", tmp_path / "picture.png")
    assert np.array(Image.open(tmp_path / "picture.png")).std() > 20


def test_the_straightened_page_is_the_page():
    page, corners = straighten_page.made_up_page(), straighten_page.MADE_UP_CORNERS
    small = F.interpolate(page, straighten_page.PAGE_SIZE, mode="bicubic", antialias=True)
    plain, smooth = (
        (straighten_page.straighten(straighten_page.photograph(page), corners, each) - small).abs()
        for each in (False, True)
    )
    assert smooth.mean() < 0.006 and plain.mean() > 0.04


def test_the_respaced_volume_is_nearer_the_truth_than_torchs():
    thick, cubic = respace_volume.THICK, respace_volume.CUBIC
    (scan, labels), (true_scan, true_labels) = map(respace_volume.phantom, (thick, cubic))

    def errors(volume, truth, mode):
        return (respace_volume.respace(volume, thick, cubic, mode).float() - truth).abs().mean()

    assert errors(scan, true_scan, "bspline") < errors(scan, true_scan, "trilinear") / 3
    assert errors(labels, true_labels, "label") < errors(labels, true_labels, "nearest-exact")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_run_and_their_links_lead_somewhere(page, tmp_path):
    text = page.read_text()
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / link).exists()
    if blocks := re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        (tmp_path / "page.py").write_text("\n".join(blocks))
        run_python(tmp_path / "page.py", cwd=tmp_path)
