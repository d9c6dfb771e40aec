"""The shift of each bag's class scores that makes its probabilities add up to its counts.

A bag's shift b minimises  Σ over its rows of log Σ_y exp(s_y + b_y)  −  ⟨b, counts⟩  +  ½ σ² ‖b‖².
That is the least change, in relative entropy, that meets the counts; σ is their noise, and lets them be missed by
about as much. All bags are solved at once, by Newton's method with conjugate gradients.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from llp_spark.numerics import TINY, ratio
from llp_spark.solver.objective import softmax

RULED_OUT = -500.0  # the shift of a class that a bag has none of; finite, so that differences are too
_TOLERANCE = 1e-8
_MAX_STEPS = 100
_FARTHEST_START = 30

_LONGEST_STEP = 8.0
_SHORT_STEP = 0.1  # such a step always descends, and rounding would hide that it does
_SUFFICIENT_DECREASE = 0.1  # of what a step promises
_MAX_SHORTENINGS = 20
_MAX_CONJUGATE_STEPS = 12
_RIDGE = 1e-3  # of the gradient, for a bag whose rows are all certain

_LEAST_DOUBT = 1e-12
_LEAST_STRETCH = 1e-4


@dataclass(frozen=True)
class ScoredRows:
    """scores: rows × classes. bags: each row's bag, from 0 to `size`."""

    scores: np.ndarray
    weights: np.ndarray
    bags: np.ndarray
    size: int

    @cached_property
    def _summing(self) -> sparse.csc_array:
        rows = len(self.bags)
        return sparse.csc_array((self.weights, self.bags, np.arange(rows + 1)), (self.size, rows))

    @property
    def bag_weights(self) -> np.ndarray:
        return self.sum(np.ones(len(self.bags)))

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Each bag's weighted sum of its rows' values."""
        return self._summing @ values

    def means(self, values: np.ndarray) -> np.ndarray:
        """Bags × columns; zero for a bag with no weight."""
        return ratio(self.sum(values), self.bag_weights[:, None])

    def shifted(self, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's probabilities under its bag's shift, and the logarithm of its normaliser."""
        return softmax(np.add(self.scores, shifts.take(self.bags, axis=0), order="F"))

    def of_bags(self, kept: np.ndarray) -> "ScoredRows":
        """Only the bags in the mask `kept`, numbered anew."""
        rows = kept[self.bags]
        new_numbers = np.cumsum(kept) - 1
        return ScoredRows(self.scores[rows], self.weights[rows], new_numbers[self.bags[rows]], int(kept.sum()))


def solve_shifts(
    rows: ScoredRows,
    counts: np.ndarray,
    noise: np.ndarray,
    start: np.ndarray | None = None,
    tolerance: float = _TOLERANCE,
    max_steps: int = _MAX_STEPS,
) -> np.ndarray:
    """The shifts, as bags × classes.

    Args:
        counts: bags × classes. Each bag's add up to its weight.
        noise: σ² per bag.
        tolerance: by how much a share may be missed.
    """
    possible = (counts > 0) | (noise > 0)[:, None]
    if start is None:
        start = _rough_shifts(rows, counts, noise, possible)
    shifts = np.where(possible, start, RULED_OUT)
    probabilities, normalisers = rows.shifted(shifts)
    open_bags = np.arange(rows.size)
    for _ in range(max_steps):
        pull = noise[open_bags, None] * shifts[open_bags]
        gradient = (rows.sum(probabilities) - counts[open_bags] + pull) * possible[open_bags]
        unmet = np.abs(gradient).max(axis=1) > tolerance * np.abs(counts[open_bags]).sum(axis=1) + TINY
        if not unmet.any():
            break
        if not unmet.all():  # the bags that are done cost no more work
            their_rows = unmet[rows.bags]
            probabilities = probabilities[their_rows]
            normalisers = normalisers[their_rows]
            rows = rows.of_bags(unmet)
            open_bags = open_bags[unmet]
            gradient = gradient[unmet]
            pull = pull[unmet]

        step = _newton_step(rows, probabilities, gradient, noise[open_bags]) * possible[open_bags]
        step *= _LONGEST_STEP / np.maximum(np.abs(step).max(axis=1, keepdims=True), _LONGEST_STEP)
        for _ in range(_MAX_SHORTENINGS):
            probabilities, moved = rows.shifted(shifts[open_bags] + step)
            other_terms = step * (pull + noise[open_bags, None] * step / 2 - counts[open_bags])
            change = rows.sum(moved - normalisers) + other_terms.sum(axis=1)
            promised = (step * gradient).sum(axis=1)
            too_far = (change > _SUFFICIENT_DECREASE * promised) & (np.abs(step).max(axis=1) > _SHORT_STEP)
            if not too_far.any():
                break
            step[too_far] /= 3
        shifts[open_bags] += step
        normalisers = moved
    return shifts


