"""PaddlePaddle's spatial operators for PyTorch."""

from torch_phi._library import library_path  # isort: skip  (first: it registers the operators)

from torch_phi import _batching, _flops, functional, nn, onnx, opencl, paddle  # noqa: F401
from torch_phi._convert import convert
from torch_phi._fuse import fuse
from torch_phi._override import override
from torch_phi._switch import disable, enable, usage

__version__ = "0.2.0"
__all__ = [
    "convert",
    "disable",
    "enable",
    "functional",
    "fuse",
    "library_path",
    "nn",
    "onnx",
    "opencl",
    "override",
    "paddle",
    "usage",
]
