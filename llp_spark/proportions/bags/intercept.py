"""Moving the intercept until the mean probability over the target equals its shares.

The mean map has that by construction. The likelihood weighs bags by more than their size, so it only comes close.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from llp_spark.data.dataset import Block
from llp_spark.proportions.bags.held_out import HeldOutRows
from llp_spark.proportions.bags.shifts import ScoredRows, solve_shifts
from llp_spark.proportions.mean_map.loss import class_scores, intercept_of
from llp_spark.proportions.problem import Problem
from llp_spark.solver.objective import softmax

_SLACK = 5e-4


class Intercept:
    def __init__(self, problem: Problem, sample: Block) -> None:
        self._basis, self._sample = problem.label_basis, sample
        # The bags whose counts are not suppressed are those with the highest rates, and no guide to the rest.
        weights = sample.weights * (1.0 if problem.suppressed else problem.in_target[sample.bags])
        self._weights = weights / weights.sum() if weights.any() else sample.weights / sample.weights.sum()

    def mean(self, parameters: np.ndarray) -> np.ndarray:
        """The mean probabilities over the sample's target rows."""
        return self._weights @ softmax(self._scores(parameters))[0]

    def matched(self, parameters: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """With the mean probability over the sample's target rows at `shares`."""
        as_one_bag = ScoredRows(self._scores(parameters), self._weights, np.zeros(len(self._weights), int), 1)
        shift = solve_shifts(as_one_bag, shares[None], np.zeros(1))[0]
        return np.vstack([parameters[:-1], parameters[-1] + intercept_of(shift, self._basis)])

    def matched_on_all_rows(
        self,
        parameters: np.ndarray,
        shares: np.ndarray,
        near: np.ndarray,
        at_near: np.ndarray,
        measure: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """`at_near` is the target's exact mean probability under `near`, and the sample gives the change from there.

        Only if that change is too large for the sample to vouch for does `measure` read the rows again.
        """
        for remeasured in (False, True):
            before = softmax(self._scores(near))[0]
            wanted = shares * np.maximum(self._weights @ before, 1e-12) / np.maximum(at_near, 1e-12)
            parameters = self.matched(parameters, wanted / wanted.sum())
            change = softmax(self._scores(parameters))[0] - before
            doubt = np.sqrt(np.square(self._weights) @ np.square(change - self._weights @ change))
            if remeasured or (doubt < _SLACK * np.sqrt(2 * shares) + 1e-7).all():
                break
            near, at_near = parameters, measure(parameters)
        return parameters

    def aligned(self, held_out: HeldOutRows, parameters: np.ndarray) -> HeldOutRows:
        """With the scores that each refit gives once its mean over the target is that of `parameters`."""
        shares = self.mean(parameters)
        moves = np.array([(self.matched(refit, shares) - refit)[-1] for refit in held_out.parameters])
        own = moves[np.where(held_out.unseen, held_out.folds, 0)]
        own[np.count_nonzero(self._sample.fold_weights, axis=1) > 1] = moves.mean(axis=0)  # repeated rows
        return replace(held_out, scores=held_out.scores + own @ self._basis.T)

    def _scores(self, parameters: np.ndarray) -> np.ndarray:
        return class_scores(self._sample.design.dot(parameters), self._basis)
