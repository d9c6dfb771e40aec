"""The paper's own estimators of the excess risk, which read the rows in a random order (Dekel 2009)."""

import math
from dataclasses import replace

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.taxonomy.costs import Costs, harmonic
from llp_spark.taxonomy.risk.exact import Cells, Risks, margins
from llp_spark.taxonomy.tree import Shape

EXACT, L1, AGGREGATE = ESTIMATORS = ("exact", "l1", "aggregate")
MAX_DRAWS = 1_000_000
_FAILURE = 0.001  # the aggregate keeps enough rows in reserve to fail no more often, but at most half of them


def estimate_risks(exact: Risks, cells: Cells, estimator: str, seed: int) -> Risks:
    """`exact` with each risk and interval taken from L₁, or from the mean of L₁ over disjoint stretches."""
    if (cells.rows != np.round(cells.rows)).any():
        raise InputError(f'The estimator "{estimator}" draws rows, so counts must be whole. Use "{EXACT}".')
    tree, order = exact.weights.tree, draw(cells.rows, np.random.default_rng(seed))
    costs = Costs(tree, exact.weights.labelled)
    # The paper's loss is zero only at the label's leaf, so that is where a right answer to an inner label goes.
    predictions = np.where(costs.are_right(cells.labels, cells.predictions.T), cells.labels, cells.predictions.T)
    answered = [np.unique(column[cells.rows > 0]) for column in predictions]
    rarest = np.array([nodes[exact.weights.counts[nodes].argmin()] for nodes in answered])
    least = exact.weights.probabilities[rarest]
    reserve = len(order) - 1
    if estimator == AGGREGATE:
        reserve = min(len(order) // 2, math.ceil(-math.log(_FAILURE) / max(least.min(), 1 / MAX_DRAWS)))
    bounds = np.exp(-reserve * least)

    runs = [stretches(tree, cells.labels[order], column[order], len(order) - reserve) for column in predictions]
    if failed := [at for at, run in enumerate(runs) if run is None]:
        raise InputError(
            f'The estimator "{estimator}" failed on {quote_some(exact.scores[at].prediction_col for at in failed)}: '
            f"the rows ran out before one fell under a predicted node. The rarest is "
            f'"{tree.nodes[rarest[failed[0]]]}", so the chance of this was up to {bounds[failed[0]]:.2g}. '
            f'The default estimator, "{EXACT}", never fails.'
        )
    values = np.array(list(zip(*runs, strict=False)))  # type: ignore[arg-type]  # all share the least number
    means = values.mean(axis=0)
    margin, paired_margin = margins((values - means).T @ (values - means) / len(values) ** 2, len(values))
    risk, difference = means + _entropy(cells), means - means[0]
    excess = risk - (exact.scores[0].risk - exact.scores[0].excess_risk)
    scores = (
        replace(
            score,
            risk=float(risk[at]),
            excess_risk=float(excess[at]),
            lower=float(risk[at] - margin[at]),
            upper=float(risk[at] + margin[at]),
            difference=float(difference[at]),
            difference_lower=float(difference[at] - paired_margin[at]),
            difference_upper=float(difference[at] + paired_margin[at]),
            failure_bound=float(bounds[at]),
        )
        for at, score in enumerate(exact.scores)
    )
    return replace(exact, scores=tuple(scores))


def _entropy(cells: Cells) -> float:
    """L₁ estimates the risk less the labels' entropy. That is the root's risk, unless the root is itself a label."""
    counts = np.bincount(cells.labels, cells.rows)
    counts = counts[counts > 0]
    return float(harmonic(counts.sum() - 1) - np.average(harmonic(counts - 1), weights=counts))


def draw(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The cell of each row in a random order, without replacement. Tables are sorted, so their own order won't do."""
    ends = np.cumsum(rows.astype(np.int64))
    return np.searchsorted(ends, random.choice(ends[-1], min(ends[-1], MAX_DRAWS), replace=False), side="right")


def stretches(tree: Shape, labels: np.ndarray, predictions: np.ndarray, starts_before: int) -> np.ndarray | None:
    """L₁ = H(A) − 2H(B) on one stretch of rows after another; None if the rows run out.

    A stretch begins with a row whose prediction is u, and ends with the next label under u. A counts the rows between
    them, and B those before the first label under the common ancestor of u and the first row's label.
    """
    first, last = _spans(tree)
    places = first[labels].tolist()

    def misses(start: int, node: int) -> int:
        low, high = int(first[node]), int(last[node])
        return next((at - start - 1 for at in range(start + 1, len(places)) if low <= places[at] <= high), -1)

    common = tree.common_ancestors(labels, predictions)
    pairs, start = [], 0
    while start < starts_before:
        pairs.append((misses(start, predictions[start]), misses(start, common[start])))
        if pairs[-1][0] < 0:
            return None
        start += pairs[-1][0] + 2
    return harmonic(pairs) @ [1, -2]


def _spans(tree: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Number the nodes depth first. Each subtree is then one span: its first number and its last."""
    sizes = tree.subtree_sums(np.ones(len(tree), np.int64))
    by_parent = np.argsort(tree.parents, kind="stable")
    before = np.cumsum(sizes[by_parent]) - sizes[by_parent]
    elder_siblings = np.empty(len(tree), np.int64)
    elder_siblings[by_parent] = before - before[np.searchsorted(tree.parents[by_parent], tree.parents[by_parent])]
    first = tree.path_sums(elder_siblings + 1)
    return first, first + sizes - 1
