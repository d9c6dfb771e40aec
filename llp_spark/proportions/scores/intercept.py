"""Moving the intercept until the mean probability over the target equals its shares.

The mean map has that by construction. The likelihood weighs bags by more than their size, so it only comes close.
"""

from collections.abc import Callable

import numpy as np

from llp_spark.data.bag_sample import Block
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.label_basis import class_scores, intercept_of, probabilities_of
from llp_spark.proportions.bags.shifts import solve_one_shift
from llp_spark.proportions.scores.held_out import HeldOutRows, score_held_out

_SLACK = 5e-4  # by how much the mean of a class with half of the rows may be off; a rarer class's by less
_LEAST_SLACK = 1e-7
_LEAST_MEAN = 1e-12


class Intercept:
    """Measures and moves the level of any parameters, by the sample's rows in the target."""

    def __init__(self, evidence: Evidence, sample: Block) -> None:
        self._basis = evidence.label_basis
        self._sample = sample
        # The bags whose counts are not suppressed are those with the highest rates, and no guide to the rest.
        weights = sample.weights if evidence.suppressed else sample.weights * evidence.in_target[sample.bags]
        if not weights.any():
            weights = sample.weights
        self._weights = weights / weights.sum()

    def mean(self, parameters: np.ndarray) -> np.ndarray:
        """The mean probabilities over the sample's target rows."""
        return self._weights @ probabilities_of(self._scores(parameters))

    def matched(self, parameters: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The parameters, with the intercept that makes that mean equal `shares`."""
        shift = solve_one_shift(self._scores(parameters), self._weights, shares)
        return np.vstack([parameters[:-1], parameters[-1] + intercept_of(shift, self._basis)])

    def matched_on_all_rows(
        self,
        parameters: np.ndarray,
        shares: np.ndarray,
        near: np.ndarray,
        at_near: np.ndarray,
        measure: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """As `matched`, for the mean over all the target's rows.

        `at_near` is that exact mean under the parameters `near`, and the sample gives the change from there. Only if
        the change is too large for the sample to vouch for does `measure` read the rows again.
        """
        parameters, doubt = self._matched_from(parameters, shares, near, at_near)
        if (doubt < _SLACK * np.sqrt(2 * shares) + _LEAST_SLACK).all():
            return parameters
        return self._matched_from(parameters, shares, parameters, measure(parameters))[0]

    def aligned(self, held_out: HeldOutRows, parameters: np.ndarray) -> HeldOutRows:
        """The rows as each refit scores them once its mean over the target is that of `parameters`."""
        shares = self.mean(parameters)
        refits = [self.matched(refit, shares) for refit in held_out.parameters]
        return score_held_out(self._sample, self._basis, refits, held_out.by_bags)

    def _matched_from(
        self, parameters: np.ndarray, shares: np.ndarray, near: np.ndarray, at_near: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The matched parameters, and the standard error of their mean over all rows."""
        before = probabilities_of(self._scores(near))
        wanted = shares * np.maximum(self._weights @ before, _LEAST_MEAN) / np.maximum(at_near, _LEAST_MEAN)
        parameters = self.matched(parameters, wanted / wanted.sum())
        change = probabilities_of(self._scores(parameters)) - before
        return parameters, np.sqrt(np.square(self._weights) @ np.square(change - self._weights @ change))

    def _scores(self, parameters: np.ndarray) -> np.ndarray:
        return class_scores(self._sample.design.dot(parameters), self._basis)
