"""The shift of each bag's class scores that makes its probabilities add up to its counts.

A bag's shift b minimises  Σ over its rows of log Σ_y exp(s_y + b_y)  −  ⟨b, counts⟩  +  ½ σ² ‖b‖².
That is the least change, in relative entropy, that meets the counts; σ is their noise, and lets them be missed by
about as much. All bags are solved at once, by Newton's method with conjugate gradients.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from llp_spark.solver.objective import softmax

RULED_OUT = -500.0  # the shift of a class that a bag has none of; finite, so that differences are too
_LONGEST_STEP = 8.0
_LEAST_STRETCH = 1e-4
_MAX_CONJUGATE_STEPS = 12


@dataclass(frozen=True)
class ScoredRows:
    """scores: rows × classes. bags: each row's bag, from 0 to `size`."""

    scores: np.ndarray
    weights: np.ndarray
    bags: np.ndarray
    size: int

    @cached_property
    def _summing(self) -> sparse.csc_array:
        return sparse.csc_array((self.weights, self.bags, np.arange(len(self.bags) + 1)), (self.size, len(self.bags)))

    def sum(self, values: np.ndarray) -> np.ndarray:
        return self._summing @ values

    def means(self, values: np.ndarray) -> np.ndarray:
        """Bags × columns; zero for a bag with no weight."""
        return self.sum(values) / np.maximum(self.sum(np.ones(len(self.bags))), 1e-300)[:, None]

    def shifted(self, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's probabilities, and the logarithm of its normaliser."""
        return softmax(np.add(self.scores, shifts.take(self.bags, axis=0), order="F"))

    def of_bags(self, kept: np.ndarray) -> "ScoredRows":
        rows = kept[self.bags]
        return ScoredRows(
            self.scores[rows], self.weights[rows], (np.cumsum(kept) - 1)[self.bags[rows]], int(kept.sum())
        )


def solve_shifts(
    rows: ScoredRows,
    counts: np.ndarray,
    noise: np.ndarray,
    start: np.ndarray | None = None,
    tolerance: float = 1e-8,
    max_steps: int = 100,
) -> np.ndarray:
    """Bags × classes. Each bag's `counts` add up to its weight; `noise` is σ² per bag; `tolerance` is in shares."""
    possible = (counts > 0) | (noise > 0)[:, None]
    if start is None:
        expected = rows.sum(rows.shifted(np.where(possible, 0, RULED_OUT))[0])
        ratios = (np.maximum(counts, 0) + noise[:, None] + 1e-300) / (expected + noise[:, None] + 1e-300)
        start = np.clip(np.log(ratios), -30, 30)
    shifts, open_bags = np.where(possible, start, RULED_OUT), np.arange(rows.size)
    probabilities, normalisers = rows.shifted(shifts)
    for _ in range(max_steps):
        pull = noise[:, None] * shifts[open_bags]
        gradient = (rows.sum(probabilities) - counts + pull) * possible[open_bags]
        unmet = np.abs(gradient).max(axis=1) > tolerance * np.abs(counts).sum(axis=1) + 1e-300
        if not unmet.any():
            break
        if not unmet.all():
            probabilities, normalisers = probabilities[unmet[rows.bags]], normalisers[unmet[rows.bags]]
            rows = rows.of_bags(unmet)
            open_bags, counts, noise, gradient, pull = (
                part[unmet] for part in (open_bags, counts, noise, gradient, pull)
            )

        step = _newton_step(rows, probabilities, gradient, noise) * possible[open_bags]
        step *= _LONGEST_STEP / np.maximum(np.abs(step).max(axis=1, keepdims=True), _LONGEST_STEP)
        for _ in range(20):
            probabilities, moved = rows.shifted(shifts[open_bags] + step)
            change = rows.sum(moved - normalisers) + (step * (pull + noise[:, None] * step / 2 - counts)).sum(axis=1)
            # A short step always descends, and rounding would hide that it does.
            too_far = (change > 0.1 * (step * gradient).sum(axis=1)) & (np.abs(step).max(axis=1) > 0.1)
            if not too_far.any():
                break
            step[too_far] /= 3
        shifts[open_bags] += step
        normalisers = moved
    return shifts


def solve_adjustments(
    rows: ScoredRows, counts: np.ndarray, noise: np.ndarray, exactness: np.ndarray, start: np.ndarray | None = None
) -> np.ndarray:
    """Bags × (classes + 1), for `adjusted`: each bag's shifts, and how much its scores are stretched.

    A shift meets a count only on average. Given the very count, one row's gain is the others' loss, which sets n rows
    n / (n − 1) times as far apart. That is exact for two, and close for more if n counts only the uncertain rows.
    exactness: per bag, one if the counts are those of exactly these rows, and zero if they say nothing of their luck.
    """
    shifts = solve_shifts(rows, counts, noise, start)
    doubt = np.maximum(1 - np.square(rows.shifted(shifts)[0]).sum(axis=1), 1e-12)
    people = replace(rows, weights=np.maximum(rows.weights, 1))
    uncertain_rows = np.square(people.sum(doubt)) / np.maximum(people.sum(np.square(doubt)), 1e-300)
    stretch = exactness / np.maximum(uncertain_rows - 1, 1)
    small = stretch > _LEAST_STRETCH
    if small.any():
        stretched = replace(rows, scores=rows.scores * (1 + stretch[rows.bags, None])).of_bags(small)
        shifts[small] = solve_shifts(stretched, counts[small], noise[small])
    return np.column_stack([shifts, stretch * small])


def adjusted(scores: np.ndarray, adjustments: np.ndarray) -> np.ndarray:
    """Rows' class scores, under each one's row of what `solve_adjustments` gives."""
    return np.add(scores * (1 + adjustments[:, -1:]), adjustments[:, :-1], order="F")


def _newton_step(rows: ScoredRows, probabilities: np.ndarray, gradient: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Solve H step = −gradient without forming H, which would take classes² numbers for each bag."""
    expected, classes = rows.sum(probabilities), gradient.shape[1]
    ridge = noise[:, None] + 1e-3 * np.abs(gradient).max(axis=1, keepdims=True)  # for rows that are all certain
    diagonal = np.maximum(expected - rows.sum(np.square(probabilities)), 0) + ridge
    if classes == 2:
        return -gradient / (2 * diagonal - ridge)

    step, residual = np.zeros_like(gradient), -gradient
    direction = residual / diagonal
    size = (residual * direction).sum(axis=1, keepdims=True)
    for _ in range(min(classes, _MAX_CONJUGATE_STEPS)):
        along = np.einsum("ij,ij->i", probabilities, direction.take(rows.bags, axis=0))
        curved = (expected + ridge) * direction - rows.sum(probabilities * along[:, None])
        length = size / np.maximum((direction * curved).sum(axis=1, keepdims=True), 1e-300)
        step += length * direction
        residual = residual - length * curved
        size, last = (np.square(residual) / diagonal).sum(axis=1, keepdims=True), size
        direction = residual / diagonal + size / np.maximum(last, 1e-300) * direction
    return step
