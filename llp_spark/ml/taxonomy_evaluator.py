"""The calibrated risk as a `pyspark.ml` Evaluator."""

from typing import Any, Self

from pyspark.ml.evaluation import Evaluator
from pyspark.ml.param import TypeConverters
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from llp_spark.engine.passes.scoring import look_up
from llp_spark.engine.taxonomy.labels import label_text
from llp_spark.ml.params import KeywordParams, one_of, param, to_names
from llp_spark.ml.persistence import Saved
from llp_spark.ml.taxonomy import Taxonomy
from llp_spark.ml.taxonomy_state import saved_taxonomy, taxonomy_state
from llp_spark.tables.names import column

_METRICS = {"risk": "risk", "excessRisk": "excess_risk", "hierarchicalF1": "hierarchical_f1", "accuracy": "accuracy"}


class TaxonomyRiskEvaluator(Evaluator, KeywordParams, Saved):
    """Give `weights`, or a calibrated `taxonomy`, so that every fold is priced alike. Else each uses its own counts."""

    kind = "taxonomy-risk-evaluator"

    taxonomy = param("taxonomy", "a Taxonomy, or anything that Taxonomy.read takes; unset, the labels are paths")
    weights = param("weights", "a stored table of weights")
    labelCol = param("labelCol", "the column of true nodes, or one for each level", to_names)
    predictionCol = param("predictionCol", "the column of predicted nodes, or one for each level", to_names)
    countCol = param("countCol", "column that says how many rows each row stands for", TypeConverters.toString)
    classes = param("classes", "the nodes that MLlib's class indices, which are doubles, stand for", to_names)
    metricName = param("metricName", f"one of {', '.join(_METRICS)}", TypeConverters.toString)

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(labelCol=["label"], predictionCol=["predicted_label"], metricName="risk")
        self.setParams(**params)

    def setParams(self, **values: Any) -> Self:
        super().setParams(**values)
        self._require({"metricName": one_of(_METRICS)})
        return self

    def isLargerBetter(self) -> bool:
        return self["metricName"] in ("hierarchicalF1", "accuracy")

    def _evaluate(self, dataset: DataFrame) -> float:
        taxonomy = self._taxonomy(dataset.sparkSession)
        labels, predictions = self["labelCol"], self["predictionCol"]
        if self["classes"]:
            names = {"true": labels, "predicted": predictions}
            nodes = [self._nodes(dataset, names[role], taxonomy.separator).alias(role) for role in names]
            counts = [column(dataset, self["countCol"])[0].alias(self["countCol"])] if self["countCol"] else []
            dataset, labels, predictions = dataset.select(*nodes, *counts), ["true"], ["predicted"]
        score = taxonomy.risk(dataset, labels, [predictions], countCol=self["countCol"]).scores[0]
        return getattr(score, _METRICS[self["metricName"]])

    def _nodes(self, dataset: DataFrame, names: list[str], separator: str) -> Any:
        values, kind = column(dataset, names[0])
        if isinstance(kind, T.DoubleType):
            return look_up(self["classes"], values.try_cast("int"))
        return values if len(names) == 1 else label_text(dataset, names, separator)

    def _taxonomy(self, spark: Any = None) -> Taxonomy:
        taxonomy = Taxonomy.read(self["taxonomy"], spark=spark)
        return taxonomy if self["weights"] is None else taxonomy.with_weights(self["weights"], spark)

    def _state(self) -> dict[str, Any]:
        return taxonomy_state(self._taxonomy, self["taxonomy"], self["weights"])

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(taxonomy=saved_taxonomy(state))
