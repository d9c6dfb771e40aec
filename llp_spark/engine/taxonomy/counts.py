"""Counting the labels and predictions of a DataFrame, and turning them into nodes on the executors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from llp_spark.engine.inputs.features import number_input
from llp_spark.engine.taxonomy.labels import is_array, label_text
from llp_spark.errors import InputError, quote_some
from llp_spark.flow.taxonomy import check_arrays_are_paths
from llp_spark.readers.cells import encode
from llp_spark.tables.names import Names, as_names, column
from llp_spark.taxonomy.hierarchy import AnyHierarchy, check_counts
from llp_spark.taxonomy.risk.node_index import NodeIndex
from llp_spark.taxonomy.tree import Tree

MAX_VALUES = 2_000_000  # the most labels and predictions that reach the driver
LARGE_TREE = 1_000  # nodes


@dataclass(frozen=True)
class Distinct:
    """A column's distinct values, the rows that hold each, and what to call the column in a message."""

    values: list[str | None]
    rows: np.ndarray
    what: str
    is_array: bool


@dataclass(frozen=True)
class Indexed(Generic[AnyHierarchy]):
    """`taxonomy` has any nodes that the columns added. For each different label: its hash, its leaf and its rows."""

    taxonomy: AnyHierarchy
    index: NodeIndex
    hashes: np.ndarray
    leaves: np.ndarray
    rows: np.ndarray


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
        names = self._names[at]
        what = f'Column "{", ".join(names)}"'
        return Distinct(text.to_pylist(), rows.astype(float), what, is_array(self.frame, names))


def locate_columns(taxonomy: AnyHierarchy, columns: Sequence[Distinct]) -> tuple[AnyHierarchy, list[np.ndarray]]:
    """The positions of each column's values, the labels first. Only when all are known can labels move to leaves."""
    check_counts(columns[0].values, columns[0].rows)
    positions = []
    for distinct in columns:
        if distinct.is_array:
            check_arrays_are_paths(taxonomy, distinct.values, distinct.rows, distinct.what)
        taxonomy, found = taxonomy.locate(distinct.values, distinct.rows, distinct.what, leaves=False)
        positions.append(found)
    return taxonomy, positions


def index_columns(taxonomy: AnyHierarchy, columns: NodeColumns, *, hopeful: bool = False) -> Indexed[AnyHierarchy]:
    """Check every value, and index them for `columns.inputs`.

    hopeful: check only the labels, and index the predictions as the tree spells them.
    """
    if hopeful:
        labels = columns.labels()
        taxonomy, (found,) = locate_columns(taxonomy, [labels])
        nodes = len(taxonomy.tree)
        spellings = taxonomy.tree.positions(labels.values)
        respelt = np.flatnonzero(spellings < 0)
        hashes = columns.hashes_of([*taxonomy.tree.nodes, *(labels.values[at] for at in respelt.tolist())])
        positions = np.append(np.arange(nodes), found[respelt])
        spellings[respelt] = nodes + np.arange(len(respelt))
        label_hashes = hashes[spellings]
    else:
        distinct, each_hashes = columns.apart()
        taxonomy, each_found = locate_columns(taxonomy, distinct)
        labels, found, label_hashes = distinct[0], each_found[0], each_hashes[0]
        hashes, positions = np.concatenate(each_hashes), np.concatenate(each_found)
    taxonomy, moved = taxonomy.as_leaves(found)
    leaves = np.arange(len(taxonomy.tree))
    leaves[found] = moved
    return Indexed(taxonomy, NodeIndex(hashes, positions, leaves), label_hashes, moved, labels.rows)


def _checked_count(count: Column) -> Column:
    """A null or negative count becomes NaN, which no sum can hide."""
    return F.when(count >= 0, count).otherwise(float("nan"))
