"""A tree with the way its nodes are spelt, and perhaps a corpus's counts: all of a taxonomy that needs no Spark."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from llp_spark.errors import InputError, quote_some
from llp_spark.taxonomy.matching import find, with_new_paths
from llp_spark.taxonomy.overview import describe
from llp_spark.taxonomy.paths import SEPARATOR, split_path, tree_of_paths
from llp_spark.taxonomy.renaming import LabelMap, Renames, renamed_tree
from llp_spark.taxonomy.tree import ITSELF, ROOT, Tree
from llp_spark.taxonomy.unknown_values import check_filled, unknown_error
from llp_spark.taxonomy.weights import Weights

_NO_TREE = Tree((ROOT,), np.array([-1]), (ROOT,))


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """A taxonomy as a value: every change gives a new one.

    separator: what stands between the names of a path.
    complete: whether the tree lists every node, or only the labels seen so far.
    labelled: the rows of a corpus that are labelled with each node itself, once they are counted.
    renames: each old node and its new one. The tree holds no old node.
    unmatched: the old nodes that no tree and no located value has had so far. They may be misspelt.
    """

    tree: Tree = _NO_TREE
    separator: str = SEPARATOR
    complete: bool = True
    labelled: np.ndarray | None = field(default=None, repr=False)
    renames: Renames = field(default=(), repr=False)
    unmatched: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if not self.separator:
            raise InputError('--separator is empty. Give what stands between the names of a path, such as "/".')

    def __str__(self) -> str:
        return f"Taxonomy of {describe(self.tree)}" if self.has_nodes else "Taxonomy that takes its nodes from labels"

    @property
    def has_nodes(self) -> bool:
        return self.tree.nodes != (ROOT,)

    @property
    def weights(self) -> Weights:
        if self.labelled is None:
            raise InputError("This taxonomy has no counts yet. Use what `calibrate` or `with_weights` returns.")
        return Weights(self.tree, self.labelled)

    @property
    def labels(self) -> list[str]:
        """The nodes that counted rows are labelled with."""
        return [self.tree.nodes[at] for at in np.flatnonzero(self.weights.labelled)]

    def locate(
        self, values: Sequence[str | None], rows: ArrayLike, what: str = "The label column", *, leaves: bool = True
    ) -> tuple[Self, np.ndarray]:
        """The position of each distinct value, which `rows` rows hold; or the error that lists the unknown ones.

        Also returns the taxonomy that the positions refer to. With no file it is built from the values. Otherwise it
        may have gained nodes at the end, so earlier positions still hold.

        what: what the errors call the values' column.
        leaves: the values are true labels; see `as_leaves`.
        """
        return self.having_seen(values)._locate(self.renamed(values), np.asarray(rows), what, leaves)

    def _locate(
        self, values: Sequence[str | None], rows: np.ndarray, what: str, leaves: bool
    ) -> tuple[Self, np.ndarray]:
        if not self.has_nodes:
            check_filled(values, rows, what)
            self._refuse_a_total(values, rows, what)
            return self._from_labels(map(str, values), what)._locate(values, rows, what, leaves)
        tree, positions = find(self.tree, values, self.separator)
        if not self.complete and (positions < 0).any():
            tree, positions = find(with_new_paths(tree, values, self.separator, what), values, self.separator)
        if lost := np.flatnonzero(positions < 0).tolist():
            self._refuse_unknown(tree, [values[at] for at in lost], rows[lost], what)
        labelled = None if self.labelled is None else np.pad(self.labelled, (0, len(tree) - len(self.tree)))
        grown = replace(self, tree=tree, labelled=labelled)
        return grown.as_leaves(positions) if leaves else (grown, positions)

    def _refuse_a_total(self, values: Sequence[str | None], rows: np.ndarray, what: str) -> None:
        """A table of counts may end in a line of totals, which would become a top node."""
        is_sum_of_others = 2 * rows == rows.sum()
        for at in np.flatnonzero(is_sum_of_others).tolist():
            value = str(values[at])
            if "total" in value.casefold() and len(split_path(value, self.separator)) == 1:
                raise InputError(f'{what} holds "{value}", the sum of the others. Leave it out with --where.')

    def _refuse_unknown(self, tree: Tree, values: Sequence[str | None], rows: np.ndarray, what: str) -> NoReturn:
        check_filled(values, rows, what)
        if self.renames:
            what += ", after the label map,"
        way_out = "add them to the taxonomy" if self.complete else "list all nodes with --taxonomy"
        remedy = f"A node is its id or its whole path. Correct them, or {way_out}. It has {describe(tree)}."
        raise unknown_error(tree, values, rows, what, remedy)

    def as_leaves(self, labels: np.ndarray) -> tuple[Self, np.ndarray]:
        """Move each inner node A among `labels` to its leaf "A (itself)", and its counted rows with it."""
        if self.labelled is None:
            tree, labels = self.tree.with_own_leaves(labels)
            return replace(self, tree=tree), labels
        counted = np.flatnonzero(self.labelled)
        tree, moved = self.tree.with_own_leaves(np.append(labels, counted))
        moved_labels, moved_counted = np.split(moved, [len(labels)])
        labelled = np.bincount(moved_counted, self.labelled[counted], len(tree))
        return replace(self, tree=tree, labelled=labelled), moved_labels

    def with_counts(self, labels: Sequence[str | None], rows: ArrayLike, what: str = "The label column") -> Self:
        """This taxonomy calibrated to a corpus in which each of `labels` has `rows` rows."""
        rows = np.asarray(rows, float)
        check_counts(labels, rows)
        grown, positions = replace(self, labelled=None).locate(labels, rows, what)
        return replace(grown, labelled=np.bincount(positions, rows, len(grown.tree)))

    def with_renames(self, pairs: Iterable[tuple[str, str]] = ()) -> Self:
        """This taxonomy with old nodes renamed or merged: in its tree, in its counts, and in all that it locates."""
        pairs = tuple(pairs)
        label_map = LabelMap((*self.renames, *pairs), self.separator)
        if not label_map.pairs:
            return self
        label_map.check()
        tree, by_id = renamed_tree(self.tree, label_map)
        renames = tuple((dict(label_map.pairs) | dict(by_id)).items())
        olds = list(dict.fromkeys([*self.unmatched, *(old for old, _ in pairs)]))
        _, positions = find(self.tree, [old.removesuffix(ITSELF) for old in olds], self.separator)
        unmatched = tuple(old for old, position in zip(olds, positions, strict=True) if position < 0)
        renamed = replace(self, tree=tree, labelled=None, renames=renames, unmatched=unmatched)
        if self.labelled is None:
            return renamed
        return renamed.with_counts(self.labels, self.labelled[self.labelled > 0], "The table of weights")

    def having_seen(self, values: Sequence[str | None]) -> Self:
        """This taxonomy, with the old nodes among these labels or predictions struck off `unmatched`."""
        if not self.unmatched:
            return self
        return replace(self, unmatched=LabelMap(self.renames, self.separator).unmatched(self.unmatched, values))

    def renamed(self, values: Sequence[str | None]) -> Sequence[str | None]:
        """These labels or predictions, with the new node in place of each old one."""
        if not self.renames:
            return values
        label_map = LabelMap(self.renames, self.separator)
        return [label_map(value) if value else value for value in values]

    def _from_labels(self, labels: Iterable[str], what: str) -> Self:
        paths = [split_path(label.removesuffix(ITSELF), self.separator) for label in sorted(set(labels))]
        if all(len(path) == 1 for path in paths):
            raise InputError(
                f'{what} holds no path like "A{self.separator}B", only {quote_some(path[0] for path in paths)}. Give '
                "the tree with --taxonomy, the paths' --separator, or one label column for each level."
            )
        return replace(self, tree=tree_of_paths(paths, self.separator, source="the labels"), complete=False)


AnyHierarchy = TypeVar("AnyHierarchy", bound=Hierarchy)


def check_counts(labels: Sequence[str | None], rows: np.ndarray) -> None:
    """Refuse counts that cannot be the rows of these labels."""
    if bad := np.flatnonzero(~(np.isfinite(rows) & (rows >= 0))).tolist():
        shown = quote_some(dict.fromkeys(labels[at] for at in bad))
        raise InputError(f"A count is empty, negative or not a number for the labels {shown}. Correct those rows.")
    if not rows.any():
        raise InputError("The data have no rows, or all their counts are zero. Check the source and its filter.")
