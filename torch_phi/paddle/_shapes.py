from typing import Any

import torch
from torch import Tensor

from torch_phi import functional
from torch_phi.paddle._arguments import Lengths, check_choice, lengths

DTYPES = {
    name: getattr(torch, name)
    for name in (
        *("bool", "uint8", "int8", "int16", "int32", "int64"),
        *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    )
} | {"uint16": torch.bfloat16}  # NumPy has no bfloat16, so Paddle borrows this name for it


def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1, name: str | None = None) -> Tensor:
    """``paddle.flatten``.

    >>> flatten(torch.ones(2, 3, 4), start_axis=1).shape
    torch.Size([2, 12])
    """
    return functional.flatten(x, start_axis, stop_axis)


def reshape(x: Tensor, shape: Lengths, name: str | None = None) -> Tensor:
    """``paddle.reshape``. A 0 keeps x's length on that axis.

    >>> reshape(torch.ones(2, 3, 4), torch.tensor([0, -1])).shape
    torch.Size([2, 12])
    """
    return functional.reshape(x, lengths("reshape", "shape", shape))


def cast(x: Tensor, dtype: Any) -> Tensor:
    """``paddle.cast``. ``dtype`` is a name, or a type of torch's or NumPy's.

    >>> cast(torch.ones(1), "int32")
    tensor([1], dtype=torch.int32)
    """
    if not isinstance(dtype, torch.dtype):
        name = getattr(dtype, "__name__", str(dtype))
        check_choice("cast", "dtype", name, DTYPES)
        dtype = DTYPES[name]
    return functional.cast(x, dtype)
