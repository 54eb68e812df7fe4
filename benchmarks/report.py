"""Results as Markdown tables and as a chart."""

import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.case import OURS
from benchmarks.timing import FLOOR, Result

Results = dict[str, Result]


def mean_speedup(results: Results) -> float:
    return statistics.geometric_mean(result.speedup for result in results.values())


def table(title: str, results: Results, default_allocator: Results) -> str:
    names = {who: None for result in results.values() for who in result.seconds if who != FLOOR}
    columns = [*names, FLOOR]
    rows = [[f"{title} (ms)", *columns, "speed-up", *["default malloc"] * bool(default_allocator)]]
    for name, result in results.items():
        times = [result.seconds.get(who) for who in columns]
        row = [name, *(f"{1e3 * t:.3g}" if t else "" for t in times), f"{result.speedup:.1f}x"]
        rows.append(
            row + ([f"{default_allocator[name].speedup:.1f}x"] if default_allocator else [])
        )
    means = [f"{mean_speedup(each):.1f}x" for each in (results, default_allocator) if each]
    rows.append(["geometric mean", *[""] * len(columns), *means])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    cells = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def chart(suites: dict[str, Results], path: Path) -> None:
    height = 1 + 0.21 * max(map(len, suites.values()))
    figure = Figure(figsize=(4.6 * len(suites), height), layout="constrained")
    panels = figure.subplots(1, len(suites), squeeze=False)[0]
    for axes, (title, results) in zip(panels, suites.items(), strict=True):
        speedups = [result.speedup for result in results.values()]
        bars = axes.barh(list(results), speedups, color="#3572a5")
        labels = [f"{result.speedup:.1f}x {result.best_peer}" for result in results.values()]
        axes.bar_label(bars, labels, padding=3, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=title, xscale="log", xlim=(0.5, 6 * max(speedups)), xticks=[])
        axes.minorticks_off()
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(f"{OURS}'s speed over the fastest peer of each case (log scale)")
    figure.savefig(path, dpi=100)
