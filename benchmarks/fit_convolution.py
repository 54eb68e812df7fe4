"""Fits the prices in csrc/cpu/convolution/work.h, and says how well the present ones choose.

Every method is forced and timed on random layers. Run it with ATEN_CPU_CAPABILITY=avx2 as well: one
set of prices serves all builds.
"""

import argparse
import math
import random
import statistics
from functools import partial

import torch

from benchmarks.case import Run, image
from benchmarks.paths import forcing
from benchmarks.timing import keep_freed_memory, median_seconds
from torch_phi import functional as phi

METHODS = ("direct", "depthwise", "panels", "columns", "winograd")
KINDS = ("products", "vectors", "elements", "calls")
PRICE_OF_A_PRODUCT = 0.55  # in cycles, which sets the unit of the others


def random_layer(rng: random.Random) -> tuple[str, Run]:
    def spread(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    while True:
        rank = rng.choice([1, 2, 2, 2, 3])
        stride = rng.choice([1, 2, 2, 2, 3, 4, 8][: 4 if rank == 3 else 7])
        kernel = rng.choice([stride, stride + 1, 2 * stride, 2 * stride])
        inputs = 8 * spread(1, 128)
        groups = inputs if rng.random() < 0.1 else 1
        outputs = 1 if groups > 1 else rng.choice([spread(1, 24), 8 * spread(2, 48)])
        side = spread(*[(30, 9000), (3, 160), (3, 40)][rank - 1])
        shape = (rng.choice([1, 1, 2, 8]), inputs, *[side] * rank)
        products = math.prod(shape) * outputs * kernel**rank
        results = shape[0] * groups * outputs * (side * stride) ** rank
        if 2e6 < products < 8e8 and results < 4e6:
            break
    last = rank > 1 and rng.random() < 0.35
    x, weight = (
        image(shape, channels_last=last) - 0.5,
        torch.randn(inputs, outputs, *[kernel] * rank),
    )
    call = getattr(phi, f"conv_transpose{rank}d")
    padding = (kernel - stride) // 2
    name = f"{shape}{' last' * last} to {groups}x{outputs}, {kernel} by {stride}"
    return name, partial(call, x, weight, None, stride, padding, groups=groups, backend="native")


def work_of(run: Run, *paths: str) -> tuple[str, list[float]]:
    """The method that ran last, and its counts, scaled to the busiest thread's share."""
    with forcing("convolution.width:widest", *paths) as taken:
        run()
    reports = [each.split(":")[1].split() for each in taken if each.startswith("convolution.work")]
    name, *numbers = reports[0]
    *counts, tasks = map(float, numbers)
    share = math.ceil(tasks / torch.get_num_threads()) / tasks
    return name, [count * share for count in counts]


def seconds_of(run: Run, method: str) -> float:
    with forcing("convolution.width:widest", f"convolution.method:{method}"):
        return median_seconds({method: run}, rounds=2, turn=0.012)[method]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    keep_freed_memory()
    rng = random.Random(options.seed)
    rows: dict[str, list[list[float]]] = {method: [] for method in METHODS}
    losses = []
    for _ in range(options.layers):
        name, run = random_layer(rng)
        seconds = {}
        for method in METHODS:
            ran, counts = work_of(run, f"convolution.method:{method}")
            if ran == method:
                seconds[method] = seconds_of(run, method)
                rows[method].append([count / seconds[method] for count in counts])
        chosen, best = work_of(run)[0], min(seconds, key=seconds.__getitem__)
        losses.append((seconds[chosen] / seconds[best], f"{name}: {chosen} for {best}"))

    # Least squares on relative errors: the priced counts over the time should all be 1.
    every = torch.tensor([row for each in rows.values() for row in each], dtype=torch.float64)
    prices = torch.linalg.lstsq(every, torch.ones(len(every), dtype=torch.float64)).solution
    for kind, price in zip(KINDS, prices * PRICE_OF_A_PRODUCT / prices[0], strict=True):
        print(f"{kind:10}{price:8.2f}")
    for method, own in rows.items():
        if own:
            ratios = torch.tensor(own, dtype=torch.float64) @ prices
            low, middle, high = ratios.quantile(ratios.new_tensor([0.1, 0.5, 0.9])).tolist()
            print(f"{method:10} estimate over time: {middle:.2f}, mostly {low:.2f} to {high:.2f}")
    mean = statistics.geometric_mean(loss for loss, _ in losses)
    print(f"The present choices take {mean:.3f} times as long as the best. The worst:")
    for loss, name in sorted(losses, reverse=True)[:8]:
        print(f"{loss:6.2f}  {name}")


if __name__ == "__main__":
    main()
