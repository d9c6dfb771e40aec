"""Log-loss, accuracy and AUC without labels. They hold only under the paper's assumption.

Each row gets stand-in labels from its bag's shares, such that any mean over them estimates the mean over the true
labels. The noise is in the intervals.
"""

from dataclasses import dataclass

import numpy as np

from llp_spark.data.dataset import Block
from llp_spark.proportions.bags.held_out import HeldOutRows
from llp_spark.proportions.mean_map.loss import entropy, within_bags
from llp_spark.proportions.problem import Problem
from llp_spark.proportions.summary import Interval
from llp_spark.solver.objective import softmax

CLEAR_LEAD = 1.5
_Z = 1.96
_TOO_WIDE = 0.6  # an interval of accuracy or AUC that is wider says nothing


@dataclass(frozen=True)
class Bias:
    """The shares of a model's lead over guessing by which the stand-in labels may overstate it, and understate it."""

    over: float = 0.0
    under: float = 0.0


def estimate_quality(
    problem: Problem, sample: Block, held_out: HeldOutRows, bias: Bias
) -> tuple[Interval | None, Interval | None, Interval | None]:
    """The log-loss, accuracy and, for two classes, AUC on the target."""
    rows = np.flatnonzero(held_out.unseen & (sample.weights > 0))
    bags, scores = sample.bags[rows], held_out.scores[rows]
    weights = sample.weights[rows] / sample.weights[rows].sum()
    # The mixing system of just these rows, so that a chance surplus of one bag adds no noise.
    loss = problem.mean_map.over(bags, weights)
    if np.linalg.matrix_rank(loss.gram, rtol=1e-10) < problem.present.sum():
        return None, None, None
    labels, overall = loss.stand_in_labels(bags, weights), loss.target_shares

    def interval(terms: np.ndarray, by_luck: float, most: float, least_variance: float = 0.0) -> Interval | None:
        """`by_luck` is what the figure would be if the scores said nothing of the labels."""
        estimate = weights @ terms
        variances = np.square(within_bags(terms, bags, weights))
        portions = np.square(weights) / problem.data.draws[rows]
        error = _Z * np.sqrt(max(portions @ variances, portions.sum() * least_variance))
        lead = estimate - by_luck
        ends = np.clip([estimate - bias.over * lead, estimate + bias.under * lead], 0, most)
        # An estimate beyond what is possible is moved back first, so that its interval keeps its width.
        lower, upper = ends.min() - error, ends.max() + error
        if most == 1 and upper - lower > _TOO_WIDE:
            return None
        return Interval(*np.clip([estimate, lower, upper], 0, most).tolist())

    answers = scores.argmax(axis=1)
    hits = labels[np.arange(len(rows)), answers]
    # One answer for all rows is scored exactly by the totals, but other rows would bring other luck.
    accuracy = interval(hits, weights @ overall[answers], 1, weights @ hits * (1 - weights @ hits))
    if accuracy is None:
        return None, None, None
    auc = None
    if len(overall) == 2:
        # AUC is one half plus the difference between the classes' mean ranks, in any mixture of them.
        ranks = _weighted_ranks(scores[:, 1] - scores[:, 0], weights) - 0.5
        auc = interval(0.5 + (labels[:, 1] / overall[1] - labels[:, 0] / overall[0]) * ranks, 0.5, 1)
    by_luck = weights @ (softmax(scores)[1] - scores @ overall)
    log_loss = interval(loss.row_losses(scores, bags, weights), by_luck, np.inf)
    telling = log_loss and log_loss.estimate > 0 and log_loss.upper - log_loss.estimate < entropy(overall) / 2
    return log_loss if telling else None, accuracy, auc


def lead_in_log_loss(problem: Problem, sample: Block, first: HeldOutRows, second: HeldOutRows) -> float:
    """How much lower the first model's estimated log-loss on held-out rows is than the second's, in standard errors."""
    rows, loss = np.flatnonzero(first.unseen & second.unseen & (sample.weights > 0)), problem.mean_map
    if len(rows) < 2:
        return 0.0
    bags, weights = sample.bags[rows], sample.weights[rows] / sample.weights[rows].sum()
    mine, theirs = (loss.row_losses(found.scores[rows], bags, weights) for found in (first, second))
    error = np.sqrt(np.square(weights * within_bags(theirs - mine, bags, weights)) @ (1 / problem.data.draws[rows]))
    # No true loss is below zero, so going further gains nothing.
    return float((max(weights @ theirs, 0) - max(weights @ mine, 0)) / (error + 3e-4 * loss.scale))


def lead_in_telling_bags(problem: Problem, sample: Block, first: HeldOutRows, second: HeldOutRows) -> float:
    """How much likelier the first model finds the held-out rows' own bags than the second does, in standard errors.

    A row's chance to lie in a bag is Σ p(y | x) p(bag | y). Unlike the log-loss, this suffers little from sure errors.
    """
    rows = np.flatnonzero(first.unseen & second.unseen & problem.shares[sample.bags].any(axis=1))
    odds, weights = problem.shares[sample.bags[rows]] / problem.target_shares, sample.weights[rows]
    mine, theirs = (np.log((softmax(found.scores[rows])[0] * odds).sum(axis=1) + 0.02) for found in (first, second))
    gains = weights * (mine - theirs)
    return float(gains.sum() / (np.sqrt(np.square(gains) @ (1 / problem.data.draws[rows])) + 1e-300))


def _weighted_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight below each value, and half of that equal to it."""
    levels = np.unique(values, return_inverse=True)[1]
    at_level = np.bincount(levels, weights)
    return (np.cumsum(at_level) - at_level / 2)[levels]
