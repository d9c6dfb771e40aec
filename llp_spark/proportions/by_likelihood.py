"""Fitting by the bag likelihood: a trial on the sample, then all rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from llp_spark.proportions.counts import counts_of
from llp_spark.proportions.held_out import HeldOut, HeldOutBags, row_folds, score_held_out
from llp_spark.proportions.likelihood import (
    HIGHER,
    LOWER,
    USUAL_VARIANCE,
    CrossFit,
    Likelihood,
    Prior,
    deal_folds,
    penalty_shape,
)
from llp_spark.proportions.likelihood_passes import ExactLikelihood
from llp_spark.proportions.mean_map import class_scores, prior_parameters
from llp_spark.proportions.moments import RowModel
from llp_spark.proportions.problem import Features, Learned, Problem
from llp_spark.solver.dataset import FOLDS
from llp_spark.solver.lbfgs import minimise
from llp_spark.solver.objective import Evaluation, softmax

_LEAST_SAMPLED_ROWS = 4
_MANY_BAGS = 50


@dataclass(frozen=True)
class LikelihoodTrial:
    problem: Problem
    features: Features
    model: RowModel
    likelihood: Likelihood
    cross_fit: CrossFit
    factors: tuple[float, ...] = ()

    @staticmethod
    def of(problem: Problem, features: Features, prior: Prior | None = None) -> "LikelihoodTrial":
        """Fit each fold of the sample's bags, under `prior` or the usual one."""
        penalty, rows = problem.settings.penalty, problem.totals.rows.sum()
        usual = USUAL_VARIANCE * np.sqrt(len(problem.totals.classes) / 2)
        prior = prior or Prior(usual if penalty is None else 1 / (2 * penalty * rows))
        model, likelihood = _on_sample(problem, features, 1.0)
        start = prior_parameters(features.map.width, problem.target_shares, problem.label_basis)
        # The likelihood is not convex. Coming from a tighter prior avoids optima that are sure and wrong.
        tight = replace(prior, variance=prior.variance / 10)
        starts = likelihood.cross_fit(tight, np.hstack([start] * likelihood.fold_count), 0.3).points
        return LikelihoodTrial(problem, features, model, likelihood, likelihood.cross_fit(prior, starts))

    def tuned(self, may_loosen: bool = True) -> "LikelihoodTrial":
        """Choose the prior. Bags drawn by label reward overconfidence, so there its variance must not rise."""
        factors = () if self.problem.settings.penalty is not None else (LOWER, HIGHER) if may_loosen else (LOWER,)
        return replace(self, cross_fit=self.likelihood.choose(self.cross_fit, factors), factors=factors)

    def with_features(self, features: Features) -> "LikelihoodTrial":
        return replace(self.of(self.problem, features, self.cross_fit.prior), factors=self.factors)

    def beats(self, other: "LikelihoodTrial") -> bool:
        return self.likelihood.beats(self.cross_fit, other.cross_fit)

    @cached_property
    def held_out(self) -> HeldOut:
        """With few bags, a refit that lacks some is much worse than the model, so rows are held out instead."""
        sample, basis, prior = self.features.sample, self.problem.label_basis, self.cross_fit.prior
        if len(self.model.bags) >= _MANY_BAGS:
            return self._by_bag_folds(self.cross_fit, self.model.bags, self.likelihood.folds)
        folds = row_folds(sample)
        kept = 1 - sample.fold_weights / np.maximum(sample.weights, 1e-300)[:, None]
        refits = [
            _on_sample(self.problem, self.features, kept[:, fold])[1].fit(prior, self._average, 0.003).parameters
            for fold in range(FOLDS)
        ]
        return score_held_out(sample, basis, refits, folds)

    def finish(self) -> Learned:
        problem, bags, found = self.problem, self.model.bags, self.cross_fit
        solution, held_out, exact = self.likelihood.fit(found.prior, self._average), self.held_out, None
        if not problem.data.complete:
            passes = ExactLikelihood(problem, self.features, self.model, self.likelihood.shape)
            refined = passes.solve(solution.parameters, found, self.factors)
            solution, found, bags, exact = refined.solution, refined.cross_fit, refined.bags, refined.last
            if len(bags) >= _MANY_BAGS:
                held_out = self._by_bag_folds(found, bags, refined.folds)
        parameters = solution.parameters
        # With imperfect totals the likelihood weighs the bags better than their plain sum does.
        if not (problem.suppressed or problem.totals.noise_scale):
            shares = problem.target_shares
            if exact is not None:  # what the sample must show for all rows to have the target's shares
                target = problem.in_target * problem.totals.rows
                error = self._sample_shares(exact.point) - _all_classes(exact.mean).T @ target / target.sum()
                shares = np.maximum(shares + error, shares / 2)
            parameters = self._matched(parameters, shares / shares.sum())
        rows = problem.totals.rows
        held_out_bags = HeldOutBags(bags, _all_classes(found.mean), rows[bags])
        penalty, objective = 1 / (2 * found.prior.variance * rows.sum()), solution.value / rows.sum()
        return Learned(self.features, parameters, penalty, objective, solution.converged, held_out, held_out_bags)

    @property
    def _average(self) -> np.ndarray:
        return np.mean(np.hsplit(self.cross_fit.points, self.likelihood.fold_count), axis=0)

    def _by_bag_folds(self, found: CrossFit, bags: np.ndarray, folds: np.ndarray) -> HeldOut:
        refits = np.hsplit(found.points, folds.max() + 1)
        every = np.arange(len(self.problem.data.bags)) % len(refits)  # no refit saw the other bags
        every[bags] = folds
        sample = self.features.sample
        return score_held_out(sample, self.problem.label_basis, refits, every[sample.bags])

    @cached_property
    def _target_weights(self) -> np.ndarray:
        sample = self.features.sample
        weights = sample.weights * self.problem.in_target[sample.bags]
        return weights / weights.sum() if weights.any() else sample.weights / sample.weights.sum()

    def _scores(self, parameters: np.ndarray) -> np.ndarray:
        return class_scores(self.features.sample.design.dot(parameters), self.problem.label_basis)

    def _sample_shares(self, parameters: np.ndarray) -> np.ndarray:
        return self._target_weights @ softmax(self._scores(parameters))[0]

    def _matched(self, parameters: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Move the intercept until the mean probability over the sample's target rows is `shares`."""
        scores, weights, basis = self._scores(parameters), self._target_weights, self.problem.label_basis

        def objective(shift: np.ndarray) -> Evaluation:
            probabilities, normalisers = softmax(scores + basis @ shift)
            mean, curvature = weights @ probabilities, weights @ (probabilities * (1 - probabilities))
            value = weights @ normalisers - shares @ basis @ shift
            return Evaluation(value, (mean - shares) @ basis, curvature @ np.square(basis) + 1e-9)

        shift = minimise(objective, np.zeros(basis.shape[1]), 1e-12).parameters
        return np.vstack([parameters[:-1], parameters[-1] + shift])


def _on_sample(problem: Problem, features: Features, kept: np.ndarray | float) -> tuple[RowModel, Likelihood]:
    """The likelihood of the bags that the sample holds whole or in a fair part, with the share `kept` of each row."""
    data, sample = problem.data, features.sample
    size, weights = len(data.bags), sample.weights * kept
    distinct = np.bincount(sample.bags, (weights > 0) * kept, size)
    whole = np.bincount(sample.bags, data.piece.copies, size) >= data.bags.rows
    held = np.bincount(sample.bags, weights, size)
    used = ((whole | (distinct >= _LEAST_SAMPLED_ROWS)) & (held > 0))[sample.bags]
    rows = slice(None) if used.all() else np.flatnonzero(used)
    portions = weights[rows] / held[sample.bags[rows]]
    model = RowModel(sample.design.take(rows), sample.bags[rows], portions, problem.label_basis)
    seen = np.where(whole, held / np.maximum(np.bincount(sample.bags, sample.weights, size), 1e-300), 0)
    counts = counts_of(problem, np.where(whole, seen, distinct / data.bags.rows))
    folds = deal_folds(data.bags.groups[model.bags])
    return model, Likelihood(model, counts.take(model.bags), folds, penalty_shape(features.map))


def _all_classes(mean: np.ndarray) -> np.ndarray:
    """Bags × classes, from the modelled classes × bags."""
    return np.column_stack([1 - mean[0], mean[0]]) if len(mean) == 1 else (mean / mean.sum(axis=0)).T
