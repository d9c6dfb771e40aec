"""Which rows of the sample describe one item.

An item is a group that the user named, or else a row with its copies and near copies. One of the second kind recurs
if it is so common that new rows will be copies of it too.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from llp_spark.data.bag_sample import FOLDS
from llp_spark.features.encoders.encoder import Category, Encoder
from llp_spark.features.raw.columns import Columns
from llp_spark.features.raw.vectors import as_dense
from llp_spark.taxonomy.learner import tuning
from llp_spark.taxonomy.learner.holdout.copies import Pairs, copies_in_sample
from llp_spark.taxonomy.learner.holdout.views import View


@dataclass(frozen=True)
class Items:
    """Each array has an entry for each row.

    firsts: its item, as the position of that item's first row.
    heads, weights: how many equal rows it is, and their summed weight.
    recurs: whether its item recurs.
    """

    firsts: np.ndarray
    labels: np.ndarray
    heads: np.ndarray
    weights: np.ndarray
    recurs: np.ndarray

    def __len__(self) -> int:
        return len(np.unique(self.firsts))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum over its item."""
        return group_totals(self.firsts, values)

    def are_common(self) -> np.ndarray:
        """Whether each row's item is a large part of the table, or most of a class with a row for every fold."""
        fills_table = self.totals(self.weights) > tuning.RECURRING_SHARE * self.weights.sum()
        fills_table &= self.totals(self.heads) > 1

        parts = first_of_equals(self.firsts * (self.labels.max() + 1) + self.labels)  # an item's rows of one class
        fills_class = 2 * group_totals(parts, self.weights) > group_totals(self.labels, self.weights)
        fills_class &= group_totals(parts, self.heads) >= FOLDS
        return fills_table | (self.totals(fills_class) > 0)

    def popularity(self, is_counted: np.ndarray) -> float:
        """How many typical items' worth of copies the counted items have, beyond what makes an item popular.

        A join makes about as many copies of every item. Titles that keep coming back are far more uneven.
        """
        firsts = np.unique(self.firsts)
        sizes = self.totals(self.heads)[firsts]
        excess = np.maximum(sizes / np.median(sizes) - tuning.POPULAR_COPIES, 0)
        return float(excess @ is_counted[firsts])


def group_totals(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the sum of `values` over the rows with its number in `groups`."""
    return np.bincount(groups, values)[groups]


def first_of_equals(values: np.ndarray) -> np.ndarray:
    """For each row, the position of the first one with its value."""
    _, first, equals = np.unique(values, return_index=True, return_inverse=True)
    return first[equals]


def join_near_copies(equals: Items, views: list[View], probes: np.ndarray) -> np.ndarray:
    """The `firsts` once the rows `probes` have their near copies, and those theirs, unless the chain grows too long.

    In `equals`, an item is a row with its exact copies. Those that recur join nothing.
    """
    probes = probes[~equals.recurs[probes]]
    pairs = Pairs.join([copies_in_sample(view, probes) for view in views if len(probes)])
    pairs = pairs.take(~equals.recurs[pairs.rows])
    one = equals.firsts[pairs.probes]
    other = equals.firsts[pairs.rows]

    rows = np.arange(len(equals.firsts))
    chains = _components(np.append(rows, one), np.append(equals.firsts, other))
    is_short = np.bincount(chains)[chains] <= tuning.MOST_COPIES

    # A long chain falls apart if each row keeps only its link to the earliest of its copies.
    earliest = equals.firsts.copy()
    np.minimum.at(earliest, np.maximum(one, other), np.minimum(one, other))
    return np.where(is_short, chains, _components(rows, earliest))


def equal_by_chance(encoder: Encoder, columns: Columns, weights: np.ndarray) -> np.ndarray:
    """Whether a row is about as frequent as its values make it, each on its own, as in a table of region and age."""
    has_only_categories = all(isinstance(part, Category) for part, _ in encoder.sparse_columns())
    if not has_only_categories:  # texts and sparse vectors are not equal by chance
        return np.zeros(len(columns), bool)

    def share_of_equals(values: np.ndarray) -> np.ndarray:
        return group_totals(first_of_equals(values), weights) / weights.sum()

    single_columns = [*columns.numbers.T]
    for matrix in columns.vectors:
        single_columns.extend(as_dense(matrix).T)
    single_columns.extend(column.codes for column in columns.strings)

    half_of_seen = share_of_equals(columns.hashes()) / 2
    expected = np.ones(len(columns))
    for values in single_columns:
        expected *= share_of_equals(values)
        if (expected <= half_of_seen).all():  # further columns only lower it
            break
    return expected > half_of_seen


def _components(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each row, the first row that it is connected to by the links from `one` to `other`."""
    size = one.max() + 1
    links = sparse.csr_array((np.ones(len(one), bool), (one, other)), (size, size))
    _, components = connected_components(links, directed=False)
    return first_of_equals(components)
