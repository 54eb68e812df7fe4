"""What users stored with a release opens in this one."""

from pathlib import Path

import pytest
import torch
from models import Everything
from stored_models import DECODERS, SecondRelease
from support import HAS_TORCHSCRIPT, needs_torchscript, pickled, run_python

import torch_phi

RELEASES = sorted((Path(__file__).parent / "data/stored").iterdir())
pytestmark = pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
every_decoder = pytest.mark.parametrize("name", DECODERS)
both_precisions = pytest.mark.parametrize("int16", [False, True])


def test_a_state_dict(folder):
    example, expected = torch.load(folder / "results.pt")
    model = Everything().eval()
    model.load_state_dict(torch.load(folder / "state_dict.pt"))
    torch.testing.assert_close(model(example)[: len(expected)], expected)


@needs_torchscript
@pytest.mark.parametrize(
    "files", [("scripted.pt", "results.pt"), ("overridden_trace.pt", "overridden_results.pt")]
)
def test_a_torchscript_archive(folder, files):
    script = """
import sys, torch, torch_phi
example, expected = torch.load(sys.argv[2])
torch.testing.assert_close(torch.jit.load(sys.argv[1])(example), expected, rtol=1e-5, atol=1e-5)
"""
    run_python("-c", script, *(folder / name for name in files))


@pytest.mark.skipif(torch.__version__ < "2.14", reason="a later torch wrote the program")
def test_a_decomposed_program(folder):
    example, expected = torch.load(folder / "results.pt")
    program = torch.export.load(folder / "decomposed.pt2")
    torch.testing.assert_close(program.module()(example), expected)


@both_precisions
@every_decoder
def test_a_pickled_fused_model(folder, name, int16):
    key = name + "_int16" * int16
    stored = torch.load(folder / "fused_state_dicts.pt")[key]
    model = torch.load(folder / f"fused_{key}.pickle", weights_only=False)
    assert isinstance(model, DECODERS[name])
    model.load_state_dict(stored["state_dict"])
    for opened in (model, pickled(model), torch_phi.fuse(model)):
        torch.testing.assert_close(opened(stored["input"]), stored["output"])


@both_precisions
@every_decoder
@pytest.mark.parametrize("keeps_versions", [True, False])
def test_a_fused_state_dict(folder, name, int16, keeps_versions):
    stored = torch.load(folder / "fused_state_dicts.pt")[name + "_int16" * int16]
    model = torch_phi.fuse(DECODERS[name]().eval(), int16)
    needs_upgrade_step = folder.name == "0.1.0" and not keeps_versions  # see the changelog
    if name == "functional_decoder" and needs_upgrade_step:
        model.norm = torch.nn.Identity()
    model.load_state_dict(stored["state_dict"] if keeps_versions else dict(stored["state_dict"]))
    torch.testing.assert_close(model(stored["input"]), stored["output"])
    if keeps_versions:
        again = torch_phi.fuse(DECODERS[name]().eval(), int16)
        again.load_state_dict(model.state_dict())
        torch.testing.assert_close(again(stored["input"]), stored["output"])


def test_what_the_second_release_added(folder):
    if folder.name == "0.1.0":
        pytest.skip("it had none of these")
    example, expected, state_dict = torch.load(folder / "second_results.pt")
    models = [SecondRelease(), torch.load(folder / "second.pickle", weights_only=False)]
    models[0].load_state_dict(state_dict)
    if HAS_TORCHSCRIPT:
        models.append(torch.jit.load(folder / "second_scripted.pt"))
    if torch.__version__ >= "2.14":
        for name in ("second.pt2", "second_decomposed.pt2"):
            models.append(torch.export.load(folder / name).module())
        fused = torch.export.load(folder / "fused_program.pt2").module()
        torch.testing.assert_close(fused(example), torch.load(folder / "fused_program_result.pt"))
    for model in models:
        torch.testing.assert_close(model(example), expected)
