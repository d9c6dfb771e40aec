"""The bag likelihood on the driver: its objective, and the choice of its settings on held-out bags.

It assumes that, given its features, a row's label does not depend on its bag.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from llp_spark.data.dataset import FOLDS
from llp_spark.proportions.bags.counts import ReportedCounts
from llp_spark.proportions.likelihood.moments import BagModel
from llp_spark.proportions.likelihood.prior import LEAST_BAG_EFFECT, FeatureKinds, Hyperprior, Prior
from llp_spark.solver.lbfgs import minimise
from llp_spark.solver.objective import Evaluation, Objective, Solution

_STEP = 4.0
_SPREAD = 0.7  # of the best variance between data sets, in powers of ten
_HELD_OUT_WEIGHT = 0.6  # under one, because the folds share most of their bags
_HOPELESS = 1.5
_MOST_STEPS = 6
_CLEAR_GAIN = 2.0  # in nats, on top of one and a half standard errors


@dataclass(frozen=True)
class CrossFit:
    """points: the folds' parameters, side by side. mean, variance: each bag's moments while it was held out."""

    prior: Prior
    points: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class Likelihood:
    """The likelihood of `counts` under `model`. folds: each bag's."""

    model: BagModel
    counts: ReportedCounts
    folds: np.ndarray
    shape: FeatureKinds

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @property
    def holds_out(self) -> bool:
        """With no bag to spare there is one fold, which is fitted to all bags."""
        return self.fold_count > 1

    def objective(self, bag_effect: float, weights: np.ndarray | float = 1.0) -> Objective:
        """The negative log-likelihood, summed over the bags under `weights`."""

        def evaluate(points: np.ndarray) -> Evaluation:
            moments = self.model(points)
            terms = self.counts.terms(moments.mean, moments.variance, bag_effect)
            gradient = moments.pull_back(weights * terms.by_mean, weights * terms.by_variance)
            diagonal = self.model.diagonal(moments, weights * terms.curvature)
            return Evaluation(float((weights * terms.value).sum()), gradient, diagonal)

        return evaluate

    def penalty(self, prior: Prior) -> np.ndarray:
        return self.shape.penalty(prior)

    def fit(
        self, prior: Prior, start: np.ndarray, tolerance: float = 3e-6, weights: np.ndarray | float = 1.0
    ) -> Solution:
        objective, penalty = self.objective(prior.bag_effect, weights), self.penalty(prior)
        penalty = np.repeat(penalty, start.shape[1], axis=1)  # numpy is slow to broadcast along a short axis
        return minimise(lambda point: objective(point).penalised(point, penalty), start, tolerance, max_steps=1000)

    def cross_fit(self, prior: Prior, starts: np.ndarray, tolerance: float = 0.02) -> CrossFit:
        """Fit once per fold, without that fold's bags."""
        training = 1.0 * (self.folds != np.arange(self.fold_count)[:, None, None]) if self.holds_out else 1.0
        return self.at(prior, self.fit(prior, starts, tolerance, training).parameters)

    def at(self, prior: Prior, points: np.ndarray) -> CrossFit:
        """For these parameters of the folds, however they were found."""
        moments, own = self.model(points), (self.folds, slice(None), np.arange(len(self.folds)))
        return CrossFit(prior, points, moments.mean[own].T, moments.variance[own].T)

    def held_out(self, found: CrossFit, bag_effect: float) -> np.ndarray:
        """Each bag's negative log-likelihood while it was held out."""
        return self.counts.terms(found.mean, found.variance, bag_effect).value.sum(axis=0)

    def gains(self, challenger: CrossFit, holder: CrossFit) -> np.ndarray:
        """How much likelier each held-out bag is under the challenger. Both are judged under the smaller bag effect."""
        effect = min(self.counts.bag_effect(found.mean) for found in (challenger, holder))
        return self.held_out(holder, effect) - self.held_out(challenger, effect)

    def beats(self, challenger: CrossFit, holder: CrossFit) -> bool:
        """Whether the held-out bags clearly prefer the challenger."""
        gains = self.gains(challenger, holder)
        return bool(gains.sum() > _CLEAR_GAIN + 1.5 * np.sqrt(len(gains)) * gains.std())

    def choose(self, first: CrossFit, usual: Hyperprior | None) -> CrossFit:
        """Choose the bag effect and, unless `usual` is None, the variances."""
        if not self.holds_out:
            return first
        effect = max(self.counts.bag_effect(first.mean), LEAST_BAG_EFFECT)
        if not 0.7 < effect / first.prior.bag_effect < 1.5:
            challenger = self.cross_fit(replace(first.prior, bag_effect=effect), first.points)
            first = challenger if effect < first.prior.bag_effect or self.beats(challenger, first) else first
        if usual is not None:
            for kind in self.shape.present:
                first = self._choose_variance(first, kind, usual.variances[kind], usual.most[kind])
        return first

    def _choose_variance(self, first: CrossFit, kind: int, usual: float, most: float) -> CrossFit:
        """Average the log variances, each weighted by its held-out likelihood and its nearness to the usual one.

        A few dozen bags can hardly tell settings apart, and their single favourite is often far off.
        """
        tried = [first]

        def variances() -> np.ndarray:
            return np.array([found.prior.variances[kind] for found in tried])

        def costs() -> np.ndarray:
            effect = min(self.counts.bag_effect(found.mean) for found in tried)
            misses = np.array([self.held_out(found, effect).sum() for found in tried])
            oddness = np.log10(variances() / usual) / _SPREAD
            return _HELD_OUT_WEIGHT * misses + np.square(oddness) / 2

        for factor in (1 / _STEP, _STEP):
            at = 0
            for _ in range(_MOST_STEPS):
                if costs()[at] > costs().min() + _HOPELESS or (factor > 1 and variances()[at] > most):
                    break
                prior = first.prior.with_variance(kind, factor * variances()[at])
                tried.append(self.cross_fit(prior, tried[at].points, 0.05))
                at = len(tried) - 1
        variance = min(float(np.exp(softmax(-costs()) @ np.log(variances()))), most)
        nearest = tried[np.abs(np.log(variances() / variance)).argmin()]
        return self.cross_fit(first.prior.with_variance(kind, variance), nearest.points)


def deal_folds(groups: np.ndarray, classes: int) -> np.ndarray:
    """A fold for each bag, given its group's hash. The bags of a group share one."""
    if len(groups) <= classes:
        return np.zeros(len(groups), int)
    kinds, ranks = np.unique(groups, return_inverse=True)
    return (ranks if len(kinds) > 1 else np.arange(len(groups))) % FOLDS
