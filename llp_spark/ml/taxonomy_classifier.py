"""The estimator that learns from rows labelled with the nodes of a taxonomy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from pyspark.ml import Estimator
from pyspark.ml.param import TypeConverters
from pyspark.sql import DataFrame

from llp_spark.data.dataset import Dataset
from llp_spark.engine.inputs.features import feature_inputs, number_input, select_inputs
from llp_spark.engine.inputs.groups import group_columns, group_hash
from llp_spark.engine.passes.reducing import SparkReduce
from llp_spark.engine.taxonomy.labels import check_arrays_are_paths, is_array, label_text
from llp_spark.errors import InputError, quote_some
from llp_spark.features.descriptions import describe_columns
from llp_spark.features.rows import ROW_GROUP
from llp_spark.ml.params import FeatureParams, OutputParams, one_of, param, to_names
from llp_spark.ml.persistence import Saved
from llp_spark.ml.scoring_model import THRESHOLD_RULE, ScoringModel
from llp_spark.ml.taxonomy import Taxonomy
from llp_spark.ml.taxonomy_model import TaxonomyModel
from llp_spark.ml.taxonomy_state import saved_taxonomy, taxonomy_state
from llp_spark.tables.failures import spark_errors
from llp_spark.taxonomy.learner.fit import METHODS, PROBABILISTIC, TaxonomySettings, learn
from llp_spark.taxonomy.paths import MAX_LEVELS, paths_of
from llp_spark.taxonomy.tree import Tree


class TaxonomyClassifier(Saved, Estimator, FeatureParams, OutputParams):
    """Learns each row's class in a taxonomy, and to answer with a broader node when it is unsure.

    `explainParams()` lists the params. Each is set by keyword.
    """

    kind = "taxonomy-estimator"

    labelCol = param("labelCol", "the column of true nodes (ids or paths), or one column for each level", to_names)
    taxonomy = param("taxonomy", "a Taxonomy, or anything that Taxonomy.read takes; unset, the labels are paths")
    groupCol = param("groupCol", "columns whose rows are held out together; unset, near copies are", to_names)
    method = param("method", f"one of {', '.join(METHODS)}", TypeConverters.toString)
    threshold = ScoringModel.threshold

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(labelCol=["label"], method=PROBABILISTIC, threshold=0.5)
        self.setParams(**params)

    @spark_errors("Cannot fit the data")
    def _fit(self, dataset: DataFrame) -> TaxonomyModel:
        self._check_params()
        features = self._describe_features(dataset)
        taxonomy = Taxonomy.read(self["taxonomy"], spark=dataset.sparkSession)
        inputs = feature_inputs(dataset, features) | {"bag": label_text(dataset, self["labelCol"], taxonomy.separator)}
        if self["weightCol"]:
            inputs["weight"] = number_input(dataset, self["weightCol"], "weight")
        if self["groupCol"]:
            inputs[ROW_GROUP] = group_hash(group_columns(dataset, self["groupCol"]))

        data = Dataset(SparkReduce(select_inputs(dataset, inputs)), features, self["sampleRows"], self["seed"], "label")
        labels = data.bags.keys.to_pylist()
        what = f'Column "{"+".join(self["labelCol"])}"'
        if is_array(dataset, self["labelCol"]):
            check_arrays_are_paths(taxonomy, labels, data.bags.rows, what)
        taxonomy, leaves = taxonomy.locate(labels, data.bags.rows, what)
        settings = TaxonomySettings(
            self["method"],
            self["kernel"],
            self["kernelFeatures"],
            self["bandwidth"],
            self["regParam"],
            self["threshold"],
        )
        fitted = learn(data, taxonomy.tree, leaves, settings)
        tree = _spelt_like(taxonomy.renamed(labels), fitted.classifier.tree, taxonomy.separator)
        classifier = replace(fitted.classifier, tree=tree)
        summary = replace(fitted.summary, columns=describe_columns(classifier.feature_map.encoder))
        fitted = replace(fitted, classifier=classifier, summary=summary)
        return self._copyValues(TaxonomyModel(fitted, taxonomy.separator))

    def _check_params(self) -> None:
        self._check_feature_params()
        self._require({"method": one_of(METHODS)} | THRESHOLD_RULE)
        labels = {name.lower() for name in self["labelCol"]}
        features = [*self._feature_names(), *self["textCols"], *self["categoryCols"]]
        if leaked := [name for name in features if name.lower() in labels]:
            raise InputError(f"{quote_some(leaked)} is both a feature and the label. Take it out of --feature-cols.")

    def _state(self) -> dict[str, Any]:
        return taxonomy_state(lambda: Taxonomy.read(self["taxonomy"]), self["taxonomy"])

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(taxonomy=saved_taxonomy(state))


def _spelt_like(labels: Sequence[str | None], tree: Tree, separator: str) -> Tree:
    """Where a taxonomy has ids but the labels are paths, answers are paths too."""
    if (tree.positions(str(label).strip() for label in labels) >= 0).any() or tree.depths.max() > MAX_LEVELS:
        return tree
    return replace(tree, nodes=tuple(paths_of(tree, separator)))
