"""Run the benchmarks, print a table and save a chart: python -m benchmarks [NAME ...]"""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # one core for NumPy too; it reads this when imported

import numpy as np
from matplotlib.figure import Figure

import acl_explore as ax
from benchmarks.timing import Measurement

HELPER_MODULES = {"__main__", "limits", "peers", "timing"}
SUITES = [
    module.name
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if module.name not in HELPER_MODULES
]


def format_table_row(measurement: Measurement) -> str:
    peer = min(measurement.peer_seconds, key=measurement.peer_seconds.__getitem__)
    target = ""
    if target_speedup := measurement.target_speedup:
        status = "met" if measurement.speedup >= target_speedup else "missed"
        target = f"{target_speedup:.3g}× {status}"
    limits = measurement.limit_seconds.items()
    share, limit = max(
        ((time / measurement.seconds, name) for name, time in limits), default=(0, "")
    )
    cells = (
        measurement.name,
        f"{measurement.seconds * 1e3:.3g}",
        f"{peer} {measurement.peer_seconds[peer] * 1e3:.3g}",
        f"{measurement.speedup:.2f}×",
        target,
        limit and f"{share:.0%} of {limit}",
    )
    return f"| {' | '.join(cells)} |"


def save_chart(measurements: list[Measurement], path: Path) -> None:
    figure = Figure(figsize=(10, 1 + 0.17 * len(measurements)), layout="constrained")
    axes = figure.subplots()
    rows = range(len(measurements))
    speedups = np.array([measurement.speedup for measurement in measurements])
    targets = np.array([measurement.target_speedup or np.nan for measurement in measurements])
    colours = np.where(speedups < np.nan_to_num(targets, nan=1), "#D55E00", "#0072B2")
    axes.barh(rows, speedups - 1, left=1, color=colours)
    axes.scatter(targets, rows, c="black", marker="|", label="target")
    axes.set_yticks(rows, [measurement.name for measurement in measurements], fontsize=7)
    axes.set(xscale="log", ylim=(len(measurements), -1), xlabel="speedup over the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.grid(axis="x", which="both", alpha=0.3)
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="NAME", help=f"of {', '.join(SUITES)}; default: all"
    )
    parser.add_argument("--chart", type=Path, default=Path("benchmarks.png"))
    args = parser.parse_args()
    ax.set_threads(1)
    measurements = []
    for suite in args.suites or SUITES:
        print(f"\n| {suite} | ms | fastest peer, ms | speedup | target | limit |\n{'|---' * 6}|")
        for measurement in importlib.import_module(f"benchmarks.{suite}").run_benchmarks():
            print(format_table_row(measurement), flush=True)
            measurements.append(measurement)
    save_chart(measurements, args.chart)


if __name__ == "__main__":
    main()
