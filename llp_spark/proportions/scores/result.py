"""What either method answers, before it is judged and becomes a model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from llp_spark.data.bag_sample import BagSample, MappedSample
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.scores.held_out import HeldOutBags, HeldOutRows

InterceptMatcher = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Belief:
    """How much of the likelihood's spread of scores within a bag is real.

    share: the part that is believed, and that the model keeps.
    least: a value that the real part exceeds in nine cases of ten.
    misfit: the held-out bags' squared misses, over the variance that the likelihood claims for them.
    """

    share: float = 1.0
    least: float = 1.0
    misfit: float | None = None


@dataclass(frozen=True)
class OverAllBags:
    """What passes over joined totals found: the classes' shares, and how many bags were set aside."""

    shares: np.ndarray
    set_aside: int = 0


@dataclass(frozen=True)
class MethodResult:
    """evidence: as it was used, with any bags set aside.

    penalty: λ.
    objective: the value that the method minimised, per row.
    match_intercept: moves any parameters' intercept until their mean over the target is right.
    bag_shares: each bag's mean probabilities, where the sample does not hold all rows.
    bag_parameters: those that predict a whole bag's total, if `parameters` are others.
    """

    method: str
    data: BagSample
    evidence: Evidence
    features: MappedSample
    parameters: np.ndarray
    penalty: float
    objective: float
    converged: bool
    held_out: HeldOutRows
    held_out_bags: HeldOutBags | None
    notes: tuple[str, ...] = ()
    match_intercept: InterceptMatcher = np.asarray
    bag_shares: np.ndarray | None = None
    belief: Belief = Belief()
    bag_parameters: np.ndarray | None = None
    over_all_bags: OverAllBags | None = None
