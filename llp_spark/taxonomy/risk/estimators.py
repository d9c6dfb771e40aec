"""The paper's own estimators of the excess risk, which read the rows in a random order (Dekel 2009)."""

import math
from dataclasses import replace

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.taxonomy.costs import Costs, harmonic
from llp_spark.taxonomy.risk.exact import Cells, Risks, margins
from llp_spark.taxonomy.tree import Shape

EXACT = "exact"
L1 = "l1"
AGGREGATE = "aggregate"
ESTIMATORS = (EXACT, L1, AGGREGATE)
MAX_DRAWS = 1_000_000  # the most rows that an estimator reads, one by one on the driver
_FAILURE = 0.001  # the aggregate keeps enough rows in reserve to fail no more often, but at most half of them


def estimate_risks(exact: Risks, cells: Cells, estimator: str, seed: int) -> Risks:
    """`exact` with each risk and interval taken from L₁, or from the mean of L₁ over disjoint stretches."""
    if (cells.rows != np.round(cells.rows)).any():
        raise InputError(f'The estimator "{estimator}" draws rows, so counts must be whole. Use "{EXACT}".')
    tree = exact.weights.tree
    order = draw(cells.rows, np.random.default_rng(seed))
    costs = Costs(tree, exact.weights.labelled)
    # The paper's loss is zero only at the label's leaf, so that is where a right answer to an inner label goes.
    predictions = np.where(costs.are_right(cells.labels, cells.predictions.T), cells.labels, cells.predictions.T)

    # 1. A stretch fails if the rows run out before a label falls under its answer. So none starts in the last rows, the
    # reserve, and the rarest answer bounds the chance to fail. L₁ alone is one stretch: the rest is its reserve.
    answered = [np.unique(column[cells.rows > 0]) for column in predictions]
    rarest = np.array([nodes[exact.weights.counts[nodes].argmin()] for nodes in answered])
    least_probability = exact.weights.probabilities[rarest]
    reserve = len(order) - 1
    if estimator == AGGREGATE:
        needed = math.ceil(-math.log(_FAILURE) / max(least_probability.min(), 1 / MAX_DRAWS))
        reserve = min(len(order) // 2, needed)
    bounds = np.exp(-reserve * least_probability)

    # 2. L₁ on each column's stretches.
    runs = [stretches(tree, cells.labels[order], column[order], len(order) - reserve) for column in predictions]
    if failed := [at for at, run in enumerate(runs) if run is None]:
        raise InputError(
            f'The estimator "{estimator}" failed on {quote_some(exact.scores[at].prediction_col for at in failed)}: '
            f"the rows ran out before one fell under a predicted node. The rarest is "
            f'"{tree.nodes[rarest[failed[0]]]}", so the chance of this was up to {bounds[failed[0]]:.2g}. '
            f'The default estimator, "{EXACT}", never fails.'
        )

    # 3. Their means, over as many stretches as the column with the fewest has.
    values = np.array(list(zip(*runs, strict=False)))  # type: ignore[arg-type]
    means = values.mean(axis=0)
    deviations = values - means
    margin, paired_margin = margins(deviations.T @ deviations / len(values) ** 2, len(values))
    risk = means + _entropy(cells)
    difference = means - means[0]
    root_risk = exact.scores[0].risk - exact.scores[0].excess_risk
    scores = (
        replace(
            score,
            risk=float(risk[at]),
            excess_risk=float(risk[at] - root_risk),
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
    drawn = random.choice(ends[-1], min(ends[-1], MAX_DRAWS), replace=False)
    return np.searchsorted(ends, drawn, side="right")


def stretches(tree: Shape, labels: np.ndarray, predictions: np.ndarray, starts_before: int) -> np.ndarray | None:
    """L₁ = H(A) − 2H(B) on one stretch of rows after another; None if the rows run out.

    A stretch begins with a row whose prediction is u, and ends with the next label under u. A counts the rows between
    them, and B those before the first label under the common ancestor of u and the first row's label.
    """
    first, last = _spans(tree)
    places = first[labels].tolist()

    def misses(start: int, node: int) -> int:
        """How many rows lie between `start` and the next label under the node; -1 if there is no such label."""
        low = int(first[node])
        high = int(last[node])
        return next((at - start - 1 for at in range(start + 1, len(places)) if low <= places[at] <= high), -1)

    common = tree.common_ancestors(labels, predictions)
    pairs = []
    start = 0
    while start < starts_before:
        before_answer = misses(start, predictions[start])
        if before_answer < 0:
            return None
        pairs.append((before_answer, misses(start, common[start])))
        start += before_answer + 2  # past the rows between, and the two that bound them
    return harmonic(pairs) @ [1, -2]


def _spans(tree: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Number the nodes depth first. Each subtree is then one span: its first number and its last."""
    sizes = tree.subtree_sums(np.ones(len(tree), np.int64))
    by_parent = np.argsort(tree.parents, kind="stable")
    before = np.cumsum(sizes[by_parent]) - sizes[by_parent]
    parents = tree.parents[by_parent]
    eldest_sibling = np.searchsorted(parents, parents)
    in_elder_siblings = np.empty(len(tree), np.int64)  # how many nodes their subtrees hold
    in_elder_siblings[by_parent] = before - before[eldest_sibling]
    first = tree.path_sums(in_elder_siblings + 1)
    return first, first + sizes - 1
