"""Fitting by the bag likelihood: a trial on the sample, then all rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from llp_spark.proportions.bag_shares import estimate_bag_shares
from llp_spark.proportions.counts import all_classes, counts_of
from llp_spark.proportions.estimates import CLEAR_LEAD, lead_in_log_loss, lead_in_telling_bags
from llp_spark.proportions.held_out import HeldOut, HeldOutBags, score_held_out
from llp_spark.proportions.intercept import Intercept
from llp_spark.proportions.likelihood import (
    CrossFit,
    Likelihood,
    Prior,
    Usual,
    deal_folds,
    penalty_shape,
)
from llp_spark.proportions.likelihood_passes import ExactLikelihood
from llp_spark.proportions.mean_map import prior_parameters
from llp_spark.proportions.moments import RowModel
from llp_spark.proportions.problem import FEW_ROWS, Features, Learned, Problem
from llp_spark.solver.dataset import FOLDS

_LEAST_SAMPLED_ROWS = 4
_MANY_BAGS = 50


@dataclass(frozen=True)
class LikelihoodTrial:
    problem: Problem
    features: Features
    model: RowModel
    likelihood: Likelihood
    cross_fit: CrossFit
    by_label: bool = False

    @staticmethod
    def of(problem: Problem, features: Features, prior: Prior | None = None) -> "LikelihoodTrial":
        """Fit each fold of the sample's bags, under `prior` or the usual one."""
        penalty, rows = problem.settings.penalty, problem.totals.rows.sum()
        usual = Usual.of(len(problem.totals.classes)).variance
        prior = prior or Prior(usual if penalty is None else 1 / (2 * penalty * rows))
        model, likelihood = _on_sample(problem, features, 1.0)
        start = prior_parameters(features.map.width, problem.target_shares, problem.label_basis)
        # The likelihood is not convex. Coming from a tighter prior avoids optima that are sure and wrong.
        tight = replace(prior, variance=prior.variance / 10)
        starts = likelihood.cross_fit(tight, np.hstack([start] * likelihood.fold_count), 0.3).points
        return LikelihoodTrial(problem, features, model, likelihood, likelihood.cross_fit(prior, starts))

    def tuned(self, by_label: bool = False) -> "LikelihoodTrial":
        """With the prior that held-out bags prefer. `by_label`: a class looks the same in every bag."""
        trial = replace(self, by_label=by_label)
        return replace(trial, cross_fit=self.likelihood.choose(self.cross_fit, trial._usual))

    def with_features(self, features: Features) -> "LikelihoodTrial":
        return replace(self.of(self.problem, features, self.cross_fit.prior), by_label=self.by_label)

    def beats(self, other: "LikelihoodTrial") -> bool:
        problem, sample = self.problem, self.features.sample
        if not self.likelihood.holds_out:
            return lead_in_log_loss(problem, sample, self.held_out, other.held_out) > CLEAR_LEAD
        if self.likelihood.beats(self.cross_fit, other.cross_fit):
            return True
        # A few bags cannot show that a boundary is too smooth, but their rows can.
        ask_rows = self.by_label and len(self.model.bags) < _MANY_BAGS and len(sample.bags) <= FEW_ROWS
        return ask_rows and lead_in_telling_bags(problem, sample, self.held_out, other.held_out) > 2

    @cached_property
    def held_out(self) -> HeldOut:
        """With few bags, a refit that lacks some is much worse than the model, so rows are held out instead."""
        sample, basis, prior = self.features.sample, self.problem.label_basis, self.cross_fit.prior
        if len(self.model.bags) >= _MANY_BAGS and self.likelihood.holds_out:
            return self._by_bag_folds(self.cross_fit, self.model.bags, self.likelihood.folds)
        kept = 1 - sample.fold_weights / np.maximum(sample.weights, 1e-300)[:, None]
        refits = [
            _on_sample(self.problem, self.features, kept[:, fold])[1].fit(prior, self._average, 0.003).parameters
            for fold in range(FOLDS)
        ]
        return score_held_out(sample, basis, refits)

    def finish(self) -> Learned:
        problem, sample, rows = self.problem, self.features.sample, self.problem.totals.rows.sum()
        solution = self.likelihood.fit(self.cross_fit.prior, self._average)
        found, bags, folds = self.cross_fit, self.model.bags, self.likelihood.folds
        # With imperfect totals, the likelihood's own mean is better than their plain sum.
        intercept = None if problem.suppressed or problem.totals.noise_scale else Intercept(problem, sample)
        if problem.data.complete:
            parameters = solution.parameters
            if intercept:
                parameters = intercept.matched(parameters, problem.target_shares)
        else:
            passes = ExactLikelihood(problem, self.features, self.model, self.likelihood.shape)
            refined = passes.solve(solution.parameters, found, self._usual)
            solution, found, bags, folds = refined.solution, refined.cross_fit, refined.bags, refined.folds
            parameters, last = solution.parameters, refined.last
            if intercept:
                parameters = intercept.matched_on_all_rows(
                    parameters, last.point, all_classes(last.mean), passes.shares
                )

        refits, fold_of = np.hsplit(found.points, folds.max() + 1), np.full(len(problem.data.bags), -1)
        fold_of[bags] = folds
        held_out_bags: HeldOutBags | None = None
        if folds.any() and not self.by_label:
            held_out_bags = HeldOutBags(bags, all_classes(found.mean))
        elif folds.any():
            held_out_bags = estimate_bag_shares(problem, sample, fold_of, dict(enumerate(refits)))
        held_out = self._by_bag_folds(found, bags, folds) if len(bags) >= _MANY_BAGS and folds.any() else self.held_out
        penalty, objective = 1 / (2 * found.prior.variance * rows), solution.value / rows
        return Learned(self.features, parameters, penalty, objective, solution.converged, held_out, held_out_bags)

    @property
    def _usual(self) -> Usual | None:
        """None if the user fixed λ."""
        problem = self.problem
        return Usual.of(len(problem.totals.classes), self.by_label) if problem.settings.penalty is None else None

    @property
    def _average(self) -> np.ndarray:
        return np.mean(np.hsplit(self.cross_fit.points, self.likelihood.fold_count), axis=0)

    def _by_bag_folds(self, found: CrossFit, bags: np.ndarray, folds: np.ndarray) -> HeldOut:
        refits = np.hsplit(found.points, folds.max() + 1)
        every = np.arange(len(self.problem.data.bags)) % len(refits)  # no refit saw the other bags
        every[bags] = folds
        sample = self.features.sample
        return score_held_out(sample, self.problem.label_basis, refits, every[sample.bags])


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
    folds = deal_folds(data.bags.groups[model.bags], len(problem.totals.classes))
    return model, Likelihood(model, counts.take(model.bags), folds, penalty_shape(features.map))
