"""Timing side by side: the same Spark, files and cores, in turns, with ratios and their spread.

A benchmark module offers `run(bench) -> Iterator[Race]` and ends with `harness.main(run)`, so that it runs alone as
`python -m benchmarks.NAME` and as a part of `python -m benchmarks.speed`.
"""

import argparse
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from llp_spark.cli.session import local_session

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
            ratio = "" if name == OURS or OURS not in self.seconds else spread(self.ratios(name), "x ours")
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


def options(description: str | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size (default 1)")
    parser.add_argument("--rounds", type=int, default=3, help="timed rounds per contender (default 3)")
    return parser


@contextmanager
def open_bench(arguments: argparse.Namespace, settings: Mapping[str, str] | None = None) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="llp-spark-bench-") as folder, local_session(settings) as spark:
        yield Bench(spark, Path(folder), arguments.scale, arguments.rounds)


def main(run: Callable[[Bench], Iterator[Race]]) -> None:
    with open_bench(options().parse_args()) as bench:
        for race in run(bench):
            print(race, flush=True)
