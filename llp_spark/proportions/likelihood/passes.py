"""The bag likelihood over all rows, in a few passes and without a shuffle.

A pass returns every bag's exact moments and, for as many bags as fit, their Jacobians. If those are all the bags, the
driver has the gradient too, and a step takes one pass. Otherwise they supply the curvature, and a second pass sums
the gradient. Where even that is too large (wide text, many classes), the sample stands in for the Jacobians.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from llp_spark.data.bag_sums import BagSums
from llp_spark.data.dataset import Block
from llp_spark.proportions.bags.counts import LARGE_BAG, Terms, all_classes, counts_of
from llp_spark.proportions.likelihood.links import AnchoredModel, LinearModel
from llp_spark.proportions.likelihood.moments import BagModel, RowModel
from llp_spark.proportions.likelihood.objective import CrossFit, Likelihood, deal_folds
from llp_spark.proportions.likelihood.prior import FeatureKinds, Hyperprior, Prior
from llp_spark.proportions.likelihood.wrong_totals import find_screen
from llp_spark.proportions.problem import MappedSample, Problem
from llp_spark.solver.few_pass import Step, descend, refine
from llp_spark.solver.objective import Evaluation, Solution, inner

JACOBIAN_CELLS = 2**24
_SPARSE_ROOM = 8


@dataclass(frozen=True)
class Measurement:
    """The exact moments (classes × bags) at a point. `value` is the penalised objective, once there is a prior."""

    point: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    jacobians: np.ndarray | None
    value: float = np.nan


@dataclass(frozen=True)
class Refined:
    """last: the last exact reading, at or near the solution. local: the likelihood of `bags`, exact near there.

    problem: with the bags set aside whose totals only the exact sums showed to be wrong.
    """

    problem: Problem
    solution: Solution
    last: Measurement
    cross_fit: CrossFit
    bags: np.ndarray
    local: Likelihood


class ExactLikelihood:
    """`sample` holds the moments of the sample's bags."""

    def __init__(self, problem: Problem, features: MappedSample, sample: RowModel, shape: FeatureKinds) -> None:
        self._problem, self._features, self._sample, self._shape = problem, features, sample, shape
        self._counts, data = counts_of(problem), problem.data
        self._portions = 1 / np.maximum(data.bags.weights, 1e-300)
        self._of_variance = bool(self._counts.variance_weight.any())
        classes, size = len(self._counts.count), features.map.width * problem.label_basis.shape[1]
        room = JACOBIAN_CELLS // (classes * (1 + self._of_variance) * size)
        if features.sample.design.sparse is None:
            usable = room >= len(data.bags) or room * classes >= 2 * size
        else:  # a part of the bags would miss rare features, and each block pays for all the columns
            usable = room >= _SPARSE_ROOM * len(data.bags)
        enough = len(data.bags) if room >= len(data.bags) else min(room, max(16 * size // classes, 8000 // classes))
        self._traced = enough if usable else 0
        self._bags = np.arange(self._traced) if usable else sample.bags  # the bags lie in a random order
        # The share of the rows that the derivatives, and so the choice of settings, rest on.
        seen = data.bags.rows[: self._traced] if usable else data.sampled_share * data.bags.rows
        self._seen = seen.sum() / data.bags.rows.sum()
        self._folds = deal_folds(data.bags.groups[self._bags], len(problem.totals.classes))
        self._cells = max(float(self._counts.weight.sum()), 1)
        self._tolerance = negligible_gain(self._cells, size)
        self._pass_limit = 16 if not usable else 6 if data.bags.rows.mean() >= LARGE_BAG else 8

    def solve(self, start: np.ndarray, rough: CrossFit, usual: Hyperprior | None) -> Refined:
        """From the sample's solution and settings to those of all rows."""
        first = self._read([start], jacobians=True)[0]
        if not self._problem.data.well_sampled.all() and (screen := find_screen(self._counts, first.mean)):
            self._problem = self._problem.without(screen.wrong(self._counts, first.mean))
            self._counts = counts_of(self._problem)
        local = self._local(first)
        starts = np.hstack([start] * local.fold_count)
        chosen = local.choose(local.cross_fit(rough.prior, starts), usual)
        prior = chosen.prior if usual is None else chosen.prior.grown(self._seen, usual)
        first = self._valued(first, prior)
        if self._traced == len(self._portions):
            solution, last = self._step_once_a_pass(first, prior)
            local = self._local(last)
        else:
            solution, last, local = self._step_twice_a_pass(first, local, prior)
        return Refined(self._problem, solution, last, local.cross_fit(prior, chosen.points), self._bags, local)

    def target_mean(self, reading: Measurement) -> np.ndarray:
        return np.average(all_classes(reading.mean), 0, self._problem.in_target * self._problem.totals.rows)

    def measure_target(self, point: np.ndarray) -> np.ndarray:
        """The mean probability over the target, in one pass."""
        return self.target_mean(self._read([point], jacobians=False)[0])

    def _step_once_a_pass(self, first: Measurement, prior: Prior) -> tuple[Solution, Measurement]:
        def propose(point: np.ndarray, here: Measurement) -> Step:
            found = self._local(here).fit(prior, point)
            return Step(found.parameters - point, here.value - found.value)

        def measure(points: Sequence[np.ndarray]) -> list[Measurement]:
            return [self._valued(reading, prior) for reading in self._read(points, jacobians=True)]

        passes = self._pass_limit - self._problem.data.passes
        descent = descend(measure, propose, first.point, first, self._tolerance, (1.0, 0.6, 0.25), max(passes, 1))
        return descent.solution, descent.measured

    def _step_twice_a_pass(
        self, first: Measurement, local: Likelihood, prior: Prior
    ) -> tuple[Solution, Measurement, Likelihood]:
        penalty, latest = local.penalty(prior), first

        def lowest(points: Sequence[np.ndarray]) -> list[Measurement]:
            nonlocal latest
            readings = [self._valued(reading, prior) for reading in self._read(points, jacobians=False)]
            latest = min([latest, *readings], key=lambda reading: reading.value)
            return readings

        def evaluation(reading: Measurement, gradient: np.ndarray) -> Evaluation:
            value = reading.value - inner(penalty * reading.point, reading.point)
            return Evaluation(value / self._cells, gradient / self._cells, diagonal)

        def exact(points: Sequence[np.ndarray]) -> list[Evaluation]:
            readings = lowest(points)
            # The descent moves only to the lowest point, so only that one needs a gradient.
            gradients = [self._gradient(at, prior, False)[0] if at is latest else 0 * at.point for at in readings]
            return list(map(evaluation, readings, gradients))

        # The traced bags, with their exact moments, say more than the sample, so their optimum is a cheap first step.
        step = local.fit(prior, first.point).parameters - first.point
        lowest([first.point + length * step for length in (1.0, 0.6, 0.25)])
        gradient, least_diagonal, jacobians = self._gradient(latest, prior, True)
        local = self._local(replace(latest, jacobians=jacobians))
        curvature = self._terms(latest, prior).curvature * np.square(latest.variance)
        weight = curvature.sum() / max(curvature[:, self._bags].sum(), 1e-300) / self._cells
        estimate = local.objective(prior.bag_effect, weight)
        unseen = 1 - len(self._bags) / len(self._portions)
        diagonal, damping = hedged(local, estimate(latest.point).diagonal, least_diagonal / self._cells, unseen)
        steps = max((self._pass_limit - self._problem.data.passes) // 2, 1)
        start, tolerance = evaluation(latest, gradient), self._tolerance / self._cells
        found = refine(exact, estimate, latest.point, start, penalty / self._cells, damping, tolerance, None, steps)
        return replace(found, value=found.value * self._cells), latest, local

    def _local(self, reading: Measurement) -> Likelihood:
        """The likelihood of the traced bags, exact at the reading's point."""
        exact = reading.point, reading.mean[:, self._bags], reading.variance[:, self._bags]
        model: BagModel = (
            AnchoredModel(self._sample, *exact) if reading.jacobians is None else LinearModel(*exact, reading.jacobians)
        )
        return Likelihood(model, self._counts.take(self._bags), self._folds, self._shape)

    def _terms(self, reading: Measurement, prior: Prior) -> Terms:
        return self._counts.terms(reading.mean, reading.variance, prior.bag_effect)

    def _valued(self, reading: Measurement, prior: Prior) -> Measurement:
        penalty = inner(self._shape.penalty(prior) * reading.point, reading.point)
        return replace(reading, value=float(self._terms(reading, prior).value.sum()) + penalty)

    def _read(self, points: Sequence[np.ndarray], jacobians: bool) -> list[Measurement]:
        """One pass. The Jacobians are those at the first point; the others lie close enough to borrow them."""
        bags, basis = len(self._portions), self._problem.label_basis
        trace = partial(_trace, basis, points[0], self._traced if jacobians else 0, self._of_variance)
        step = partial(_sum_moments, basis, np.hstack(points), bags, trace)
        moments, traced = self._problem.data.run(self._features.map, step, "predicting the bags' totals")
        means = (moments.to_array().T * self._portions).reshape(2, len(points), -1, bags)
        slopes = self._jacobians(traced)
        return [Measurement(point, means[0, at], means[1, at], slopes) for at, point in enumerate(points)]

    def _gradient(self, reading: Measurement, prior: Prior, jacobians: bool) -> tuple[np.ndarray, np.ndarray, Any]:
        """One pass: the gradient, a floor under the Hessian's diagonal, and the Jacobians if asked for."""
        terms, basis = self._terms(reading, prior), self._problem.label_basis
        slopes = np.stack([terms.by_mean, terms.by_variance, terms.curvature * self._portions]) * self._portions
        trace = partial(_trace, basis, reading.point, self._traced if jacobians else 0, self._of_variance)
        step = partial(
            _sum_gradient, basis, reading.point, slopes[: 2 if self._traced else 3].astype(np.float32), trace
        )
        gradient, diagonal, traced = self._problem.data.run(self._features.map, step, "refining the fit")
        return gradient, diagonal, self._jacobians(traced)

    def _jacobians(self, traced: BagSums | None) -> np.ndarray | None:
        """Rotate the raw features' sums into the basis, and make them means."""
        if traced is None:
            return None
        matrix = self._features.map.basis.matrix.astype(np.float32)
        raw = traced.to_array() * self._portions[: self._traced, None].astype(np.float32)
        raw = raw.reshape(-1, len(matrix) + self._features.map.encoder.sparse_width + 1)
        rotated = np.column_stack([raw[:, : len(matrix)] @ matrix, raw[:, len(matrix) :]])
        return rotated.reshape(self._traced, -1, self._problem.label_basis.shape[1], rotated.shape[1])


def negligible_gain(cells: float, parameters: int) -> float:
    """Far less than the error that the bags' own chance leaves, about half a nat per parameter."""
    return max(0.03 * min(cells, parameters), 1e-4 * cells)


def hedged(local: Likelihood, seen: np.ndarray, floor: np.ndarray, unseen: float) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian's diagonal, and the share of it that `local` cannot vouch for, lacking `unseen` of the bags."""
    diagonal = np.maximum(seen, floor + 1e-300)
    crowding = unseen * seen.size / local.counts.weight.sum()
    return diagonal, np.maximum(1 - seen / diagonal, min(crowding / 2, 0.3))


def _trace(basis: np.ndarray, point: np.ndarray, traced: int, of_variance: bool, block: Block) -> BagSums | None:
    rows = np.flatnonzero(block.bags < traced)
    if not len(rows):
        return None
    design = block.design if len(rows) == len(block.bags) else block.design.take(rows)
    model = RowModel(design, block.bags[rows], block.weights[rows], basis)
    return BagSums(traced, model.bags, model.jacobians(point, of_variance).reshape(len(model.bags), -1))


def _sum_moments(
    basis: np.ndarray, points: np.ndarray, bags: int, trace: partial, block: Block
) -> tuple[BagSums, BagSums | None]:
    model = RowModel(block.design, block.bags, block.weights, basis)
    found = model(points)
    sums = np.stack([found.mean, found.variance]).reshape(-1, len(model.bags)).T
    # With millions of bags, each has few rows, so float32 loses nothing.
    return BagSums(bags, model.bags, sums.astype(np.float32) if bags > 10**5 else sums), trace(block)


def _sum_gradient(
    basis: np.ndarray, point: np.ndarray, slopes: np.ndarray, trace: partial, block: Block
) -> tuple[np.ndarray, np.ndarray, BagSums | None]:
    model = RowModel(block.design, block.bags, block.weights, basis)
    by_mean, by_variance, *curvature = slopes[:, None, :, model.bags]
    diagonal = model.own_diagonal(point, *curvature) if curvature else np.zeros(1)
    return model(point).pull_back(by_mean, by_variance), diagonal, trace(block)
