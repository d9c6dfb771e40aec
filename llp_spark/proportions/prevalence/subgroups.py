"""The class shares of a subgroup: the mean of its rows' probabilities.

Its error has three parts: the luck of the rows' labels, Σp(1 − p); the model's sampling error, by the jackknife; and
an allowance for setting subgroups too far apart or not far enough, which totals alone can never rule out.

A group's statistics are sums, as parts × classes: the five below, then each refit's difference from the model.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from llp_spark.proportions.bags.shifts import adjusted
from llp_spark.proportions.model import Ensemble, Reference
from llp_spark.proportions.prevalence.batches import ShareEstimates, Z
from llp_spark.solver.objective import softmax

_EXPECTED, _VARIANCE, _BASELINE, _LEAST, _MOST, _REFITS = range(6)
JACKKNIFE_REFITS = 3  # the fewest that are of use
_BAG_EFFECT = 3.0  # how far a subgroup's log-odds vary between bags, per unit of the contrast's error


def row_statistics(
    ensemble: Ensemble, prior: np.ndarray, shift: Callable[[pa.RecordBatch], np.ndarray] | None, batch: pa.RecordBatch
) -> tuple[np.ndarray, np.ndarray]:
    scores, _, unusable = ensemble.scores(batch)
    if shift is not None:
        adjustments = shift(batch)
        scores = [adjusted(member, adjustments) for member in scores]
    own, *refits = (softmax(member)[0].T for member in scores)
    constants = (np.broadcast_to(value, own.shape) for value in (prior[:, None], 0, 1))
    return np.vstack([own, own * (1 - own), *constants, *(refit - own for refit in refits)]).T, unusable


def given_totals(
    reference: Reference, bags: np.ndarray, rows: np.ndarray, sums: np.ndarray, unseen: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """The sums of cells (a subgroup within a bag), knowing that what one cell has too much, its bag's others lack.

    bags: each cell's bag, ascending from zero. Per bag, `unseen` is the share of its population that is not among the
    rows, and `noise` the variance of its counts.
    """
    cells = sums.reshape(len(sums), -1, len(reference.shared_error)).copy()
    starts = np.flatnonzero(np.diff(bags, prepend=-1))
    whole, size = np.add.reduceat(cells, starts)[bags], np.add.reduceat(rows, starts)[bags, None] + 1e-300
    rows, unseen, noise = rows[:, None], unseen[bags, None], noise[bags, None]
    counts, variance = whole[:, _EXPECTED], whole[:, _VARIANCE] + 1e-300
    part, pinned = cells[:, _VARIANCE] / variance, variance / (variance + noise)

    within = cells[:, _VARIANCE] * (1 - part)
    total_error = unseen * counts * (1 - counts / size) + variance * (1 - pinned)
    cells[:, _VARIANCE] = within + np.square(part) * total_error
    cells[:, _VARIANCE] += np.square(_BAG_EFFECT * reference.contrast_error * within)
    cells[:, _REFITS:] -= (part * pinned)[:, None] * whole[:, _REFITS:]
    cells[:, _BASELINE] += pinned * (rows * counts / size - cells[:, _BASELINE])
    exact = (unseen == 0) & (noise == 0)  # the bounds of Duncan and Davis (1953)
    cells[:, _LEAST] = np.where(exact, np.maximum(counts - (size - rows), 0), 0)
    cells[:, _MOST] = np.where(exact, np.minimum(counts, rows), rows)
    return cells.reshape(sums.shape)


def subgroup_shares(reference: Reference, rows: np.ndarray, means: np.ndarray) -> ShareEstimates:
    """Each subgroup's shares, from its number of rows and its means of `row_statistics`."""
    parts = means.reshape(len(means), -1, len(reference.shared_error))
    shares, refits = parts[:, _EXPECTED], parts[:, _REFITS:]
    contrast = shares - parts[:, _BASELINE]
    allowance = reference.contrast_error * contrast
    squares = Z**2 * (np.maximum(parts[:, _VARIANCE], 0) / rows[:, None] + np.square(allowance))
    squares += Z**2 * reference.shared_error
    if (count := refits.shape[1]) >= JACKKNIFE_REFITS:
        squares += stdtrit(count - 1, 0.975) ** 2 * (count - 1) * refits.var(axis=1)
    hidden = Z * reference.hidden_contrast * contrast
    below, above = (np.sqrt(squares + np.square(side)) for side in (hidden.clip(None, 0), hidden.clip(0)))
    lower = np.clip(np.maximum(shares - below, parts[:, _LEAST]), 0, shares)
    return ShareEstimates(shares, lower, np.clip(np.minimum(shares + above, parts[:, _MOST]), shares, 1))
