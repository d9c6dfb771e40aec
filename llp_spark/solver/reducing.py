"""How algorithms see big data: a function of one batch of rows, whose results add up."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

import pyarrow as pa

from llp_spark.features.columns import slices

Result = TypeVar("Result")


class Reduce(Protocol):
    """Runs `step` over all rows, in one pass, and adds up the results; None if there are no rows.

    pack: applied to each partition's sum and the partition's number, before the sum travels.
    by_bag: the rows of a bag arrive one after the other, in one partition. That costs a shuffle.
    """

    def __call__(
        self,
        step: Callable[[pa.RecordBatch], Result],
        pack: Callable[[Result, int], Result] | None = None,
        by_bag: bool = False,
    ) -> Result | None: ...


def add(left: Any, right: Any) -> Any:
    """Add two results: tuples and lists item by item, anything else by `+`. None is zero. `left` may be reused."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple | list):
        return type(left)(add(mine, theirs) for mine, theirs in zip(left, right, strict=True))
    left += right
    return left


def add_up(results: Iterable[Any]) -> Any:
    total = None
    for result in results:
        total = add(total, result)
    return total


def reduce_batches(batches: Iterable[pa.RecordBatch], step: Callable[[pa.RecordBatch], Result]) -> Result | None:
    return add_up(step(piece) for batch in batches for piece in slices(batch))


def in_memory(table: pa.Table) -> Reduce:
    """Reduce over a table that is already here, as one partition."""

    def reduce(
        step: Callable[[pa.RecordBatch], Result],
        pack: Callable[[Result, int], Result] | None = None,
        by_bag: bool = False,
    ) -> Result | None:
        total = reduce_batches((table.sort_by("bag") if by_bag else table).to_batches(), step)
        return total if total is None or pack is None else pack(total, 0)

    return reduce
