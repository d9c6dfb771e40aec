"""A fitted proportions model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from llp_spark.features.feature_map import FeatureMap
from llp_spark.proportions.prevalence.reference import Reference, probe_directions
from llp_spark.proportions.scores.predictor import Ensemble, Predictor
from llp_spark.proportions.summary import ProportionsSummary
from llp_spark.taxonomy.tree import Tree


@dataclass(frozen=True)
class FittedProportions:
    """All that is saved of a fit.

    parameters: features × outputs.
    label_basis: classes × outputs.
    tree, class_nodes: the taxonomy that relates the classes, if any, and each class's place in it.
    reference: what estimating the shares of new rows needs.
    """

    feature_map: FeatureMap
    parameters: np.ndarray
    label_basis: np.ndarray
    summary: ProportionsSummary
    tree: Tree | None = None
    class_nodes: np.ndarray | None = None
    reference: Reference | None = None

    def predictor(self, shift: Callable[[pa.RecordBatch], np.ndarray] | None = None) -> Predictor:
        return Predictor(self.feature_map.scorer(self.parameters), self.label_basis, shift)

    def ensemble(self, reference: Reference) -> Ensemble:
        parameters = np.hstack([self.parameters, *reference.refits, probe_directions(self.feature_map)])
        return Ensemble(self.feature_map.scorer(parameters), self.label_basis, 1 + len(reference.refits))

    def for_whole_bags(self) -> "FittedProportions | None":
        """The model whose subgroups may be whole bags. None unless the fit's bags had effects of their own."""
        if self.reference is None or (whole := self.reference.whole_bags) is None:
            return None
        reference = replace(
            self.reference,
            refits=self.reference.refits[:0],  # the held-out bags' misses hold the model's error already
            shared_error=whole.error,
            contrast_error=0.0,
            hidden_contrast=0.0,
        )
        return replace(self, parameters=whole.parameters, reference=reference)
