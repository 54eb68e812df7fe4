"""setuptools' build backend, made to compile against the torch that is already installed.

pip builds in an isolated environment. If torch were an ordinary build requirement, pip would fetch
the newest one, and the result would not load beside the user's.
"""

import importlib.util
import sys
import sysconfig
from typing import Any

from setuptools.build_meta import *  # noqa: F403

# Last on the path, so that the isolated build tools still come first.
sys.path.append(sysconfig.get_path("platlib"))


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    return [] if importlib.util.find_spec("torch") else ["torch>=2.11"]


get_requires_for_build_editable = get_requires_for_build_wheel
get_requires_for_build_sdist = get_requires_for_build_wheel
