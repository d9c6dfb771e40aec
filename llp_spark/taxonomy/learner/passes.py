"""Fitting to more rows than the sample holds.

More rows shift the blend, so it is fitted anew, on a few sample rows that the optimiser leaves out. Their near copies,
or the other rows of their groups, are anywhere in the data and are left out with them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from llp_spark.data.dataset import Block, Dataset
from llp_spark.data.reducing import add_up
from llp_spark.features.design import Design
from llp_spark.features.encoder import Encoder
from llp_spark.features.feature_map import FeatureMap
from llp_spark.features.hashing import mix
from llp_spark.features.rows import Rows
from llp_spark.features.vectors import Matrix
from llp_spark.solver.objective import Evaluation, Objective, Solution
from llp_spark.taxonomy.learner.classes import ByRank, Classes
from llp_spark.taxonomy.learner.copies import Pairs, PointProbes, Probes, View, probes_of, views_of
from llp_spark.taxonomy.learner.folds import HELD_OUT_ROWS, Folds, Split
from llp_spark.taxonomy.learner.probabilistic import ClassCounts, CountStack
from llp_spark.taxonomy.learner.search import Fold, Learner, RankedSample, VarianceChoice, blend_folds, solve

_HELD_OUT_SHARE = 0.04
_LEAST_HELD_OUT = 1000  # rows; fewer make a noisy blend
_MOST_LEFT_OUT = 0.01  # of the rows, beyond the usual held-out ones. Past it, the fit ends on all rows
_SPARSE_SLACK = 5  # the last steps only tune rare features, which is not worth a pass each
_STEADY_BITS = np.uint64(2**64 - 2**16)  # a sum that Spark computes differs in its last bits from read to read


@dataclass(frozen=True)
class LeftOut:
    """Sorted `keys` of rows, and the share of each such row that the optimiser leaves out."""

    keys: np.ndarray
    shares: np.ndarray

    def shares_of(self, rows: Rows) -> np.ndarray:
        keys = _keys(rows)
        found = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return self.shares[found] * (self.keys[found] == keys)


class Passes:
    """Picks the held-out rows. One pass then counts the sparse features and finds the copies, if there are any."""

    def __init__(self, data: Dataset, encoder: Encoder, classes: Classes, views: list[View], folds: Folds) -> None:
        self.data, self.classes, self.folds = data, classes, folds
        self.split = _thinned(folds.splits[0], classes.weights.sum(), data.seed)
        is_whole = (self.split.graded > 0) & ~folds.recurs
        is_single = (self.split.graded + self.split.repeats > 0) & ~is_whole
        probes = [probes_of(view, np.flatnonzero(is_whole)) for view in views if is_whole.any()]
        self.counts, copies = self._count_and_find_copies(encoder, probes)

        keys = _keys(data.piece.rows)
        whole = np.union1d(copies, keys[np.isin(folds.items, folds.items[is_whole]) & (folds.heads > 0)])
        whole = np.setdiff1d(whole, keys[folds.recurs])
        keys, first = np.unique(np.append(whole, keys[is_single]), return_index=True)
        self.left_out = LeftOut(keys, np.append(np.ones(len(whole)), 1 / folds.heads[is_single])[first])

    def _count_and_find_copies(self, encoder: Encoder, probes: list[Probes]) -> tuple[ClassCounts, np.ndarray]:
        """The counts of all rows, and the keys of the probes' near copies."""
        copies = np.zeros(0, np.uint64)
        if not encoder.sparse_width and all(isinstance(each, PointProbes) and not len(each.reach) for each in probes):
            return ClassCounts.of_classes(self.classes.weights), copies
        step = partial(_count_rows, encoder, self.classes.by_rank, len(self.classes.leaves), probes)
        purpose = "counting the features and finding near copies"
        counted, candidates = self.data.run_rows(encoder, step, purpose)
        found = (each.copies(pairs).rows for each, pairs in zip(probes, candidates, strict=True))
        return _total(counted), np.concatenate([copies, *found])

    def solve(
        self, learner: Learner, sample: RankedSample, on_sample: VarianceChoice
    ) -> tuple[Solution, VarianceChoice]:
        """The solution on all rows, and the blend and held-out rows that go with it."""
        counted: list[ClassCounts] = []

        def sums(left_out: LeftOut | None, point: np.ndarray) -> Evaluation:
            classes = None if counted else len(self.classes.leaves)
            step = partial(_sum_rows, sample.feature_map, self.classes.by_rank, learner.sums, left_out, classes, point)
            found, of_left_out = self.data.run_rows(sample.feature_map.encoder, step, "refining the fit")
            if of_left_out is not None:
                counted.append(_total(of_left_out))
            return found

        variance, levels = on_sample.variance, on_sample.folds[0].levels
        tolerance = learner.tolerance(self.counts) * (1 if sample.rows.design.dense_width else _SPARSE_SLACK)
        solution = solve(partial(sums, self.left_out), variance, on_sample.points[0], tolerance)
        fold = Fold(learner, sample, self.split, self.counts - counted[0], levels)
        choice = blend_folds(variance, [fold], [solution.parameters])

        rows = self.classes.weights.sum()  # a typical row weighs one
        usual = min(np.count_nonzero(self.split.graded + self.split.repeats), _HELD_OUT_SHARE * rows)
        if counted[0].classes.sum() > usual + _MOST_LEFT_OUT * rows:
            solution = solve(partial(sums, None), variance, solution.parameters, tolerance)
        return solution, choice


