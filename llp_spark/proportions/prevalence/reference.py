"""What a model remembers of its training rows in order to estimate the class shares of new ones. It holds no row."""

from dataclasses import dataclass

import numpy as np

from llp_spark.features.feature_map import FeatureMap
from llp_spark.features.raw.hashing import mix
from llp_spark.proportions.bags.label_basis import probabilities_of

# Saved format, as `probe_directions` is.
_DIRECTION_CELLS = 2**21
_DIRECTION_RANGE = (2, 16)
_LEAST_LENGTH = 1e-9


@dataclass(frozen=True)
class Sharpening:
    """Turns scores into g, the probabilities that shares are read from. `classes` are those that some bag held."""

    classes: np.ndarray
    factor: float
    shift: np.ndarray

    def scores(self, scores: np.ndarray) -> np.ndarray:
        return self.factor * scores[:, self.classes] + self.shift

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return probabilities_of(self.scores(scores))


@dataclass(frozen=True)
class Unmixing:
    """Eq. 15 without its constraints: shares = mean of g @ matrix + offset. It knows the classes of `Sharpening`.

    metric: the quadratic form that eq. 15 minimises around that solution.
    row_variances: true class × class, the variance of one row's contribution to a share.
    mean_errors: (PᵀWP + n₀I)⁻¹, the covariance of the class means per unit of `mean_variances`.
    mean_variances: like `row_variances`, for the training rows that each class's mean rests on.
    blind: the variance that is left in each share where the model cannot tell classes apart.
    """

    matrix: np.ndarray
    offset: np.ndarray
    metric: np.ndarray
    row_variances: np.ndarray
    mean_errors: np.ndarray
    mean_variances: np.ndarray
    blind: np.ndarray


@dataclass(frozen=True)
class Probes:
    """Summaries of a row which, less what its shares explain, have mean zero in any mixture of the classes.

    class_means: classes × summaries.
    whitening: summaries × residuals.
    noise: per class, the mean squared residual.
    """

    class_means: np.ndarray
    whitening: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True)
class WholeBags:
    """Predicts the shares of a whole natural bag. A bag's mix of rows also says something about the bag itself.

    error: classes, the variance of a held-out bag's share around its prediction, beyond the luck of its rows.
    """

    parameters: np.ndarray
    error: np.ndarray


@dataclass(frozen=True)
class Reference:
    """All that a model needs, beside its parameters, to estimate the class shares of new rows with intervals.

    For subgroups of a population like the training one:
    refits: refits × features × outputs, each without a part of the training rows; none if the model is very wide.
    shared_error: per class, the variance of a subgroup's share that a jackknife over the refits does not show.
    contrast_error: the relative error to allow in a subgroup's contrast, which is its distance from the overall share.
    hidden_contrast: a further such error, towards too small a contrast, for scores that were shrunk.

    For batches, whose shares may be anything:
    sharpening: from a row's scores to the probabilities that are averaged.
    unmixing: from a batch's mean probabilities to its shares.
    probes: notice a batch that is no mixture of the classes at all.

    For new natural bags:
    whole_bags: the parameters that predict their totals.
    """

    refits: np.ndarray
    shared_error: np.ndarray
    contrast_error: float
    sharpening: Sharpening
    unmixing: Unmixing
    probes: Probes
    whole_bags: WholeBags | None = None
    hidden_contrast: float = 0.0


def probe_directions(feature_map: FeatureMap) -> np.ndarray:
    """Features × a few: first the direction in which rows unlike all others lie, then random ones.

    Saved format: a stored `Probes` was measured along exactly these.
    """
    width = feature_map.width
    count = int(np.clip(_DIRECTION_CELLS // width, *_DIRECTION_RANGE))
    hashes = mix(np.arange(width * count, dtype=np.uint64)).reshape(width, count)
    directions = hashes / 2.0**63 - 1
    directions[-1] = 0  # the constant tells nothing

    outward = feature_map.basis.centre @ feature_map.basis.matrix
    directions[:, 0] = 0
    directions[: len(outward), 0] = outward / max(np.linalg.norm(outward), _LEAST_LENGTH)
    return directions


def probe_summaries(probabilities: list[np.ndarray], projections: np.ndarray) -> np.ndarray:
    """Rows × summaries: where a row lies along the directions, how far out, and how sure some models are of it."""
    sureness = np.mean([_lengths(of_model) for of_model in probabilities], axis=0)
    return np.vstack([projections.T, _lengths(projections), sureness]).T


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))
