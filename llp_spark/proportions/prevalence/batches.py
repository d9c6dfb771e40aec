"""The class shares of a batch of new rows: eq. 15 of the paper, on the model's probabilities.

A batch needs only the sums of a few numbers per row, so any number of batches take one pass.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import chdtri

from llp_spark.numerics import ratio
from llp_spark.proportions import tuning
from llp_spark.proportions.prevalence.reference import Probes, Reference, Sharpening, Unmixing, probe_summaries
from llp_spark.proportions.prevalence.simplex import nearest_on_simplex
from llp_spark.proportions.scores.predictor import Ensemble

Z = 1.959964  # of a 95% interval
_LEAST_VARIANCE = 1e-18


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
    # The class means were taken under the refits, so new rows are seen through them too, if there are any.
    probabilities = [sharpening(member) for member in scores[1:] or scores]
    mean = sum(probabilities) / len(probabilities)
    return np.hstack([mean, probe_summaries(probabilities, projections)]), unusable


def estimate_shares(reference: Reference, rows: np.ndarray, means: np.ndarray) -> ShareEstimates:
    """Each batch's shares, from its number of rows and its means of `row_statistics`."""
    unmixing = reference.unmixing
    probabilities, summaries = np.hsplit(means, [len(unmixing.offset)])
    unconstrained = probabilities @ unmixing.matrix + unmixing.offset
    shares = nearest_on_simplex(unconstrained, unmixing.metric)
    lower, upper = _interval(unmixing, shares, rows)

    margin = tuning.MATERIAL_SHARE + 2 * np.maximum(shares - lower, upper - shares)
    is_impossible = (np.abs(unconstrained - shares) > margin).any(axis=1)
    is_unlike = _is_unlike(reference.probes, unmixing, unconstrained, shares, summaries, rows)

    def of_all_classes(of_held_classes: np.ndarray) -> np.ndarray:
        values = np.zeros((len(rows), len(reference.shared_error)))
        values[:, reference.sharpening.classes] = of_held_classes
        return values

    return ShareEstimates(
        of_all_classes(shares), of_all_classes(lower), of_all_classes(upper), is_impossible | is_unlike
    )


def _interval(unmixing: Unmixing, shares: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values of each share that lie within Z of their own standard errors of the estimate (Fieller 1954).

    As one share moves by t, the others give way evenly. Its variance is then a quadratic in t, and the ends solve
    t² = Z² variance(t), which is written below as  leading t² − 2 half t − constant = 0.
    """
    classes = shares.shape[1]
    errors = unmixing.mean_errors
    moves = (classes * np.eye(classes) - 1) / (classes - 1)
    reliance = np.square(shares) * errors.diagonal()
    error_unit = reliance @ unmixing.mean_variances / reliance.sum(axis=1, keepdims=True)
    pulled = shares @ errors

    # Each coefficient of the variance has a part from the batch's own rows, and one from the class means' errors.
    at_estimate = shares @ unmixing.row_variances / rows[:, None]
    at_estimate += error_unit * (pulled * shares).sum(axis=1, keepdims=True)
    linear = (moves * unmixing.row_variances.T).sum(axis=1) / rows[:, None] + 2 * error_unit * (pulled @ moves)
    quadratic = error_unit * ((moves @ errors) * moves).sum(axis=1)

    leading = 1 - Z**2 * quadratic
    half = Z**2 * linear / 2
    constant = Z**2 * (at_estimate + unmixing.blind) + _LEAST_VARIANCE
    root = np.sqrt(np.maximum(np.square(half) + leading * constant, 0))

    def end_towards(bound: int) -> np.ndarray:
        sign = 1 if bound else -1
        room = np.abs(bound - shares)
        # Where the class means' error could undo their difference, the bound may fit although nearer values do not.
        bound_fits = leading * np.square(room) - 2 * sign * half * room <= constant
        return np.where(bound_fits, bound, shares + ratio(sign * constant, root - sign * half))

    return end_towards(0), end_towards(1)


def _is_unlike(
    probes: Probes,
    unmixing: Unmixing,
    unconstrained: np.ndarray,
    shares: np.ndarray,
    summaries: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """Whether the batch lies both clearly and materially away from the mixture that its shares describe."""
    distance = np.square((summaries - unconstrained @ probes.class_means) @ probes.whitening).sum(axis=1)
    of_rows = (1 + tuning.SMALL_BATCH / rows) / rows
    of_class_means = ((shares @ unmixing.mean_errors) * shares).sum(axis=1)
    row_noise = shares @ probes.noise
    freedom = np.maximum(row_noise / 2, 1)  # halved, because the residuals are not Gaussian
    by_chance = row_noise * (of_rows + of_class_means) * chdtri(freedom, tuning.BATCH_FALSE_ALARMS) / freedom
    return distance > by_chance + tuning.MATERIAL_DISTANCE**2
