"""Counting the labels and predictions of a DataFrame, and turning them into nodes on the executors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from llp_spark.engine.reducing import SparkReduce
from llp_spark.errors import InputError, quote_some
from llp_spark.ml.columns import number_input
from llp_spark.ml.taxonomy_labels import label_text
from llp_spark.tables.cells import encode
from llp_spark.tables.names import Names, as_names, column
from llp_spark.taxonomy.hierarchy import AnyHierarchy, check_counts
from llp_spark.taxonomy.node_index import CHANGED, NodeIndex
from llp_spark.taxonomy.risk import Cells, OverCells
from llp_spark.taxonomy.tree import Tree

MAX_VALUES = 2_000_000  # the most labels and predictions that reach the driver
LARGE_TREE = 1_000  # nodes


class UnknownValueError(InputError):
    """A pass met a value that its index does not hold."""


@dataclass(frozen=True)
class Distinct:
    """A column's distinct values, the rows that hold each, and what to call the column in a message."""

    values: list[str | None]
    rows: np.ndarray
    what: str


class NodeColumns:
    """A label column and any prediction columns. Spark groups them as they are; only the groups become text."""

    def __init__(
        self,
        frame: DataFrame,
        columns: Sequence[Names],
        separator: str,
        count_col: str | None = None,
        group_cols: Names = (),
    ) -> None:
        if frame.isStreaming:
            raise InputError("Labels cannot be counted on a stream. Do it for each batch, inside foreachBatch.")
        for names in columns:
            label_text(frame, names, separator)  # refuses a wrong name or type
        self.frame, self._separator, self._count_col = frame, separator, count_col
        self._names = [as_names(names) for names in columns]
        self._parts = [[column(frame, name)[0] for name in names] for names in self._names]
        self._aliases = [[f"c{at}_{level}" for level in range(len(names))] for at, names in enumerate(self._names)]
        self.count = _checked_count(number_input(frame, count_col, "count")) if count_col else None
        self.group = F.xxhash64(*(column(frame, name)[0] for name in as_names(group_cols))) if group_cols else None

    @property
    def inputs(self) -> dict[str, Column]:
        """What a `NodeIndex` reads. Hashes cross to Python, and are looked up, faster than text."""
        hashes = {f"node{at}": self._hash(self.frame, names) for at, names in enumerate(self._names)}
        return hashes if self.count is None else hashes | {"rows": self.count}

    def suit_hashing(self, tree: Tree) -> bool:
        """Whether to look rows up by hash: in a large tree, the combinations of columns are too many to aggregate."""
        return len(tree) > LARGE_TREE and all(len(names) == 1 for names in self._names)

    def labels(self) -> Distinct:
        """The values of the first column, from one aggregation."""
        if counted := NodeColumns(self.frame, self._names[:1], self._separator, self._count_col).together():
            return counted[0][0]
        raise self._too_many_values()

    def hashes_of(self, texts: Sequence[str | None]) -> np.ndarray:
        """What `inputs` holds where a column has each of these values."""
        table = pa.table({"text": pa.array(texts, pa.string()), "at": np.arange(len(texts))})
        hashed = self.frame.sparkSession.createDataFrame(table).select(F.xxhash64("text"), "at")
        return hashed.toArrow().sort_by("at").column(0).to_numpy()

    def together(self) -> tuple[list[Distinct], np.ndarray, np.ndarray, np.ndarray | None] | None:
        """Count each combination of the columns, in one pass; None if there are too many.

        Returns each column's values; then for each combination its values' positions, its rows and its group.
        """
        group = [] if self.group is None else ["group"]
        counted = self._aliased().groupBy(*sum(self._aliases, group)).agg(self._rows())
        limit = MAX_VALUES // len(self._names)
        table = counted.select(*self._texts(counted), "rows", *group).limit(limit + 1).toArrow()
        if len(table) > limit:
            return None
        rows = table["rows"].to_numpy().astype(float)
        encoded = [encode(table.column(at).combine_chunks()) for at in range(len(self._names))]
        distinct = [self._distinct(at, text, np.bincount(codes, rows)) for at, (text, codes) in enumerate(encoded)]
        groups = encode(table["group"].combine_chunks())[1] if group else None
        return distinct, np.column_stack([codes for _, codes in encoded]), rows, groups

    def apart(self) -> tuple[list[Distinct], list[np.ndarray]]:
        """Count each column on its own, all in one pass. Returns each column's values, and their hashes."""
        sets = [[F.col(alias) for alias in aliases] for aliases in self._aliases]
        which = F.coalesce(*(F.when(F.grouping(parts[0]) == 0, at) for at, parts in enumerate(sets)))
        every = [part for parts in sets for part in parts]
        counted = self._aliased().groupingSets(sets, *every).agg(self._rows(), which.alias("which"))  # type: ignore[arg-type]
        text = F.get(F.array(*self._texts(counted)), "which")
        hashed = F.get(F.array(*(self._hash(counted, names) for names in self._aliases)), "which")
        limit = MAX_VALUES * len(sets)
        table = counted.select(text.alias("text"), hashed.alias("hash"), "rows", "which").limit(limit + 1).toArrow()
        if len(table) > limit:
            raise self._too_many_values()
        own = [table.filter(pc.equal(table["which"], at)) for at in range(len(sets))]
        distinct = [self._distinct(at, part["text"], part["rows"].to_numpy()) for at, part in enumerate(own)]
        return distinct, [part["hash"].to_numpy() for part in own]

    def _too_many_values(self) -> InputError:
        return InputError(
            f"There are over {MAX_VALUES:,} different values in {quote_some(map(', '.join, self._names))}, which is "
            "the limit. Check that you named columns of nodes, not of row ids."
        )

    def _aliased(self) -> DataFrame:
        named = {"count": self.count, "group": self.group}
        for aliases, parts in zip(self._aliases, self._parts, strict=True):
            named.update(zip(aliases, parts, strict=True))
        return self.frame.select(*(values.alias(name) for name, values in named.items() if values is not None))

    def _hash(self, frame: DataFrame, names: list[str]) -> Column:
        """Of the text; but levels are hashed as they are, which is quicker than joining them."""
        return F.xxhash64(*(label_text(frame, name, self._separator) for name in names))

    def _rows(self) -> Column:
        return (F.count("*") if self.count is None else F.sum("count")).alias("rows")

    def _texts(self, counted: DataFrame) -> list[Column]:
        return [
            label_text(counted, names, self._separator).alias(f"text{at}") for at, names in enumerate(self._aliases)
        ]

    def _distinct(self, at: int, text: pa.Array | pa.ChunkedArray, rows: np.ndarray) -> Distinct:
        return Distinct(text.to_pylist(), rows.astype(float), f'Column "{", ".join(self._names[at])}"')


