"""Shifts that make bags add up, against a general optimiser and against sums by hand."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from scipy.stats import poisson

from llp_spark.proportions.bags.shifts import ScoredRows, adjusted, solve_adjustments, solve_shifts
from llp_spark.proportions.prevalence.known_shares import KnownShares, RowsToShift, settle


@pytest.mark.parametrize("classes", [2, 3, 40])
@pytest.mark.parametrize("spread", [0.0, 1.0, 30.0])
def test_every_bag_adds_up_however_wrong_and_sure_its_rows(classes, spread):
    rng = np.random.default_rng(classes)
    bags = rng.permutation(np.repeat(np.arange(200), rng.integers(1, 40, 200)))
    scores, weights = spread * rng.normal(size=(len(bags), classes)), rng.uniform(0.1, 3, len(bags))
    counts = np.zeros((200, classes))
    np.add.at(counts, (bags, rng.integers(classes, size=len(bags))), weights)

    shifts = solve_shifts(ScoredRows(scores, weights, bags, 200), counts, np.zeros(200))
    sums = np.zeros_like(counts)
    np.add.at(sums, bags, weights[:, None] * softmax(scores + shifts[bags], axis=1))
    assert sums == pytest.approx(counts, abs=1e-5)


@pytest.mark.parametrize("counts", [[-2.0, 32.0], [-3.0, 20.0, 13.0]])
def test_noisy_counts_are_followed_only_in_part(counts):
    scores, counts = np.random.default_rng(0).normal(size=(30, len(counts))), np.array(counts)
    best = minimize(lambda b: logsumexp(scores + b, axis=1).sum() - b @ counts + 9 / 2 * b @ b, 0 * counts).x
    found = solve_shifts(ScoredRows(scores, np.ones(30), np.zeros(30, int), 1), counts[None], np.array([9.0]))
    assert found[0] == pytest.approx(best, abs=1e-4)


def targets(shares, ceiling, population=100.0):
    return KnownShares(np.array([shares]), np.array([ceiling]), np.array([population]), np.zeros(1))


@pytest.mark.parametrize("rate", [0.01, 0.3])
def test_a_suppressed_count_is_its_mean_under_the_threshold(rate):
    mean = np.average(range(5), weights=poisson.pmf(range(5), 100 * rate))
    filled = targets([0.5, np.nan, np.nan], [0, 5, 0]).filled(np.array([[0.2, rate, 0.8 - rate]]))
    assert filled[0] == pytest.approx([0.5, mean / 100, 0.5 - mean / 100])


def test_a_bag_that_counts_nobody_is_left_as_it_is():
    scores = np.random.default_rng(0).normal(size=(9, 2))
    evidence = RowsToShift(np.zeros(9, int), np.ones(9), np.zeros(9, bool), scores)
    shifts = settle(targets([np.nan, np.nan], [0, 0]), np.zeros((1, 2)), evidence)[1]
    assert shifts == pytest.approx(np.zeros((1, 3)), abs=1e-9)


@pytest.mark.parametrize(("size", "tolerance"), [(2, 1e-6), (4, 0.004), (8, 0.003)])
def test_small_bags_get_nearly_their_exact_conditional_probabilities(size, tolerance):
    rng, bags = np.random.default_rng(size), 4000
    odds = rng.normal(0, 1.5, (bags, size))
    positives = (rng.logistic(size=odds.shape) < odds).sum(axis=1)
    outcomes = np.array(list(product((0, 1), repeat=size)))
    chances = np.exp(odds @ outcomes.T) * (outcomes.sum(axis=1) == positives[:, None])
    exact = (chances @ outcomes / chances.sum(axis=1, keepdims=True)).ravel()

    rows = ScoredRows(np.outer(odds, [0, 1]), np.ones(odds.size), np.repeat(np.arange(bags), size), bags)
    counts = np.column_stack([size - positives, positives]).astype(float)
    adjustments = solve_adjustments(rows, counts, np.zeros(bags), np.ones(bags))
    found = softmax(adjusted(rows.scores, adjustments[rows.bags]), axis=1)[:, 1]
    np.testing.assert_allclose(rows.sum(found), positives, atol=1e-6)
    assert abs((found - exact)[odds.ravel() > 0].mean()) < tolerance  # a shift alone is 0.02 to 0.04 too low
