"""Fitting a loss that adds up over rows: choose λ on held-out rows, then minimise over all of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from llp_spark.data.dataset import FOLDS, Block, Dataset
from llp_spark.data.reducing import add
from llp_spark.features.feature_map import FeatureMap
from llp_spark.solver.few_pass import corrected, refine
from llp_spark.solver.lbfgs import minimise
from llp_spark.solver.objective import Evaluation, Objective, Solution

TOLERANCE = 1e-5
PENALTIES = tuple(10 ** (-k / 2) for k in range(2, 17))
SAFE_PENALTY = 1e-2


class Loss(ABC):
    """The objective is the mean of `sums` over the rows, less ⟨θ, linear_term⟩, plus λ Σ penalised θ².

    A loss is pickled into every pass, so it holds arrays and little else.
    """

    scale: float = 1.0
    """The size of a typical value, at most one. Tolerances are relative to it."""

    @abstractmethod
    def start(self, width: int) -> np.ndarray:
        """Parameters that predict without looking at the features."""

    @abstractmethod
    def sums(self, block: Block, weights: np.ndarray, points: Sequence[np.ndarray]) -> list[Evaluation]:
        """The loss summed over a block's rows under `weights`, at each point."""

    def penalised(self, width: int) -> np.ndarray:
        """One for each parameter under the penalty: all but the intercepts."""
        return np.append(np.ones(width - 1), 0.0)[:, None]

    def statistics(self, block: Block, weights: np.ndarray) -> Any:
        """Sums that do not depend on the parameters, and so are taken once."""
        return None

    def linear_term(self, statistics: Any) -> np.ndarray | None:
        return None

    def deviation(self, block: Block, point: np.ndarray) -> float:
        """The noise that one row adds to the held-out value, where that grows with the parameters."""
        return 0.0


@dataclass(frozen=True)
class PenaltyChoice:
    """fold_parameters: for each of the first folds, the solution at `penalty` without that fold's rows.

    impossible: the held-out value was clearly negative, which no true loss is, so the fallback λ was taken.
    """

    penalty: float
    fold_parameters: tuple[np.ndarray, ...]
    impossible: bool

    @property
    def parameters(self) -> np.ndarray:
        return np.mean(self.fold_parameters, axis=0)


@dataclass(frozen=True)
class Fit:
    solution: Solution
    choice: PenaltyChoice


@dataclass(frozen=True)
class _Split:
    training: Objective
    held_out: Objective


def choose_on_sample(data: Dataset, sample: Block, loss: Loss, penalties: Sequence[float] = PENALTIES) -> PenaltyChoice:
    """The best of `penalties` (largest first) without a pass. If the sample is not all rows, a rough choice will do."""
    start = loss.start(sample.design.width)
    if data.complete:
        folds = FOLDS if len(sample.bags) <= 8_000 else 2 if len(sample.bags) <= 20_000 else 1
        splits = [_split(loss, sample, fold) for fold in range(folds)]
        held_out_rows = data.bags.rows.sum() * folds / FOLDS
        return _choose_penalty(loss, sample, splits, start, penalties, held_out_rows, len(penalties) > 1)
    rough = [penalty for penalty in PENALTIES[2::2] if penalty > penalties[-1]] + [penalties[-1]]
    splits = [_split(loss, sample, 0)]
    return _choose_penalty(loss, sample, splits, start, rough, len(sample.bags) / FOLDS, True, patience=1)


def fit_loss(
    data: Dataset,
    feature_map: FeatureMap,
    sample: Block,
    loss: Loss,
    penalties: Sequence[float] = PENALTIES,
    on_sample: PenaltyChoice | None = None,
) -> Fit:
    """Minimise `loss` over all rows, at the best of `penalties`. `sample` is `data.sample(...)`.

    on_sample: what `choose_on_sample` gives, if the caller has it already.
    """
    # 1. Solve on the sample alone. If it holds all rows, that is all.
    choice = on_sample or choose_on_sample(data, sample, loss, penalties)
    penalised, tolerance = loss.penalised(feature_map.width), TOLERANCE * loss.scale
    if data.complete:
        statistics = loss.statistics(sample, sample.weights)
        whole = _penalise(_objective(loss, sample, sample.weights, statistics), choice.penalty * penalised)
        return Fit(minimise(whole, choice.parameters, tolerance / 1000, max_steps=2000), choice)

    # 2. The sample's own best λ is too large for all the rows. Exact sums at its solution, for the training rows and
    # the held-out ones apart, correct the sample. Choose λ on that.
    anchor = choice.parameters
    run = partial(data.run, feature_map, outputs=anchor.shape[1])
    parts = run(partial(_sum_parts, loss, anchor), "summing the features", folds=True)
    damping, rough = sample_damping(sample, anchor), _split(loss, sample, 0)
    exact_parts = [mean_objective(loss, anchor, evaluation, statistics) for evaluation, statistics in parts]
    split = _Split(
        corrected(rough.training, anchor, exact_parts[0], damping),
        corrected(rough.held_out, anchor, exact_parts[1], np.minimum(FOLDS * damping, 1)),
    )
    nearby = [penalty for penalty in penalties if penalty <= choice.penalty * 3.2] or penalties[-1:]
    choice = _choose_penalty(loss, sample, [split], anchor, nearby, data.bags.rows.sum() / FOLDS, len(penalties) > 1)

    # 3. Refine over all rows.
    evaluation, statistics = add(*parts)

    def exact(points: Sequence[np.ndarray]) -> list[Evaluation]:
        found = run(partial(_sum_points, loss, points), "refining the fit")
        return [mean_objective(loss, point, sums, statistics) for point, sums in zip(points, found, strict=True)]

    whole_sample = _objective(loss, sample, sample.weights, None)
    at_anchor = mean_objective(loss, anchor, evaluation, statistics)
    penalty = choice.penalty * penalised
    solution = refine(exact, whole_sample, anchor, at_anchor, penalty, damping, tolerance, choice.parameters)
    return Fit(solution, choice)