def _thinned(split: Split, rows: float, seed: int) -> Split:
    wanted = int(min(2 * HELD_OUT_ROWS, max(_HELD_OUT_SHARE * rows, _LEAST_HELD_OUT)))
    chosen = np.zeros(len(split.graded), bool)
    chosen[np.random.default_rng(seed).permutation(np.flatnonzero(split.graded))[:wanted]] = True
    return replace(split, graded=chosen * split.graded)


def _keys(rows: Rows) -> np.ndarray:
    """What a row is known by in every pass: its group, or else its features and label."""
    if rows.groups is not None:
        return rows.groups
    columns = replace(rows.columns, numbers=_steady(rows.columns.numbers))
    columns = replace(columns, vectors=tuple(map(_steady_matrix, columns.vectors)))
    return mix(columns.hashes() + rows.bags.hashes())


def _steady(values: np.ndarray) -> np.ndarray:
    """Rounded to the nearest, since round numbers lie just where cutting bits off would tip."""
    return ((values.view(np.uint64) + ~_STEADY_BITS // 2) & _STEADY_BITS).view(np.float64)


def _steady_matrix(matrix: Matrix) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return _steady(matrix)
    return sparse.csr_array((_steady(matrix.data), matrix.indices, matrix.indptr), matrix.shape)


def _total(counted: CountStack) -> ClassCounts:
    return add_up(reversed(counted.parts))


def _count_rows(
    encoder: Encoder, by_rank: ByRank, classes: int, probes: list[Probes], rows: Rows, bags: np.ndarray
) -> tuple[CountStack, list[Pairs]]:
    dense, wide = encoder.encode(rows.columns)
    counted = CountStack([ClassCounts.of_cells(wide, *by_rank(bags, rows.weights), classes)])
    if not probes:
        return counted, []
    keys = _keys(rows)
    candidates = (each.candidates(view) for each, view in zip(probes, views_of(encoder, dense, wide), strict=True))
    return counted, [replace(pairs, rows=keys[pairs.rows]) for pairs in candidates]


def _sum_rows(
    feature_map: FeatureMap,
    by_rank: ByRank,
    sums: Callable[[Block], Objective],
    left_out: LeftOut | None,
    classes: int | None,
    point: np.ndarray,
    rows: Rows,
    bags: np.ndarray,
) -> tuple[Evaluation, CountStack | None]:
    """The sums of the rows that are not left out; and, if the number of `classes` is given, the others' counts."""
    ranks, weights = by_rank(bags, rows.weights)
    out = weights * (0 if left_out is None else left_out.shares_of(rows))

    def sum_block(at: slice, design: Design) -> tuple[Evaluation, CountStack | None]:
        found = sums(Block(design, ranks[at], weights[at] - out[at]))(point)
        if classes is None:
            return found, None
        others = np.flatnonzero(out[at])
        return found, CountStack(
            [ClassCounts.of(Block(design.take(others), ranks[at][others], out[at][others]), classes)]
        )

    return add_up(sum_block(at, design) for at, design in feature_map.blocks(rows.columns))
