"""PaddlePaddle's spatial operators for PyTorch."""

from torch_phi._library import library_path  # isort: skip  (it registers the operators)

from torch_phi import _batching, functional, nn  # noqa: F401

__version__ = "0.1.0"
__all__ = ["functional", "library_path", "nn"]
