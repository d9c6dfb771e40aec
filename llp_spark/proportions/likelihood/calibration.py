"""From the likelihood's scores to probabilities that hold for rows.

1. Keep the believed share of each row's distance from the other rows of its bag.
2. Shift each bag until its probabilities add up to its totals.
3. Fit the same features to those probabilities, by logistic regression.

The likelihood's own parameters remain the better guide to the total of a whole bag, and are kept for that.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from llp_spark.proportions.bags.counts import counts_of
from llp_spark.proportions.bags.held_out import score_held_out
from llp_spark.proportions.bags.intercept import Intercept
from llp_spark.proportions.bags.shifts import ScoredRows, solve_shifts
from llp_spark.proportions.likelihood.belief import Belief, belief_from_bags, untested_belief
from llp_spark.proportions.likelihood.prior import FeatureKinds, Hyperprior, Prior
from llp_spark.proportions.likelihood.soft_labels import taught
from llp_spark.proportions.mean_map.loss import class_scores
from llp_spark.proportions.problem import Problem
from llp_spark.proportions.result import MethodResult
from llp_spark.solver.objective import softmax

_FULL_BELIEF = 0.93  # from here on, the step would change the log-loss by under 0.001
_ROWS_TO_SHIFT = 32  # fewer rows of a larger bag need not add up to its shares
_LEAST_SHARE = 1e-9
_LEAST_FACTOR = 0.2
_TEMPERING_SPREAD = 0.2  # of the factor's logarithm, before the rows are seen
_SHIFT_TOLERANCE = 1e-5
_WIDEST_IN_DOUBT = 1.5  # at a belief of one half, the log-odds' deviation within bags is kept under twice this


def _weigh_belief(learned: MethodResult) -> Belief:
    problem, found = learned.problem, learned.held_out_bags
    if found is None or found.moments is None:
        return untested_belief()
    return belief_from_bags(counts_of(problem, found.seen).take(found.bags), *found.moments)


def calibrated(learned: MethodResult) -> MethodResult:
    """For a likelihood whose bags may have effects of their own."""
    problem, belief = learned.problem, _weigh_belief(learned)
    if belief.share > _FULL_BELIEF:
        return replace(learned, belief=replace(belief, share=1.0))
    data, sample = problem.data, learned.features.sample
    weights = sample.weights * data.draws.sum() / sample.weights.sum()
    penalty = FeatureKinds.of(learned.features.map).penalty(Prior(Hyperprior.of(len(problem.totals.classes)).variances))
    scores = class_scores(sample.design.dot(learned.parameters), problem.label_basis)
    rows = ScoredRows(scores, sample.weights, sample.bags, len(data.bags))
    factor = _factor(rows, belief.share)
    shrunk = factor * learned.parameters
    # What the sample does not show, such as the effects of rare ids, stays as the likelihood has it, but shrunk.
    centre = 0.0 if data.complete else shrunk
    parameters = taught(problem, sample, _guesses(problem, learned, rows, factor), weights, penalty, shrunk, centre)
    intercept = Intercept(problem, sample)
    parameters = intercept.matched(parameters, intercept.mean(learned.parameters))

    held_out = learned.held_out
    refits = [parameters + factor * (refit - learned.parameters) for refit in held_out.parameters]
    return replace(
        learned,
        parameters=parameters,
        held_out=score_held_out(sample, problem.label_basis, refits, held_out.by_bags),
        belief=replace(belief, share=factor),
        bag_parameters=learned.parameters,
    )


def tempered(learned: MethodResult) -> MethodResult:
    """For a likelihood of bags drawn by label. It meets their totals by making rows surer than they are.

    There a row's bag is evidence of its class, so held-out rows show how far the scores must shrink.
    """
    problem, sample, held_out = learned.problem, learned.features.sample, learned.held_out
    intercept = Intercept(problem, sample)
    rows = np.flatnonzero(held_out.unseen & problem.has_shares[sample.bags])
    scores = intercept.aligned(held_out, learned.parameters).scores[rows]
    weights = (sample.weights * problem.data.draws.sum() / sample.weights.sum())[rows]
    shares = problem.shares[sample.bags[rows]]
    overall = np.average(shares, 0, weights + 1e-300)
    odds = shares / np.maximum(overall, _LEAST_SHARE)

    def cost(factor: float) -> float:
        as_one_bag = ScoredRows(factor * scores, weights / weights.sum(), np.zeros(len(rows), int), 1)
        shift = solve_shifts(as_one_bag, overall[None], np.zeros(1), tolerance=_SHIFT_TOLERANCE)
        chances = (as_one_bag.shifted(shift)[0] * odds).sum(axis=1)
        return np.log(factor) ** 2 / (2 * _TEMPERING_SPREAD**2) - weights @ np.log(chances + _LEAST_SHARE)

    factor = float(minimize_scalar(cost, bounds=(_LEAST_FACTOR, 1), options={"xatol": 0.01}).x)
    if factor > _FULL_BELIEF:
        return learned
    level = intercept.mean(learned.parameters)
    parameters, *refits = (
        intercept.matched(factor * point, level) for point in (learned.parameters, *held_out.parameters)
    )
    held_out = score_held_out(sample, problem.label_basis, refits, held_out.by_bags)
    return replace(learned, parameters=parameters, held_out=held_out, belief=Belief(factor))


def _guesses(problem: Problem, learned: MethodResult, rows: ScoredRows, factor: float) -> np.ndarray:
    """Steps 1 and 2, for the sample's rows."""
    data, held = problem.data, rows.sum(np.ones(len(rows.bags)))
    predicted = learned.bag_shares
    if predicted is None:
        predicted = rows.means(softmax(rows.scores)[0])
    is_exact = problem.has_shares & (not problem.totals.noise_scale)
    shares = np.where(is_exact[:, None], problem.shares, predicted).clip(_LEAST_SHARE)

    # This shift is close, and is all that a bag with few rows in the sample gets.
    shifts = np.log(shares) - factor * np.log(predicted.clip(_LEAST_SHARE))
    rows = replace(rows, scores=factor * rows.scores)
    solved = (data.whole_bags | (np.bincount(rows.bags, minlength=len(held)) >= _ROWS_TO_SHIFT)) & (held > 0)
    counts = shares[solved] / shares[solved].sum(axis=1, keepdims=True) * held[solved, None]
    exact = np.zeros(len(counts))
    shifts[solved] = solve_shifts(rows.of_bags(solved), counts, exact, shifts[solved], _SHIFT_TOLERANCE)
    return rows.shifted(shifts)[0]


def _factor(rows: ScoredRows, believed: float) -> float:
    """The believed share, or less if the scores are so extreme that even that share would make every row certain."""
    scores = rows.scores - rows.scores.mean(axis=1, keepdims=True)
    within = scores - rows.means(scores)[rows.bags]
    log_odds_spread = np.sqrt(2 * np.average(within.var(axis=1, ddof=1), 0, rows.weights))
    return float(min(believed, _WIDEST_IN_DOUBT / max((1 - believed) * log_odds_spread, 1e-9)))
