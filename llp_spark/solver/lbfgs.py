"""L-BFGS with a preconditioner of the caller's choice.

scipy's has none, and the preconditioner is what makes both uses fast: the Hessian's diagonal for rows on the driver,
and a whole solve on the sample for rows on the cluster.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from llp_spark.solver.objective import Objective, Solution, inner

_HISTORY_CELLS = 2**26


class Secants:
    """The latest steps, each with the change of gradient that it brought."""

    def __init__(self, parameters: int, most: int = 20) -> None:
        length = int(np.clip(_HISTORY_CELLS // (2 * parameters), 3, most))
        self.pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=length)

    def remember(self, step: np.ndarray, change: np.ndarray) -> None:
        curvature = inner(step, change)
        if curvature > 1e-16:
            self.pairs.append((step, change, curvature))

    def direction(self, gradient: np.ndarray, precondition: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The two-loop recursion: minus the estimated inverse Hessian times the gradient."""
        vector, shares = gradient.copy(), []
        for step, change, curvature in reversed(self.pairs):
            shares.append(inner(step, vector) / curvature)
            vector -= shares[-1] * change
        vector = precondition(vector)
        for (step, change, curvature), share in zip(self.pairs, reversed(shares), strict=True):
            vector += (share - inner(change, vector) / curvature) * step
        return -vector


def minimise(
    objective: Objective, start: np.ndarray, tolerance: float, max_steps: int = 500, first_length: float = 1.0
) -> Solution:
    """Descend until a step is expected to gain less than `tolerance`.

    first_length: the share of the first step to try. Where features are correlated, the whole of it overshoots.
    """
    point, here, secants = start, objective(start), Secants(start.size)
    expected = np.inf
    for _ in range(max_steps):
        inverse = 1 / np.maximum(here.diagonal, 1e-10)
        if secants.pairs:
            _, change, curvature = secants.pairs[-1]
            inverse *= curvature / inner(change, inverse * change)
        direction = secants.direction(here.gradient, inverse.__mul__)
        slope = inner(direction, here.gradient)
        # One small estimate can be luck, so the last one must have been small too.
        if -slope / 2 < tolerance and (expected < 10 * tolerance or -slope < 1e-3 * tolerance):
            return Solution(point, here.value, True)
        expected, length = -slope / 2, 1.0 if secants.pairs else first_length
        while not (there := objective(point + length * direction)).value <= here.value + 1e-4 * length * slope + 1e-9:
            rise = there.value - here.value - length * slope
            length *= float(np.clip(-slope * length / (2 * rise), 0.05, 0.5)) if np.isfinite(rise) else 0.05
            if -slope * length < 1e-3 * tolerance:  # the gain is lost in float32 rounding
                return Solution(point, here.value, expected < max(100 * tolerance, 1e-6))
        secants.remember(length * direction, there.gradient - here.gradient)
        point, here = point + length * direction, there
    return Solution(point, here.value, False)
