"""Choosing the likelihood's prior on held-out bags."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from llp_spark.proportions import tuning
from llp_spark.proportions.likelihood.objective import CrossFit, Likelihood
from llp_spark.proportions.likelihood.prior import Hyperprior
from llp_spark.solver.search import search

_MOST_STEPS = 6
_CANDIDATE_TOLERANCE = 0.05  # nats


def choose_prior(likelihood: Likelihood, first: CrossFit, hyperprior: Hyperprior | None) -> CrossFit:
    """Choose the bag effect and then each kind's variance. With no `hyperprior`, the user has fixed the variances."""
    if not likelihood.holds_out:
        return first
    chosen = _choose_bag_effect(likelihood, first)
    if hyperprior is not None:
        for kind in likelihood.kinds.present:
            chosen = _choose_variance(likelihood, chosen, hyperprior, kind)
    return chosen


def _choose_bag_effect(likelihood: Likelihood, first: CrossFit) -> CrossFit:
    """Take the effect that the held-out misses show. A larger one must also predict the bags clearly better."""
    effect = max(likelihood.counts.bag_effect(first.mean), tuning.LEAST_BAG_EFFECT)
    least, most = tuning.SAME_BAG_EFFECT
    if least < effect / first.prior.bag_effect < most:
        return first
    challenger = likelihood.cross_fit(replace(first.prior, bag_effect=effect), first.points)
    return challenger if effect < first.prior.bag_effect or likelihood.beats(challenger, first) else first


def _choose_variance(likelihood: Likelihood, first: CrossFit, hyperprior: Hyperprior, kind: int) -> CrossFit:
    def attempt(variance: float, before: CrossFit) -> CrossFit:
        return likelihood.cross_fit(first.prior.with_variance(kind, variance), before.points, _CANDIDATE_TOLERANCE)

    factors = tuning.VARIANCE_STEP ** np.arange(1, _MOST_STEPS + 1)
    tighter = first.prior.variances[kind] / factors
    wider = first.prior.variances[kind] * factors
    wider = wider[wider / tuning.VARIANCE_STEP <= hyperprior.most[kind]]  # one step past the most, to bracket it
    return search(first, [tighter, wider], attempt, _Average(likelihood, first, hyperprior, kind))


class _Average:
    """A judge that averages the log variances, each weighted by its held-out likelihood and its nearness to the usual.

    A few dozen bags can hardly tell settings apart, and their single favourite is often far off.
    """

    def __init__(self, likelihood: Likelihood, first: CrossFit, hyperprior: Hyperprior, kind: int) -> None:
        self._likelihood = likelihood
        self._hyperprior = hyperprior
        self._kind = kind
        self._tried: list[CrossFit] = []
        self.enter(first)

    def enter(self, trial: CrossFit) -> None:
        self._tried.append(trial)
        self._variances = np.array([found.prior.variances[self._kind] for found in self._tried])
        misses = np.array([costs.sum() for costs in self._likelihood.held_out_costs(self._tried)])
        oddness = np.log10(self._variances / self._hyperprior.usual[self._kind]) / tuning.VARIANCE_SPREAD
        self._costs = tuning.HELD_OUT_WEIGHT * misses + np.square(oddness) / 2

    def is_promising(self, trial: CrossFit) -> bool:
        place = next(place for place, found in enumerate(self._tried) if found is trial)
        return not self._costs[place] > self._costs.min() + tuning.HOPELESS_VARIANCE

    @property
    def best(self) -> CrossFit:
        average = float(np.exp(softmax(-self._costs) @ np.log(self._variances)))
        variance = min(average, self._hyperprior.most[self._kind])
        nearest = self._tried[np.abs(np.log(self._variances / variance)).argmin()]
        return self._likelihood.cross_fit(nearest.prior.with_variance(self._kind, variance), nearest.points)
