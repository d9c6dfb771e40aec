"""The fitted classifier that backs off through a taxonomy, on Spark."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from llp_spark.engine.inputs.features import feature_inputs
from llp_spark.engine.passes.scoring import score_column
from llp_spark.engine.taxonomy.labels import label_text
from llp_spark.errors import InputError
from llp_spark.flow.models import TaxonomyModelBase
from llp_spark.flow.taxonomy_answers import FIELDS
from llp_spark.ml.scoring_model import Prediction, ScoringModel
from llp_spark.tables.names import Names
from llp_spark.taxonomy.back_off import LEAST_COST
from llp_spark.taxonomy.learner.summary import FittedTaxonomy
from llp_spark.taxonomy.tree import ITSELF

MAX_PROBABILITIES = 2000  # a batch of 10,000 rows then holds 160 MB of them
_FIELD_TYPES = (T.StringType(), T.DoubleType(), T.StringType(), T.DoubleType(), T.IntegerType())


class TaxonomyModel(TaxonomyModelBase, ScoringModel):
    """Made by `TaxonomyClassifier.fit` or by `load`. `score` is for tables, and `transform` for MLlib.

    `predicted_label` is the node with the least expected cost or, under a `threshold` other than one half, the deepest
    node that is more probable than that. `prediction` is always a class.

        model = TaxonomyModel.load("models/catalogue")
        model.setParams(threshold=0.9).score(products)
    """

    def __init__(self, fitted: FittedTaxonomy, separator: str) -> None:
        super().__init__(fitted, separator)
        self._setDefault(threshold=LEAST_COST)

    def score(self, frame: DataFrame) -> DataFrame:
        """Every row and column, plus `predicted_label` and `likeliest_label`, each with its probability.

        The array `probability` is in the order of `classes`. It is left out if `probabilityCol` is empty, or past
        `MAX_PROBABILITIES` classes.

        frame: rows with the feature columns of the fit.

            model.score(products).select("title", "predicted_label", "predicted_probability")
        """
        return super().score(frame)

    def _scored(self, frame: DataFrame) -> DataFrame:
        found = self._checked_predict(frame, raw=False)
        outputs = [("predicted_label", found.label), *found.more.items()]
        if self._gives_array(raw=False):
            outputs.append(("probability", found.probability))
        return self._with_columns(frame, outputs, found.helpers)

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
        with_array = self._gives_array(raw)
        numbers = T.ArrayType(T.DoubleType())
        schema = T.StructType(list(map(T.StructField, FIELDS, _FIELD_TYPES)))
        if with_array:
            schema.add("probability", numbers)
        answer = self._answering(self["threshold"], with_array)
        found = score_column(frame, feature_inputs(frame, self.features), answer, schema)
        probability = found["probability"] if with_array else F.lit(None).cast(numbers)
        more = {name: found[name] for name in ("predicted_probability", "likeliest_label", "likeliest_probability")}
        return Prediction(found["predicted_label"], found["index"], probability, F.transform(probability, F.ln), more)
