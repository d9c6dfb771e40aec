"""Choosing the penalty on held-out rows of the sample.

The penalty is held as the variance of a Gaussian prior on each parameter, because that, unlike λ, carries over from a
sample to all rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from llp_spark.solver.lbfgs import minimise
from llp_spark.solver.objective import Evaluation, Objective, Solution
from llp_spark.solver.search import Leader, search
from llp_spark.taxonomy.learner import tuning
from llp_spark.taxonomy.learner.blend import fork_rarities
from llp_spark.taxonomy.learner.counts import ClassCounts
from llp_spark.taxonomy.learner.holdout.folds import Folds
from llp_spark.taxonomy.learner.trials import HeldOutFold, Learner, RankedSample, TaxonomyTrial

_MAX_STEPS = 200  # of the optimiser; past it, the summary says that the fit did not converge


def penalty_of(variance: float, weight: float) -> float:
    """λ, for a mean loss over rows of this summed weight."""
    return 1 / (2 * variance * weight)


def variance_of(penalty: float, weight: float) -> float:
    return 1 / (2 * penalty * weight)


def solve(sums: Objective, variance: float, start: np.ndarray, tolerance: float) -> Solution:
    """Minimise the mean loss under the penalty. `sums` gives the loss, and its derivatives, summed over the rows."""

    def objective(parameters: np.ndarray) -> Evaluation:
        found = sums(parameters)
        penalty = np.array(penalty_of(variance, found.weight), np.float32)
        return found.mean().penalised(parameters, penalty)

    return minimise(objective, start, tolerance, _MAX_STEPS, first_length=tuning.FIRST_STEP)


def choose_variance(
    learner: Learner, sample: RankedSample, folds: Folds, class_count: int, variances: Sequence[float]
) -> TaxonomyTrial:
    """Walk up `variances`, each solve starting from the last, while the blend's held-out log-loss clearly falls."""
    counts = ClassCounts.of(sample.rows, class_count)
    rarities = fork_rarities(learner.layout, counts.classes)
    tolerance = learner.tolerance(counts)

    held_out = []
    losses = []
    for split in folds.splits:
        training = replace(sample.rows, weights=split.training_weights(sample.rows.weights))
        held_out.append(
            HeldOutFold.of(learner, sample, split, folds.repeat_share, ClassCounts.of(training, class_count))
        )
        losses.append(learner.sums(training))

    def attempt(variance: float, starts: Sequence[np.ndarray]) -> TaxonomyTrial:
        solutions = [solve(sums, variance, start, tolerance) for sums, start in zip(losses, starts, strict=True)]
        return TaxonomyTrial.of(
            learner, sample, variance, rarities, held_out, [found.parameters for found in solutions]
        )

    judge = Leader(attempt(variances[0], [learner.start(counts)] * len(losses)), beats=_is_clearly_better)
    return search(judge.best, [variances[1:]], lambda variance, last: attempt(variance, last.parameters), judge)


def _is_clearly_better(trial: TaxonomyTrial, best: TaxonomyTrial) -> bool:
    return trial.blend.log_loss <= (1 - tuning.CLEAR_GAIN) * best.blend.log_loss
