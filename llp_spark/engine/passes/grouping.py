"""Passes whose results belong to groups. They stay in Spark, so any number of groups needs no more memory."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from llp_spark.engine.passes.closures import check_fits_in_plan
from llp_spark.engine.passes.worker import one_thread
from llp_spark.features.raw.batches import whole_groups

Stage = Callable[[Iterator[pa.RecordBatch]], Iterable[pa.RecordBatch]]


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
