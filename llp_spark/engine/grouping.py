"""Passes whose results belong to groups. They stay in Spark, so any number of groups needs no more memory."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from llp_spark.engine.closures import check_fits_in_plan
from llp_spark.engine.worker import one_thread

Stage = Callable[[Iterator[pa.RecordBatch]], Iterable[pa.RecordBatch]]

_CELLS = 2**20


def map_batches(frame: DataFrame, stage: Stage, schema: StructType | str) -> DataFrame:
    """`stage` turns a partition's batches into others, whose columns are matched with `schema` by position."""

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with one_thread():
            yield from stage(batches)

    check_fits_in_plan(frame, run)
    return frame.mapInArrow(run, schema)  # type: ignore[arg-type]


def map_groups(
    frame: DataFrame, key: str, finish: Callable[[pa.RecordBatch], pa.RecordBatch], schema: StructType | str
) -> DataFrame:
    """Apply `finish` to batches that hold whole groups, many at a time. `key` is a column of whole numbers."""
    gathered = frame.repartition(key).sortWithinPartitions(key)
    return map_batches(gathered, lambda batches: map(finish, whole_groups(batches, key)), schema)


def whole_groups(batches: Iterable[pa.RecordBatch], key: str) -> Iterator[pa.RecordBatch]:
    """Cut batches that are sorted by `key` again, so that no group is split."""
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        keys = batch.column(key).to_numpy()
        last = int(np.searchsorted(keys, keys[-1]))
        if last or (waiting and waiting[-1].column(key)[0].as_py() != keys[-1]):
            yield pa.concat_batches([*waiting, batch[:last]])
            waiting = []
        waiting.append(batch[last:])
    if waiting:
        yield pa.concat_batches(waiting)


def narrow_slices(batches: Iterable[pa.RecordBatch], width: int) -> Iterator[pa.RecordBatch]:
    """Pieces small enough for each row to become `width` numbers."""
    step = max(_CELLS // width, 1)
    return (batch[start : start + step] for batch in batches for start in range(0, len(batch), step))


def matrix_of(lists: pa.Array) -> np.ndarray:
    """The reverse of `list_array`."""
    return lists.flatten().to_numpy().reshape(len(lists), -1)
