"""The paper's algorithm: Quadrianto, Smola, Caetano and Le, Estimating Labels from Label Proportions, JMLR 10, 2009.

Logistic regression needs the labels only for the mean operator μ, the mean of the features ψ(x) by class. If a class
looks the same in every bag, each bag's mean features are a mixture of the classes' mean features, in the bag's known
shares. So the classes' means, and with them μ, follow from the bags' sums, with no label at all.
"""

from typing import Protocol

import numpy as np

from llp_spark.proportions.mean_map.loss import MeanMap
from llp_spark.proportions.mean_map.mixing import MixingSums
from llp_spark.solver.objective import Solution


class TrainingRows(Protocol):
    """The rows to fit to, wherever they lie. `rows.py` has those on the driver and those behind passes."""

    def sum_bags(self) -> MixingSums:
        """PᵀWP and (PᵀWM)ᵀ."""

    def minimise(self, mean_operator: np.ndarray, penalty: float, start: np.ndarray) -> Solution:
        """Step 3 of `fit_mean_map`."""


def fit_mean_map(mean_map: MeanMap, rows: TrainingRows, penalty: float, start: np.ndarray) -> Solution:
    """The parameters θ, as features × outputs, for the penalty λ. `start` is where the optimiser begins.

    P holds the bags' class shares, W their sizes and M their mean features. p is the target's class shares.
    """
    # 1. Sum the bags: PᵀWP and PᵀWM.
    gram, feature_sums = rows.sum_bags()

    # 2. Solve the mixing system for the classes' means, C = (PᵀWP)⁻¹ PᵀWM. They give the mean operator, μ_y = p(y) C_y.
    class_means = mean_map.mixing.class_means(gram, feature_sums)
    mean_operator = mean_map.mean_operator(class_means)

    # 3. Fit: minimise  the target's mean of log Σ_y exp⟨θ_y, ψ(x)⟩  −  Σ_y ⟨θ_y, μ_y⟩  +  λ‖θ‖².
    return rows.minimise(mean_operator, penalty, start)
