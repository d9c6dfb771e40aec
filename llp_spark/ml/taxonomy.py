"""A taxonomy, and what can be done with it on DataFrames."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pyspark.sql import SparkSession

from llp_spark.errors import InputError, quote_some
from llp_spark.ml.taxonomy_labels import Names, as_names
from llp_spark.tables.taxonomies import TaxonomyLayout, read_tree
from llp_spark.taxonomy.matching import check_filled, find, unknown_error, with_new_paths
from llp_spark.taxonomy.paths import SEPARATOR, split_path, tree_of_paths
from llp_spark.taxonomy.tree import ITSELF, ROOT, Tree

_NO_TREE = Tree((ROOT,), np.array([-1]), (ROOT,))


@dataclass(frozen=True)
class Taxonomy:
    """A tree of nodes. `Taxonomy()` has no file: it takes its nodes from labels that are paths or level columns.

    separator: what stands between the names of a path.
    complete: whether the tree lists every node, or only the labels seen so far.
    """

    tree: Tree = _NO_TREE
    separator: str = SEPARATOR
    complete: bool = True

    def __post_init__(self) -> None:
        if not self.separator:
            raise InputError('--separator is empty. Give what stands between the names of a path, such as "/".')

    @classmethod
    def read(
        cls,
        source: Any,
        *,
        nodeCol: str | None = None,
        parentCol: str | None = None,
        levelCols: Names = (),
        separator: str = SEPARATOR,
        severalParents: str = "refuse",
        encoding: str = "utf-8",
        spark: SparkSession | None = None,
    ) -> Taxonomy:
        """Read a path, a table name, a Spark or pandas DataFrame, a dict from child to parent, or a list of paths.

        None stands for no file, and a `Taxonomy` is returned as it is.

        nodeCol, parentCol, levelCols: the columns, where a table has unusual names for them.
        severalParents: "refuse" a node with several parents, or keep the one listed "first".
        """
        if isinstance(source, Taxonomy):
            return source
        empty = cls(separator=separator)
        if source is None:
            return empty
        if isinstance(source, list | tuple):
            return cls.from_paths(source, separator)
        layout = TaxonomyLayout(nodeCol, parentCol, as_names(levelCols), separator, severalParents, encoding)
        return replace(empty, tree=read_tree(spark or SparkSession.getActiveSession(), source, layout))

    @classmethod
    def from_paths(cls, paths: Iterable[str | Sequence[str]], separator: str = SEPARATOR) -> Taxonomy:
        """From paths such as "A > B", or lists of names such as ["A", "B"]."""
        empty = cls(separator=separator)
        lists = [split_path(path, separator) if isinstance(path, str) else list(map(str, path)) for path in paths]
        if not lists or not all(lists):
            raise InputError('A taxonomy needs at least one path, such as "A > B", and no empty one.')
        return replace(empty, tree=tree_of_paths(lists, separator))

    def locate(
        self, values: Sequence[str | None], rows: ArrayLike, what: str = "The label column", *, leaves: bool = True
    ) -> tuple[Taxonomy, np.ndarray]:
        """The position of each distinct value, which `rows` rows hold; or the error that lists the unknown ones.

        Also returns the taxonomy that the positions refer to. With no file it is built from the values. Otherwise it
        may have gained nodes at the end, so earlier positions still hold.

        leaves: the values are true labels, so an inner node A stands for the leaf "A (itself)".
        """
        rows = np.asarray(rows)
        if self.tree is _NO_TREE:
            check_filled(values, rows, what)
            return self._from_labels(map(str, values), what).locate(values, rows, what, leaves=leaves)
        tree, positions = find(self.tree, values, self.separator)
        if not self.complete and (positions < 0).any():
            tree, positions = find(with_new_paths(tree, values, self.separator, what), values, self.separator)
        if len(lost := np.flatnonzero(positions < 0)):
            unknown = [values[at] for at in lost]
            check_filled(unknown, rows[lost], what)
            remedy = "add them to the taxonomy" if self.complete else "list all nodes with --taxonomy"
            raise unknown_error(
                tree, unknown, rows[lost], what, f"A node is its id or its whole path. Correct them, or {remedy}."
            )
        if leaves:
            tree, positions = tree.with_own_leaves(positions)
        return replace(self, tree=tree), positions

    def _from_labels(self, labels: Iterable[str], what: str) -> Taxonomy:
        paths = [split_path(label.removesuffix(ITSELF), self.separator) for label in sorted(set(labels))]
        if all(len(path) == 1 for path in paths):
            raise InputError(
                f'{what} holds no path like "A{self.separator}B", only {quote_some(path[0] for path in paths)}. Give '
                "the tree with --taxonomy, the paths' --separator, or one label column for each level."
            )
        return Taxonomy(tree_of_paths(paths, self.separator, source="the labels"), self.separator, complete=False)
