"""What every fitted model shares: the columns that scoring adds, for people and for MLlib."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import TypeConverters
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from llp_spark.engine.inputs.drift import check_drift
from llp_spark.engine.inputs.features import DRIFT_REMEDY, check_meanings, check_outputs_are_new
from llp_spark.engine.passes.scoring import row_by_row
from llp_spark.features.columns import Feature
from llp_spark.features.encoder import Encoder
from llp_spark.ml.params import OutputParams, Rule, param
from llp_spark.ml.persistence import Saved
from llp_spark.tables.names import Names, column
from llp_spark.tables.sources import Source

THRESHOLD_RULE: dict[str, Rule] = {"threshold": (lambda threshold: 0 <= threshold <= 1, "from 0 to 1")}


@dataclass(frozen=True)
class Prediction:
    """Columns that are null for a row that cannot be scored.

    index: the position in `classes` of the most probable class.
    probability, raw: arrays in the order of `classes`.
    more: further columns that `score` adds, by name.
    steps: helper columns that the others read. They are added in turn, and dropped at the end.
    """

    label: Column
    index: Column
    probability: Column
    raw: Column
    more: dict[str, Column]
    steps: Sequence[dict[str, Column]] = ()


class ScoringModel(Saved, Model, OutputParams):
    fitted: Any
    _unsaved_params = ("allowDrift",)  # whoever loads the model has not asked to skip the check
    threshold = param(
        "threshold", "predict the deepest node of the taxonomy that is more probable than this", TypeConverters.toFloat
    )
    allowDrift = param("allowDrift", "score features even if they are unlike the fit's", TypeConverters.toBoolean)

    @property
    @abstractmethod
    def classes(self) -> list[str]:
        """The classes, in the order of the probabilities."""

    @property
    @abstractmethod
    def encoder(self) -> Encoder:
        """How the model turns columns into numbers."""

    @property
    def features(self) -> tuple[Feature, ...]:
        """The columns that the model reads."""
        return self.encoder.features

    @abstractmethod
    def _predict(self, frame: DataFrame, raw: bool) -> Prediction:
        """`raw` says whether the raw scores will be read."""

    def score(self, frame: DataFrame) -> DataFrame:
        """Every row and column, plus `predicted_label` and `probability` in plain types that any table can hold."""
        scored = self._scored(frame)
        self._check_drift(frame)
        return scored

    def _scored(self, frame: DataFrame) -> DataFrame:
        """What `score` gives, with no row read."""
        return self._with_scores(frame, self._checked_predict(frame, raw=False))

    def _check_meanings(self, frame: DataFrame) -> None:
        if not self["allowDrift"]:
            check_meanings(frame, self.features, DRIFT_REMEDY)

    def _check_drift(self, frame: DataFrame) -> None:
        if not self["allowDrift"]:
            check_drift(frame, self.encoder)

    def index_labels(self, frame: DataFrame, labelCol: Names = "label", outputCol: str = "label_index") -> DataFrame:
        """Add true labels' positions in `classes`, which MLlib's evaluators need. Any other label gets null."""
        position = F.greatest(
            *(F.array_position(F.lit(self.classes), text) for text in self._spellings(frame, labelCol))
        )
        return frame.withColumn(outputCol, F.when(position > 0, (position - 1).cast("double")))

    @abstractmethod
    def _spellings(self, frame: DataFrame, labelCol: Any) -> list[Column]:
        """The names that each row's true label may have among `classes`."""

    def record_source(self, source: Source, where: str | None) -> Self:
        """Note in the summary where the training rows were read."""
        origin = {"source": source.location, "source_filter": where, "source_version": source.version}
        self.fitted = replace(self.fitted, summary=replace(self.fitted.summary, **origin))
        return self

    def _repr_html_(self) -> str:
        from llp_spark.report.page import Report  # the one import that points upward

        return Report(self)._repr_html_()

    def _transform(self, dataset: DataFrame) -> DataFrame:
        found = self._checked_predict(dataset, raw=True)
        outputs = [
            (self["rawPredictionCol"], F.when(found.index.isNotNull(), array_to_vector(found.raw))),
            (self["probabilityCol"], F.when(found.index.isNotNull(), array_to_vector(found.probability))),
            (self["predictionCol"], found.index.cast("double")),
            ("predicted_label", found.label),
        ]
        return self._with_columns(dataset, [(name, values) for name, values in outputs if name], found.steps)

    def _checked_predict(self, frame: DataFrame, raw: bool) -> Prediction:
        self._require(THRESHOLD_RULE)
        self._check_meanings(frame)
        return self._predict(frame, raw)

    def _with_scores(self, frame: DataFrame, found: Prediction) -> DataFrame:
        outputs = [("predicted_label", found.label), ("probability", found.probability), *found.more.items()]
        return self._with_columns(frame, outputs, found.steps)

    def _with_columns(
        self, frame: DataFrame, outputs: Sequence[tuple[str, Column]], steps: Sequence[dict[str, Column]] = ()
    ) -> DataFrame:
        named = {self["outputPrefix"] + name: values for name, values in outputs}
        check_outputs_are_new(frame, list(named))
        rows = row_by_row(frame, column(frame, self.features[0].name)[0])
        for added in (*steps, named):
            rows = rows.select("*", *(values.alias(name) for name, values in added.items()))
        return rows.drop(*(name for added in steps for name in added)) if steps else rows
