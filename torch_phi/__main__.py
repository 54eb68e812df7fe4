"""Prints the versions, the instruction set in use, and each backend."""

import argparse
import platform

import torch

import torch_phi
from torch_phi import opencl
from torch_phi._check import check


def describe_cuda(built: bool) -> str:
    if not built:
        return "absent: built without CUDA, which needs nvcc and a CUDA build of torch"
    if not torch.cuda.is_available():
        return f"built for CUDA {torch.version.cuda}, but no GPU is visible"
    return f"CUDA {torch.version.cuda} on {torch.cuda.get_device_name()}"


def describe_opencl() -> str:
    try:
        return ", ".join(device.name for device in opencl.devices())
    except (ImportError, RuntimeError) as error:
        return f"absent: {error}"


def describe_build() -> None:
    info = torch.ops.phi._build_info()
    rows = {
        "torch_phi": torch_phi.__version__,
        "torch": torch.__version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "CPU": f"{info['cpu'].replace('avx', 'AVX')} kernels, {torch.get_num_threads()} threads",
        "CUDA": describe_cuda("cuda" in info),
        "cuDNN": info["cudnn"],
        "oneDNN": info["onednn"],
        "OpenCL": describe_opencl(),
    }
    for name, text in rows.items():
        print(f"{name:<10} {text}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m torch_phi", description=__doc__)
    parser.add_argument("--version", action="version", version=torch_phi.__version__)
    about = (
        "also run each operator beside torch's on every device, in under a minute, and print its "
        "errors and speed-ups as a table for a bug report; the exit status is 1 if one is wrong"
    )
    parser.add_subparsers(dest="command").add_parser("check", help=about, description=about)
    command = parser.parse_args().command
    describe_build()
    if command == "check":
        print(flush=True)
        raise SystemExit(0 if check() else 1)


if __name__ == "__main__":
    main()
