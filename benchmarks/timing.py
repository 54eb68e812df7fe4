"""Checks a case's contenders, and times them in turns."""

import ctypes
import statistics
import time
from dataclasses import dataclass

import torch
from torch import Tensor

from benchmarks.case import OURS, STOCK, Case, Run

FLOOR = "floor"


def keep_freed_memory() -> None:
    """So that nobody is timed on page faults. It cannot be undone."""
    m_trim_threshold, m_mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(m_trim_threshold, 2**31 - 1)
    libc.mallopt(m_mmap_max, 0)


def median_seconds(runs: dict[str, Run], rounds: int = 5, turn: float = 0.04) -> dict[str, float]:
    """The first third of each turn is a warm-up, in which the last contender's threads settle."""
    samples: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            start = time.perf_counter()
            while time.perf_counter() < start + turn / 3:
                run()
            start = after = time.perf_counter()
            while after < start + turn * 2 / 3:
                before = time.perf_counter()
                run()
                after = time.perf_counter()
                samples[name].append(after - before)
    return {name: statistics.median(times) for name, times in samples.items()}


def memory_floor(inputs: list[Tensor], result: Tensor) -> Run:
    """Reads as many bytes as the inputs hold, and writes as many as the result."""
    source = torch.ones(sum(tensor.nbytes for tensor in inputs) // 4)
    target = torch.empty(result.nbytes // 4)
    return lambda: (source.sum(), target.fill_(1))


def agrees(run: Run, expected: Tensor, tolerance: float) -> bool:
    actual = torch.as_tensor(run()).float()
    error = (actual - expected).abs().mean() if actual.shape == expected.shape else float("inf")
    return bool(error <= tolerance * expected.abs().mean())


@dataclass
class Result:
    seconds: dict[str, float]
    peers: list[str]

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=self.seconds.__getitem__)

    @property
    def speedup(self) -> float:
        return self.seconds[self.best_peer] / self.seconds[OURS]


def measure(case: Case, rounds: int) -> Result:
    """A peer that computes something else is left out. If torch_phi does, that is an error."""
    judge = STOCK if STOCK in case.contenders else list(case.contenders)[-1]
    expected = torch.as_tensor(case.contenders[judge]()).float()
    runs = {
        who: run for who, run in case.contenders.items() if agrees(run, expected, case.tolerance)
    }
    if OURS not in runs:
        raise AssertionError(f"torch_phi's result differs from {judge}'s")
    peers = [who for who in runs if who != OURS] or list(case.extras)
    runs |= {**case.extras, FLOOR: memory_floor(case.inputs, runs[OURS]())}
    return Result(median_seconds(runs, rounds), peers)
