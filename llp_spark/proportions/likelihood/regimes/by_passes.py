"""The two regimes in which the driver holds every bag's totals, but not all rows.

If all bags are traced, the driver has the gradient too, and a step takes one pass. Otherwise the traced bags supply the
curvature, and a second pass sums the gradient. With none (wide text, many classes), the sample stands in for them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from llp_spark.numerics import ratio
from llp_spark.proportions import tuning
from llp_spark.proportions.bags.counting import counts_of
from llp_spark.proportions.bags.counts import all_classes
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.folds import deal_folds
from llp_spark.proportions.bags.sufficiency import without_bags
from llp_spark.proportions.bags.wrong_totals import find_screen
from llp_spark.proportions.likelihood.moments import RowModel
from llp_spark.proportions.likelihood.objective import Likelihood
from llp_spark.proportions.likelihood.prior import Hyperprior
from llp_spark.proportions.likelihood.prior_search import choose_prior
from llp_spark.proportions.likelihood.regimes.exact import ExactLikelihood
from llp_spark.proportions.likelihood.regimes.interface import Progress, diagonal_and_damping, negligible_gain
from llp_spark.proportions.likelihood.regimes.measuring import BagPasses, Measurement
from llp_spark.proportions.scores.intercept import Intercept
from llp_spark.proportions.scores.result import InterceptMatcher
from llp_spark.solver.few_pass import STEP_LENGTHS, Step, descend, refine
from llp_spark.solver.objective import Evaluation, Solution

# The most passes of a whole fit, as docs/methods.md states them.
_PASSES_FOR_LARGE_BAGS = 6
_PASSES_FOR_SMALL_BAGS = 8
_PASSES_UNTRACED = 16


@dataclass(frozen=True)
class _Optimum:
    """last: the last measurement, at or near the solution. likelihood: the one that is exact there."""

    solution: Solution
    last: Measurement
    likelihood: Likelihood


@dataclass(frozen=True)
class _ByPasses(ABC):
    """of_sample: the moments of the sample's bags. hyperprior: None if the user fixed λ.

    cells: how many counts there are to fit.
    """

    passes: BagPasses
    of_sample: RowModel
    hyperprior: Hyperprior | None
    cells: float

    def refine(self, progress: Progress) -> Progress:
        # 1. Measure all bags at the sample's solution. That shows wrong totals in bags that the sample could not judge.
        start = progress.solution.parameters
        first = self.passes.measure([start], jacobians=True)[0]
        evidence = self._without_wrong_totals(progress.evidence, first)

        # 2. Choose the prior again, on these exact moments.
        exact = self._exact_likelihood(evidence, progress)
        near_start = exact.near(first)
        rough = near_start.cross_fit(exact.prior, np.hstack([start] * near_start.fold_count))
        chosen = choose_prior(near_start, rough, self.hyperprior)
        prior = chosen.prior if self.hyperprior is None else chosen.prior.grown(self._seen_share, self.hyperprior)

        # 3. Descend.
        exact = replace(exact, prior=prior)
        optimum = self._descend(exact, exact.valued(first), near_start)
        return replace(
            progress,
            evidence=evidence,
            solution=optimum.solution,
            likelihood=optimum.likelihood,
            cross_fit=optimum.likelihood.cross_fit(prior, chosen.points),
            match_intercept=self._match_intercept(evidence, optimum.last),
            bag_shares=all_classes(optimum.last.mean),
        )

    @abstractmethod
    def _descend(self, exact: ExactLikelihood, first: Measurement, near_first: Likelihood) -> _Optimum: ...

    @property
    def _passes_left(self) -> int:
        data = self.passes.data
        if not self.passes.traced:
            return _PASSES_UNTRACED - data.passes
        are_large = data.bags.rows.mean() >= tuning.LARGE_BAG
        return (_PASSES_FOR_LARGE_BAGS if are_large else _PASSES_FOR_SMALL_BAGS) - data.passes

    @property
    def _seen_share(self) -> float:
        """The share of the rows that the derivatives, and so the choice of the prior, rest on."""
        data = self.passes.data
        seen = data.bags.rows[: self.passes.traced] if self.passes.traced else data.sampled_share * data.bags.rows
        return seen.sum() / data.bags.rows.sum()

    def _without_wrong_totals(self, evidence: Evidence, measured: Measurement) -> Evidence:
        data = self.passes.data
        if data.well_sampled.all():
            return evidence
        counts = counts_of(data, evidence)
        screen = find_screen(counts, measured.mean)
        return evidence if screen is None else without_bags(evidence, screen.wrong(counts, measured.mean))

    def _exact_likelihood(self, evidence: Evidence, progress: Progress) -> ExactLikelihood:
        data = self.passes.data
        bags = np.arange(self.passes.traced) if self.passes.traced else self.of_sample.bags
        return ExactLikelihood(
            passes=self.passes,
            counts=counts_of(data, evidence),
            bags=bags,
            folds=deal_folds(data.bags.groups[bags], evidence.class_count),
            of_sample=self.of_sample,
            kinds=progress.likelihood.kinds,
            prior=progress.cross_fit.prior,
        )

    def _match_intercept(self, evidence: Evidence, last: Measurement) -> InterceptMatcher:
        def target_mean(measured: Measurement) -> np.ndarray:
            return np.average(all_classes(measured.mean), 0, evidence.in_target * evidence.totals.rows)

        return partial(
            Intercept(evidence, self.passes.features.sample).matched_on_all_rows,
            shares=evidence.target_shares,
            near=last.point,
            at_near=target_mean(last),
            measure=lambda point: target_mean(self.passes.measure([point], jacobians=False)[0]),
        )


class OnePassPerStep(_ByPasses):
    """Each step goes to the optimum of the likelihood as the last pass's Jacobians continue it."""

    def _descend(self, exact: ExactLikelihood, first: Measurement, near_first: Likelihood) -> _Optimum:
        def propose(point: np.ndarray, here: Measurement) -> Step:
            found = exact.near(here).fit(exact.prior, point)
            return Step(found.parameters - point, here.value - found.value)

        measure = partial(exact.measure, jacobians=True)
        tolerance = negligible_gain(self.cells, first.point.size)
        descent = descend(measure, propose, first.point, first, tolerance, max_passes=max(self._passes_left, 1))
        return _Optimum(descent.solution, descent.measured, exact.near(descent.measured))


