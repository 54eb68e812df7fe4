"""Loads the operator library, which registers ``torch.ops.phi``."""

import contextlib
import ctypes
import importlib.metadata
from pathlib import Path

import torch

PACKAGE = Path(__file__).parent
LIBRARY = PACKAGE / "libtorch_phi.so"
REBUILD = "In its source folder, run: pip install --force-reinstall --no-deps --no-cache-dir ."


def check_build(record: Path, running: str) -> None:
    """A library built for another torch can load without complaint, and then misbehave."""
    if not record.exists():
        raise ImportError(f"torch_phi in {record.parent} has not been built. {REBUILD}")
    built = record.read_text()
    if built != running:
        raise ImportError(
            f"torch_phi was built for torch {built}, but torch {running} is installed. {REBUILD}"
        )


def preload_onednn() -> None:
    """Its wheel puts oneDNN where the dynamic linker does not look."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("onednn-cpu-gomp") or []:
            if file.name == "libdnnl.so.3":
                ctypes.CDLL(str(file.locate()))


def install_shortcuts() -> None:
    """Gives each operator that returns tensors a faster binding, which TorchScript knows too."""
    calls = importlib.import_module("torch_phi._calls")
    for name in calls.operators_that_return_tensors():
        operator = getattr(torch.ops.phi, name.removeprefix("phi::"))
        shortcut = calls.shortcut(name, operator._op)
        shortcut.__module__ = operator._op.__module__
        if hasattr(torch.jit, "script"):
            torch.jit._builtins._register_builtin(shortcut, name)
        operator._op = shortcut


def library_path() -> Path:
    """The shared library that a libtorch program loads to get the ``phi::`` operators.

    >>> library_path().name
    'libtorch_phi.so'
    """
    return LIBRARY


check_build(PACKAGE / "built_with_torch.txt", torch.__version__)
preload_onednn()
torch.ops.load_library(str(LIBRARY))
# The shortcuts lean on torch's private names. Without them, torch's own binding serves.
with contextlib.suppress(ImportError, AttributeError, TypeError):
    install_shortcuts()
