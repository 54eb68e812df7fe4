"""setuptools' build backend, made to compile against the torch that is already installed.

Installers build in an isolated environment. If torch were an ordinary build requirement, they would
fetch the newest one, and then put it in place of the user's.
"""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import setuptools
from setuptools.build_meta import *  # noqa: F403

Settings = dict[str, Any] | None
NEWEST_TORCH = ["torch>=2.11"]
BUILD_TOOLS = "setuptools ninja onednn-devel-cpu-gomp==2023.2.0"
TORCH_IS_HIDDEN = f"""torch-phi must be built against the torch that it will run with, and this \
build cannot see one. In the project's folder, run:

    uv pip install torch {BUILD_TOOLS}
    uv pip install --no-build-isolation .

That keeps a torch that is already installed. Leave out oneDNN except on x86-64 Linux. \
Plain `pip install .` needs no such steps."""


def unisolated_path() -> list[str]:
    """Where this Python looks for packages when pip does not hide the user's from it."""
    isolating = ("PYTHONPATH", "PYTHONNOUSERSITE")
    environment = {name: value for name, value in os.environ.items() if name not in isolating}
    command = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.path[1:]))"]
    printed = subprocess.check_output(command, env=environment, text=True)
    return json.loads(printed.splitlines()[-1])


def has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None


if not has_torch():
    sys.path += unisolated_path()  # last, so that the isolated build tools still come first


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    if has_torch():
        return []
    # pip lays its build tools over the user's own Python, which thus has no torch. Others build in
    # a new environment, which tells nothing about the user's.
    if Path(setuptools.__file__).is_relative_to(sys.prefix):
        raise SystemExit(TORCH_IS_HIDDEN)
    return NEWEST_TORCH


get_requires_for_build_editable = get_requires_for_build_wheel


def get_requires_for_build_sdist(config_settings: Settings = None) -> list[str]:
    return [] if has_torch() else NEWEST_TORCH
