"""The class shares of a batch of new rows: eq. 15 of the paper, on the model's probabilities.

A batch needs only the sums of a few numbers per row, so any number of batches take one pass.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import chdtri

from llp_spark.proportions.model import Ensemble, Probes, Reference, Sharpening, Unmixing

Z = 1.959964  # of a 95% interval
_FALSE_ALARMS = 1e-4
_MATERIAL_DISTANCE = 0.2  # in standard deviations of a row
_MATERIAL_SHARE = 0.05
_SMALL_BATCH = 20  # rows; in a batch this small, one outlying row could raise the alarm


@dataclass(frozen=True)
class ShareEstimates:
    """Groups × classes, with 95% intervals. unusual: per group, whether it is unlike any mixture of the classes."""

    proportion: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    unusual: np.ndarray | None = None


def row_statistics(ensemble: Ensemble, sharpening: Sharpening, batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
    """What `estimate_shares` needs the mean of, and which rows could not be scored."""
    scores, projections, unusable = ensemble.scores(batch)
    # The class means were taken under the refits, so new rows are seen through them too.
    probabilities = [sharpening(member) for member in scores[1:] or scores]
    return np.hstack([sum(probabilities) / len(probabilities), summaries(probabilities, projections)]), unusable


def summaries(probabilities: list[np.ndarray], projections: np.ndarray) -> np.ndarray:
    """Where a row lies, how far out, and how sure the models are of it."""
    far_out, *sureness = (np.sqrt(np.einsum("ij,ij->i", part, part)) for part in (projections, *probabilities))
    return np.vstack([projections.T, far_out, np.mean(sureness, axis=0)]).T


def estimate_shares(reference: Reference, rows: np.ndarray, means: np.ndarray) -> ShareEstimates:
    """Each batch's shares, from its number of rows and its means of `row_statistics`."""
    unmixing = reference.unmixing
    probabilities, seen = np.hsplit(means, [len(unmixing.offset)])
    free = probabilities @ unmixing.matrix + unmixing.offset
    shares = _nearest_on_simplex(free, unmixing.metric)
    lower, upper = _interval(unmixing, shares, rows)
    outside = np.abs(free - shares) > _MATERIAL_SHARE + 2 * np.maximum(shares - lower, upper - shares)
    unusual = outside.any(axis=1) | _unlike(reference.probes, unmixing, free, shares, seen, rows)
    found = np.zeros((3, len(rows), len(reference.shared_error)))
    found[:, :, reference.sharpening.classes] = shares, lower, upper
    return ShareEstimates(found[0], found[1], found[2], unusual)


def _project(points: np.ndarray) -> np.ndarray:
    """The nearest points of the simplex (Held, Wolfe and Crowder 1974)."""
    excess = (np.cumsum(-np.sort(-points, axis=1), axis=1) - 1) / np.arange(1, points.shape[1] + 1)
    return np.maximum(points - excess.max(axis=1, keepdims=True), 0)


def _nearest_on_simplex(free: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """Minimise (α − free)ᵀ metric (α − free) by alternating directions, for the batches that need it."""
    shares, outside = _project(free), np.flatnonzero((free < 0).any(axis=1))
    if len(metric) == 2:
        return shares
    stiffness = np.exp(np.log(np.linalg.eigvalsh(metric)[1:]).mean())
    inverse = np.linalg.inv(metric + stiffness * np.eye(len(metric)))
    pull, point, debt = free[outside] @ metric, shares[outside], np.zeros_like(shares[outside])
    for _ in range(300):
        if not len(outside):
            break
        relaxed = (pull + stiffness * (point - debt)) @ inverse
        relaxed += (1 - relaxed.sum(axis=1, keepdims=True)) * inverse.sum(axis=0) / inverse.sum()
        last, point = point, _project(relaxed + debt)
        debt += relaxed - point
        shares[outside] = point
        moving = (np.abs(relaxed - point) + np.abs(point - last)).max(axis=1) > 1e-7
        outside, pull, point, debt = outside[moving], pull[moving], point[moving], debt[moving]
    return shares


def _interval(unmixing: Unmixing, shares: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values of each share that lie within Z of their own standard errors of the estimate (Fieller 1954).

    As one share moves by t, the others give way evenly. The variance is then a quadratic in t.
    """
    classes, errors = shares.shape[1], unmixing.mean_errors
    moves = (classes * np.eye(classes) - 1) / (classes - 1)
    reliance = np.square(shares) * errors.diagonal()
    unit = reliance @ unmixing.mean_variances / reliance.sum(axis=1, keepdims=True)
    pulled = shares @ errors
    constant = shares @ unmixing.row_variances / rows[:, None] + unit * (pulled * shares).sum(axis=1, keepdims=True)
    linear = (moves * unmixing.row_variances.T).sum(axis=1) / rows[:, None] + 2 * unit * (pulled @ moves)
    leading = 1 - Z**2 * unit * ((moves @ errors) * moves).sum(axis=1)
    half, constant = Z**2 * linear / 2, Z**2 * (constant + unmixing.blind) + 1e-18
    root, ends = np.sqrt(np.maximum(np.square(half) + leading * constant, 0)), []
    for end in (0, 1):
        room, towards = np.abs(end - shares), half * (2 * end - 1)
        # Where the class means' error could undo their difference, the far end may fit although nearer values do not.
        fits = leading * np.square(room) - 2 * towards * room <= constant
        ends.append(np.where(fits, end, shares + (2 * end - 1) * constant / np.maximum(root - towards, 1e-300)))
    return ends[0], ends[1]


def _unlike(
    probes: Probes, unmixing: Unmixing, free: np.ndarray, shares: np.ndarray, seen: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Whether the batch lies both clearly and materially away from the mixture that its shares describe."""
    distance = np.square((seen - free @ probes.class_means) @ probes.whitening).sum(axis=1)
    luck = (1 + _SMALL_BATCH / rows) / rows
    noise = shares @ probes.noise * (luck + ((shares @ unmixing.mean_errors) * shares).sum(axis=1))
    freedom = np.maximum(shares @ probes.noise / 2, 1)  # halved, because the residuals are not Gaussian
    return distance > noise * chdtri(freedom, _FALSE_ALARMS) / freedom + _MATERIAL_DISTANCE**2
