"""A fitted proportions model, and the small part of it that goes out to score rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from llp_spark.features.feature_map import FeatureMap, Scorer
from llp_spark.features.hashing import mix
from llp_spark.proportions.bags.shifts import adjusted
from llp_spark.proportions.mean_map.loss import class_scores
from llp_spark.proportions.summary import ProportionsSummary
from llp_spark.solver.objective import softmax
from llp_spark.taxonomy.tree import Tree


@dataclass(frozen=True)
class Predictor:
    """shift: each row's adjustments to its class scores, from a batch's other columns."""

    scorer: Scorer
    label_basis: np.ndarray
    shift: Callable[[pa.RecordBatch], np.ndarray] | None = None

    def scores(self, batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """Rows × classes, whose softmax is the probabilities; and which rows could not be scored."""
        outputs, unusable = self.scorer.scores(batch)
        scores = class_scores(outputs, self.label_basis)
        return scores if self.shift is None else adjusted(scores, self.shift(batch)), unusable


@dataclass(frozen=True)
class Ensemble:
    """Scores a row under the model and then under each of its refits, from one evaluation of the kernel."""

    scorer: Scorer
    label_basis: np.ndarray
    members: int

    @property
    def width(self) -> int:
        """About how many numbers a row turns into."""
        return len(self.scorer.intercept) + self.members * len(self.label_basis)

    def scores(self, batch: pa.RecordBatch) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """Each member's class scores, the rows along the probes' directions, and which could not be scored."""
        outputs, unusable = self.scorer.scores(batch)
        outputs[unusable] = 0
        *members, projections = np.hsplit(outputs, self.label_basis.shape[1] * np.arange(1, self.members + 1))
        return [class_scores(member, self.label_basis) for member in members], projections, unusable


@dataclass(frozen=True)
class Sharpening:
    """Turns scores into g, the probabilities that shares are read from. `classes` are those that some bag held."""

    classes: np.ndarray
    factor: float
    shift: np.ndarray

    def scores(self, scores: np.ndarray) -> np.ndarray:
        return self.factor * scores[:, self.classes] + self.shift

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return softmax(self.scores(scores))[0]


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

    class_means: classes × summaries. whitening: summaries × residuals. noise: classes, the mean squared residual.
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
    """refits: refits × features × outputs, each without a part of the training rows; none if the model is very wide.

    shared_error: classes, the variance of a subgroup's share that a jackknife over the refits does not show.
    contrast_error: the relative error to allow in how far the probabilities set rows apart.
    hidden_contrast: a further such error, towards setting them too little apart, for scores that were shrunk.
    """

    refits: np.ndarray
    shared_error: np.ndarray
    contrast_error: float
    sharpening: Sharpening
    unmixing: Unmixing
    probes: Probes
    whole_bags: WholeBags | None = None
    hidden_contrast: float = 0.0


@dataclass(frozen=True)
class FittedProportions:
    """parameters: features × outputs. label_basis: classes × outputs. class_nodes: each class's place in `tree`."""

    feature_map: FeatureMap
    parameters: np.ndarray
    label_basis: np.ndarray
    summary: ProportionsSummary
    tree: Tree | None = None
    class_nodes: np.ndarray | None = None
    reference: Reference | None = None

    def predictor(self, shift: Callable[[pa.RecordBatch], np.ndarray] | None = None) -> Predictor:
        return Predictor(self.feature_map.scorer(self.parameters), self.label_basis, shift)

    def for_whole_bags(self) -> "FittedProportions | None":
        """The model whose subgroups may be whole bags. None unless the fit's bags had effects of their own."""
        if self.reference is None or (whole := self.reference.whole_bags) is None:
            return None
        no_refits = self.reference.refits[:0]  # the held-out bags' misses hold the model's error already
        reference = replace(self.reference, refits=no_refits, shared_error=whole.error)
        reference = replace(reference, contrast_error=0.0, hidden_contrast=0.0)
        return replace(self, parameters=whole.parameters, reference=reference)

    def ensemble(self, reference: Reference) -> Ensemble:
        parameters = np.hstack([self.parameters, *reference.refits, probe_directions(self.feature_map)])
        return Ensemble(self.feature_map.scorer(parameters), self.label_basis, 1 + len(reference.refits))


def probe_directions(feature_map: FeatureMap) -> np.ndarray:
    """Features × a few: random directions, and the one in which rows unlike all others lie.

    Saved format: a stored `Probes` was measured along exactly these.
    """
    width, basis = feature_map.width, feature_map.basis
    count = int(np.clip(2**21 // width, 2, 16))
    directions = mix(np.arange(width * count, dtype=np.uint64)).reshape(width, count) / 2.0**63 - 1
    outward = basis.centre @ basis.matrix
    directions[:, 0] = directions[-1] = 0
    directions[: len(outward), 0] = outward / max(np.linalg.norm(outward), 1e-9)
    return directions
