"""Times seeded random calls beside stock torch, and lists the worst ratios."""

import argparse
import random
import re
import statistics
import warnings
from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor
from tqdm import tqdm

from benchmarks import random_calls, random_recipes
from benchmarks.case import OURS, STOCK, Run
from benchmarks.interfaces import Switch, interfaces_of
from benchmarks.random_calls import Call
from benchmarks.timing import keep_freed_memory, median_seconds

WEIGHTS = random_calls.WEIGHTS | random_recipes.WEIGHTS
SHORTEST_COUNTED = 50e-6
LEVEL = 0.05  # two runs of the same code differ by up to this much


@dataclass
class Trial:
    call: Call
    interface: str
    backward: bool
    description: str


@dataclass(order=True)
class Outcome:
    speedup: float
    seconds: float
    operator: str
    interface: str
    description: str


def with_gradients(run: Run, leaves: list[Tensor]) -> Run:
    upstream = torch.rand_like(run())
    return lambda: torch.autograd.grad(run(), leaves, upstream)


def describe(call: Call) -> str:
    x = call.tensors[0]
    shapes = " ".join("x".join(map(str, tensor.shape)) for tensor in call.tensors[:2])
    dense = x.is_contiguous() or x.movedim(1, -1).is_contiguous()
    layout = " channels-last" * (x.stride(1) < x.stride(-1)) + " view" * (not dense)
    options = {
        name: list(value.shape) if isinstance(value, Tensor) else value
        for name, value in call.options.items()
    }
    given = " ".join(f"{name}={value}" for name, value in options.items() if value)
    return f"{call.operator} {shapes} {str(x.dtype).removeprefix('torch.')}{layout} {given}"


def prepare(seed: int) -> Trial:
    random.seed(seed)
    torch.manual_seed(seed)
    threads = random.choice([1, 2])
    torch.set_num_threads(threads)
    call = random.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]()
    names = list(interfaces_of(call))
    # Compiling takes seconds.
    interface = random.choices(names, [0.3 if "compile" in name else 1 for name in names])[0]
    trainable = call.differentiable and call.tensors[0].is_floating_point() and interface != "fuse"
    backward = trainable and random.random() < 0.35
    how = f"{'with backward, ' * backward}{interface}, {threads} threads"
    return Trial(call, interface, backward, f"seed {seed}: {describe(call)}; {how}")


def measure(trial: Trial) -> Outcome:
    """A close call is timed again for longer."""
    call = trial.call
    for tensor in call.tensors:
        tensor.requires_grad_(trial.backward)
    runs = dict(zip((OURS, STOCK), interfaces_of(call)[trial.interface](call), strict=True))
    if trial.backward:
        runs = {who: with_gradients(run, call.tensors) for who, run in runs.items()}
    seconds = median_seconds(runs, rounds=2, turn=0.006)
    if seconds[STOCK] < 1.3 * seconds[OURS]:
        seconds = median_seconds(runs, rounds=9 if seconds[OURS] < 0.05 else 3, turn=0.009)
    Switch.set(False)
    speedup, name = seconds[STOCK] / seconds[OURS], call.kind or call.operator
    return Outcome(speedup, seconds[OURS], name, trial.interface, trial.description)


def summary(name: str, outcomes: list[Outcome]) -> str:
    speedups = [outcome.speedup for outcome in outcomes]
    slower = sum(speedup < 1 - LEVEL for speedup in speedups)
    level = sum(abs(speedup - 1) <= LEVEL for speedup in speedups)
    mean = statistics.geometric_mean(speedups)
    return f"| {name} | {len(speedups)} | {mean:.1f}x | {min(speedups):.2f}x | {level} | {slower} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first call's seed")
    parser.add_argument("--calls", type=int, default=400)
    parser.add_argument("--seeds", type=int, nargs="+", help="time these calls instead")
    parser.add_argument("--only", default="", help="a regular expression for calls' descriptions")
    parser.add_argument("--show", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # stock's, about tracing and about axes of length 1
    keep_freed_memory()
    seeds = options.seeds or range(options.first, options.first + options.calls)
    trials = (prepare(seed) for seed in tqdm(seeds, disable=None))
    timed = [measure(trial) for trial in trials if re.search(options.only, trial.description)]
    outcomes = [each for each in timed if each.seconds * max(each.speedup, 1) > SHORTEST_COUNTED]
    for outcome in sorted(outcomes)[: options.show]:
        print(f"{outcome.speedup:5.2f}x {1e6 * outcome.seconds:8.0f} us  {outcome.description}")

    for heading in ("operator", "interface"):
        groups = defaultdict(list)
        for outcome in outcomes:
            groups[getattr(outcome, heading)].append(outcome)
        print(f"\n| {heading} | calls over 50 us | geometric mean | worst | level | slower |")
        print("|---|--:|--:|--:|--:|--:|")
        for name, group in [*sorted(groups.items()), ("all", outcomes)]:
            print(summary(name, group))


if __name__ == "__main__":
    main()