def locate_columns(taxonomy: AnyHierarchy, columns: Sequence[Distinct]) -> tuple[AnyHierarchy, list[np.ndarray]]:
    """The positions of each column's values, the labels first. Only when all are known can labels move to leaves."""
    check_counts(columns[0].values, columns[0].rows)
    positions = []
    for distinct in columns:
        taxonomy, found = taxonomy.locate(distinct.values, distinct.rows, distinct.what, leaves=False)
        positions.append(found)
    return taxonomy, positions


def over_known_cells(hashed: DataFrame, index: NodeIndex) -> OverCells:
    """Run steps on the executors. A value that the index lacks raises `UnknownValueError` here, not in a task."""
    reduce = SparkReduce(hashed)

    def over_cells(step: Callable[[Cells], Any]) -> Any:
        def run(batch: pa.RecordBatch) -> tuple[Any, int]:
            cells = index.known_cells(batch)
            return (None, 1) if cells is None else (step(cells), 0)

        total, lacking = reduce(run) or run(pa.RecordBatch.from_pylist([], to_arrow_schema(hashed.schema)))
        if lacking:
            raise UnknownValueError(CHANGED)
        return total

    return over_cells


def index_columns(
    taxonomy: AnyHierarchy, columns: NodeColumns, *, hopeful: bool = False
) -> tuple[AnyHierarchy, NodeIndex, np.ndarray]:
    """Check every value. Returns the index for `columns.inputs`, and the rows of each label.

    hopeful: check only the labels, and index the predictions as the tree spells them.
    """
    if hopeful:
        labels = columns.labels()
        taxonomy, (found,) = locate_columns(taxonomy, [labels])
        respelt = np.flatnonzero(taxonomy.tree.positions(labels.values) < 0).tolist()
        hashes = columns.hashes_of([*taxonomy.tree.nodes, *(labels.values[at] for at in respelt)])
        positions = np.append(np.arange(len(taxonomy.tree)), found[respelt])
    else:
        distinct, each_hashes = columns.apart()
        taxonomy, each_found = locate_columns(taxonomy, distinct)
        labels, found = distinct[0], each_found[0]
        hashes, positions = np.concatenate(each_hashes), np.concatenate(each_found)
    taxonomy, moved = taxonomy.as_leaves(found)
    leaves = np.arange(len(taxonomy.tree))
    leaves[found] = moved
    return taxonomy, NodeIndex(hashes, positions, leaves), np.bincount(moved, labels.rows, len(leaves))


def _checked_count(count: Column) -> Column:
    """A null or negative count becomes NaN, which no sum can hide."""
    return F.when(count >= 0, count).otherwise(float("nan"))