def solve_on_sample(loss: Loss, sample: Block, weights: np.ndarray, penalty: float, start: np.ndarray) -> np.ndarray:
    """A quick solution for the sample under other `weights`."""
    objective = _objective(loss, sample, weights, loss.statistics(sample, weights))
    penalised = _penalise(objective, penalty * loss.penalised(len(start)))
    return minimise(penalised, start, 10 * TOLERANCE * loss.scale, max_steps=50).parameters


def _choose_penalty(
    loss: Loss,
    sample: Block,
    splits: Sequence[_Split],
    start: np.ndarray,
    penalties: Sequence[float],
    held_out_rows: float,
    may_fall_back: bool,
    patience: int = 2,
) -> PenaltyChoice:
    """Walk down the penalties, each solve starting from the last, until the held-out value stops improving."""
    penalised, accuracy = loss.penalised(len(start)), 3 * TOLERANCE * loss.scale

    def solve(penalty: float, starts: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
        return tuple(
            minimise(_penalise(split.training, penalty * penalised), point, accuracy, max_steps=100).parameters
            for split, point in zip(splits, starts, strict=True)
        )

    points = (start,) * len(splits)
    best, best_value, misses = (penalties[0], points), np.inf, 0
    for penalty in penalties:
        points = solve(penalty, points)
        value = float(np.mean([split.held_out(point).value for split, point in zip(splits, points, strict=True)]))
        error = loss.deviation(sample, points[0]) / np.sqrt(max(held_out_rows, 1))
        if may_fall_back and value + 2 * error < 0:
            return PenaltyChoice(SAFE_PENALTY, solve(SAFE_PENALTY, [start] * len(splits)), True)
        # A noisy value must be clearly lower to win, and no true loss gains from going below zero.
        cautious = max(value, 0) + error / 2
        misses = 0 if cautious < best_value - 2 * accuracy else misses + 1
        if not misses:
            best, best_value = (penalty, points), cautious
        if misses >= patience or cautious > best_value + 0.02 * loss.scale:
            break
    return PenaltyChoice(*best, False)


def _split(loss: Loss, sample: Block, fold: int) -> _Split:
    training, held_out = _part_weights(sample, fold)
    return _Split(*(_objective(loss, sample, part, loss.statistics(sample, part)) for part in (training, held_out)))


def _part_weights(block: Block, fold: int) -> tuple[np.ndarray, np.ndarray]:
    return np.maximum(block.weights - block.fold_weights[:, fold], 0), block.fold_weights[:, fold]


def _objective(loss: Loss, sample: Block, weights: np.ndarray, statistics: Any) -> Objective:
    term = None if statistics is None else loss.linear_term(statistics)
    slope = None if term is None else -term
    return lambda point: loss.sums(sample, weights, [point])[0].mean().tilted(point, slope)


def mean_objective(loss: Loss, point: np.ndarray, sums: Evaluation, statistics: Any) -> Evaluation:
    term = loss.linear_term(statistics)
    return sums.mean().tilted(point, None if term is None else -term)


def _penalise(objective: Objective, penalty: np.ndarray) -> Objective:
    return lambda point: objective(point).penalised(point, penalty)


def _sum_parts(loss: Loss, point: np.ndarray, block: Block) -> list[tuple[Evaluation, Any]]:
    return [(loss.sums(block, part, [point])[0], loss.statistics(block, part)) for part in _part_weights(block, 0)]


def _sum_points(loss: Loss, points: Sequence[np.ndarray], block: Block) -> list[Evaluation]:
    return loss.sums(block, block.weights, points)


def sample_damping(sample: Block, start: np.ndarray) -> np.ndarray:
    """The share of each parameter's curvature that the sample cannot vouch for."""
    design = sample.design
    dense = np.full(design.dense_width, min(design.dense_width * start.shape[1] / len(design), 1))
    if design.sparse is None:
        return np.append(dense, 0.0)[:, None]
    seen = np.bincount(design.sparse.indices, minlength=design.sparse.shape[1])
    crowding = min(0.1 * np.count_nonzero(seen) / len(design), 0.3)
    return np.concatenate([dense, np.maximum(1 / (1 + seen), crowding), [0.0]])[:, None]