def solve_one_shift(
    scores: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    tolerance: float = _TOLERANCE,
    max_steps: int = _MAX_STEPS,
) -> np.ndarray:
    """The one shift of all rows' scores under which their weighted probabilities add up to the exact `counts`."""
    as_one_bag = ScoredRows(scores, weights, np.zeros(len(weights), int), 1)
    return solve_shifts(as_one_bag, counts[None], np.zeros(1), None, tolerance, max_steps)[0]


def solve_adjustments(
    rows: ScoredRows, counts: np.ndarray, noise: np.ndarray, exactness: np.ndarray, start: np.ndarray | None = None
) -> np.ndarray:
    """Bags × (classes + 1), for `adjusted`: each bag's shifts, and how much its scores are stretched.

    A shift meets a count only on average. Given the very count, one row's gain is the others' loss, which sets n rows
    n / (n − 1) times as far apart. That is exact for two, and close for more if n counts only the uncertain rows.

    exactness: per bag, one if the counts are those of exactly these rows, and zero if they say nothing of their luck.
    """
    shifts = solve_shifts(rows, counts, noise, start)
    probabilities, _ = rows.shifted(shifts)
    doubt = np.maximum(1 - np.square(probabilities).sum(axis=1), _LEAST_DOUBT)
    people = replace(rows, weights=np.maximum(rows.weights, 1))
    uncertain_rows = ratio(np.square(people.sum(doubt)), people.sum(np.square(doubt)))
    stretch = exactness / np.maximum(uncertain_rows - 1, 1)
    is_small = stretch > _LEAST_STRETCH
    if is_small.any():
        stretched = replace(rows, scores=rows.scores * (1 + stretch[rows.bags, None]))
        shifts[is_small] = solve_shifts(stretched.of_bags(is_small), counts[is_small], noise[is_small])
    return np.column_stack([shifts, stretch * is_small])


def adjusted(scores: np.ndarray, adjustments: np.ndarray) -> np.ndarray:
    """Rows' class scores, under each one's row of what `solve_adjustments` gives."""
    return np.add(scores * (1 + adjustments[:, -1:]), adjustments[:, :-1], order="F")


def _rough_shifts(rows: ScoredRows, counts: np.ndarray, noise: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """The logarithm of each count over its expected one, which is exact if a bag's rows are all alike."""
    probabilities, _ = rows.shifted(np.where(possible, 0, RULED_OUT))
    wanted = np.maximum(counts, 0) + noise[:, None] + TINY
    expected = rows.sum(probabilities) + noise[:, None] + TINY
    return np.clip(np.log(wanted / expected), -_FARTHEST_START, _FARTHEST_START)


def _newton_step(rows: ScoredRows, probabilities: np.ndarray, gradient: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Solve H step = −gradient by conjugate gradients. H itself would take classes² numbers for each bag."""
    classes = gradient.shape[1]
    expected = rows.sum(probabilities)
    ridge = noise[:, None] + _RIDGE * np.abs(gradient).max(axis=1, keepdims=True)
    diagonal = np.maximum(expected - rows.sum(np.square(probabilities)), 0) + ridge
    if classes == 2:
        return -gradient / (2 * diagonal - ridge)

    def times_hessian(direction: np.ndarray) -> np.ndarray:
        along = np.einsum("ij,ij->i", probabilities, direction.take(rows.bags, axis=0))
        return (expected + ridge) * direction - rows.sum(probabilities * along[:, None])

    step = np.zeros_like(gradient)
    residual = -gradient
    direction = residual / diagonal
    size = (residual * direction).sum(axis=1, keepdims=True)
    for _ in range(min(classes, _MAX_CONJUGATE_STEPS)):
        curved = times_hessian(direction)
        length = ratio(size, (direction * curved).sum(axis=1, keepdims=True))
        step += length * direction
        residual = residual - length * curved
        last_size = size
        size = (np.square(residual) / diagonal).sum(axis=1, keepdims=True)
        direction = residual / diagonal + ratio(size, last_size) * direction
    return step
