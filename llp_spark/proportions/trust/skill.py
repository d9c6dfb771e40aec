"""Whether held-out bags show that the model has learned anything."""

import numpy as np
from scipy.special import chdtri, ndtri, stdtr

from llp_spark.numerics import TINY, ratio
from llp_spark.proportions import tuning
from llp_spark.proportions.bags.counts import ReportedCounts


def skill_on_bags(counts: ReportedCounts, predicted: np.ndarray, folds: np.ndarray, groups: np.ndarray) -> float:
    """How clearly the predicted shares (classes × bags) follow the reported ones, in standard errors of a Gaussian.

    It asks only for a correlation, so it serves a rare class, and a model that is too timid, as well as any other.
    groups: the bags that share one may err together.
    """
    used = np.flatnonzero(counts.weight.any(axis=0))
    _, groups = np.unique(groups[used], return_inverse=True)
    freedom = groups.max(initial=0) - 1
    if freedom < 1:
        return 0.0
    counts = counts.take(used)
    overall = counts.overall_shares
    weights = counts.weight / (counts.variance_at(overall) * counts.dispersion(counts.bag_effect(overall)))

    # A refit's level leans away from the bags that it lacks, and so does the guess that it is measured from.
    guesses = _means_of_other_folds(counts.shares, weights, folds[used])
    reported = _centred(counts.shares - guesses, weights)
    claimed = _centred(predicted[:, used] - guesses, weights)

    # A t-test of the slope of the reported shares on the claimed ones.
    claimed_squares = (weights * np.square(claimed)).sum()
    if not claimed_squares > 0:
        return 0.0
    product = (weights * claimed * reported).sum()
    residuals = reported - product / claimed_squares * claimed
    pooled_variance = claimed_squares * (weights * np.square(residuals)).sum() / counts.weight.sum()
    grouped_variance = np.square(np.bincount(groups, (weights * claimed * residuals).sum(axis=0))).sum()
    error = np.sqrt(max(pooled_variance, grouped_variance) * (freedom + 2) / freedom)
    chance = stdtr(freedom, -ratio(product, error))
    return float(-ndtri(max(chance, TINY)))


def shares_differ(counts: ReportedCounts) -> bool:
    """Whether the bags' shares differ clearly more than those of rows dealt at random."""
    chi_square = (counts.weight * counts.squared_misses(counts.overall_shares)).sum()
    return bool(chi_square > chdtri(max(counts.weight.sum() - 1, 1), tuning.FALSE_ALARMS))


def _means_of_other_folds(shares: np.ndarray, weights: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Classes × bags: the mean shares of the bags outside each one's fold."""
    outside = weights[:, None] * (folds != np.arange(folds.max() + 1)[:, None])
    by_fold = ratio((outside * shares[:, None]).sum(axis=2), outside.sum(axis=2))
    return by_fold[:, folds]


def _centred(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values - np.average(values, 1, weights + TINY)[:, None]
