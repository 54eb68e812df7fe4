"""The models behind tests/data/stored. Pickles name these classes: only ever add."""

import torch
import torch.nn.functional as F
from torch import nn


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


DECODERS = {"decoder": Decoder, "functional_decoder": FunctionalDecoder}
