"""Writes what a user may store with this release: python tests/store_release.py tests/data/stored

It needs a torch with TorchScript. Debug records are left out, since they hold folder names.
"""

import io
import sys
import zipfile
from pathlib import Path

import torch
from models import Everything
from stored_models import DECODERS, SecondRelease, StockCalls
from torch.export import Dim

import torch_phi


def save_scripted(module, path):
    whole = io.BytesIO()
    torch.jit.save(module, whole)
    copy_without_debug_records(whole, path)


def copy_without_debug_records(source, path):
    with zipfile.ZipFile(source) as archive, zipfile.ZipFile(path, "w") as copy:
        for entry in archive.infolist():
            if not entry.filename.endswith(".debug_pkl"):
                copy.writestr(entry, archive.read(entry))


def save_program(program, path):
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
        node.meta.pop("from_node", None)
    torch.export.save(program, path)


def store_everything(folder):
    model, example = Everything().eval(), torch.rand(2, 3, 6, 8)
    save_scripted(torch.jit.script(model), folder / "scripted.pt")
    torch.save(model.state_dict(), folder / "state_dict.pt")
    torch.save((example, model(example)), folder / "results.pt")


def store_programs(folder):
    example, _ = torch.load(folder / "results.pt")
    model = Everything().eval()
    model.load_state_dict(torch.load(folder / "state_dict.pt"))
    free = [dict.fromkeys((0, 2, 3), Dim.DYNAMIC)]
    program = torch.export.export(model, (example,), dynamic_shapes=free)
    save_program(program.run_decompositions(), folder / "decomposed.pt2")

    stock = StockCalls().eval()
    with torch_phi.override():
        save_scripted(torch.jit.trace(stock, example), folder / "overridden_trace.pt")
    other = torch.rand(3, 3, 5, 9)
    torch.save((other, stock(other)), folder / "overridden_results.pt")


def store_fused(folder):
    example, stored = torch.rand(2, 3, 4, 5), {}
    for name, kind in DECODERS.items():
        model = kind().eval()
        for int16 in (False, True):
            fused, key = torch_phi.fuse(model, int16), name + "_int16" * int16
            torch.save(fused, folder / f"fused_{key}.pickle")
            stored[key] = {"state_dict": fused.state_dict(), "input": example}
            stored[key]["output"] = fused(example)
    torch.save(stored, folder / "fused_state_dicts.pt")


def store_second_release(folder):
    model, example = SecondRelease().eval(), torch.rand(2, 3, 6, 8)
    torch.save((example, model(example), model.state_dict()), folder / "second_results.pt")
    torch.save(model, folder / "second.pickle")
    save_scripted(torch.jit.script(model), folder / "second_scripted.pt")
    program = torch.export.export(model, (example,))
    save_program(program, folder / "second.pt2")
    save_program(program.run_decompositions(), folder / "second_decomposed.pt2")

    decoder = DECODERS["decoder"]().eval()
    torch.save(decoder(example), folder / "fused_program_result.pt")
    fused = torch_phi.fuse(torch.export.export(decoder, (example,)))
    save_program(fused, folder / "fused_program.pt2")


if __name__ == "__main__":
    release = Path(sys.argv[1]) / torch_phi.__version__
    release.mkdir(parents=True)
    with torch.no_grad():
        store_everything(release)
        store_programs(release)
        store_fused(release)
        store_second_release(release)
