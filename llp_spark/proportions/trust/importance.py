"""Which columns the predictions depend on: how far the probabilities move when a column is swapped between rows.

The measure is the mean squared movement (Sobol's total effect), so the shares of independent, additive columns are
their shares of the variance. It describes the model, not what causes a label.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from llp_spark.features.encoder import Category, Encoder
from llp_spark.features.scaling import Scaler
from llp_spark.proportions.mean_map.loss import class_scores
from llp_spark.proportions.problem import Problem
from llp_spark.proportions.result import MethodResult
from llp_spark.proportions.summary import Importance

_GROUPS = 64  # more columns than this are swapped in groups, and only the groups that matter are split
_SPLITS = 48
_ROWS = (32, 2000)
_WORK = 4e7  # rows × swaps × the cost of scoring a row, in kernel features


def feature_importance(problem: Problem, learned: MethodResult) -> tuple[Importance, ...]:
    """Largest first; empty if no column moves the predictions. A lone dense vector is told apart by cell."""
    data, scorer = problem.data, learned.features.map.scorer(learned.parameters)
    names, dense_owner, sparse_owner = _owners(scorer.encoder)
    swaps = len(names) if len(names) <= _GROUPS else _GROUPS + 2 * _SPLITS
    kernel_width, outputs = scorer.dense_coefficients.shape
    row_cost = kernel_width * (1 + (len(dense_owner) + outputs) / 100) + 20 * outputs + len(dense_owner)
    size = int(np.clip(_WORK / (swaps * row_cost), *_ROWS))
    chances = data.sample_weights / data.sample_weights.sum()
    drawn = np.random.default_rng(data.seed).choice(len(chances), size, p=chances)
    dense, wide = scorer.encoder.encode(data.piece.rows.columns.take(drawn))
    donors = np.roll(dense, 1, axis=0)

    def dense_scores(rows: np.ndarray) -> np.ndarray:
        return scorer.kernel(rows) @ scorer.dense_coefficients

    def probabilities(scores: np.ndarray) -> np.ndarray:
        return softmax(class_scores(scores, problem.label_basis), axis=1)

    own_dense = dense_scores(dense)
    rest = scorer.intercept + (0 if wide is None else wide @ scorer.sparse_coefficients)
    before = probabilities(own_dense + rest)

    def movement(group: range) -> float:
        swapped, cells = ((owner >= group.start) & (owner < group.stop) for owner in (dense_owner, sparse_owner))
        scores = rest + (dense_scores(np.where(swapped, donors, dense)) if swapped.any() else own_dense)
        if wide is not None and cells.any():
            part = wide[:, cells] @ scorer.sparse_coefficients[cells]
            scores += np.roll(part, 1, axis=0) - part
        return float(np.square(probabilities(scores) - before).sum())

    moved = _by_column(movement, len(names))
    if not moved.sum() > 0:
        return ()
    return tuple(Importance(names[at], float(moved[at] / moved.sum())) for at in np.argsort(-moved, kind="stable"))


def _by_column(movement: Callable[[range], float], columns: int) -> np.ndarray:
    """Halve the group that moves the most, a bounded number of times. Columns still together share equally."""
    edges = np.linspace(0, columns, min(columns, _GROUPS) + 1).round().astype(int)
    groups = {group: movement(group) for group in map(range, edges[:-1], edges[1:])}
    for _ in range(min(_SPLITS, columns - len(groups))):
        group = max((group for group in groups if len(group) > 1), key=groups.__getitem__)
        del groups[group]
        groups |= {half: movement(half) for half in (group[: len(group) // 2], group[len(group) // 2 :])}
    moved = np.empty(columns)
    for group, total in groups.items():
        moved[group.start : group.stop] = total / len(group)
    return moved


def _owners(encoder: Encoder) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The users' columns, and which of them each dense and each sparse column of `encoder.encode` comes from."""
    names = [feature.name for feature in encoder.features]
    numbers, vectors, strings = (
        np.flatnonzero([feature.kind in kinds for feature in encoder.features])
        for kinds in (["number"], ["vector"], ["string", "text"])
    )
    if len(names) == len(vectors) == 1 and isinstance(only := encoder.vectors[0], Scaler):
        cells = np.arange(len(only.centre))
        return [f"{names[0]}[{cell}]" for cell in cells], np.append(cells, only.often_missing), cells[:0]
    dense, wide = [numbers, numbers[encoder.numbers.often_missing]], [numbers[:0]]
    for owner, part in zip([*vectors, *strings], [*encoder.vectors, *encoder.strings], strict=True):
        if isinstance(part, Scaler):
            dense.append(np.full(part.width, owner))
            continue
        wide.append(np.full(len(part.kept), owner))
        if isinstance(part, Category):
            dense.append(np.full(part.width, owner))
    return names, np.concatenate(dense), np.concatenate(wide)
