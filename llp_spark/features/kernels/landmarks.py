"""Landmarks for the Nyström kernel: points that are spread like the rows, and of which none is a row."""

import numpy as np
from scipy import sparse

from llp_spark.features import tuning
from llp_spark.features.raw.hashing import hash_cells


def find_landmarks(rows: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Size × columns: the rounded centres of disjoint groups of near rows, plus noise.

    Averaging pulls the centres inward. Noise as large as the spread within the groups undoes that, and lets a small
    table have more landmarks than groups.
    """
    rows = _without_copies(rows[: tuning.MOST_ROWS_PER_LANDMARK * size].astype(np.float64))
    group_count = max(min(size, len(rows) // tuning.ROWS_PER_LANDMARK), 1)
    groups = _halve(rows, np.arange(len(rows)), group_count, rng)

    members = np.concatenate(groups)
    group_sizes = np.array([len(group) for group in groups])
    group_starts = np.append(0, np.cumsum(group_sizes))
    averaging = sparse.csr_array((np.repeat(1 / group_sizes, group_sizes), members, group_starts))
    centres = averaging @ rows

    deviations = rows[members] - np.repeat(centres, group_sizes, axis=0)
    spread = np.sqrt(np.square(deviations).mean(axis=0))
    noise = np.maximum(spread, tuning.LEAST_LANDMARK_NOISE) * rng.standard_normal((size, rows.shape[1]))
    rounded = tuning.LANDMARK_STEP * np.round(centres / tuning.LANDMARK_STEP)
    return rounded[np.arange(size) % len(centres)] + noise


def _without_copies(rows: np.ndarray) -> np.ndarray:
    """Equal rows count once, or a group could be one row ten times."""
    hashes = hash_cells(rows, np.arange(rows.shape[1])).sum(axis=1)
    _, firsts = np.unique(hashes, return_index=True)
    return rows[np.sort(firsts)]


def _halve(rows: np.ndarray, members: np.ndarray, parts: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Cut `members` into equal groups of near rows, each time across a direction in which they spread widely."""
    if parts == 1:
        return [members]
    centred = rows[members] - rows[members].mean(axis=0)
    direction = rng.standard_normal(len(members)) @ centred
    direction = (centred @ direction) @ centred  # one step of the power method, towards the first principal axis
    order = members[np.argsort(centred @ direction, kind="stable")]

    lower_parts = parts // 2
    cut = len(members) * lower_parts // parts
    return _halve(rows, order[:cut], lower_parts, rng) + _halve(rows, order[cut:], parts - lower_parts, rng)
