"""What every regime takes and gives, and the two rules that those with passes share."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from llp_spark.numerics import TINY
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.likelihood.objective import CrossFit, Likelihood
from llp_spark.proportions.scores.result import InterceptMatcher, OverAllBags
from llp_spark.solver.few_pass import MOST_DAMPING
from llp_spark.solver.objective import Solution

_GAIN_PER_PARAMETER = 0.03  # nats; the bags' own chance leaves an error of about half a nat for each
_GAIN_PER_CELL = 1e-4


@dataclass(frozen=True)
class Progress:
    """How far the minimisation has come.

    evidence: with the bags set aside whose totals have proved wrong so far.
    solution: its value is in nats, over bags whose rows weigh `weight` in all.
    likelihood: that of some bags, on the driver. It is as good as exact near the solution.
    cross_fit: the prior, and the fits of that likelihood without each fold.
    match_intercept, bag_shares, over_all_bags: as in `MethodResult`.
    """

    evidence: Evidence
    solution: Solution
    weight: float
    likelihood: Likelihood
    cross_fit: CrossFit
    match_intercept: InterceptMatcher = np.asarray
    bag_shares: np.ndarray | None = None
    over_all_bags: OverAllBags | None = None


class Regime(Protocol):
    def refine(self, progress: Progress) -> Progress:
        """Take the fit to the optimum of all the rows that this regime reaches."""


def negligible_gain(cells: float, parameters: int) -> float:
    """A gain, in nats, that is not worth another pass."""
    return max(_GAIN_PER_PARAMETER * min(cells, parameters), _GAIN_PER_CELL * cells)


def diagonal_and_damping(
    likelihood: Likelihood, its_diagonal: np.ndarray, floor: np.ndarray, unseen: float
) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian's diagonal, and the share of it that a likelihood which lacks `unseen` of the bags cannot vouch for.

    floor: what a pass found the diagonal to be at least.
    """
    diagonal = np.maximum(its_diagonal, floor + TINY)
    crowding = unseen * its_diagonal.size / likelihood.counts.weight.sum()
    return diagonal, np.maximum(1 - its_diagonal / diagonal, min(crowding / 2, MOST_DAMPING))
