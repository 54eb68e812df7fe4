"""Times seeded random calls beside stock torch, and lists the worst ratios."""

import argparse
import math
import random
import statistics
import warnings
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

import torch_phi
from benchmarks.case import OURS, STOCK, Function, Run, flow_to_grid, image, rotations
from benchmarks.timing import keep_freed_memory, median_seconds
from torch_phi import functional as phi

SHORTEST_COUNTED = 50e-6
FLOATING = [torch.float32] * 4 + [torch.float64, torch.float16, torch.bfloat16]
INTERFACES = ["torch.ops", "wrapper", "module", "TorchScript", "override"]


@dataclass
class Call:
    name: str
    tensors: list[Tensor]
    options: dict[str, Any]  # in the order of the operator's arguments
    op: Function
    module: torch.nn.Module
    module_takes: int  # of the tensors; it holds the rest


def spread(low: float, high: float) -> int:
    return round(math.exp(random.uniform(math.log(low), math.log(high))))


def random_image(rank: int, dtypes: list[torch.dtype], most: float = 2e7) -> Tensor:
    longest = [0, 1e5, 2500, 160][rank]
    while True:
        side = spread(8, longest)
        size = [max(round(side * random.uniform(0.6, 1.4)), 2) for _ in range(rank)]
        shape = (
            random.choice([1, 1, 2, 8, 32]),
            random.choice([1, 2, 3, 3, 5, 16, 64, 256]),
            *size,
        )
        if math.prod(shape) <= most:
            return image(shape, random.choice(dtypes), channels_last=random.random() < 0.4)


def affine_grid() -> Call:
    x, aligned = random_image(random.choice([2, 3]), FLOATING), random.random() < 0.5
    theta, size = rotations(len(x), x.dim() - 2).to(x.dtype), list(x.shape)
    module = torch_phi.nn.AffineGrid(size, aligned)
    return Call(
        "affine_grid",
        [theta],
        {"size": size, "align_corners": aligned},
        torch.ops.phi.affine_grid,
        module,
        1,
    )


def grid_sample() -> Call:
    rank = random.choice([2, 2, 3])
    x = random_image(rank, [torch.float32] * 3 + [torch.float64])  # stock's half types are wrong
    scale = random.choice([0.2, 1, 1, 1.3])
    grid = flow_to_grid(torch.randn(len(x), rank, *(math.ceil(n * scale) for n in x.shape[2:])))
    grid = (torch.rand_like(grid) * 2.2 - 1.1 if random.random() < 0.3 else grid).to(x.dtype)
    options: dict[str, Any] = {
        "mode": random.choice(["bilinear", "bilinear", "nearest", "bicubic"][: 6 - rank]),
        "padding_mode": random.choice(["zeros", "border", "reflection"]),
        "align_corners": random.random() < 0.5,
    }
    return Call(
        "grid_sample",
        [x, grid],
        options,
        torch.ops.phi.grid_sampler,
        torch_phi.nn.GridSample(**options),
        2,
    )


def interpolate() -> Call:
    rank = random.choice([1, 2, 2, 2, 3])
    linear = ["linear", "bilinear", "trilinear"][rank - 1]
    mode = random.choice(
        ["nearest", "nearest-exact", "area", linear, linear] + ["bicubic"] * 2 * (rank == 2)
    )
    filtered = mode in ("bilinear", "bicubic")
    antialias = filtered and random.random() < 0.4
    dtypes = (FLOATING[:5] if antialias else FLOATING) + [torch.uint8] * 2 * (
        filtered or "nearest" in mode
    )
    scale = random.choice([0.05, 0.25, 0.5, 0.7, 1.3, 2, 2, 4])
    x = random_image(rank, dtypes, 2e7 / max(scale**rank, 1))
    options: dict[str, Any] = {
        "size": [max(int(n * scale), 2) for n in x.shape[2:]],
        "scale_factor": None,
        "mode": mode,
        "align_corners": None,
        "recompute_scale_factor": None,
        "antialias": antialias,
    }
    return Call(
        "interpolate", [x], options, torch.ops.phi.interpolate, torch_phi.nn.Upsample(**options), 1
    )


