"""Fitting by the bag likelihood: a trial on the sample, then all rows."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from llp_spark.data.dataset import FOLDS
from llp_spark.proportions.all_bags import AllBags
from llp_spark.proportions.bags.counts import all_classes, counts_of
from llp_spark.proportions.bags.held_out import HeldOutBags, HeldOutRows, score_held_out
from llp_spark.proportions.bags.intercept import Intercept
from llp_spark.proportions.likelihood.class_shapes import Shapes
from llp_spark.proportions.likelihood.moments import RowModel
from llp_spark.proportions.likelihood.objective import CrossFit, Likelihood, deal_folds
from llp_spark.proportions.likelihood.passes import ExactLikelihood
from llp_spark.proportions.likelihood.prior import FeatureKinds, Hyperprior, Prior
from llp_spark.proportions.likelihood.wrong_totals import screen_for
from llp_spark.proportions.mean_map.bag_shares import estimate_bag_shares
from llp_spark.proportions.mean_map.estimates import CLEAR_LEAD, lead_in_log_loss, lead_in_telling_bags
from llp_spark.proportions.mean_map.loss import prior_parameters
from llp_spark.proportions.problem import FEW_ROWS, MappedSample, Problem
from llp_spark.proportions.result import Level, MethodResult

_LEAST_SAMPLED_ROWS = 4
_MANY_BAGS = 50


@dataclass(frozen=True)
class LikelihoodTrial:
    problem: Problem
    features: MappedSample
    model: RowModel
    likelihood: Likelihood
    cross_fit: CrossFit
    by_label: bool = False

    @staticmethod
    def of(problem: Problem, features: MappedSample, prior: Prior | None = None) -> "LikelihoodTrial":
        """Fit each fold of the sample's bags, under `prior` or the usual one."""
        penalty, rows = problem.settings.penalty, problem.totals.rows.sum()
        usual = Hyperprior.of(len(problem.totals.classes)).variances
        prior = prior or (Prior(usual) if penalty is None else Prior.of_penalty(penalty, rows))
        model, likelihood = _on_sample(problem, features, 1.0)
        start = prior_parameters(features.map.width, problem.target_shares, problem.label_basis)
        # The likelihood is not convex. Coming from a tighter prior avoids optima that are sure and wrong.
        starts = likelihood.cross_fit(prior.scaled(0.1), np.hstack([start] * likelihood.fold_count), 0.3).points
        return LikelihoodTrial(problem, features, model, likelihood, likelihood.cross_fit(prior, starts))

    def tuned(self, by_label: bool = False) -> "LikelihoodTrial":
        """With the prior that held-out bags prefer. `by_label`: the bags seem to be drawn by label."""
        trial = replace(self, by_label=by_label)
        return replace(trial, cross_fit=self.likelihood.choose(self.cross_fit, trial._usual))

    def with_features(self, features: MappedSample) -> "LikelihoodTrial":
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
    def held_out(self) -> HeldOutRows:
        return self._held_out_rows(self.cross_fit, self.model.bags, self.likelihood.folds)

    def finish(self, all_bags: AllBags | None) -> MethodResult:
        problem, sample, rows = self.problem, self.features.sample, self.problem.totals.rows.sum()
        solution = self.likelihood.fit(self.cross_fit.prior, self.parameters)
        found, bags, local, bag_shares = self.cross_fit, self.model.bags, self.likelihood, None
        level: Level = partial(Intercept(problem, sample).matched, shares=problem.target_shares)
        if not problem.data.complete:
            passes = ExactLikelihood(problem, self.features, self.model, local.shape)
            refined = passes.solve(solution.parameters, found, self._usual)
            problem, solution, found = refined.problem, refined.solution, refined.cross_fit
            bags, local, bag_shares = refined.bags, refined.local, all_classes(refined.last.mean)
            level = partial(
                Intercept(problem, sample).matched_on_all_rows,
                shares=problem.target_shares,
                near=refined.last.point,
                at_near=passes.target_mean(refined.last),
                measure=passes.measure_target,
            )
        if all_bags is not None:
            scale = rows / all_bags.weight if self._usual is None else 1  # a λ that the user fixed is per row
            found, rows = replace(found, prior=found.prior.scaled(scale)), all_bags.weight
            screen = None if problem.trusted.all() else screen_for(problem, sample, solution.parameters, bag_shares)
            solution, level = all_bags.refine_likelihood(problem, self.features, local, found.prior, solution, screen)
        learned = MethodResult(
            problem,
            self.features,
            solution.parameters,
            found.prior.as_penalty(local.shape.present[0], rows),
            solution.value / rows,
            solution.converged,
            self._held_out_rows(found, bags, local.folds),
            self._held_out_bags(found, bags, local.folds, exact=not problem.data.complete),
            bag_shares=bag_shares,
        )
        # With imperfect totals, the likelihood's own mean is better than their plain sum.
        return learned if problem.suppressed or problem.totals.noise_scale else replace(learned, level=level)

    def with_class_shapes(self, learned: MethodResult) -> MethodResult | None:
        """`learned`, moved towards what the classes' shapes suggest. None unless held-out data prefer that."""
        problem, sample, likelihood = self.problem, self.features.sample, self.likelihood
        shapes = Shapes(problem, self.features)
        bag_folds = self._fold_of_each_bag(self.model.bags, likelihood.folds)[sample.bags]

        @cache
        def without_bags() -> CrossFit:
            refits = np.hsplit(self.cross_fit.points, likelihood.fold_count)
            return likelihood.at(self.cross_fit.prior, np.hstack(shapes.refits(refits, bag_folds)))

        @cache
        def without_rows() -> HeldOutRows:
            if self._holds_out_bags(likelihood.folds):
                return self._held_out_rows(without_bags(), self.model.bags, likelihood.folds)
            refits = shapes.refits(learned.held_out.parameters, learned.held_out.folds)
            return score_held_out(sample, problem.label_basis, refits)

        if self.by_label or not likelihood.holds_out:
            lead = lead_in_telling_bags(problem, sample, without_rows(), learned.held_out)
        else:
            gains = likelihood.gains(without_bags(), self.cross_fit)
            lead = gains.sum() / max(np.sqrt(len(gains)) * gains.std(), 1e-300)
        if lead < 0:
            return None
        found = without_bags() if likelihood.holds_out else self.cross_fit
        return replace(
            learned,
            parameters=shapes.improved(learned.parameters),
            held_out=without_rows(),
            held_out_bags=self._held_out_bags(found, self.model.bags, likelihood.folds),
        )

    @property
    def _usual(self) -> Hyperprior | None:
        """None if the user fixed λ."""
        problem = self.problem
        return Hyperprior.of(len(problem.totals.classes), self.by_label) if problem.settings.penalty is None else None

    @property
    def parameters(self) -> np.ndarray:
        """The mean of the folds' own."""
        return np.mean(np.hsplit(self.cross_fit.points, self.likelihood.fold_count), axis=0)

    @staticmethod
    def _holds_out_bags(folds: np.ndarray) -> bool:
        """With few bags, a refit that lacks some is much worse than the model, so rows are held out instead."""
        return len(folds) >= _MANY_BAGS and bool(folds.any())

    def _held_out_rows(self, found: CrossFit, bags: np.ndarray, folds: np.ndarray) -> HeldOutRows:
        if not self._holds_out_bags(folds):
            return self._by_row_folds
        refits, sample = np.hsplit(found.points, folds.max() + 1), self.features.sample
        every = self._fold_of_each_bag(bags, folds)
        every = np.where(every < 0, np.arange(len(every)) % len(refits), every)  # no refit saw the other bags
        return score_held_out(sample, self.problem.label_basis, refits, every[sample.bags])

    @cached_property
    def _by_row_folds(self) -> HeldOutRows:
        sample, prior = self.features.sample, self.cross_fit.prior
        kept = 1 - sample.fold_weights / np.maximum(sample.weights, 1e-300)[:, None]
        refits = [
            _on_sample(self.problem, self.features, kept[:, fold])[1].fit(prior, self.parameters, 0.003).parameters
            for fold in range(FOLDS)
        ]
        return score_held_out(sample, self.problem.label_basis, refits)

    def _held_out_bags(
        self, found: CrossFit, bags: np.ndarray, folds: np.ndarray, exact: bool = False
    ) -> HeldOutBags | None:
        """exact: the moments are those of all of each bag's rows, not of the sample's."""
        if not folds.any():
            return None
        if not self.by_label:
            seen = 1.0 if exact else self.problem.data.sampled_share
            return HeldOutBags(bags, all_classes(found.mean), folds, seen, (found.mean, found.variance))
        refits = dict(enumerate(np.hsplit(found.points, folds.max() + 1)))
        return estimate_bag_shares(self.problem, self.features.sample, self._fold_of_each_bag(bags, folds), refits)

    def _fold_of_each_bag(self, bags: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """−1 for those that are not among `bags`."""
        every = np.full(len(self.problem.data.bags), -1)
        every[bags] = folds
        return every


def _on_sample(problem: Problem, features: MappedSample, kept: np.ndarray | float) -> tuple[RowModel, Likelihood]:
    """The likelihood of the bags that the sample holds whole or in a fair part, with the share `kept` of each row."""
    data, sample = problem.data, features.sample
    size, weights = len(data.bags), sample.weights * kept
    distinct = np.bincount(sample.bags, (weights > 0) * kept, size)
    whole = data.whole_bags
    held = np.bincount(sample.bags, weights, size)
    used = ((whole | (distinct >= _LEAST_SAMPLED_ROWS)) & (held > 0))[sample.bags]
    rows = slice(None) if used.all() else np.flatnonzero(used)
    portions = weights[rows] / held[sample.bags[rows]]
    model = RowModel(sample.design.take(rows), sample.bags[rows], portions, problem.label_basis)
    seen = np.where(whole, held / np.maximum(np.bincount(sample.bags, sample.weights, size), 1e-300), 0)
    counts = counts_of(problem, np.where(whole, seen, distinct / data.bags.rows))
    folds = deal_folds(data.bags.groups[model.bags], len(problem.totals.classes))
    return model, Likelihood(model, counts.take(model.bags), folds, FeatureKinds.of(features.map))
