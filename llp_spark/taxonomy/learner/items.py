"""Which rows of the sample describe one item.

An item is a group that the user named, or else a row with its copies and near copies. One of the second kind recurs
if it is so common that new rows will be copies of it too.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from llp_spark.data.bag_sample import FOLDS
from llp_spark.features.columns import Columns
from llp_spark.features.encoder import Category, Encoder
from llp_spark.taxonomy.learner.copies import MOST_COPIES, Pairs, View, copies_in_sample, sparse_columns

_RECURRING_SHARE = 0.05  # of the table. Without such an item, the rest is another table
_POPULAR = 3  # times the copies of the typical item


@dataclass(frozen=True)
class Items:
    """For each row: its item, as the position of that item's first row; its label; how many equal rows it is; their
    weight; and whether the item recurs."""

    firsts: np.ndarray
    labels: np.ndarray
    heads: np.ndarray
    weights: np.ndarray
    recurs: np.ndarray

    def __len__(self) -> int:
        return len(np.unique(self.firsts))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum over its item."""
        return np.bincount(self.firsts, values)[self.firsts]

    def are_common(self) -> np.ndarray:
        """Whether each row's item is a large part of the table, or most of a class with a row for every fold."""
        fills_table = self.totals(self.weights) > _RECURRING_SHARE * self.weights.sum()
        fills_table &= self.totals(self.heads) > 1
        cells = first_of_equals(self.firsts * (self.labels.max() + 1) + self.labels)
        fills_class = 2 * np.bincount(cells, self.weights)[cells] > np.bincount(self.labels, self.weights)[self.labels]
        fills_class &= np.bincount(cells, self.heads)[cells] >= FOLDS
        return fills_table | (self.totals(fills_class) > 0)

    def popularity(self, counted: np.ndarray) -> float:
        """By how many typical items the `counted` ones exceed `_POPULAR` typical ones.

        A join makes about as many copies of every item. Titles that keep coming back are far more uneven.
        """
        firsts = np.unique(self.firsts)
        sizes = self.totals(self.heads)[firsts]
        return float(np.maximum(sizes / np.median(sizes) - _POPULAR, 0) @ counted[firsts])


def first_of_equals(values: np.ndarray) -> np.ndarray:
    """For each row, the position of the first one with its value."""
    _, first, equals = np.unique(values, return_index=True, return_inverse=True)
    return first[equals]


def join_near_copies(equals: Items, views: list[View], probes: np.ndarray) -> np.ndarray:
    """The `firsts` once the probes have their near copies, and those theirs, unless the chain grows too long."""
    rows, probes = np.arange(len(equals.firsts)), probes[~equals.recurs[probes]]
    pairs = Pairs.join([copies_in_sample(view, probes) for view in views if len(probes)])
    pairs = pairs.take(~equals.recurs[pairs.rows])
    one, other = equals.firsts[pairs.probes], equals.firsts[pairs.rows]
    chains = _components(np.append(rows, one), np.append(equals.firsts, other))

    # A long chain falls apart if each row keeps only its link to the earliest of its copies.
    earliest = equals.firsts.copy()
    np.minimum.at(earliest, np.maximum(one, other), np.minimum(one, other))
    return np.where(np.bincount(chains)[chains] <= MOST_COPIES, chains, _components(rows, earliest))


def equal_by_chance(encoder: Encoder, columns: Columns, weights: np.ndarray) -> np.ndarray:
    """Whether a row is about as frequent as its values make it, each on its own, as in a table of region and age."""
    if not all(isinstance(part, Category) for part, _ in sparse_columns(encoder)):
        return np.zeros(len(columns), bool)

    def shares(values: np.ndarray) -> np.ndarray:
        equals = first_of_equals(values)
        return np.bincount(equals, weights)[equals] / weights.sum()

    vectors = (matrix if isinstance(matrix, np.ndarray) else matrix.toarray() for matrix in columns.vectors)
    numbers = [*columns.numbers.T, *(cells for matrix in vectors for cells in matrix.T)]
    least, expected = shares(columns.hashes()) / 2, np.ones(len(columns))
    for values in (*numbers, *(column.codes for column in columns.strings)):
        expected *= shares(values)
        if (expected <= least).all():
            break
    return expected > least


def _components(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    size = one.max() + 1
    links = sparse.csr_array((np.ones(len(one), bool), (one, other)), (size, size))
    return first_of_equals(connected_components(links, directed=False)[1])
