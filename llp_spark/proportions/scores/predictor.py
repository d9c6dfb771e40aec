"""The small part of a model that goes out to score rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from llp_spark.features.feature_map import Scorer
from llp_spark.proportions.bags.label_basis import class_scores
from llp_spark.proportions.bags.shifts import adjusted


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
        if self.shift is not None:
            scores = adjusted(scores, self.shift(batch))
        return scores, unusable


@dataclass(frozen=True)
class Ensemble:
    """Scores a row under the model and then under each of its refits, from one evaluation of the kernel.

    scorer: its outputs are those of each member in turn, and then the projections that the probes need.
    """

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
        member_ends = self.label_basis.shape[1] * np.arange(1, self.members + 1)
        *members, projections = np.hsplit(outputs, member_ends)
        return [class_scores(member, self.label_basis) for member in members], projections, unusable
