"""Times seeded random calls beside stock torch, and lists the worst ratios."""

import argparse
import random
import re
import statistics
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

import torch_phi
from benchmarks.case import OURS, STOCK, Function, Run
from benchmarks.random_calls import Call, random_call
from benchmarks.timing import keep_freed_memory, median_seconds

SHORTEST_COUNTED = 50e-6
LEVEL = 0.05  # two runs of the same code differ by up to this much


@dataclass
class Trial:
    operator: str
    description: str
    runs: dict[str, Run]


@dataclass(order=True)
class Outcome:
    speedup: float
    seconds: float
    operator: str
    description: str


def interfaces_of(call: Call) -> list[str]:
    return [
        "torch.ops",
        *["wrapper"] * bool(call.wrapper),
        *["module"] * bool(call.module),
        *["TorchScript"] * (bool(call.module) and hasattr(torch.jit, "script")),
        *["override"] * call.in_stock,
    ]


class StockModule(torch.nn.Module):
    def __init__(self, call: Call) -> None:
        super().__init__()
        self.function = call.stock
        self.held = torch.nn.ParameterList(call.tensors[len(call.tensors) - call.held :])

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs, *self.held._parameters.values())


def through(interface: str, call: Call) -> dict[str, Run]:
    """Our call and stock's, both as functions, both as modules, or both in TorchScript."""
    tensors, stock = call.tensors, partial(call.stock, *call.tensors)
    if interface == "override":
        return {OURS: torch_phi.override()(stock), STOCK: stock}
    if call.module and interface in ("module", "TorchScript"):
        inputs = tensors[: len(tensors) - call.held]
        modules: dict[str, Function] = {OURS: call.module, STOCK: StockModule(call)}
        if interface == "TorchScript":
            jit: Any = torch.jit
            traced = jit.trace(modules[STOCK], inputs, check_trace=False)
            modules = {OURS: jit.script(call.module), STOCK: traced}
        return {who: partial(module, *inputs) for who, module in modules.items()}
    operator = getattr(torch.ops.phi, call.operator)
    function = call.wrapper if call.wrapper and interface == "wrapper" else operator
    return {OURS: lambda: function(*tensors, *call.options.values()), STOCK: stock}


def with_gradients(run: Run, leaves: list[Tensor]) -> Run:
    upstream = torch.rand_like(run())
    return lambda: torch.autograd.grad(run(), leaves, upstream)


def describe(call: Call) -> str:
    x = call.tensors[0]
    shapes = " ".join("x".join(map(str, tensor.shape)) for tensor in call.tensors[:2])
    dense = x.is_contiguous() or x.movedim(1, -1).is_contiguous()
    layout = " channels-last" * (x.stride(1) < x.stride(-1)) + " view" * (not dense)
    given = " ".join(f"{name}={value}" for name, value in call.options.items() if value)
    return f"{call.operator} {shapes} {str(x.dtype).removeprefix('torch.')}{layout} {given}"


def prepare(seed: int) -> Trial:
    random.seed(seed)
    torch.manual_seed(seed)
    threads = random.choice([1, 2])
    torch.set_num_threads(threads)
    call = random_call()
    interface = random.choice(interfaces_of(call))
    trainable = call.differentiable and call.tensors[0].is_floating_point()
    backward = trainable and random.random() < 0.35
    for tensor in call.tensors:
        tensor.requires_grad_(backward)
    runs = through(interface, call)
    if backward:
        runs = {who: with_gradients(run, call.tensors) for who, run in runs.items()}
    how = f"{'with backward, ' * backward}{interface}, {threads} threads"
    return Trial(call.operator, f"seed {seed}: {describe(call)}; {how}", runs)


def measure(trial: Trial) -> Outcome:
    """A close call is timed again for longer."""
    seconds = median_seconds(trial.runs, rounds=2, turn=0.006)
    if seconds[STOCK] < 1.3 * seconds[OURS]:
        seconds = median_seconds(trial.runs, rounds=9 if seconds[OURS] < 0.05 else 3, turn=0.009)
    return Outcome(seconds[STOCK] / seconds[OURS], seconds[OURS], trial.operator, trial.description)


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

    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.operator].append(outcome)
    print("\n| operator | calls over 50 us | geometric mean | worst | level | slower |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, group in [*sorted(groups.items()), ("all", outcomes)]:
        print(summary(name, group))


if __name__ == "__main__":
    main()