class TwoPassesPerStep(_ByPasses):
    """One pass measures the bags at a few step lengths, and a second sums the gradient at the lowest of them."""

    def _descend(self, exact: ExactLikelihood, first: Measurement, near_first: Likelihood) -> _Optimum:
        lowest = first

        def measure(points: Sequence[np.ndarray]) -> list[Measurement]:
            nonlocal lowest
            found = exact.measure(points, jacobians=False)
            lowest = min([lowest, *found], key=lambda measured: measured.value)
            return found

        # The driver's bags, with their exact moments, say more than the sample, so their optimum is a cheap first step.
        step = near_first.fit(exact.prior, first.point).parameters - first.point
        measure([first.point + length * step for length in STEP_LENGTHS])
        start = lowest
        terms = exact.terms(start)
        slopes = self.passes.slopes(start.point, terms, jacobians=True)

        # From here on the objective is a mean over the cells. The driver's bags are weighted up to stand for all.
        near_start = exact.near(replace(start, jacobians=slopes.jacobians))
        curvature = terms.curvature * np.square(start.variance)
        weight = ratio(curvature.sum(), curvature[:, exact.bags].sum()) / self.cells
        estimate = near_start.objective(exact.prior.bag_effect, weight)
        unseen = 1 - len(exact.bags) / len(self.passes.data.bags)
        floor = slopes.least_diagonal / self.cells
        diagonal, damping = diagonal_and_damping(near_start, estimate(start.point).diagonal, floor, unseen)

        def per_cell(measured: Measurement, gradient: np.ndarray) -> Evaluation:
            value = measured.value - exact.penalty_at(measured.point)
            return Evaluation(value / self.cells, gradient / self.cells, diagonal)

        def gradient_at(measured: Measurement) -> np.ndarray:
            if measured is not lowest:  # the descent will not move there
                return np.zeros_like(measured.point)
            return self.passes.slopes(measured.point, exact.terms(measured), jacobians=False).gradient

        found = refine(
            exact=lambda points: [per_cell(measured, gradient_at(measured)) for measured in measure(points)],
            sample=estimate,
            start=start.point,
            at_start=per_cell(start, slopes.gradient),
            penalty=exact.penalty / self.cells,
            damping=damping,
            tolerance=negligible_gain(self.cells, start.point.size) / self.cells,
            max_passes=max(self._passes_left // 2, 1),
        )
        return _Optimum(replace(found, value=found.value * self.cells), lowest, near_start)
