"""The models behind tests/data/stored. Pickles name these classes: only ever add."""

import torch
import torch.nn.functional as F
from torch import nn

import torch_phi
from torch_phi import functional as phi


def batch_norm(channels, affine=True):
    layer = nn.BatchNorm2d(channels, affine=affine)
    for tensor in (*layer.parameters(), layer.running_mean, layer.running_var):
        nn.init.uniform_(tensor, 0.5, 1.5)
    return layer


class Decoder(nn.Module):
    """Layers in a Sequential, and layers that only `forward` connects."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.ConvTranspose2d(3, 4, 4, 2, 1, bias=False),
            batch_norm(4),
            nn.ReLU(),
            nn.Sequential(nn.ConvTranspose2d(4, 4, 3, groups=2), batch_norm(4, affine=False)),
            nn.Sigmoid(),
        )
        self.up = nn.ConvTranspose2d(4, 2, 3, 2, bias=False)
        self.norm, self.activation = batch_norm(2), nn.Tanh()

    def forward(self, x):
        return self.activation(self.norm(self.up(self.body(x))))


class FunctionalDecoder(nn.Module):
    """Activations that no Identity can replace: a function, and a module with a second use."""

    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.ConvTranspose2d(3, 4, 3, 2), batch_norm(4)
        self.second, self.third = nn.ConvTranspose2d(4, 4, 2), nn.ConvTranspose2d(4, 2, 2)
        self.sigmoid = nn.Sigmoid()

    def forward(self, x):
        x = torch.tanh(self.norm(self.first(x)))
        x = self.sigmoid(self.second(x))
        return self.sigmoid(F.relu(self.third(x)) - 0.5)


class StockCalls(nn.Module):
    """Each function that override() serves."""

    def __init__(self):
        super().__init__()
        self.theta = nn.Parameter(torch.eye(2, 3) + torch.randn(2, 3) / 8)
        self.up = nn.ConvTranspose2d(3, 4, 3, 2, 1)

    def forward(self, x):
        grid = F.affine_grid(self.theta.expand(x.shape[0], 2, 3), x.shape, align_corners=False)
        warped = F.grid_sample(x, grid, padding_mode="border", align_corners=False)
        resized = F.interpolate(self.up(warped), x.shape[2:], mode="bilinear")
        return F.interpolate(resized, scale_factor=2.0)


class SecondRelease(nn.Module):
    """The operators, modes and modules that 0.2.0 added, and converted layers."""

    def __init__(self):
        super().__init__()
        ours = torch_phi.nn
        self.matrix = nn.Parameter(torch.eye(3)[None] + torch.randn(1, 3, 3) / 16)
        self.perspective = ours.PerspectiveWarp((4, 3), "bicubic", "constant", fill=(1, 2, 3))
        self.shrink = ours.AffineWarp(3, antialias=True)
        self.spline = ours.Upsample((7, 9), mode="bspline")
        self.labels = ours.Upsample((7, 9), mode="label")
        self.signal = ours.ConvTranspose1d(3, 2, 4, 2, "same", activation="tanh")
        self.volume = ours.ConvTranspose3d(3, 2, 2, 2)
        self.align, self.deform = ours.RoIAlign(2, 1.0, 2), ours.DeformConv2d(3, 2, 1)
        layers = nn.Sequential(nn.Upsample(scale_factor=2), nn.ConvTranspose2d(3, 2, 3, 2))
        self.converted = torch_phi.convert(layers)
        self.register_buffer("boxes", torch.tensor([[1, 0.5, 1, 4, 3.5]]))

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        points = x[:, :2].permute(0, 2, 3, 1)[:, :, None, None]
        return [
            self.perspective(x, self.matrix),
            self.shrink(x, self.matrix[:, :2]),
            phi.affine_warp(x, self.matrix[:, :2], mode="bspline", pixel_coords=True),
            self.spline(x),
            self.labels(phi.resize_argmax(x, [5, 5])[:, None]),
            self.signal(x.flatten(2)),
            self.volume(x[:, :, None]),
            self.align(x, self.boxes),
            self.deform(x, x[:, :2]),
            phi.deformable_attention(x.flatten(2).mT[:, :, None], [(6, 8)], points, points[..., 0]),
            self.converted(x),
        ]


DECODERS = {"decoder": Decoder, "functional_decoder": FunctionalDecoder}
