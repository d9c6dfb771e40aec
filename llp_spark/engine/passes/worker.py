"""What runs inside Spark's Python workers. It imports little, because each worker pays for that at start-up."""

import gc
import pickle
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import ThreadpoolController

from llp_spark.data.reducing import add_up, reduce_batches


@cache
def _prepare_worker() -> ThreadpoolController:
    # Spark collects garbage after every task. Walking the imported modules each time would cost a task 40 ms.
    gc.freeze()
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """Spark already runs a task on every core, so BLAS threads would only fight over them."""
    return _prepare_worker().limit(limits=1)


def sum_partition(
    step: Callable[[pa.RecordBatch], Any],
    pack: Callable[[Any, int], Any] | None,
    partition: int,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    """Add up `step` over one partition's batches. Gives one row, or none for an empty partition."""
    with one_thread():
        total = reduce_batches(batches, step)
        if total is not None:
            yield _sum_row(partition, 1, total if pack is None else pack(total, partition))


def merge_sums(pack: Callable[[Any, int], Any] | None, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Add up rows that `sum_partition` or an earlier merge gave, into one such row."""
    partitions: list[int] = []
    parts: list[int] = []

    def sums() -> Iterator[Any]:
        for batch in batches:
            partitions.extend(batch.column("partition").to_pylist())
            parts.extend(batch.column("parts").to_pylist())
            yield from read_sums(batch.column("sum"))

    total = add_up(sums())
    if total is not None:
        total = total if pack is None else pack(total, 0)  # as the first partition's, which may be all there is
        yield _sum_row(min(partitions), sum(parts), total)


def read_sums(column: pa.Array | pa.ChunkedArray) -> Iterator[Any]:
    # These bytes come from this job's own workers, over the channel that already carries Spark's pickles.
    return (pickle.loads(cell.as_buffer()) for cell in column)


def _sum_row(partition: int, parts: int, total: Any) -> pa.RecordBatch:
    pickled = pickle.dumps(total, protocol=5)
    offsets = np.array([0, len(pickled)], np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(pickled)]  # `pa.array` would copy the bytes
    cells = (
        pa.array([partition], pa.int64()),
        pa.array([parts], pa.int64()),
        pa.Array.from_buffers(pa.binary(), 1, buffers),
    )
    return pa.RecordBatch.from_arrays(list(cells), ["partition", "parts", "sum"])
