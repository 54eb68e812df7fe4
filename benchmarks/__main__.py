"""Times torch_phi beside stock torch, ONNX Runtime, OpenVINO, OpenCV and the memory floor."""

import argparse
import json
import re
from pathlib import Path

import torch
from tqdm import tqdm

from benchmarks import (
    convolution,
    detectors,
    fused_sampling,
    geometry,
    models,
    photos,
    report,
    resizing,
    sampling,
)
from benchmarks.case import Table
from benchmarks.timing import keep_freed_memory, measure

SUITES: dict[str, Table] = {
    "sampling": sampling.SAMPLING,
    "beyond-stock": sampling.BEYOND_STOCK,
    "resizing": resizing.RESIZING,
    "photos": photos.PHOTOS,
    "convolution": convolution.CONVOLUTION,
    "small-convolution": convolution.SMALL_CONVOLUTION,
    "1-D-and-3-D": convolution.OTHER_RANKS_CONVOLUTION,
    "bfloat16-convolution": convolution.BFLOAT16_CONVOLUTION,
    "convolution-backward": convolution.CONVOLUTION_BACKWARD,
    "backward": sampling.SAMPLING_BACKWARD | resizing.RESIZING_BACKWARD,
    "fused": fused_sampling.FUSED,
    "fused-backward": fused_sampling.FUSED_BACKWARD,
    "perspective": geometry.PERSPECTIVE,
    "antialiased-warps": geometry.ANTIALIASED_WARPS,
    "medical": geometry.MEDICAL,
    "models": models.END_TO_END,
    "detectors": detectors.DETECTORS,
    "opencl": sampling.OPENCL,
    "small": sampling.SMALL_SAMPLING | resizing.SMALL_RESIZING,
}


def run(suites: list[str], pattern: str, rounds: int, label: str) -> dict[str, report.Results]:
    chosen = [(s, name) for s in suites for name in SUITES[s] if re.search(pattern, name)]
    results: dict[str, report.Results] = {}
    for suite, name in (progress := tqdm(chosen, desc=label, leave=False, disable=None)):
        progress.set_postfix_str(name)
        torch.manual_seed(0)
        results.setdefault(suite, {})[name] = measure(SUITES[suite][name](), rounds)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites",
        nargs="*",
        help=f"any of {', '.join(SUITES)} (default: all but opencl, which needs a driver)",
    )
    parser.add_argument("--only", default="", help="a regular expression for cases' names")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="skip the run on default malloc")
    parser.add_argument("--json", type=Path, help="write the times, in seconds")
    parser.add_argument("--chart", type=Path, help="write a picture of the speed-ups")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    torch.set_num_threads(options.threads)
    suites = options.suites or [name for name in SUITES if name != "opencl"]

    default = {} if options.quick else run(suites, options.only, options.rounds, "default malloc")
    keep_freed_memory()
    results = run(suites, options.only, options.rounds, "freed memory kept")

    kernels = torch.ops.phi._build_info()["cpu"]
    print(f"torch {torch.__version__}, {kernels} kernels, {options.threads} threads")
    for suite, cases in results.items():
        print("\n" + report.table(suite, cases, default.get(suite, {})))
    if options.json:
        times = {s: {n: r.seconds for n, r in cases.items()} for s, cases in results.items()}
        options.json.write_text(json.dumps(times, indent=2))
    if options.chart:
        report.chart(results, options.chart)


if __name__ == "__main__":
    main()
