"""Builds the operator library: the operators once, and the kernels once for each target."""

import importlib.metadata
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from setuptools import Extension, setup
from torch.utils import cpp_extension

ROOT = Path(__file__).parent.resolve()
SITE_PACKAGES = Path(torch.__file__).resolve().parent.parent
TORCH_RELEASE = torch.__version__.split("+")[0]
IS_X86 = platform.machine() in ("x86_64", "AMD64")
STRICT = os.environ.get("TORCH_PHI_WERROR") == "1"

LIBRARY_PARTS = ["autograd", "ops", "switching", "kernels", "cpu"]
CXX_FLAGS = ["-O2", "-g0", "-fvisibility=hidden", "-ffp-contract=fast", "-Wall", "-Wextra"]
CXX_FLAGS += ["-Wframe-larger-than=24000"]  # a caller's thread may have only 128 KB of stack
CXX_FLAGS += ["-Wno-psabi", "-DAT_PER_OPERATOR_HEADERS", *(["-Werror"] if STRICT else [])]
NVCC_FLAGS = [
    "-O3",
    "-Xcompiler=-fvisibility=hidden",
    *(["-Werror=all-warnings"] if STRICT else []),
]


def has_sse4() -> bool:
    """Some virtual machines lack it. Their builds get the portable vector code."""
    command = [
        *os.environ.get("CXX", "c++").split(),
        "-march=native",
        "-dM",
        "-E",
        "-x",
        "c++",
        os.devnull,
    ]
    return "__SSE4_1__" in subprocess.check_output(command, text=True)


# The baseline comes first: of an inline function that several objects hold, the linker keeps the
# first copy.
CPU_TARGETS: dict[str, list[str]] = {"baseline": ["-msse4.1"] if IS_X86 and has_sse4() else []}
if IS_X86:
    AVX2 = ["-mavx2", "-mfma", "-mf16c", "-DCPU_CAPABILITY_AVX2"]
    AVX512 = [f"-mavx512{part}" for part in ("f", "bw", "dq", "vl")]
    # GCC 12 takes the undefined operands of its own AVX-512 intrinsics for mistakes.
    AVX512 += ["-Wno-unknown-warning-option", "-Wno-uninitialized", "-Wno-maybe-uninitialized"]
    CPU_TARGETS |= {"avx2": AVX2, "avx512": [*AVX2, *AVX512, "-DPHI_NARROWER=avx2"]}


@dataclass
class Dependency:
    """What an optional library adds to the build."""

    macro: str
    include_dirs: list[Path]
    link_args: list[str]
    library_dirs: list[Path]
    sources: list[str] = field(default_factory=list)
    requires: list[str] = field(default_factory=list)


def files(*patterns: str) -> list[str]:
    return [str(path.relative_to(ROOT)) for p in patterns for path in sorted(ROOT.glob(p))]


def find_cuda_home() -> Path | None:
    """Asks nvcc itself, since the one on the PATH may be a wrapper script."""
    named = os.environ.get("CUDA_HOME")
    nvcc = shutil.which("nvcc", path=f"{named}/bin" if named else None)
    if nvcc is None:
        return None
    command = [nvcc, "--dryrun", "-E", "-x", "cu", os.devnull]
    steps = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    top = re.search(r"^#\$ TOP=(.*)$", steps, re.MULTILINE)
    return Path(top[1]).resolve() if top else Path(nvcc).parent.parent


def why_no_cuda(home: Path | None) -> str | None:
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is not a CUDA build"
    if home is None:
        return "nvcc is neither on the PATH nor under CUDA_HOME"
    version = subprocess.check_output([home / "bin/nvcc", "--version"], text=True)
    if f"release {torch.version.cuda.split('.')[0]}." not in version:
        return f"the nvcc in {home} is not for torch's CUDA {torch.version.cuda}"
    return None


