"""How evenly large calls share their work: all CPU time over that of the busiest thread.

That needs no more cores than this machine has. Run it with OMP_WAIT_POLICY=passive, so that a
waiting thread uses no time.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial

import torch

from benchmarks.case import Run, image
from benchmarks.paths import backward, pixels, resize, sample, warp
from benchmarks.timing import keep_freed_memory
from torch_phi import functional as phi

HD, SCAN, FEATURES = (1, 3, 1080, 1920), (1, 1, 96, 160, 160), (1, 64, 180, 320)
FORWARD: dict[str, Callable[[], Run]] = {
    "HD flow": lambda: sample(image(HD)),
    "HD flow, nearest": lambda: sample(image(HD), "nearest"),
    "HD flow, bicubic, channels-last": lambda: sample(pixels(HD), "bicubic"),
    "HD rotation": lambda: warp(image(HD)),
    "volume flow": lambda: sample(image(SCAN)),
    "volume rotation": lambda: warp(image(SCAN)),
    "feature flow": lambda: sample(image(FEATURES)),
    "random points": lambda: partial(phi.grid_sample, image(HD), torch.rand(1, 10**6, 2) * 2 - 1),
    "HD to 4K": lambda: resize(image(HD), (2160, 3840), "bilinear"),
    "HD to 4K, nearest": lambda: resize(image(HD), (2160, 3840), "nearest"),
    "4K to a thumbnail": lambda: resize(image((1, 3, 2160, 3840)), (90, 160), "bicubic", True),
    "4K to 2x2": lambda: resize(pixels((1, 3, 2160, 3840)), (2, 2), "area"),
    "volume x2": lambda: resize(image(SCAN), (192, 320, 320), "trilinear"),
    "thin volume": lambda: resize(image((1, 1, 3, 1024, 1024)), (5, 2048, 2048), "trilinear"),
    "long signal": lambda: resize(image((1, 1, 10**7)), (23_456_789,), "linear"),
    "convolution": lambda: partial(
        phi.conv_transpose2d, image(FEATURES), image((64, 32, 4, 4)), None, 2
    ),
}


def thread_seconds() -> dict[str, int]:
    def of(thread: str) -> int:
        with open(f"/proc/self/task/{thread}/schedstat") as stats:
            return int(stats.read().split()[0])

    return {thread: of(thread) for thread in os.listdir("/proc/self/task")}


def evenness(call: Run) -> float:
    call()
    before, end = thread_seconds(), time.perf_counter() + 0.3
    while time.perf_counter() < end:
        call()
    used = [after - before.get(thread, 0) for thread, after in thread_seconds().items()]
    return sum(used) / max(used)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--threads", type=int, default=16)
    torch.set_num_threads(parser.parse_args().threads)
    keep_freed_memory()  # giving a large result back to the system is one thread's work
    print("| call | forward | backward |\n|---|--:|--:|")
    for name, make in FORWARD.items():
        print(f"| {name} | {evenness(make()):.1f} | {evenness(backward(make())):.1f} |", flush=True)


if __name__ == "__main__":
    main()
