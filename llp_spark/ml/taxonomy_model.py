"""The fitted classifier that backs off through a taxonomy."""

from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from llp_spark.engine.inputs.features import feature_inputs
from llp_spark.engine.passes.scoring import score_column
from llp_spark.engine.taxonomy.labels import label_text
from llp_spark.engine.taxonomy.predictions import FIELDS, answer_struct
from llp_spark.errors import InputError
from llp_spark.features.encoder import Encoder
from llp_spark.ml.scoring_model import Prediction, ScoringModel
from llp_spark.readers.totals.tabulation import sort_classes
from llp_spark.saving import tags
from llp_spark.saving.state import from_state, to_state
from llp_spark.tables.names import Names
from llp_spark.taxonomy.learner.summary import FittedTaxonomy, TaxonomySummary
from llp_spark.taxonomy.tree import ITSELF
from llp_spark.taxonomy.weights import Weights

MAX_PROBABILITIES = 2000  # a batch of 10,000 rows then holds 160 MB of them


class TaxonomyModel(ScoringModel):
    """Made by `TaxonomyClassifier.fit` or by `load`. `score` is for tables, and `transform` for MLlib.

    `predicted_label` is the node with the least expected cost or, under a `threshold` other than one half, the deepest
    node that is more probable than that. `prediction` is always a class.
    """

    kind = "taxonomy"
    fitted: FittedTaxonomy

    def __init__(self, fitted: FittedTaxonomy, separator: str) -> None:
        super().__init__()
        self._setDefault(threshold=0.5)
        self.fitted, self.separator = fitted, separator

    @property
    def summary(self) -> TaxonomySummary:
        return self.fitted.summary

    @property
    def weights(self) -> Weights:
        """Those of the training labels, on the part of the taxonomy that they use."""
        return Weights(self.fitted.classifier.tree, self.fitted.labelled)

    @property
    def label_loss(self) -> np.ndarray:
        """For each node of `weights.tree`, the part of the held-out risk that comes from rows with that label."""
        return self.fitted.label_loss

    @property
    def classes(self) -> list[str]:
        return list(self._ranks)

    @property
    def encoder(self) -> Encoder:
        return self.fitted.classifier.feature_map.encoder

    @cached_property
    def _ranks(self) -> dict[str, int]:
        classifier = self.fitted.classifier
        ranks = {classifier.tree.nodes[at]: rank for rank, at in enumerate(classifier.class_nodes)}
        return {name: ranks[name] for name in sort_classes(ranks)}

    def score(self, frame: DataFrame) -> DataFrame:
        """Every row and column, plus `predicted_label` and `likeliest_label`, each with its probability.

        The array `probability` is left out if `probabilityCol` is empty, or past `MAX_PROBABILITIES` classes.
        """
        return super().score(frame)

    def _scored(self, frame: DataFrame) -> DataFrame:
        found = self._checked_predict(frame, raw=False)
        outputs = [("predicted_label", found.label), *found.more.items()]
        return self._with_columns(frame, outputs + [("probability", found.probability)] * self._gives_array(raw=False))

    def _spellings(self, frame: DataFrame, labelCol: Names) -> list[Column]:
        labels = label_text(frame, labelCol, self.separator)
        return [labels, F.concat(labels, F.lit(ITSELF))]

    def _gives_array(self, raw: bool) -> bool:
        wanted = bool(self["probabilityCol"] or (raw and self["rawPredictionCol"]))
        if wanted and raw and len(self._ranks) > MAX_PROBABILITIES:
            raise InputError(
                f"A vector of {len(self._ranks):,} probabilities for every row is too large; the limit is "
                f'{MAX_PROBABILITIES:,}. Use `score`, or set `probabilityCol` and `rawPredictionCol` to "".'
            )
        return wanted and len(self._ranks) <= MAX_PROBABILITIES

    def _predict(self, frame: DataFrame, raw: bool) -> Prediction:
        with_array, numbers = self._gives_array(raw), T.ArrayType(T.DoubleType())
        fields = list(map(T.StructField, FIELDS, [T.StringType(), T.DoubleType()] * 2 + [T.IntegerType()]))
        schema = T.StructType(fields + [T.StructField("probability", numbers)] * with_array)
        classifier, ranks = self.fitted.classifier, list(self._ranks.values())
        step = partial(answer_struct, classifier, self.fitted.edge_weights, ranks, self["threshold"], with_array)
        found = score_column(frame, feature_inputs(frame, self.features), step, schema)
        probability = found["probability"] if with_array else F.lit(None).cast(numbers)
        more = {name: found[name] for name in ("predicted_probability", "likeliest_label", "likeliest_probability")}
        return Prediction(found["predicted_label"], found["index"], probability, F.transform(probability, F.ln), more)

    def _state(self) -> dict[str, Any]:
        return {"fitted": to_state(self.fitted), "separator": self.separator}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(from_state(state["fitted"], tags.TAXONOMY_MODEL), state["separator"])
