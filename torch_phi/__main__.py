"""``python -m torch_phi``: the versions, the instruction set in use, and each backend."""

import platform

import torch

import torch_phi
from torch_phi import opencl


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


def main() -> None:
    info = torch.ops.phi._build_info()
    rows = {
        "torch_phi": torch_phi.__version__,
        "torch": torch.__version__,
        "Python": platform.python_version(),
        "CPU": f"{info['cpu'].replace('avx', 'AVX')} kernels, {torch.get_num_threads()} threads",
        "CUDA": describe_cuda("cuda" in info),
        "cuDNN": info["cudnn"],
        "oneDNN": info["onednn"],
        "OpenCL": describe_opencl(),
    }
    for name, text in rows.items():
        print(f"{name:<10} {text}")


if __name__ == "__main__":
    main()
