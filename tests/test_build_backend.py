"""A build finds the user's torch, or stops. It never asks for another to be put in its place."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import setuptools

BACKEND = Path(__file__).parent.parent / "build_support"
VERSION = f"python{sysconfig.get_python_version()}"


def build_requirements(python, **variables):
    script = f"import sys; sys.path.insert(0, {str(BACKEND)!r}); import backend; "
    script += "print(backend.get_requires_for_build_wheel())"
    done = subprocess.run(
        [python, "-c", script], env=os.environ | variables, capture_output=True, text=True
    )
    return done.stdout.strip() or done.stderr


def put_setuptools_in(folder):
    folder.mkdir(exist_ok=True)
    for name in ("setuptools", "_distutils_hack"):
        (folder / name).symlink_to(Path(setuptools.__file__).parent.parent / name)
    return str(folder)


def test_pip_finds_a_torch_in_the_user_site(tmp_path):
    venv.create(tmp_path / "venv", system_site_packages=True)
    (tmp_path / "user/lib" / VERSION / "site-packages/torch").mkdir(parents=True)
    as_pip = {"PYTHONPATH": put_setuptools_in(tmp_path / "tools"), "PYTHONNOUSERSITE": "1"}
    user_site = {"PYTHONUSERBASE": str(tmp_path / "user")}
    assert build_requirements(tmp_path / "venv/bin/python", **as_pip, **user_site) == "[]"


def test_pip_brings_a_torch_where_there_is_none(tmp_path):
    venv.create(tmp_path / "venv")
    tools = put_setuptools_in(tmp_path / "tools")
    assert build_requirements(tmp_path / "venv/bin/python", PYTHONPATH=tools) == "['torch>=2.11']"


def test_a_build_in_an_environment_of_its_own_stops_with_the_command(tmp_path):
    venv.create(tmp_path / "venv")
    put_setuptools_in(tmp_path / "venv/lib" / VERSION / "site-packages")
    assert "uv pip install --no-build-isolation ." in build_requirements(
        tmp_path / "venv/bin/python"
    )
    assert build_requirements(sys.executable) == "[]"
