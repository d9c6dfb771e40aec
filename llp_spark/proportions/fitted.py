"""A fitted proportions model, and the small part of it that goes out to score rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from llp_spark.features.feature_map import FeatureMap, Scorer
from llp_spark.proportions.mean_map import class_scores
from llp_spark.proportions.summary import Summary
from llp_spark.taxonomy.tree import Tree


@dataclass(frozen=True)
class Predictor:
    """shift: what to add to a batch's class scores (rows × classes, or one row), from its other columns."""

    scorer: Scorer
    label_basis: np.ndarray
    shift: Callable[[pa.RecordBatch], np.ndarray] | None = None

    def scores(self, batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """Rows × classes, whose softmax is the probabilities; and which rows could not be scored."""
        outputs, unusable = self.scorer.scores(batch)
        scores = class_scores(outputs, self.label_basis)
        return scores if self.shift is None else scores + self.shift(batch), unusable


@dataclass(frozen=True)
class Fitted:
    """parameters: features × outputs. label_basis: classes × outputs. class_nodes: each class's place in `tree`."""

    feature_map: FeatureMap
    parameters: np.ndarray
    label_basis: np.ndarray
    summary: Summary
    tree: Tree | None = None
    class_nodes: np.ndarray | None = None

    def predictor(self, shift: Callable[[pa.RecordBatch], np.ndarray] | None = None) -> Predictor:
        return Predictor(self.feature_map.scorer(self.parameters), self.label_basis, shift)
