"""The estimator that learns from rows labelled with the nodes of a taxonomy."""

from typing import Any

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from llp_spark.engine.inputs.features import describe_features, feature_inputs, number_input, select_inputs
from llp_spark.engine.inputs.groups import group_key
from llp_spark.engine.passes.reducing import SparkReduce
from llp_spark.engine.taxonomy.labels import is_array, label_text
from llp_spark.features.raw.rows import ROW_GROUP
from llp_spark.flow.options import TaxonomyOptions
from llp_spark.flow.taxonomy import fit_taxonomy
from llp_spark.ml.params import OutputParams, params_of
from llp_spark.ml.taxonomy_model import TaxonomyModel
from llp_spark.ml.taxonomy_state import SavedWithTaxonomy
from llp_spark.tables.failures import spark_errors


@params_of(TaxonomyOptions)
class TaxonomyClassifier(Estimator, OutputParams, SavedWithTaxonomy):
    """Learns each row's class in a taxonomy, and to answer with a broader node when it is unsure.

    Params are set by keyword, and `explainParams()` lists them all. The usual ones:

    labelCol: the column of true nodes, as ids or as paths such as "food > fruit"; or one column for each level.
    taxonomy: a `Taxonomy`, or anything that `Taxonomy.read` takes. Labels that are paths need none.
    featuresCol, textCols: the feature columns, and those to read as free text.

    `fit` takes a Spark DataFrame with a row for each labelled item, and returns a `TaxonomyModel`:

        model = TaxonomyClassifier(labelCol="category", textCols="title").fit(products)
    """

    kind = "taxonomy-estimator"

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    @spark_errors("Cannot fit the data")
    def _fit(self, dataset: DataFrame) -> TaxonomyModel:
        options = self._options(TaxonomyOptions)
        features = describe_features(dataset, options.listed_features, options.text_cols, options.category_cols)
        taxonomy = self._taxonomy(dataset.sparkSession)
        inputs = feature_inputs(dataset, features) | {"bag": label_text(dataset, options.label_col, taxonomy.separator)}
        if options.weight_col:
            inputs["weight"] = number_input(dataset, options.weight_col, "weight")
        if options.group_col:
            inputs[ROW_GROUP] = group_key(dataset, options.group_col)
        reduce = SparkReduce(select_inputs(dataset, inputs))
        fitted = fit_taxonomy(reduce, features, taxonomy, options, is_array(dataset, options.label_col))
        return self._copyValues(TaxonomyModel(fitted, taxonomy.separator))