def common_architectures(home: Path) -> str:
    """Machine code for each generation that both torch and nvcc know, and PTX for later ones.

    A GPU runs the code of an earlier one of its own generation, so only the first of each is built.
    """
    known = subprocess.check_output([home / "bin/nvcc", "--list-gpu-code"], text=True).split()
    shared = set((torch._C._cuda_getArchFlags() or "").split()) & set(known)
    first_minor = {}
    for number in sorted((int(name.removeprefix("sm_")) for name in shared), reverse=True):
        first_minor[number // 10] = number % 10
    return ";".join(f"{major}.{minor}" for major, minor in sorted(first_minor.items())) + "+PTX"


def find_cuda() -> Dependency | None:
    wanted = os.environ.get("TORCH_PHI_CUDA", "")
    if wanted not in ("", "0", "1"):
        raise SystemExit(f"TORCH_PHI_CUDA must be 0 or 1, but is {wanted!r}")
    if wanted == "0":
        return None
    home = find_cuda_home()
    if reason := why_no_cuda(home):
        if wanted == "1":
            raise SystemExit(f"TORCH_PHI_CUDA=1, but {reason}")
        return None
    assert home is not None
    cpp_extension.CUDA_HOME = str(home)
    if not torch.cuda.is_available():
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", common_architectures(home))
    nvidia = SITE_PACKAGES / "nvidia"
    runtime = f"libcudart.so.{str(torch.version.cuda).split('.')[0]}"
    return Dependency(
        macro="PHI_WITH_CUDA",
        include_dirs=[home / "include", *sorted(nvidia.glob("*/include"))],
        link_args=["-lc10_cuda", "-ltorch_cuda", f"-l:{runtime}", "-l:libcudnn.so.9"],
        library_dirs=[*sorted(nvidia.glob("*/lib")), home / "lib64"],
        sources=files("csrc/cuda/**/*.cu"),
    )


def find_onednn() -> Dependency | None:
    """The build under DNNLROOT, or else the one from oneDNN's own wheels."""
    if sys.platform != "linux":
        return None
    if named := os.environ.get("DNNLROOT"):
        root = Path(named)
        return Dependency("PHI_WITH_ONEDNN", [root / "include"], ["-ldnnl"], [root / "lib"])
    try:
        wheel = importlib.metadata.distribution("onednn-devel-cpu-gomp")
    except importlib.metadata.PackageNotFoundError:
        return None
    header = next(file for file in wheel.files or [] if file.match("include/dnnl.h"))
    prefix = Path(header.locate()).resolve().parent.parent
    return Dependency(
        macro="PHI_WITH_ONEDNN",
        include_dirs=[prefix / "include"],
        link_args=["-l:libdnnl.so.3", "-Wl,-rpath,$ORIGIN/../../.."],
        library_dirs=[prefix / "lib"],
        requires=[f"onednn-cpu-gomp=={wheel.version}"],
    )


def groups_of(sources: list[str]) -> list[tuple[str, list[str], list[str]]]:
    """The folder, sources and further flags of each run of the compiler."""
    table = "csrc/kernels/table.cpp"
    if table not in sources:
        return [("python", sources, [])]
    per_cpu = [source for source in sources if source.startswith("csrc/cpu/")]
    once = [source for source in sources if source not in per_cpu and source != table]
    if any(source.endswith(".cu") for source in once):
        once.append(table)
    return [("operators", once, ["-fopenmp", "-DPHI_TARGET=cuda"])] + [
        (name, [*per_cpu, table], [*flags, f"-DPHI_TARGET={name}"])
        for name, flags in CPU_TARGETS.items()
    ]


class Build(cpp_extension.BuildExtension):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, no_python_abi_suffix=True, **kwargs)

    def finalize_options(self) -> None:
        super().finalize_options()
        self.force = True  # ninja knows better what is out of date
        self.build_temp = "build/objects"  # the same for every kind of install

    def run(self) -> None:
        super().run()
        library = Path(self.get_ext_fullpath(self.extensions[0].name))
        library.with_name("built_with_torch.txt").write_text(torch.__version__)

    def build_extension(self, extension: Extension) -> None:
        compile_once = self.compiler.compile
        self.compiler.compile = self.in_groups(compile_once)
        try:
            super().build_extension(extension)
        finally:
            self.compiler.compile = compile_once

    @staticmethod
    def in_groups(compile_once: Callable[..., list[str]]) -> Callable[..., list[str]]:
        def compile_all(sources: list[str], output_dir: str, **kwargs: Any) -> list[str]:
            flags = kwargs.pop("extra_postargs")
            objects = []
            for name, subset, extra in groups_of(sources):
                postargs = {"cxx": flags["cxx"] + extra, "nvcc": NVCC_FLAGS}
                folder = f"{output_dir}/{torch.__version__}/{name}"
                objects += compile_once(subset, folder, extra_postargs=postargs, **kwargs)
            return objects

        return compile_all


