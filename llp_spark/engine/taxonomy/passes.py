"""Passes over a DataFrame's hashed labels and predictions, each of which must read the rows that were counted."""

import math
from collections.abc import Callable
from functools import partial, reduce
from operator import or_
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F

from llp_spark.engine.passes.changes import CHANGED
from llp_spark.engine.passes.reducing import SparkReduce
from llp_spark.errors import InputError
from llp_spark.taxonomy.risk.exact import Cells
from llp_spark.taxonomy.risk.node_index import NodeIndex

_TAG_MASK = 2**20 - 1  # a tag is one more than these bits of a hash
_TOLERANCE = 1e-8  # ten million fractional counts can add up to 1e-10 more or less, by their order
_IN_PARTITION_MASK = 2**33 - 1  # the bits of `monotonically_increasing_id` that count a partition's rows


class UnknownValueError(InputError):
    """A pass met a value that its index does not hold."""


class CellPasses:
    """An `OverCells` on the executors, which fails if the rows have changed since they were counted.

    The check is a sum over the rows of a small number that their hashes give, their tag. Spark adds it up during the
    pass itself, so it needs no further scan.

    hashed: has the columns that `index` reads. label_hashes, label_rows: what the first pass counted.
    wrong_only: the steps get nothing from an answer that is spelt like its label, so such rows need not reach Python.
    """

    def __init__(
        self, hashed: DataFrame, index: NodeIndex, label_hashes: np.ndarray, label_rows: np.ndarray, wrong_only: bool
    ) -> None:
        self._hashed = hashed
        self._index = index
        self._wrong_only = wrong_only
        self._expected = {"labels": float(label_rows @ (1 + (label_hashes & _TAG_MASK)))}

    def __call__(self, step: Callable[[Cells], Any]) -> Any:
        observation = Observation()
        rows = self._wanted(self._observed(observation))
        found = SparkReduce(rows)(partial(_run, self._index, step))
        if found is None:
            raise InputError(CHANGED)
        total, lacking = found
        if lacking:
            raise UnknownValueError(CHANGED)
        for name, value in observation.get.items():
            expected = self._expected.setdefault(name, value)  # the first pass sets what later ones must find
            if not math.isclose(value, expected, rel_tol=_TOLERANCE):
                raise InputError(CHANGED)
        return total

    def _observed(self, observation: Observation) -> DataFrame:
        """The rows, with their sums of tags going to `observation`."""
        rows = F.col("rows") if "rows" in self._hashed.columns else F.lit(1.0)
        hashes = {"labels": F.col("node0")}
        if not self._wrong_only:  # then a further pass follows, which must meet the same predictions and groups too
            hashes["cells"] = F.xxhash64(*self._hashed.drop("rows").columns)
        sums = (F.sum(rows * (1 + values.bitwiseAND(_TAG_MASK))).alias(name) for name, values in hashes.items())
        return self._hashed.observe(observation, *sums)

    def _wanted(self, frame: DataFrame) -> DataFrame:
        """The rows that must reach Python."""
        if not self._wrong_only:
            return frame
        answers = [name for name in frame.columns if name.startswith("node")][1:]
        wrong = reduce(or_, (F.col(name) != F.col("node0") for name in answers))
        # Spark drops what it observed along with a stage that gives no rows, so each partition's first row stays.
        is_first = F.monotonically_increasing_id().bitwiseAND(_IN_PARTITION_MASK) == 0
        return frame.where(wrong | is_first)


def _run(index: NodeIndex, step: Callable[[Cells], Any], batch: pa.RecordBatch) -> tuple[Any, int]:
    """A value that the index lacks is counted, so that the error is raised on the driver and not in a task."""
    cells = index.known_cells(batch)
    return (None, 1) if cells is None else (step(cells), 0)
