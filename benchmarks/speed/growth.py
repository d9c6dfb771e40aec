"""Time and peak memory at a usual size and at ten times it, one axis at a time.

    python -m benchmarks.speed.growth [AXIS …]

The fit is the mean map at one λ, so that both sizes do the same work. Peaks are read from /proc, so this needs Linux.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.speed import generated, harness
from benchmarks.speed.fit import GAUSSIAN, fitter
from benchmarks.speed.generated import Shape
from benchmarks.speed.harness import Bench, drain, timed

_USUAL = Shape(400_000)
_NARROW = replace(_USUAL, columns=8)
_FEATURES = 512

# Each case is a shape and a number of kernel features.
AXES = {
    "rows": [(replace(_USUAL, rows=rows), _FEATURES) for rows in (400_000, 4_000_000)],
    "columns": [(replace(_USUAL, columns=columns), _FEATURES) for columns in (64, 640)],
    "features": [(_USUAL, features) for features in (512, 5120)],
    "classes": [(replace(_USUAL, rows=200_000, bags=1000, classes=classes), _FEATURES) for classes in (20, 200)],
    "bags": [(replace(_NARROW, rows=10_000_000, bags=bags), _FEATURES) for bags in (500_000, 1_100_000, 5_000_000)],
    "partitions": [(replace(_NARROW, partitions=partitions), _FEATURES) for partitions in (1000, 10_000)],
    "skew": [(replace(_USUAL, in_one_bag=share), _FEATURES) for share in (0.0, 0.9)],
}


def measure(axis: str, arguments: argparse.Namespace) -> None:
    with harness.open_bench(arguments) as bench:
        _case(bench, replace(_USUAL, rows=60_000), _FEATURES)  # warms Spark up
        for shape, features in AXES[axis]:
            sizes = {name: max(int(getattr(shape, name) * bench.scale), 20) for name in ("rows", "bags")}
            shape = replace(shape, **sizes, partitions=max(int(shape.partitions * bench.scale), 2))
            print(f"{axis}: {shape}, {features} features\n  {_case(bench, shape, features)}", flush=True)


def _case(bench: Bench, shape: Shape, features: int) -> str:
    rows = bench.stored(generated.arrays(bench.spark, replace(shape, partitions=2)))
    totals = bench.stored(rows.groupBy("bag", "label").count())
    if shape.partitions > 2:  # Spark would pack small files together, so the rows are spread once and held
        rows = rows.repartition(shape.partitions).cache()
        rows.count()
    for process in (psutil.Process(), *_workers()):
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the peak
    fit_seconds, model = timed(fitter(rows, totals, kernelFeatures=features, **GAUSSIAN))
    score_seconds, _ = timed(lambda: drain(model.score(rows)))
    rows.unpersist()
    return (
        f"fit {fit_seconds:.1f} s in {model.summary.passes} passes, score {score_seconds:.1f} s, "
        f"driver {_peak(psutil.Process())} MB, largest worker {max(map(_peak, _workers()))} MB"
    )


def _workers() -> list[psutil.Process]:
    children = psutil.Process().children(recursive=True)
    return [
        child for child in children if child.status() != psutil.STATUS_ZOMBIE and "pyspark.daemon" in child.cmdline()
    ]


def _peak(process: psutil.Process) -> int:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) // 1024


if __name__ == "__main__":
    parser = harness.options(__doc__)
    parser.add_argument("axes", nargs="*", metavar="AXIS", help=f"any of {', '.join(AXES)} (default: all)")
    given = parser.parse_args()
    for name in given.axes or AXES:
        harness.in_new_process(measure, name, given)