def run_paths(folders: list[Path]) -> list[str]:
    """Where a program without Python finds the libraries that ours needs.

    Beside the installed package first, and then where they are now, for an editable install. pip's
    build environment is left out: it is temporary, and anyone could create its folder again.
    """
    beside = [
        f"$ORIGIN/../{f.relative_to(SITE_PACKAGES)}"
        for f in folders
        if f.is_relative_to(SITE_PACKAGES)
    ]
    lasting = [
        str(f)
        for f in folders
        if f.is_relative_to(Path(sys.prefix).resolve())
        or not f.is_relative_to(tempfile.gettempdir())
    ]
    return beside + lasting


def cxx_flags(include_dirs: list[Path]) -> list[str]:
    # As system headers, so that warnings come from this project alone. oneDNN's come before
    # torch's, which holds those of another version.
    return CXX_FLAGS + [f"-isystem{f}" for f in [*include_dirs, *cpp_extension.include_paths()]]


def operator_library(optional: list[Dependency]) -> Extension:
    headers = [folder for dependency in optional for folder in dependency.include_dirs]
    macros = [dependency.macro for dependency in optional]
    macros += ["PHI_X86_TARGETS"] * IS_X86 + ["PHI_BASELINE_NEEDS_SSE4"] * bool(
        CPU_TARGETS["baseline"]
    )
    libraries = [SITE_PACKAGES / "torch/lib", *(f for each in optional for f in each.library_dirs)]
    return cpp_extension.CppExtension(
        "torch_phi.libtorch_phi",
        sources=[
            *(source for dependency in optional for source in dependency.sources),
            *files(*(f"csrc/{part}/**/*.cpp" for part in LIBRARY_PARTS)),
        ],
        include_dirs=[str(ROOT / "csrc")],
        library_dirs=[str(folder) for folder in libraries],
        runtime_library_dirs=run_paths(libraries),
        define_macros=[(macro, None) for macro in macros],
        extra_compile_args={"cxx": cxx_flags(headers), "nvcc": NVCC_FLAGS},
        extra_link_args=[arg for dependency in optional for arg in dependency.link_args],
        py_limited_api=True,  # links no Python, so that libtorch programs can load the library
    )


def python_modules() -> list[Extension]:
    """The faster binding. Without Python's headers, torch's own is used."""
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return []
    sources, flags = files("csrc/python/*.cpp"), {"cxx": cxx_flags([])}
    return [cpp_extension.CppExtension("torch_phi._calls", sources, extra_compile_args=flags)]


if torch.__version__ < "2.11":
    raise SystemExit(f"torch-phi needs torch 2.11 or newer, but found {torch.__version__}")

found = [dependency for dependency in (find_onednn(), find_cuda()) if dependency]
setup(
    ext_modules=[operator_library(found), *python_modules()],
    cmdclass={"build_ext": Build},
    install_requires=[
        f"torch=={TORCH_RELEASE}",
        "tqdm",
        *(r for each in found for r in each.requires),
    ],
)
