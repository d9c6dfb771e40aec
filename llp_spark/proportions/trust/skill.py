"""Whether held-out bags show that the model has learned anything."""

import numpy as np
from scipy.special import chdtri, ndtri, stdtr

from llp_spark.proportions.bags.counts import ReportedCounts

_FALSE_ALARMS = 0.001


def bag_evidence(counts: ReportedCounts, predicted: np.ndarray, folds: np.ndarray, groups: np.ndarray) -> float:
    """How clearly the predicted shares (classes × bags) follow the reported ones, in standard errors of a Gaussian.

    It asks only for a correlation, so it serves a rare class, and a model that is too timid, as well as any other.
    groups: the bags that share one may err together.
    """
    used = np.flatnonzero(counts.weight.any(axis=0))
    groups = np.unique(groups[used], return_inverse=True)[1]
    freedom = groups.max(initial=0) - 1
    if freedom < 1:
        return 0.0
    counts, predicted, folds = counts.take(used), predicted[:, used], folds[used]
    shares = counts.shares

    overall = np.average(shares, 1, counts.weight * counts.rows + 1e-300)[:, None]
    effect = counts.bag_effect(np.broadcast_to(overall, shares.shape))
    weights = counts.weight / (counts.variance_at(overall) * (1 + effect**2 * counts.crowd))
    # A refit's level leans away from the bags that it lacks, and so does the guess that it is measured from.
    others = weights[:, None] * (folds != np.arange(folds.max() + 1)[:, None])
    guesses = ((others * shares[:, None]).sum(axis=2) / (others.sum(axis=2) + 1e-300))[:, folds]
    found, claimed = (_centred(part - guesses, weights) for part in (shares, predicted))

    size = (weights * np.square(claimed)).sum()
    if not size > 0:
        return 0.0
    product = (weights * claimed * found).sum()
    left = found - product / size * claimed
    pooled = size * (weights * np.square(left)).sum() / counts.weight.sum()
    by_group = np.square(np.bincount(groups, (weights * claimed * left).sum(axis=0))).sum()
    error = np.sqrt(max(pooled, by_group) * (freedom + 2) / freedom)
    return float(-ndtri(max(stdtr(freedom, -product / max(error, 1e-300)), 1e-300)))


def shares_differ(counts: ReportedCounts) -> bool:
    """Whether the bags' shares differ clearly more than those of rows dealt at random."""
    overall = np.average(counts.shares, 1, counts.weight * counts.rows + 1e-300)[:, None]
    squares = (counts.weight * counts.squared_misses(np.broadcast_to(overall, counts.count.shape))).sum()
    return bool(squares > chdtri(max(counts.weight.sum() - 1, 1), _FALSE_ALARMS))


def _centred(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values - np.average(values, 1, weights + 1e-300)[:, None]
