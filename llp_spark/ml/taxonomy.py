"""A taxonomy, and what can be done with it on DataFrames."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pyspark.sql import DataFrame, SparkSession

from llp_spark.engine.passes.scoring import row_by_row
from llp_spark.engine.taxonomy import costs
from llp_spark.engine.taxonomy.back_off import back_off_column
from llp_spark.engine.taxonomy.counts import NodeColumns
from llp_spark.engine.taxonomy.labels import check_arrays_are_paths
from llp_spark.engine.taxonomy.risk import risks_of
from llp_spark.errors import InputError, quote_some
from llp_spark.readers.cells import text_of
from llp_spark.readers.taxonomies.label_map import read_label_map
from llp_spark.readers.taxonomies.layout import TaxonomyLayout
from llp_spark.readers.taxonomies.read import read_tree
from llp_spark.readers.taxonomies.weights import read_weights, weights_table
from llp_spark.tables.collecting import cluster_for
from llp_spark.tables.failures import spark_errors
from llp_spark.tables.names import Names, as_names, column
from llp_spark.taxonomy.back_off import back_off, check_probabilities
from llp_spark.taxonomy.costs import FULL, Costs
from llp_spark.taxonomy.hierarchy import Hierarchy
from llp_spark.taxonomy.paths import SEPARATOR, split_path, tree_of_paths
from llp_spark.taxonomy.risk.estimators import EXACT
from llp_spark.taxonomy.risk.exact import Risks
from llp_spark.taxonomy.tree import Tree

Nodes = Iterable[Any] | None


class Taxonomy(Hierarchy):
    """A tree of nodes and, once it is calibrated to a corpus, their `weights`. No method changes it.

    `Taxonomy()` has no file: it takes its nodes from labels that are paths. Wherever a method takes a column of nodes,
    a list of level columns will do. `cost` is "full", "figure-2" or "held-out"; see `Costs`.
    """

    @classmethod
    def read(
        cls,
        source: Any,
        *,
        taxonomyForm: str | None = None,
        labelMap: Any = None,
        nodeCol: str | None = None,
        parentCol: str | None = None,
        levelCols: Names = (),
        separator: str = SEPARATOR,
        severalParents: str = "refuse",
        encoding: str = "utf-8",
        spark: SparkSession | None = None,
    ) -> Taxonomy:
        """Read a path, a table name, a Spark or pandas DataFrame, a dict from child to parent, or a list of paths.

        None stands for no file, and a `Taxonomy` is taken as it is.

        taxonomyForm: the source's form, where it could be read in two ways. The refusal names the choices.
        labelMap: a table of "old" and "new" nodes, or a dict. It applies to labels, predictions and stored weights.
        nodeCol, parentCol, levelCols: the columns, where a table has unusual names for them.
        severalParents: "refuse" a node with several parents, or keep the one listed "first".
        """
        taxonomy = source if isinstance(source, Taxonomy) else cls(separator=separator)
        if isinstance(source, list | tuple):
            taxonomy = cls.from_paths(source, separator)
        elif source is not None and source is not taxonomy:
            levels = as_names(levelCols)
            layout = TaxonomyLayout(nodeCol, parentCol, levels, separator, severalParents, encoding, taxonomyForm)
            taxonomy = replace(taxonomy, tree=read_tree(cluster_for(source, spark), source, layout))
        return (
            taxonomy
            if labelMap is None
            else taxonomy.with_renames(read_label_map(cluster_for(labelMap, spark), labelMap, encoding))
        )

    @classmethod
    def from_paths(cls, paths: Iterable[str | Sequence[str]], separator: str = SEPARATOR) -> Taxonomy:
        """From paths such as "A > B", or lists of names such as ["A", "B"]."""
        empty = cls(separator=separator)
        lists = [split_path(path, separator) if isinstance(path, str) else list(map(str, path)) for path in paths]
        if not lists or not all(lists):
            raise InputError('A taxonomy needs at least one path, such as "A > B", and no empty one.')
        return replace(empty, tree=tree_of_paths(lists, separator))

    @spark_errors("Cannot count the labels")
    def calibrate(self, corpus: DataFrame, labelCol: Names = "label", countCol: str | None = None) -> Taxonomy:
        """This taxonomy with the counts of a corpus, from one aggregation. `countCol` is for one that is summed."""
        labels = NodeColumns(corpus, [labelCol], self.separator, countCol).labels()
        if labels.is_array:
            check_arrays_are_paths(self, labels.values, labels.rows, labels.what)
        return self.with_counts(labels.values, labels.rows, labels.what)

    def with_weights(self, source: Any, spark: SparkSession | None = None) -> Taxonomy:
        """This taxonomy with the counts in a stored `weights_table`. `Taxonomy()` takes its tree from there too."""
        return read_weights(cluster_for(source, spark), source, self)

    def weights_table(self, spark: SparkSession | None = None) -> DataFrame:
        """node, parent, path, depth, count, probability, weight, harmonic_weight."""
        return (spark or SparkSession.active()).createDataFrame(weights_table(self))

    @spark_errors("Cannot measure the risk")
    def risk(
        self,
        frame: DataFrame,
        labelCol: Names = "label",
        predictionCols: str | Sequence[Names] = "predicted_label",
        *,
        countCol: str | None = None,
        groupCol: Names = (),
        cost: str | None = None,
        estimator: str = EXACT,
        seed: int = 0,
    ) -> Risks:
        """The calibrated risk of each prediction column, and its paired difference from the first.

        A calibrated taxonomy prices the rows as held out from its corpus. Any other counts the frame's own labels.

        groupCol: rows that share its value are related, which widens the intervals.
        estimator: "exact", or the paper's "l1" or "aggregate", which draw rows with the `seed`.
        """
        predictions = [predictionCols] if isinstance(predictionCols, str) else list(predictionCols)
        names = ["+".join(as_names(levels)) for levels in predictions]
        if not names or len(set(names)) < len(names):
            raise InputError(f"Name at least one prediction column, and each only once, not [{quote_some(names)}].")
        columns = NodeColumns(frame, [labelCol, *predictions], self.separator, countCol, groupCol)
        return risks_of(self, columns, names, cost, estimator, seed)

    def cost_matrix(self, labels: Nodes = None, nodes: Nodes = None, *, cost: str = FULL) -> np.ndarray:
        """labels × nodes; by default `self.labels` × `self.tree.nodes`."""
        taxonomy, rows, columns = self._pick(labels, nodes)
        costs.check_size(len(rows), len(columns), costs.MAX_MATRIX_CELLS)
        return Costs(taxonomy.tree, taxonomy.weights.labelled, cost).matrix(rows, columns)

    def cost_table(
        self, labels: Nodes = None, nodes: Nodes = None, *, cost: str = FULL, spark: SparkSession | None = None
    ) -> DataFrame:
        """`cost_matrix` as rows of label, node and cost, built on the executors."""
        return costs.cost_table(spark or SparkSession.active(), *self._pick(labels, nodes), cost)

    @spark_errors("Cannot price the rows")
    def with_cost(
        self,
        frame: DataFrame,
        labelCol: Names = "label",
        predictionCol: Names = "predicted_label",
        *,
        cost: str = FULL,
        outputCol: str = "cost",
    ) -> DataFrame:
        """Add the cost of each row's prediction."""
        rows = _to_extend(frame, labelCol, [outputCol])
        columns = NodeColumns(frame, [labelCol, predictionCol], self.separator)
        return rows.select("*", costs.cost_column(self, columns, cost).alias(outputCol))

    @spark_errors("Cannot price the rows")
    def with_cost_vector(
        self,
        frame: DataFrame,
        labelCol: Names = "label",
        nodes: Nodes = None,
        *,
        cost: str = FULL,
        outputCol: str = "costs",
    ) -> DataFrame:
        """Add each row's line of `cost_matrix` as an array, for a cost-sensitive learner."""
        rows = _to_extend(frame, labelCol, [outputCol])
        taxonomy, _, answers = self._pick([], nodes)
        columns = NodeColumns(frame, [labelCol], self.separator)
        return rows.select("*", costs.cost_vector_column(taxonomy, columns, answers, cost).alias(outputCol))

    def back_off(
        self, probabilities: ArrayLike, classes: Iterable[Any], threshold: float = 0.5
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the deepest node with more than `threshold` of the probability, and that probability.

        probabilities: rows × classes, from any classifier. classes: the node of each column.

        At one half, a calibrated taxonomy answers with an inner node among the `classes` wherever that costs less.
        """
        tree, class_nodes, edge_weights = self._classes(classes, threshold)
        checked = check_probabilities(np.asarray(probabilities), len(class_nodes))
        best, held = back_off(tree, class_nodes, checked, threshold, edge_weights)
        return np.array(tree.nodes, object)[best], held

    @spark_errors("Cannot back off")
    def with_back_off(
        self,
        frame: DataFrame,
        classes: Iterable[Any],
        probabilityCol: str = "probability",
        threshold: float = 0.5,
        *,
        outputCol: str = "predicted_node",
    ) -> DataFrame:
        """Add the results of `back_off` as `outputCol` and `outputCol` + "_probability"."""
        names = [outputCol, f"{outputCol}_probability"]
        rows = _to_extend(frame, probabilityCol, names)
        answer = back_off_column(frame, probabilityCol, *self._classes(classes, threshold), threshold)
        return rows.select("*", answer["node"].alias(names[0]), answer["probability"].alias(names[1]))

    def _pick(self, labels: Nodes, nodes: Nodes) -> tuple[Taxonomy, np.ndarray, np.ndarray]:
        taxonomy, rows, columns = self, np.flatnonzero(self.weights.labelled), np.arange(len(self.tree))
        if labels is not None:
            taxonomy, rows = taxonomy._listed(labels, "`labels`")
        if nodes is not None:
            taxonomy, columns = taxonomy._listed(nodes, "`nodes`")
        return *taxonomy.as_leaves(rows), columns

    def _classes(self, classes: Iterable[Any], threshold: float) -> tuple[Tree, np.ndarray, np.ndarray]:
        if not 0 <= threshold <= 1:
            raise InputError(f"The threshold is {threshold}, but must be from 0 to 1.")
        taxonomy, positions = self._listed(classes, "`classes`")
        taxonomy, leaves = taxonomy.as_leaves(positions)
        if taxonomy.labelled is None:  # then all that is known is that A never costs more than "A (itself)"
            return taxonomy.tree, leaves, np.zeros(len(taxonomy.tree))
        return taxonomy.tree, leaves, taxonomy.weights.harmonic_weights

    def _listed(self, nodes: Iterable[Any], what: str) -> tuple[Taxonomy, np.ndarray]:
        values = [nodes] if isinstance(nodes, str) else [text_of(node) for node in nodes]
        return self.locate(values, np.ones(len(values)), what, leaves=False)


def _to_extend(frame: DataFrame, read: Names, names: Sequence[str]) -> DataFrame:
    """The rows, ready for new columns of these `names` that are computed from the column `read`."""
    if taken := [name for name in frame.columns if name.lower() in map(str.lower, names)]:
        raise InputError(f"The data already have {quote_some(taken)}. Give another `outputCol`.")
    return row_by_row(frame, column(frame, next(iter(as_names(read)), ""))[0])
