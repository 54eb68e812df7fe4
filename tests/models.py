"""Calls of every operator, for the tests that put them through torch's machinery."""

import torch
from torch import Tensor

from torch_phi import functional as phi
from torch_phi import nn


def theta_of(x):
    return torch.eye(2, 3, dtype=x.dtype, device=x.device) + x[:, 0, :2, :3] / 4


def matrix_of(x):
    return torch.eye(3, dtype=x.dtype, device=x.device) + x[:, 0, :3, :3] / 8


def points_of(x):
    return x[:, :2].permute(0, 2, 3, 1) * 1.3


def filter_of(x):
    return torch.linspace(-1, 1, 108, dtype=x.dtype, device=x.device).sin().view(3, 4, 3, 3)


def attend(x):
    value = x.flatten(2).mT.unsqueeze(2)
    levels = [(1, x.shape[3]), (x.shape[2] - 1, x.shape[3])]
    locations = x[:, :2, :3, :2].movedim(1, -1)[:, :, None, :, None] * 0.6 + 0.5
    return phi.deformable_attention(value, levels, locations, x[:, 2, :3, None, :2, None])


def boxes_of(x):
    steps = torch.arange(5, dtype=x.dtype, device=x.device)
    return torch.stack([steps * 0.9, steps * steps / 3])


def deform(x):
    weight = filter_of(x)[:2, :3, :1, :1] + x[0, 0, 0, 0]
    return phi.deform_conv2d(x, 2 * x[:, :2], weight, x[0, :2, 0, 1], mask=x[:, 2:])


# Differentiable functions of one [N, 3, H, W] tensor, which serves as image and coordinates.
CALLS = {
    "affine_grid": lambda x: phi.affine_grid(theta_of(x), x.shape),
    "grid_sample": lambda x: phi.grid_sample(x, points_of(x), "bicubic"),
    "affine_warp": lambda x: phi.affine_warp(x, theta_of(x), padding_mode="border"),
    "flow_warp": lambda x: phi.flow_warp(x, 2 * x[:, :2], padding_mode="constant", fill=0.5),
    "perspective_warp": lambda x: phi.perspective_warp(
        x, matrix_of(x), None, "bicubic", "constant", fill=(0.5, 1.0, 2.0)
    ),
    "warp_in_pixels": lambda x: phi.affine_warp(x, theta_of(x), [4, 9], pixel_coords=True),
    "broadcast": lambda x: (
        phi.grid_sample(x[:1], points_of(x)) + phi.affine_warp(x, theta_of(x)[:1])
    ),
    "nearest": lambda x: phi.interpolate(x * x, scale_factor=2),
    "bilinear": lambda x: phi.interpolate(x * x, scale_factor=1.5, mode="bilinear"),
    "bilinear_interp": lambda x: torch.ops.phi.bilinear_interp(x * x, scale=[2.0], align_mode=1),
    "nearest_interp": lambda x: torch.ops.phi.nearest_interp(x * x, out_h=4, out_w=9),
    "conv_transpose2d": lambda x: phi.conv_transpose2d(
        x, filter_of(x), None, 2, (1, 0, 0, 1), activation="tanh"
    ),
    "conv_transpose1d": lambda x: phi.conv_transpose1d(
        x.flatten(2), filter_of(x).flatten(2), None, 3, (1, 2), activation="sigmoid"
    ),
    "conv_transpose3d": lambda x: phi.conv_transpose3d(
        x[:, :, None], filter_of(x)[..., None], None, (2, 1, 2), (0, 0, 0, 1, 1, 0), (1, 0, 0)
    ),
    "deformable_attention": attend,
    "roi_align": lambda x: phi.roi_align(x * x, boxes_of(x), (2, 3)),
    "deform_conv2d": deform,
    "shapes": lambda x: phi.cast(phi.reshape(phi.flatten(x * x, 2), [0, -1]), torch.float64),
}
# ONNX has nothing like these.
BEYOND_ONNX = {
    "antialiased_warp": lambda x: phi.perspective_warp(x, matrix_of(x), [3, 2], antialias=True),
    "spline_warp": lambda x: phi.grid_sample(x, points_of(x), "bspline"),
    "spline_zoom": lambda x: phi.interpolate(x * x, scale_factor=1.5, mode="bspline"),
    "labels": lambda x: x[..., :2, :3] * phi.interpolate((x * 4).long(), [2, 3], mode="label"),
}
CALLS |= BEYOND_ONNX


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Everything(torch.nn.Module):
    """Every public operator and module. Stored copies of it must keep loading: only ever add."""

    def __init__(self):
        super().__init__()
        self.theta = torch.nn.Parameter(torch.eye(2, 3)[None] + torch.randn(1, 2, 3) / 8)
        self.grid = nn.AffineGrid([1, 3, 6, 7], align_corners=True)
        self.sample = nn.GridSample("bicubic", "zeros")
        self.warp = nn.AffineWarp((5, 9), padding_mode="reflection")
        self.flow = nn.FlowWarp(padding_mode="constant", fill=1)
        self.up = nn.Upsample(scale_factor=2, mode="bilinear")
        self.conv = nn.ConvTranspose2d(3, 4, 3, 2, "same", activation="relu")
        self.int16 = nn.ConvTranspose2dInt16(nn.ConvTranspose2d(3, 2, 4, 2, 1))
        self.shapes = torch.nn.Sequential(
            nn.Flatten(2), nn.Reshape([0, -1]), nn.Cast(torch.float64)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        levels, largest = phi.quantize_filter(self.conv.weight)
        quantized = phi.conv_transpose2d_int16(x, levels, largest, stride=2, x_max=largest)
        return [
            self.sample(x, self.grid(self.theta)),
            self.warp(x, self.theta),
            self.flow(x, x[:, :2]),
            self.up(x),
            phi.interpolate(x, (4, 5), mode="bicubic", antialias=True),
            torch.ops.phi.bilinear_interp(x, scale=[1.5]),
            torch.ops.phi.nearest_interp(x, out_h=4, out_w=9),
            self.conv(x),
            self.int16(x),
            quantized[0],
            quantized[1],
            self.shapes(x),
            torch.ops.phi.flatten_with_xshape(x, 1)[0] * 2,
            torch.ops.phi.reshape_with_xshape(x, [0, 0, -1])[0] * 2,
        ]
