from torch import Tensor

from torch_phi import functional
from torch_phi.paddle._arguments import Lengths, check_choice, lengths


def affine_grid(
    theta: Tensor, out_shape: Lengths, align_corners: bool = True, name: str | None = None
) -> Tensor:
    """``paddle.nn.functional.affine_grid``. The N and C of ``out_shape`` are ignored.

    ``theta`` is ``[N, D, D + 1]``, from output to input, x first, in coordinates from -1 to 1.
    Returns ``[N, *spatial, D]``. Corners are aligned by default, unlike torch's.

    >>> affine_grid(torch.eye(2, 3)[None], [1, 1, 2, 3])[0, 0, :, 0]
    tensor([-1.,  0.,  1.])
    """
    if theta.shape[1:] not in ((2, 3), (3, 4)):
        raise ValueError(
            f"affine_grid: theta must have shape [N, 2, 3] or [N, 3, 4], "
            f"but got {list(theta.shape)}"
        )
    size = lengths("affine_grid", "out_shape", out_shape, theta.shape[1] + 2)[2:]
    return functional.affine_grid(theta, [theta.shape[0], 1, *size], align_corners)


def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Tensor:
    """``paddle.nn.functional.grid_sample``.

    ``x`` is ``[N, C, *size]``, and ``grid`` ``[N, *out, D]``, x first, from -1 to 1. Returns
    ``[N, C, *out]``. Corners are aligned by default, unlike torch's.

    >>> grid_sample(torch.tensor([[[[0.0, 4]]]]), torch.tensor([[[[0.5, 0]]]]))
    tensor([[[[3.]]]])
    """
    check_choice("grid_sample", "mode", mode, ("bilinear", "nearest"))
    check_choice("grid_sample", "padding_mode", padding_mode, ("zeros", "border", "reflection"))
    if x.dim() not in (4, 5) or grid.dim() != x.dim() or grid.shape[0] != x.shape[0]:
        raise ValueError(
            "grid_sample: x and grid must both have 4 or both 5 axes, and the same batch size, "
            f"but got shapes {list(x.shape)} and {list(grid.shape)}"
        )
    if grid.dtype != x.dtype:
        raise TypeError(f"grid_sample: grid must have x's type, {x.dtype}, but got {grid.dtype}")
    return functional.grid_sample(x, grid, mode, padding_mode, align_corners)
