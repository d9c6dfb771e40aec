"""Finishing a fit whose bags are too many for the driver.

The settings and a near optimum come from a part of the bags. The last steps read all rows, each of which carries its
bag's totals. A bag's rows arrive together, so one pass gives both the objective and its gradient.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from llp_spark.data.dataset import Block
from llp_spark.data.reducing import Recut, Reduce
from llp_spark.features.batches import matrix_of, narrow_slices, whole_groups
from llp_spark.features.feature_map import FeatureMap
from llp_spark.features.rows import Fingerprint, Rows
from llp_spark.proportions.bags.counts import Counting, all_classes
from llp_spark.proportions.bags.intercept import Intercept
from llp_spark.proportions.bags.totals import TOTALS, Totals
from llp_spark.proportions.likelihood.moments import RowModel
from llp_spark.proportions.likelihood.objective import Likelihood
from llp_spark.proportions.likelihood.passes import hedged, negligible_gain
from llp_spark.proportions.likelihood.prior import Prior
from llp_spark.proportions.likelihood.wrong_totals import Screen
from llp_spark.proportions.mean_map.loss import MeanMap
from llp_spark.proportions.mean_map.mixing import Mixing
from llp_spark.proportions.problem import MappedSample, Problem
from llp_spark.proportions.summary import ProportionsSummary
from llp_spark.solver.few_pass import refine
from llp_spark.solver.fit_loss import TOLERANCE, mean_objective, sample_damping
from llp_spark.solver.objective import Evaluation, Solution

PIECE = "piece"  # the column by which rows arrive sorted: one number for each bag, or each random piece of a large one
PIECE_ROWS = 4096
_MAX_STEPS = 8


@dataclass
class AllBags:
    """`reduce` reads the rows with TOTALS and PIECE. shares: those of the classes, over the bags that know theirs."""

    reduce: Reduce
    bags: int
    unused_bags: int
    rows: int
    weight: float
    shares: np.ndarray
    set_aside: float = 0.0
    _fingerprint: Fingerprint | None = None

    def refine_mean_map(self, problem: Problem, features: MappedSample, penalty: float, near: Solution) -> Solution:
        sample, start = features.sample, near.parameters
        loss = replace(problem.mean_map, target_shares=self.shares)
        bare = replace(loss, mixing=replace(loss.mixing, shares=np.zeros(0)), in_target=np.zeros(0))

        def exact(points: Sequence[np.ndarray]) -> list[Evaluation]:
            sums, statistics = self._run(problem, features, partial(_sum_mean_map, bare, points))
            return [mean_objective(loss, point, own, statistics) for point, own in zip(points, sums, strict=True)]

        def estimate(point: np.ndarray) -> Evaluation:
            return loss.sums(sample, sample.weights, [point])[0].mean()

        penalties, damping = penalty * loss.penalised(len(start)), sample_damping(sample, start)
        return refine(exact, estimate, start, exact([start])[0], penalties, damping, TOLERANCE * loss.scale)

    def refine_likelihood(
        self,
        problem: Problem,
        features: MappedSample,
        local: Likelihood,
        prior: Prior,
        near: Solution,
        screen: Screen | None,
    ) -> tuple[Solution, Callable[[np.ndarray], np.ndarray]]:
        """The solution, and what moves its intercept to the classes' shares. `local` supplies the curvature.

        screen: sets aside the bags whose totals are far from what `near` predicts.
        """
        counting = replace(Counting.of(problem), overall=self.shares, complete=False)
        step = partial(_sum_likelihood, counting, problem.label_basis, prior.bag_effect, screen, near.parameters)
        start, means = near.parameters, list[tuple[np.ndarray, np.ndarray]]()

        def measure(points: Sequence[np.ndarray]) -> list[Evaluation]:
            sums, predicted, reported, self.set_aside = self._run(problem, features, partial(step, points))
            if self.set_aside and not problem.suppressed:
                self.shares = reported / reported.sum()
            means.extend(zip(points, predicted / np.maximum(predicted.sum(axis=1, keepdims=True), 1e-300), strict=True))
            return sums

        def exact(points: Sequence[np.ndarray]) -> list[Evaluation]:
            return [replace(sums.mean(), diagonal=diagonal) for sums in measure(points)]

        def measure_mean(point: np.ndarray) -> np.ndarray:
            measure([point])
            return means[-1][1]

        first = measure([start])[0]
        cells, estimate = first.weight, local.objective(prior.bag_effect, 1 / local.counts.weight.sum())
        diagonal, damping = hedged(local, estimate(start).diagonal, first.mean().diagonal, 1.0)
        at_start, tolerance = replace(first.mean(), diagonal=diagonal), negligible_gain(cells, start.size) / cells
        found = refine(
            exact, estimate, start, at_start, local.penalty(prior) / cells, damping, tolerance, None, _MAX_STEPS
        )
        nearest, mean = min(means, key=lambda pair: np.square(pair[0] - found.parameters).sum())
        match = Intercept(problem, features.sample).matched_on_all_rows
        return (
            replace(found, value=found.value * cells),
            partial(match, shares=self.shares, near=nearest, at_near=mean, measure=measure_mean),
        )

    def describe(self, of_part: ProportionsSummary) -> ProportionsSummary:
        note = (
            f"The totals were joined on the cluster. The settings, the checks and any other note rest on "
            f"{of_part.bags:,} of the bags, and the parameters on all."
        )
        return replace(
            of_part,
            rows=self.rows,
            bags=self.bags,
            unused_bags=self.unused_bags,
            target_shares=tuple(self.shares.tolist()),
            trust=replace(of_part.trust, set_aside=max(round(self.set_aside), of_part.trust.set_aside)),
            notes=(note, *of_part.notes),
        )

    def _run(self, problem: Problem, features: MappedSample, step: Callable[[Block, Totals], Any]) -> Any:
        problem.data.announce("refining the fit on all bags")
        form = problem.totals.unpacked(problem.totals.packed()[:0])
        reader = Recut(partial(_read_pieces, features.map, form, step), partial(_cut, len(features.map.basis.matrix)))
        fingerprint, total = self.reduce(reader) or (None, None)
        if fingerprint is None or fingerprint.rows != self.rows:
            raise problem.data.changed()
        self._fingerprint = self._fingerprint or fingerprint
        if not self._fingerprint.matches(fingerprint):
            raise problem.data.changed()
        return total


def _cut(width: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return whole_groups(narrow_slices(batches, max(width // 2, 1)), PIECE)


def _read_pieces(
    feature_map: FeatureMap, form: Totals, step: Callable[[Block, Totals], Any], batch: pa.RecordBatch
) -> tuple[Fingerprint, Any]:
    rows = Rows.read_checked(batch, feature_map.encoder.features, feature_map.encoder.vector_lengths)
    _, first, pieces = np.unique(batch.column(PIECE).to_numpy(), return_index=True, return_inverse=True)
    totals = form.unpacked(matrix_of(batch.column(TOTALS))[first])
    return Fingerprint.of(rows), step(Block(feature_map.block(rows.columns), pieces, rows.weights), totals)


def _sum_mean_map(loss: MeanMap, points: Sequence[np.ndarray], block: Block, totals: Totals) -> tuple[Any, ...]:
    mixing = Mixing(np.where(totals.known[:, None], totals.shares, 0), loss.mixing.adjustment)
    loss = replace(loss, mixing=mixing, in_target=totals.known)
    return loss.sums(block, block.weights, points), loss.statistics(block, block.weights)


def _sum_likelihood(
    counting: Counting,
    basis: np.ndarray,
    bag_effect: float,
    screen: Screen | None,
    near: np.ndarray,
    points: Sequence[np.ndarray],
    block: Block,
    totals: Totals,
) -> tuple[list[Evaluation], np.ndarray, np.ndarray, float]:
    """At each point, the likelihood with a floor under its diagonal; and the classes' predicted counts.

    Then the classes' reported counts, and how many bags were set aside.
    """
    held = np.bincount(block.bags, block.weights)
    # A piece is a random sample of its bag, and the pieces of one bag share one bag's say.
    seen = held / np.maximum(totals.rows, 1e-300)
    counts = counting(totals, seen)
    model = RowModel(block.design, block.bags, block.weights / np.maximum(held, 1e-300)[block.bags], basis)
    wrong = np.zeros(len(held), bool) if screen is None else screen.wrong(counts, model(near).mean[0])
    counts = replace(counts, weight=counts.weight * ~wrong)
    moments = model(np.hstack(points))
    terms = counts.terms(moments.mean, moments.variance, bag_effect)
    gradients = np.hsplit(moments.pull_back(seen * terms.by_mean, seen * terms.by_variance), len(points))
    floor = np.zeros(1) if len(points) > 1 else model.own_diagonal(points[0], seen * terms.curvature)
    cells = float((seen * counts.weight).sum())
    sums = [
        Evaluation(float((seen * value).sum()), gradient, floor, cells)
        for value, gradient in zip(terms.value, gradients, strict=True)
    ]
    counted = held * (totals.known & ~wrong)
    predicted = np.array([counted @ all_classes(mean) for mean in moments.mean])
    return sums, predicted, counted @ np.nan_to_num(totals.shares), float(seen @ wrong)
