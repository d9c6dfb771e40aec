"""Moving the intercept until the mean probability over the target equals its shares.

The mean map has that by construction. The likelihood weighs bags by more than their size, so it only comes close.
"""

from collections.abc import Callable

import numpy as np

from llp_spark.proportions.mean_map import class_scores
from llp_spark.proportions.problem import Problem
from llp_spark.solver.dataset import Block
from llp_spark.solver.lbfgs import minimise
from llp_spark.solver.objective import Evaluation, softmax

_SLACK = 5e-4


class Intercept:
    def __init__(self, problem: Problem, sample: Block) -> None:
        self._problem, self._design = problem, sample.design
        weights = sample.weights * problem.in_target[sample.bags]
        self._weights = weights / weights.sum() if weights.any() else sample.weights / sample.weights.sum()

    def matched(self, parameters: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """With the mean probability over the sample's target rows at `shares`."""
        scores, weights, basis = self._scores(parameters), self._weights, self._problem.label_basis

        def objective(shift: np.ndarray) -> Evaluation:
            probabilities, normalisers = softmax(scores + basis @ shift)
            mean, curvature = weights @ probabilities, weights @ (probabilities * (1 - probabilities))
            value = weights @ normalisers - shares @ basis @ shift
            return Evaluation(value, (mean - shares) @ basis, curvature @ np.square(basis) + 1e-9)

        shift = minimise(objective, np.zeros(basis.shape[1]), 1e-12).parameters
        return np.vstack([parameters[:-1], parameters[-1] + shift])

    def matched_on_all_rows(
        self, parameters: np.ndarray, near: np.ndarray, at_near: np.ndarray, measure: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """`at_near` holds each bag's exact mean probabilities under `near`, and the sample gives the change from there.

        Only if that change is too large for the sample to vouch for does `measure` read the rows again.
        """
        problem, target = self._problem, self._problem.in_target * self._problem.totals.rows
        for remeasured in (False, True):
            before = softmax(self._scores(near))[0]
            exact = np.maximum(target @ at_near / target.sum(), 1e-12)
            shares = problem.target_shares * (self._weights @ before) / exact
            parameters = self.matched(parameters, shares / shares.sum())
            change = softmax(self._scores(parameters))[0] - before
            doubt = np.sqrt(np.square(self._weights) @ np.square(change - self._weights @ change))
            if remeasured or (doubt < _SLACK * np.sqrt(2 * problem.target_shares) + 1e-7).all():
                break
            near, at_near = parameters, measure(parameters)
        return parameters

    def _scores(self, parameters: np.ndarray) -> np.ndarray:
        return class_scores(self._design.dot(parameters), self._problem.label_basis)
