"""Turning scores into honest probabilities, which backing off depends on.

A learner offers one or more experts, each a linear score per branch. The branches' logits are a weighted sum of the
experts' scores. The weights maximise the likelihood of held-out rows, and change with the size of the fork, because
an expert that is best with many rows need not be best with few.

No expert that reads the features has a negative weight. Held-out rows can favour one, as when two experts nearly
cancel; but the experts of the saved model are fitted anew, and that weight would then turn its answers round.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from llp_spark.data.reducing import add_up
from llp_spark.solver.lbfgs import minimise
from llp_spark.solver.objective import Evaluation
from llp_spark.taxonomy.learner.forks import Choices, Layout

_LEAST_SPAN = 0.1  # of the levels, which for a tree of one fork is zero
_PRIOR_ROWS = 0.5  # the pull towards the first expert alone, which keeps the weights finite when no row is wrong


@dataclass(frozen=True)
class HeldOutChoices:
    """Held-out choices, each a run of cells with one cell per branch.

    scores: terms × cells. lengths, taken, weights: per choice, its branches, the one it took, and its row's weight.
    rows: the summed weight of the rows.
    """

    scores: np.ndarray
    lengths: np.ndarray
    taken: np.ndarray
    weights: np.ndarray
    rows: float


@dataclass(frozen=True)
class Blend:
    """`weights` is 2 × experts: each expert's weight at the top fork, and its slope in the fork's level."""

    weights: np.ndarray
    log_loss: float

    def parameters(self, layout: Layout, levels: np.ndarray, experts: Sequence[np.ndarray]) -> np.ndarray:
        """All experts are linear, so their blend is one linear model."""
        by_fork = (self.weights[0] + levels[:, None] * self.weights[1]).astype(np.float32)
        blended = layout.zeros()
        for weights, expert in zip(by_fork.T, experts, strict=True):
            blended += np.repeat(weights, np.diff(layout.starts)) * expert
        return blended


def fork_levels(layout: Layout, class_weights: np.ndarray) -> np.ndarray:
    """Zero for the fork that all rows reach, and one more for each hundredfold fewer."""
    reached = np.array([fork.add_up(class_weights).sum() for fork in layout.forks])
    return np.log(class_weights.sum() / np.maximum(reached, 1)) / np.log(100)


def score_held_out(
    layout: Layout, levels: np.ndarray, experts: Sequence[np.ndarray], choices: Sequence[Choices]
) -> HeldOutChoices:
    tables, scores = [layout.tables(expert) for expert in experts], []
    for part in choices:
        found = np.stack([part.design.dot(table[part.fork]) for table in tables])
        found = (found - found.mean(axis=2, keepdims=True)).reshape(len(experts), -1)
        scores.append(np.vstack([found, levels[part.fork] * found], dtype=np.float32))
    return HeldOutChoices(
        np.hstack(scores),
        np.concatenate([np.full(len(part.weights), layout.forks[part.fork].branches) for part in choices]),
        np.concatenate([part.branches for part in choices]),
        np.concatenate([part.weights for part in choices]),
        float(sum(part.weights.sum() for part in choices if part.fork == 0)),
    )


def fit_blend(folds: Sequence[HeldOutChoices], deepest: float = 1.0, signed: Sequence[int] = ()) -> Blend:
    """The likeliest blend in which only the `signed` experts have a negative weight at a level up to `deepest`."""
    experts = len(folds[0].scores) // 2
    first_alone = np.eye(2 * experts)[0]
    pull = np.full(2 * experts, _PRIOR_ROWS / max(sum(fold.rows for fold in folds), _PRIOR_ROWS))
    # The unknowns are the weights at the two ends, because their bounds are plain.
    span = max(deepest, _LEAST_SPAN)
    from_ends = np.kron([[1, 0], [-1 / span, 1 / span]], np.eye(experts))

    def mean_loss(weights: np.ndarray) -> Evaluation:
        return add_up(_log_loss(fold, weights) for fold in folds).mean()

    def objective(is_free: np.ndarray, ends: np.ndarray) -> Evaluation:
        weights = from_ends @ ends
        found = mean_loss(weights).penalised(weights - first_alone, pull)
        return Evaluation(found.value, is_free * (found.gradient @ from_ends), found.diagonal @ from_ends**2)

    ends, is_free = np.tile(first_alone[:experts], 2), np.ones(2 * experts, bool)
    least = np.tile(np.where(np.isin(np.arange(experts), signed), -np.inf, 0), 2)
    while ((ends := minimise(partial(objective, is_free), ends, 1e-5).parameters) < least).any():
        is_free[(ends - least).argmin()] = False
        ends = np.maximum(ends, least)
    weights = from_ends @ ends
    return Blend(weights.reshape(2, -1), mean_loss(weights).value)


def branch_log_probabilities(logits: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The log-softmax of each run of `lengths` cells along the first axis."""
    starts = np.cumsum(lengths) - lengths
    shifted = logits - np.repeat(np.maximum.reduceat(logits, starts), lengths, axis=0)
    shifted -= np.repeat(np.log(np.add.reduceat(np.exp(shifted), starts)), lengths, axis=0)
    return shifted


def _log_loss(fold: HeldOutChoices, weights: np.ndarray) -> Evaluation:
    starts = np.cumsum(fold.lengths) - fold.lengths
    logs = branch_log_probabilities(weights.astype(np.float32) @ fold.scores, fold.lengths)
    expected = fold.scores * np.exp(logs)
    means, squares = (np.add.reduceat(cells, starts, axis=1) for cells in (expected, expected * fold.scores))
    taken, rows = starts + fold.taken, fold.weights.astype(np.float64)
    gradient, diagonal = (means - fold.scores[:, taken]) @ rows, np.maximum(squares - means**2, 0) @ rows
    return Evaluation(-float(logs[taken] @ rows), gradient, diagonal, fold.rows)
