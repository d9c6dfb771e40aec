"""The nearest shares that are possible: none is negative, and they add up to one."""

import numpy as np

_MAX_STEPS = 300
_TOLERANCE = 1e-7


def nearest_on_simplex(points: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """For each row of `points`, the shares α that minimise (α − point)ᵀ metric (α − point).

    It uses the method of alternating directions, on the rows that lie outside and have not yet settled.
    """
    shares = _project(points)
    if len(metric) == 2:  # on a line, every metric has the same nearest point
        return shares
    stiffness = np.exp(np.log(np.linalg.eigvalsh(metric)[1:]).mean())
    inverse = np.linalg.inv(metric + stiffness * np.eye(len(metric)))
    pulls = points @ metric
    multipliers = np.zeros_like(shares)
    unsettled = np.flatnonzero((points < 0).any(axis=1))
    for _ in range(_MAX_STEPS):
        if not len(unsettled):
            break
        last = shares[unsettled]
        # The best point near the last one that adds up to one, and then the nearest possible one to that.
        relaxed = (pulls[unsettled] + stiffness * (last - multipliers[unsettled])) @ inverse
        relaxed += (1 - relaxed.sum(axis=1, keepdims=True)) * inverse.sum(axis=0) / inverse.sum()
        possible = _project(relaxed + multipliers[unsettled])
        multipliers[unsettled] += relaxed - possible
        shares[unsettled] = possible
        unsettled = unsettled[(np.abs(relaxed - possible) + np.abs(possible - last)).max(axis=1) > _TOLERANCE]
    return shares


def _project(points: np.ndarray) -> np.ndarray:
    """The nearest points of the simplex by plain distance (Held, Wolfe and Crowder 1974)."""
    largest_first = -np.sort(-points, axis=1)
    excess = (np.cumsum(largest_first, axis=1) - 1) / np.arange(1, points.shape[1] + 1)
    return np.maximum(points - excess.max(axis=1, keepdims=True), 0)
