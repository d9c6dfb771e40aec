"""What either method answers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from llp_spark.proportions.bags.held_out import HeldOutBags, HeldOutRows
from llp_spark.proportions.likelihood.belief import Belief
from llp_spark.proportions.problem import MappedSample, Problem

Level = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class MethodResult:
    """problem: as it was solved, with any bags set aside. objective: the method's value, per row.

    level: moves any parameters' intercept until their mean over the target is right.
    bag_shares: each bag's mean probabilities, where the sample does not hold all rows.
    bag_parameters: those that predict a whole bag's total, if `parameters` are others.
    """

    problem: Problem
    features: MappedSample
    parameters: np.ndarray
    penalty: float
    objective: float
    converged: bool
    held_out: HeldOutRows
    held_out_bags: HeldOutBags | None
    notes: tuple[str, ...] = ()
    level: Level = np.asarray
    bag_shares: np.ndarray | None = None
    belief: Belief = field(default_factory=Belief)
    bag_parameters: np.ndarray | None = None
