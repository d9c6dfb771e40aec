"""Logistic regression on the sample, with guessed probabilities in place of labels."""

from dataclasses import replace

import numpy as np

from llp_spark.data.dataset import Block
from llp_spark.proportions.problem import Problem
from llp_spark.solver.lbfgs import minimise
from llp_spark.solver.objective import Evaluation

_TOLERANCE = 1e-5  # in nats, over all rows


def taught(
    problem: Problem,
    sample: Block,
    guesses: np.ndarray,
    weights: np.ndarray,
    penalty: np.ndarray,
    start: np.ndarray,
    centre: np.ndarray | float = 0.0,
) -> np.ndarray:
    """The parameters for `guesses` (rows × classes), under Σ penalty (θ − centre)²."""
    loss = replace(problem.mean_map, in_target=np.ones(len(problem.shares)))
    contrasts = (guesses - 1 / guesses.shape[1]) * weights[:, None]
    slope = -sample.design.transposed_dot(contrasts @ problem.label_basis)

    def objective(point: np.ndarray) -> Evaluation:
        return loss.sums(sample, weights, [point])[0].tilted(point, slope).penalised(point - centre, penalty)

    return minimise(objective, start, _TOLERANCE).parameters
