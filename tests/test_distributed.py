"""Two gloo ranks on loopback, against the result of a single process."""

import os

import torch
import torch.distributed as dist
from models import CALLS, points_of
from support import gradients, random

import torch_phi
from torch_phi import functional as phi


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up = torch_phi.nn.ConvTranspose2d(3, 3, 3, 2, activation="tanh")

    def forward(self, x):
        return sum(call(self.up(x)).square().mean() for call in CALLS.values())


def check_data_parallel(rank, x):
    model = Net().double()
    expected = torch.autograd.grad(model(x[:2]) / 2 + model(x[2:]) / 2, list(model.parameters()))
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    parallel(x.chunk(2)[rank]).backward()
    torch.testing.assert_close([p.grad for p in model.parameters()], list(expected))


def check_sharding(x):
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
    from torch.distributed.tensor.debug import CommDebugMode

    import torch_phi.distributed  # noqa: F401

    mesh, whole, batch, channels = init_device_mesh("cpu", (2,)), Replicate(), Shard(0), Shard(1)
    grid, theta, weight = (
        points_of(x).contiguous(),
        x[:, 0, :2, :3].clone(),
        random((3, 2, 3, 3), x.dtype),
    )
    cases = [
        (lambda t: phi.affine_grid(t, [4, 3, 5, 6]), batch, [(theta, batch)]),
        (phi.grid_sample, batch, [(x, batch), (grid, batch)]),
        (phi.grid_sample, batch, [(x[:1], whole), (grid, batch)]),
        (phi.grid_sample, channels, [(x, channels), (grid, whole)]),
        (phi.affine_warp, batch, [(x, batch), (theta[:1], whole)]),
        (phi.flow_warp, batch, [(x, batch), (x[:, :2].clone(), batch)]),
        (lambda t: phi.interpolate(t, 9, mode="bicubic"), batch, [(x, batch)]),
        (lambda t: phi.interpolate(t, 4, mode="bicubic"), batch, [(x, batch)]),
        (lambda t: phi.interpolate(t, scale_factor=2), channels, [(x, channels)]),
        (
            lambda *t: phi.conv_transpose2d(*t, 2, 1, activation="relu"),
            batch,
            [(x, batch), (weight, whole), (weight[0, :, 0, 0].clone(), whole)],
        ),
        (
            lambda v, *points: phi.deformable_attention(v, [(1, 3)], *points),
            batch,
            [
                (x, batch),
                (grid[:, :1, :5, None, None].clone(), batch),
                (x[:, :1, :, :1, None].clone(), batch),
            ],
        ),
        (
            lambda t, o, w, m: phi.deform_conv2d(t, o, w, mask=m),
            batch,
            [
                (x, batch),
                (x[:, :2].clone(), batch),
                (x[:2, :, :1, :1].clone(), whole),
                (x[:, :1].clone(), batch),
            ],
        ),
        (
            lambda t: phi.cast(phi.reshape(phi.flatten(t, 2), [0, -1]), torch.float32),
            batch,
            [(x, batch)],
        ),
    ]
    for call, placement, placed in cases:
        plain = [tensor for tensor, _ in placed]
        if len(plain) == 3 and torch.__version__ < "2.14":
            continue  # the convolution, whose backward is DTensor's own
        upstream = torch.rand_like(call(*plain))
        shards = [
            distribute_tensor(tensor, mesh, [where]).requires_grad_() for tensor, where in placed
        ]
        sharded_upstream = distribute_tensor(upstream, mesh, [placement])
        with CommDebugMode() as traffic:
            out = call(*shards)
            slopes = torch.autograd.grad(out, shards, sharded_upstream)
        assert out.placements == (placement,) and traffic.get_total_counts() == 0
        torch.testing.assert_close(out.full_tensor(), call(*plain))
        torch.testing.assert_close(
            [s.full_tensor() for s in slopes], list(gradients(call, plain, upstream))
        )


def run_rank(rank, meeting_place):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=meeting_place, rank=rank, world_size=2)
    torch.manual_seed(0)
    x = random((4, 3, 5, 6), torch.float64)
    check_data_parallel(rank, x)
    check_sharding(x)
    dist.barrier()
    os._exit(0)  # gloo's threads can abort a process that is shutting its interpreter down


def test_two_ranks(tmp_path):
    torch.multiprocessing.spawn(run_rank, ((tmp_path / "store").as_uri(),), nprocs=2)
