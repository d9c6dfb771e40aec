"""The calibrated risk of several classifiers, from sums that add up over blocks of rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import stdtrit

from llp_spark.taxonomy.costs import FIGURE_2, Costs
from llp_spark.taxonomy.risk.sums import Sums
from llp_spark.taxonomy.weights import Weights

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Cells:
    """Rows, or sets of equal rows: the label's position, that of each prediction (a column each), how many rows, and
    the number of their group."""

    labels: np.ndarray
    predictions: np.ndarray
    rows: np.ndarray
    groups: np.ndarray | None = None


OverCells = Callable[[Callable[[Cells], Any]], Any]  # runs a step on every block, and adds up the results


@dataclass(frozen=True)
class Score:
    """How one column of predictions did. An interval is NaN if there is only one row, group or stretch.

    excess_risk: the risk less that of always answering the root. A useful classifier's is negative.
    difference: the risk less the first column's, paired row by row.
    label_loss: for each node, the part of the exact risk that comes from rows with that true label.
    failure_bound: for the paper's estimators, their greatest chance to fail.
    """

    prediction_col: str
    risk: float
    excess_risk: float
    lower: float
    upper: float
    difference: float
    difference_lower: float
    difference_upper: float
    accuracy: float
    hierarchical_f1: float
    label_loss: np.ndarray = field(repr=False)
    failure_bound: float = np.nan


@dataclass(frozen=True)
class Risks:
    """weights: the counts that priced the errors. label_rows: the scored rows with each node as their true label."""

    scores: tuple[Score, ...]
    weights: Weights = field(repr=False)
    label_rows: np.ndarray = field(repr=False)

    def __getitem__(self, prediction_col: str) -> Score:
        return {score.prediction_col: score for score in self.scores}[prediction_col]

    def __str__(self) -> str:
        first, lines = self.scores[0], []
        for score in self.scores:
            lines.append(
                f"{score.prediction_col}: risk {score.risk:.4f}{_interval(score.lower, score.upper)}, excess risk "
                f"{score.excess_risk:.4f}, accuracy {score.accuracy:.4f}, hierarchical F1 {score.hierarchical_f1:.4f}"
            )
            if score is not first:
                low, high = score.difference_lower, score.difference_upper
                verdict = "better than" if high < 0 else "worse than" if low > 0 else "not shown to differ from"
                lines.append(f"  {verdict} {first.prediction_col}: {score.difference:+.4f}{_interval(low, high)}")
            if worst := self.costliest(score.prediction_col, 3):
                lines.append(f"  most loss: {worst}")
            if not np.isnan(score.failure_bound):
                lines.append(f"  the estimator's chance to fail was at most {score.failure_bound:.2g}")
        return "\n".join(lines)

    def costliest(self, prediction_col: str, limit: int = 5) -> str:
        """The true labels on which the most is lost, each with its share of the loss. An id gets its name."""
        loss, tree = self[prediction_col].label_loss, self.weights.tree
        worst = [at for at in np.argsort(-loss, kind="stable")[:limit] if loss[at] > 0]
        names = ["" if tree.nodes[at].endswith(tree.names[at]) else f" {tree.names[at]}" for at in worst]
        shown = zip(worst, names, strict=True)
        return "; ".join(f"{tree.nodes[at]}{name} ({loss[at] / loss.sum():.1%})" for at, name in shown)


def _interval(lower: float, upper: float) -> str:
    return "" if np.isnan(lower) else f" ({CONFIDENCE:.0%} interval {lower:.4f} to {upper:.4f})"


def measure_risks(
    over_cells: OverCells,
    names: Sequence[str],
    label_rows: np.ndarray,
    weights: Weights,
    kind: str,
    *,
    own_counts: bool,
    groups: int | None = None,
) -> Risks:
    """The mean cost of each column of predictions.

    own_counts: the weights were counted on these rows, so their sampling error is part of the interval.
    groups: how many numbers the cells' groups take, if rows within a group are related.
    """
    tree, total = weights.tree, label_rows.sum()
    costs = Costs(tree, weights.labelled, kind)
    label_loss, pull, squares, (wrong, missed, spurious) = over_cells(partial(_tally, costs))
    label_loss, pull = label_loss.dense(), pull.dense()
    risk = label_loss.sum(axis=0) / total

    # A row also moves the risk through the counts of its label's ancestors. That adds `shift` to its cost.
    shift = np.zeros_like(pull)
    if own_counts:
        shift = tree.path_sums(pull / np.where(weights.counts > 0, weights.counts, np.inf)[:, None])
    shift -= risk + label_rows @ shift / total
    if groups is None:
        units = total
        spread = squares + shift.T @ label_loss + label_loss.T @ shift + (shift.T * label_rows) @ shift
    else:
        group_sums, group_rows = (sums.dense() for sums in over_cells(partial(_group_sums, costs, shift, groups)))
        units, spread = np.count_nonzero(group_rows), group_sums.T @ group_sums
    margin, paired_margin = margins(spread / total**2, units)

    labels = np.flatnonzero(label_rows)
    root_risk = label_rows[labels] @ costs.between(labels, 0) / total
    shared = label_rows @ tree.depths[costs.plain] - missed
    steps = 2 * shared + missed + spurious
    f1 = np.divide(2 * shared, steps, out=np.ones(len(names)), where=steps > 0)
    difference = risk - risk[0]
    table = [risk, risk - root_risk, np.maximum(risk - margin, np.minimum(risk, 0)), risk + margin]
    table += [difference, difference - paired_margin, difference + paired_margin, 1 - wrong / total, f1]
    scores = (
        Score(name, *numbers, label_loss[:, at] / total)  # type: ignore[call-arg]
        for at, (name, numbers) in enumerate(zip(names, np.transpose(table).tolist(), strict=True))
    )
    return Risks(tuple(scores), weights, label_rows)


def margins(covariance: np.ndarray, units: float) -> tuple[np.ndarray, np.ndarray]:
    """Half the width of the interval for each mean, and for its difference from the first.

    covariance: that of the means, from `units` independent draws, before the correction for their number.
    """
    variance = np.diag(covariance)
    scale = stdtrit(units - 1, (1 + CONFIDENCE) / 2) * np.sqrt(units / (units - 1)) if units >= 2 else np.nan
    paired = variance + variance[0] - 2 * covariance[0]
    return scale * np.sqrt(np.maximum(variance, 0)), scale * np.sqrt(np.maximum(paired, 0))


def _tally(costs: Costs, cells: Cells) -> tuple[Sums, Sums, np.ndarray, np.ndarray]:
    """Loss by label; how strongly each node's log count pulls on the loss; products of costs; errors by level.

    A right answer adds nothing to any of them, so only the wrong ones are looked at.
    """
    tree, plain, width = costs.tree, costs.plain, cells.predictions.shape[1]
    column, row = np.divmod(np.flatnonzero(~costs.are_right(cells.labels, cells.predictions.T)), len(cells.labels))
    labels, nodes, rows = cells.labels[row], cells.predictions[row, column], cells.rows[row]
    common = tree.common_ancestors(labels, nodes)
    cost = costs.between(labels, nodes, common)
    pull = Sums(len(tree), width).put(common, rows, column).put(nodes, -rows, column)
    if costs.kind != FIGURE_2:
        pull.put(common, rows, column).put(labels, -rows, column)
    each = np.zeros((width, len(cells.labels)))
    each[column, row] = cost
    true, answered, shared = (tree.depths[plain[positions]] for positions in (labels, nodes, common))
    errors = (1, true - shared, answered - shared)
    totals = np.array([np.bincount(column, rows * error, width) for error in errors], float)
    return Sums(len(tree), width).put(labels, rows * cost, column), pull, (each * cells.rows) @ each.T, totals


def _group_sums(costs: Costs, shift: np.ndarray, size: int, cells: Cells) -> tuple[Sums, Sums]:
    groups, width = np.asarray(cells.groups), shift.shape[1]
    deviation = costs.between(cells.labels[:, None], cells.predictions) + shift[cells.labels]
    sums = Sums(size, width).put(groups[:, None], cells.rows[:, None] * deviation, np.arange(width))
    return sums, Sums(size).put(groups, cells.rows)
