"""``python -m torch_phi check``: each operator beside torch's, on each device."""

import contextlib
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from tqdm import tqdm

from torch_phi import opencl
from torch_phi._check.cases import Case, Function, all_cases
from torch_phi._eager import DEVICES

# On the mean error, over the mean magnitude. A coordinate's gradient jumps from cell to cell.
TOLERANCE, GRADIENT_TOLERANCE = 1e-4, 1e-2
COLUMNS = ["operator", "device", "error", "of gradients", "speed-up", "with backward", "verdict"]


@dataclass
class Trial:
    case: Case
    device: str  # that holds the tensors
    label: str


def trials() -> list[Trial]:
    """One of each kind of GPU is enough."""
    cases, devices = all_cases(), {"CPU": "cpu"}
    for index in range(torch.cuda.device_count() if "cuda" in DEVICES else 0):
        devices.setdefault(torch.cuda.get_device_name(index), f"cuda:{index}")
    found = [Trial(case, device, label) for label, device in devices.items() for case in cases]
    sampler = next(case for case in cases if case.name == "grid_sample, bilinear")
    with contextlib.suppress(ImportError, RuntimeError):  # the report above the table says why
        for device in opencl.devices():
            ours = partial(opencl.grid_sample, device=device)
            case = replace(sampler, name="opencl.grid_sample", ours=ours, has_gradients=False)
            found.append(Trial(case, "cpu", device.name))
    return found


def error(actual: Tensor, exact: Tensor) -> float:
    difference, scale = (actual.cpu().double() - exact).abs().mean(), exact.double().abs().mean()
    return float(difference / scale.clamp(min=1e-30))


def gradients(function: Function, inputs: list[Tensor], upstream: Tensor) -> tuple[Tensor, ...]:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    out = function(*leaves)
    return torch.autograd.grad(out, leaves, upstream.to(out), materialize_grads=True)


def seconds(run: Callable[[], object], device: str) -> float:
    """The median of at least three calls, of which the first is a warm-up."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.08:
        start = time.perf_counter()
        run()
        torch.get_device_module(device).synchronize(device)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def measure(case: Case, device: str) -> list[str]:
    """The last five columns. Errors are against torch in float64, on the CPU."""
    inputs = [tensor.to(device) for tensor in case.inputs]
    wide = [tensor.double() if tensor.is_floating_point() else tensor for tensor in case.inputs]

    def speed_up(call: Callable[[Function], object]) -> str:
        stock, ours = (seconds(partial(call, each), device) for each in (case.stock, case.ours))
        return f"{stock / ours:.1f}x"

    exact = case.stock(*wide)
    forward = error(case.ours(*inputs), exact)
    cells = [f"{forward:.0e}", "", speed_up(lambda function: function(*inputs)), ""]
    is_right = forward <= TOLERANCE
    if case.has_gradients:
        upstream = torch.rand(exact.shape, generator=torch.Generator().manual_seed(0)).to(device)
        ours, stock = gradients(case.ours, inputs, upstream), gradients(case.stock, wide, upstream)
        backward = torch.tensor(list(map(error, ours, stock))).max().item()  # which keeps a NaN
        cells[1] = f"{backward:.0e}"
        cells[3] = speed_up(lambda function: gradients(function, inputs, upstream))
        is_right &= backward <= GRADIENT_TOLERANCE
    return [*cells, "ok" if is_right else "WRONG"]


def row(trial: Trial) -> list[str]:
    try:
        cells = measure(trial.case, trial.device)
    except Exception as failure:  # which belongs in the report
        cause = str(failure).partition("\n")[0]
        cells = ["", "", "", "", f"{type(failure).__name__}: {cause}"]
    return [trial.case.name, trial.label, *cells]


def markdown(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def check() -> bool:
    """Prints the table, and returns whether all is right."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        rows = [row(trial) for trial in tqdm(trials(), "checking", unit="call", leave=False)]
    print(markdown([COLUMNS, *rows]))
    failures = sum(each[-1] != "ok" for each in rows)
    print("\nErrors are relative means, against float64. Speed-ups are over torch in float32.")
    print(f"{failures} of {len(rows)} checks failed." if failures else "All checks passed.")
    return failures == 0
