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
from llp_spark.taxonomy.learner import tuning
from llp_spark.taxonomy.learner.forks import Choices, Layout

_LEAST_RARITY_SPAN = 0.1  # the span of the forks' rarities is divided by, and for a tree of one fork it is zero
_TOLERANCE = 1e-5  # of the log-loss


@dataclass(frozen=True)
class HeldOutChoices:
    """Held-out choices, each a run of cells with one cell per branch.

    scores: terms × cells. The terms are each expert's score, and then each expert's score times the fork's rarity.
    lengths, taken, weights: per choice, its number of branches, the one it took, and its row's weight.
    rows: the summed weight of the rows.
    """

    scores: np.ndarray
    lengths: np.ndarray
    taken: np.ndarray
    weights: np.ndarray
    rows: float


@dataclass(frozen=True)
class Blend:
    """weights: 2 × experts, each expert's weight at the top fork, and its slope in the fork's rarity.
    log_loss: the mean over the held-out rows.
    """

    weights: np.ndarray
    log_loss: float

    def parameters(self, layout: Layout, rarities: np.ndarray, experts: Sequence[np.ndarray]) -> np.ndarray:
        """All experts are linear, so their blend is one linear model."""
        at_top, slopes = self.weights
        by_fork = (at_top + rarities[:, None] * slopes).astype(np.float32)
        table_sizes = np.diff(layout.starts)
        blended = layout.zeros()
        for weights, expert in zip(by_fork.T, experts, strict=True):
            blended += np.repeat(weights, table_sizes) * expert
        return blended


def fork_rarities(layout: Layout, class_weights: np.ndarray) -> np.ndarray:
    """For each fork, the logarithm of how few rows reach it. It is zero for the fork that all rows reach."""
    reached = np.array([fork.add_up(class_weights).sum() for fork in layout.forks])
    return np.log(class_weights.sum() / np.maximum(reached, 1)) / np.log(tuning.RARITY_BASE)


def score_held_out(
    layout: Layout, rarities: np.ndarray, experts: Sequence[np.ndarray], choices: Sequence[Choices]
) -> HeldOutChoices:
    tables = [layout.tables(expert) for expert in experts]
    terms = []
    for part in choices:
        scores = np.stack([part.design.dot(own[part.fork]) for own in tables])  # experts × rows × branches
        centred = (scores - scores.mean(axis=2, keepdims=True)).reshape(len(experts), -1)
        terms.append(np.vstack([centred, rarities[part.fork] * centred], dtype=np.float32))
    return HeldOutChoices(
        scores=np.hstack(terms),
        lengths=np.concatenate([np.full(len(part.weights), layout.forks[part.fork].branches) for part in choices]),
        taken=np.concatenate([part.branches for part in choices]),
        weights=np.concatenate([part.weights for part in choices]),
        rows=float(sum(part.weights.sum() for part in choices if part.fork == 0)),
    )


def fit_blend(folds: Sequence[HeldOutChoices], rarest: float = 1.0, signed: Sequence[int] = ()) -> Blend:
    """The likeliest blend in which only the `signed` experts have a negative weight at a rarity up to `rarest`."""
    experts = len(folds[0].scores) // 2
    first_alone = np.eye(2 * experts)[0]
    rows = max(sum(fold.rows for fold in folds), tuning.BLEND_PRIOR_ROWS)
    pull = np.full(2 * experts, tuning.BLEND_PRIOR_ROWS / rows)

    # The unknowns are each expert's weights at the two ends, the top fork and the rarest, since their bounds are plain.
    span = max(rarest, _LEAST_RARITY_SPAN)
    from_ends = np.kron([[1, 0], [-1 / span, 1 / span]], np.eye(experts))
    is_signed = np.isin(np.arange(experts), signed)
    least_ends = np.tile(np.where(is_signed, -np.inf, 0), 2)

    def mean_loss(weights: np.ndarray) -> Evaluation:
        return add_up(_log_loss(fold, weights) for fold in folds).mean()

    def objective(is_free: np.ndarray, ends: np.ndarray) -> Evaluation:
        weights = from_ends @ ends
        found = mean_loss(weights).penalised(weights - first_alone, pull)
        return Evaluation(found.value, is_free * (found.gradient @ from_ends), found.diagonal @ from_ends**2)

    # While any end is below its bound, fix the one that is farthest below at the bound, and solve again.
    ends = np.tile(first_alone[:experts], 2)
    is_free = np.ones(2 * experts, bool)
    while True:
        ends = minimise(partial(objective, is_free), ends, _TOLERANCE).parameters
        if not (ends < least_ends).any():
            break
        is_free[(ends - least_ends).argmin()] = False
        ends = np.maximum(ends, least_ends)
    weights = from_ends @ ends
    return Blend(weights.reshape(2, -1), mean_loss(weights).value)


def branch_log_probabilities(logits: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The log-softmax of each run of `lengths` cells along the first axis."""
    starts = np.cumsum(lengths) - lengths
    greatest = np.maximum.reduceat(logits, starts)
    shifted = logits - np.repeat(greatest, lengths, axis=0)
    normalisers = np.log(np.add.reduceat(np.exp(shifted), starts))
    shifted -= np.repeat(normalisers, lengths, axis=0)
    return shifted


def _log_loss(fold: HeldOutChoices, weights: np.ndarray) -> Evaluation:
    """The summed loss. A term's slope is its mean over the branches less its value on the one taken, and its curvature
    is its variance over them."""
    starts = np.cumsum(fold.lengths) - fold.lengths
    taken = starts + fold.taken
    logs = branch_log_probabilities(weights.astype(np.float32) @ fold.scores, fold.lengths)
    weighted_scores = fold.scores * np.exp(logs)
    means = np.add.reduceat(weighted_scores, starts, axis=1)
    mean_squares = np.add.reduceat(weighted_scores * fold.scores, starts, axis=1)

    row_weights = fold.weights.astype(np.float64)
    gradient = (means - fold.scores[:, taken]) @ row_weights
    diagonal = np.maximum(mean_squares - means**2, 0) @ row_weights
    return Evaluation(-float(logs[taken] @ row_weights), gradient, diagonal, fold.rows)