def conv_transpose2d() -> Call:
    x = random_image(2, [torch.float32], 2e6)
    kernel, stride = random.choice([(4, 2), (4, 2), (2, 2), (3, 2), (3, 1), (5, 2), (8, 4), (1, 1)])
    inputs = x.shape[1]
    groups = random.choice([1, 1, 1, inputs])
    outputs = inputs if groups > 1 else random.choice([1, 3, max(inputs // 2, 1), inputs, inputs])
    options: dict[str, Any] = {
        "stride": [stride] * 2,
        "padding": [(kernel - stride) // 2] * 2,
        "output_padding": [0, 0],
        "groups": groups,
    }
    module = torch_phi.nn.ConvTranspose2d(inputs, outputs, kernel, **options)
    tensors = [x, *module.parameters()]
    return Call("conv_transpose2d", tensors, options, torch.ops.phi.conv2d_transpose, module, 1)


def through(interface: str, call: Call) -> Run:
    tensors, options = call.tensors, call.options
    if interface == "override":
        return torch_phi.override()(lambda: getattr(F, call.name)(*tensors, **options))
    if interface in ("module", "TorchScript"):
        module = call.module if interface == "module" else torch.jit.script(call.module)
        return lambda: module(*tensors[: call.module_takes])
    function = call.op if interface == "torch.ops" else getattr(phi, call.name)
    return lambda: function(*tensors, *options.values())


def trial(seed: int) -> tuple[dict[str, float], str]:
    random.seed(seed)
    torch.manual_seed(seed)
    torch.set_num_threads(random.choice([1, 2]))
    call = random.choice([affine_grid, *[grid_sample, interpolate] * 3, *[conv_transpose2d] * 2])()
    interface, x = random.choice(INTERFACES), call.tensors[0]
    backward = x.is_floating_point() and random.random() < 0.35
    for tensor in call.tensors:
        tensor.requires_grad_(backward)

    def timed(run: Run) -> Run:
        if not backward:
            return run
        upstream = torch.rand_like(run())
        return lambda: torch.autograd.grad(run(), call.tensors, upstream)

    runs = {
        OURS: through(interface, call),
        STOCK: lambda: getattr(F, call.name)(*call.tensors, **call.options),
    }
    seconds = median_seconds({who: timed(run) for who, run in runs.items()}, rounds=3, turn=0.006)
    shapes = " ".join("x".join(map(str, tensor.shape)) for tensor in call.tensors[:2])
    given = " ".join(f"{name}={value}" for name, value in call.options.items() if value)
    how = f"{interface}, {torch.get_num_threads()} threads"
    kind = " channels-last" * (not x.is_contiguous()) + " backward" * backward
    return (
        seconds,
        f"{call.name} {shapes} {x.dtype}{kind} {given}, {how}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first call's seed")
    parser.add_argument("--calls", type=int, default=400)
    parser.add_argument("--show", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)  # TorchScript's deprecation
    keep_freed_memory()
    rows = []
    for seed in tqdm(range(options.first, options.first + options.calls), disable=None):
        seconds, description = trial(seed)
        if max(seconds.values()) > SHORTEST_COUNTED:
            rows.append((seconds[STOCK] / seconds[OURS], 1e6 * seconds[OURS], seed, description))
    for speedup, microseconds, seed, description in sorted(rows)[: options.show]:
        print(f"{speedup:5.2f}x {microseconds:8.0f} us  seed {seed}: {description}")
    speedups = [row[0] for row in rows]
    print(
        f"{len(rows)} calls over 50 us: {statistics.geometric_mean(speedups):.1f}x stock as a "
        f"geometric mean, and {sum(speedup < 1 for speedup in speedups)} slower than stock"
    )


if __name__ == "__main__":
    main()
