"""Choosing the penalty on held-out rows of the sample.

The penalty is held as the variance of a Gaussian prior on each parameter, λ = 1 / (2 × variance × rows), because
that, unlike λ, carries over from a sample to all rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from llp_spark.solver.dataset import Block
from llp_spark.solver.lbfgs import minimise
from llp_spark.solver.objective import Evaluation, Objective, Solution
from llp_spark.taxonomy.learn_blend import Blend, fit_blend, fork_levels, score_held_out
from llp_spark.taxonomy.learn_costs import CostSensitive
from llp_spark.taxonomy.learn_probabilistic import Counts, Probabilistic

Learner = Probabilistic | CostSensitive

VARIANCES = (1.0, 10.0, 100.0, 1e3, 1e4, 1e5)
MAX_STEPS = 200
_CLEAR_GAIN = 0.005  # of the held-out log-loss; a weaker penalty takes more steps, so it must earn them


class Fold:
    """Held-out rows, and the experts that are counted on `training`, the rows that are left."""

    def __init__(self, learner: Learner, held_out: Block, training: Counts, levels: np.ndarray) -> None:
        self.learner, self.held_out, self.levels = learner, held_out, levels
        self.choices = list(learner.layout.choices(held_out))
        self.counted = learner.counted_experts(training)

    def experts(self, parameters: np.ndarray) -> list[np.ndarray]:
        return [self.learner.fitted_expert(parameters), *self.counted]


@dataclass(frozen=True)
class Choice:
    """`points` holds the parameters fitted without each of `folds`."""

    variance: float
    blend: Blend
    folds: Sequence[Fold]
    points: Sequence[np.ndarray]


def solve(sums: Objective, variance: float, start: np.ndarray, tolerance: float) -> Solution:
    """Minimise the mean of `sums` under the penalty."""

    def objective(point: np.ndarray) -> Evaluation:
        found = sums(point)
        return found.mean().penalised(point, np.array(1 / (2 * variance * found.weight), np.float32))

    return minimise(objective, start, tolerance, MAX_STEPS, first_length=0.25)


def blend_folds(variance: float, folds: Sequence[Fold], points: Sequence[np.ndarray]) -> Choice:
    pairs = zip(folds, points, strict=True)
    held_out = [score_held_out(fold.learner.layout, fold.levels, fold.experts(at), fold.choices) for fold, at in pairs]
    return Choice(variance, fit_blend(held_out), folds, points)


def search(
    learner: Learner, sample: Block, counts: Counts, held_out: Sequence[np.ndarray], variances: Sequence[float]
) -> Choice:
    """Walk up `variances`, each solve starting from the last, while the blend's held-out log-loss clearly falls.

    counts: the sample's. held_out: for each fold, the weight with which each sample row is held out.
    """
    levels, folds, objectives = fork_levels(learner.layout, counts.classes), [], []
    for weights in held_out:
        rows = replace(sample, weights=weights)
        folds.append(Fold(learner, rows, counts - Counts.of(rows, len(counts.classes)), levels))
        objectives.append(learner.sums(replace(sample, weights=np.maximum(sample.weights - weights, 0))))

    best, points = None, [learner.start(counts)] * len(folds)
    tolerance = learner.tolerance(counts)
    for variance in variances:
        points = [solve(sums, variance, at, tolerance).parameters for sums, at in zip(objectives, points, strict=True)]
        choice = blend_folds(variance, folds, points)
        if best is not None and choice.blend.log_loss > (1 - _CLEAR_GAIN) * best.blend.log_loss:
            break
        best = choice
    assert best is not None
    return best
