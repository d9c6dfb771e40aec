"""Timing side by side: the same Spark, files and cores, in turns, with ratios and their spread.

A benchmark module offers `run(bench) -> Iterator[Race]` and ends with `harness.main(run)`, so that it runs alone as
`python -m benchmarks.speed.NAME` and as a part of `python -m benchmarks.speed`.
"""

import argparse
import multiprocessing
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from llp_spark.cli.session import local_session
from llp_spark.engine.inputs.features import describe_features, feature_inputs, select_inputs

OURS = "llp-spark"


@dataclass
class Race:
    """Seconds per round and the last result, by contender. `notes` is for what else was measured, such as errors."""

    work: str
    seconds: dict[str, list[float]]
    results: dict[str, Any]
    notes: dict[str, str] = field(default_factory=dict)

    def ratios(self, other: str) -> list[float]:
        """The other's time over ours, round by round: above one, we are faster."""
        return [theirs / ours for theirs, ours in zip(self.seconds[other], self.seconds[OURS], strict=False)]

    def __str__(self) -> str:
        lines = [self.work]
        for name, seconds in self.seconds.items():
            ratio = "" if name == OURS or OURS not in self.seconds else spread(self.ratios(name), "x our time")
            lines.append(f"  {name:<44}{spread(seconds, ' s'):<28}{ratio:<32}{self.notes.get(name, '')}".rstrip())
        return "\n".join(lines)


@dataclass(frozen=True)
class Bench:
    """`scale` multiplies every size. `folder` is deleted at the end."""

    spark: SparkSession
    folder: Path
    scale: float = 1.0
    rounds: int = 3

    def rows(self, usual: int) -> int:
        return max(int(usual * self.scale), 1000)

    def stored(self, frame: DataFrame) -> DataFrame:
        """The rows as Parquet files, so that every contender pays for the same reading."""
        path = str(self.folder / uuid.uuid4().hex)
        frame.write.parquet(path)
        return self.spark.read.parquet(path)

    def race(self, work: str, contenders: Mapping[str, Callable[[], Any]], warm_up: bool = True) -> Race:
        """Run each contender once per round, in turns. Ours is named `OURS`. The warm-up round is not counted."""
        race = Race(work, {name: [] for name in contenders}, {})
        for turn in range(-warm_up, self.rounds):
            for name in list(contenders)[:: -1 if turn % 2 else 1]:
                seconds, race.results[name] = timed(contenders[name])
                if turn >= 0:
                    race.seconds[name].append(seconds)
        return race


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def spread(values: list[float], unit: str) -> str:
    return f"{median(values):.2f}{unit} ({min(values):.2f} to {max(values):.2f})"


def drain(frame: DataFrame) -> None:
    """Compute every column of every row, and store nothing."""
    frame.write.format("noop").mode("overwrite").save()


def arrow_pass(frame: DataFrame) -> None:
    """The floor of any pass in Python: the columns cross as Arrow batches, and nothing is done with them."""

    def ignore(batches: Iterator[Any]) -> Iterator[Any]:
        for _ in batches:
            pass
        yield from ()

    frame.mapInArrow(ignore, "nothing long").collect()


def as_we_send(frame: DataFrame, names: Sequence[str]) -> DataFrame:
    """The features and `bag` in the layout in which they cross to Python, which is the fastest that we found."""
    inputs = feature_inputs(frame, describe_features(frame, names))
    return select_inputs(frame, inputs | {"bag": frame["bag"].cast("string")})


def options(description: str | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size (default 1)")
    parser.add_argument("--rounds", type=int, default=3, help="timed rounds per contender (default 3)")
    parser.add_argument("--conf", action="append", default=[], metavar="KEY=VALUE", help="a Spark setting")
    return parser


@contextmanager
def open_bench(arguments: argparse.Namespace, settings: Mapping[str, str] | None = None) -> Iterator[Bench]:
    settings = {**(settings or {}), **dict(setting.split("=", 1) for setting in arguments.conf)}
    with tempfile.TemporaryDirectory(prefix="llp-spark-bench-") as folder, local_session(settings) as spark:
        yield Bench(spark, Path(folder), arguments.scale, arguments.rounds)


def in_new_process(job: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def report(run: Callable[[Bench], Iterator[Race]], arguments: argparse.Namespace) -> None:
    with open_bench(arguments) as bench:
        for race in run(bench):
            print(race, flush=True)


def main(run: Callable[[Bench], Iterator[Race]]) -> None:
    report(run, options().parse_args())
