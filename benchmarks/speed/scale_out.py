"""A billion rows, two executors against one, and the loss of an executor.

python -m benchmarks.speed.scale_out [PART …]
"""

import argparse
import logging
import os
import threading
import time
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
import pyspark
from pyspark.sql import Observation
from pyspark.sql import functions as F

from benchmarks.speed import generated, harness
from benchmarks.speed.fit import GAUSSIAN, ONE_PENALTY, fitter
from benchmarks.speed.generated import Shape
from benchmarks.speed.harness import Bench, drain, spread, timed
from benchmarks.speed.score import bare_products

_MULTIPLIERS = (7919, 104_729, 1_299_709, 15_485_863, 611_953, 86_028_121, 32_452_843, 49_979_687)


def billion(arguments: argparse.Namespace) -> None:
    """Rows of 8 columns that Spark generates on the fly, scored into a sink that stores nothing."""
    with harness.open_bench(arguments) as bench:
        shape = Shape(20_000, columns=len(_MULTIPLIERS))
        few, names = generated.columns(bench.spark, shape), generated.names(shape)
        cells = [
            f"(id * {factor} & 4095) / 1024D - 2 AS {name}" for factor, name in zip(_MULTIPLIERS, names, strict=True)
        ]
        for kernel, count in (("linear", bench.rows(10**9)), ("rbf", bench.rows(10**8))):
            model = fitter(few, generated.totals(few), featuresCol=names, kernel=kernel, **ONE_PENALTY)()
            rows = bench.spark.range(0, count, 1, 16).selectExpr("id", *cells)
            seen = Observation()
            scored = model.score(rows).observe(seen, F.count("predicted_label").alias("rows"))
            seconds, _ = timed(lambda scored=scored: drain(scored))
            print(f"Scored {seen.get['rows']:,} rows with the {kernel} kernel in {seconds:.0f} s", flush=True)


def executors(arguments: argparse.Namespace) -> None:
    for count in (1, 2):
        harness.in_new_process(_on_cluster, count, arguments)


def _on_cluster(count: int, arguments: argparse.Namespace) -> None:
    os.environ.update(SPARK_HOME=pyspark.__path__[0], SPARK_SCALA_VERSION="2.13")
    settings = {
        "spark.master": f"local-cluster[{count},1,1024]",
        "spark.driver.memory": "1g",
        "spark.executorEnv.PYTHONPATH": os.getcwd(),
    }
    with harness.open_bench(arguments, settings) as bench:
        _give_each_executor_a_core(count)
        shape = Shape(bench.rows(3_000_000), partitions=4)
        rows = bench.stored(generated.columns(bench.spark, shape))
        fit = fitter(rows, generated.totals(rows), featuresCol=generated.names(shape), **GAUSSIAN)
        model = fit()
        # The floor shows how far this machine lets any such work scale.
        floor = partial(bare_products, harness.as_we_send(rows, generated.names(shape)), 4, True)
        race = bench.race("", {"fit": fit, "score": lambda: drain(model.score(rows)), "floor of a pass": floor})
        times = ", ".join(f"{name} {spread(seconds, ' s')}" for name, seconds in race.seconds.items())
        print(f"{count} executor(s) of one core, {shape.rows:,} rows: {times}", flush=True)
        if count > 1:
            _lose_an_executor(bench, replace(shape, rows=10_000, seed=1), fit, model)


def _lose_an_executor(bench: Bench, test: Shape, fit, undisturbed) -> None:
    victim = _executors()[0]

    def kill_in_second_pass(record: logging.LogRecord) -> bool:
        if record.getMessage().startswith("Pass 2:"):
            threading.Timer(bench.scale, victim.kill).start()
        return False

    log = logging.getLogger("llp_spark")
    log.setLevel(logging.INFO)
    log.addFilter(kill_in_second_pass)
    seconds, disturbed = timed(fit)
    assert not victim.is_running(), "the fit ended before the executor was killed"
    rows = generated.columns(bench.spark, test)
    before, after = (
        model.score(rows).toArrow()["positive_probability"].to_numpy() for model in (undisturbed, disturbed)
    )
    print(
        f"An executor killed in pass 2: fit {seconds:.1f} s, probabilities differ by {np.abs(before - after).max():.1e}"
    )


def _executors() -> list[psutil.Process]:
    """Only this process's own descendants."""
    java = [child for child in psutil.Process().children(recursive=True) if child.name() == "java"]
    return [child for child in java if "org.apache.spark.executor.CoarseGrainedExecutorBackend" in child.cmdline()]


def _give_each_executor_a_core(count: int) -> None:
    """Otherwise a lone executor's JVM and Python worker would use two cores between them."""
    deadline = time.monotonic() + 120
    while len(_executors()) < count:
        assert time.monotonic() < deadline, "the executors did not start"
        time.sleep(0.2)
    for executor, core in zip(_executors(), sorted(os.sched_getaffinity(0)), strict=False):
        executor.suspend()  # so that no thread starts or ends meanwhile
        for thread in executor.threads():
            os.sched_setaffinity(thread.id, {core})
        executor.resume()


PARTS = {"billion": billion, "executors": executors}

if __name__ == "__main__":
    parser = harness.options(__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    given = parser.parse_args()
    for name in given.parts or PARTS:
        PARTS[name](given)
