"""What the workers do to estimate shares: add up rows' statistics by group, and turn the sums into a table.

Sums travel as the grouping columns, the hashes GROUP and (if there are bags) BAG, and SUMS: a list that holds the rows,
their weight, and the weighted sum of each statistic.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from llp_spark.features.raw.batches import list_array, matrix_of, narrow_slices
from llp_spark.proportions.prevalence.batches import ShareEstimates
from llp_spark.proportions.prevalence.known_shares import BAG

GROUP = "group"
SUMS = "sums"
WEIGHT = "weight"

Statistics = Callable[[pa.RecordBatch], tuple[np.ndarray, np.ndarray]]

_HELD_BYTES = 2**23  # of sums, before a worker merges them and lets them go
_BATCH_BYTES = 4096  # allowed for each batch beside its numbers, so that tiny ones cannot pile up


def weights_of(batch: pa.RecordBatch) -> np.ndarray:
    return batch.column(WEIGHT).to_numpy() if WEIGHT in batch.schema.names else np.ones(len(batch))


def sum_statistics(
    statistics: Statistics, width: int, carried: Sequence[str], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """A partition's sums. Each group appears once if there are few, and otherwise as often as memory demands."""
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in narrow_slices(batches, width):
        values, unusable = statistics(batch)
        weights = weights_of(batch) * ~unusable
        row_sums = np.vstack([weights > 0, weights, values.T * weights]).T
        held.append(_add_by_group(batch.select(carried), row_sums))
        size += held[-1].nbytes + _BATCH_BYTES
        if size > _HELD_BYTES:
            yield merge(pa.concat_batches(held))
            held = []
            size = 0
    if held:
        yield merge(pa.concat_batches(held))


def merge(sums: pa.RecordBatch) -> pa.RecordBatch:
    return _add_by_group(sums.drop_columns(SUMS), matrix_of(sums.column(SUMS)))


def with_sums(groups: pa.RecordBatch, sums: np.ndarray) -> pa.RecordBatch:
    return groups.append_column(SUMS, list_array(sums))


def _add_by_group(groups: pa.RecordBatch, values: np.ndarray) -> pa.RecordBatch:
    """One row for each group, or each group within a bag. Bags keep the order in which they first appear."""
    codes = _codes(groups.column(GROUP))
    if BAG in groups.schema.names:
        codes = np.unique(_codes(groups.column(BAG)) * len(groups) + codes, return_inverse=True)[1]
    example = np.empty(codes.max() + 1, np.int64)
    example[codes] = np.arange(len(codes))
    if len(example) == 1:
        return with_sums(groups[:1], values.sum(axis=0, keepdims=True))
    adding = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
    return with_sums(groups.take(example), adding @ values)


def _codes(hashes: pa.Array) -> np.ndarray:
    return hashes.dictionary_encode().indices.to_numpy().astype(np.int64)


def finish_shares(estimate: Callable[[np.ndarray, np.ndarray], ShareEstimates], sums: pa.RecordBatch) -> pa.RecordBatch:
    """Each group's columns, then rows, proportion, lower, upper and unusual; null if none of its rows was scored."""
    sums = merge(sums)
    totals = matrix_of(sums.column(SUMS))
    count = totals[:, 0]
    weight = totals[:, 1]
    empty = count == 0
    rows = np.maximum(weight, count)  # weights under one are no smaller rows
    shares = estimate(np.maximum(rows, 1), totals[:, 2:] / np.where(empty, 1, weight)[:, None])
    columns = {
        "rows": pa.array(count.astype(np.int64)),
        **{name: list_array(getattr(shares, name), empty) for name in ("proportion", "lower", "upper")},
        "unusual": pa.array(np.zeros_like(empty) if shares.unusual is None else shares.unusual, mask=empty),
    }
    groups = sums.drop_columns(SUMS)
    return pa.RecordBatch.from_arrays([*groups.columns, *columns.values()], [*groups.schema.names, *columns])
