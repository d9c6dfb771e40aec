"""The taxonomy learner on pandas frames, without Spark. All columns but `label`, `weight` and `group` are features."""

import numpy as np
import pyarrow as pa

from llp_spark.data.dataset import SAMPLE_ROWS, Dataset
from llp_spark.data.reducing import in_memory
from llp_spark.features.raw.columns import Feature, read_columns
from llp_spark.features.raw.rows import ROW_GROUP
from llp_spark.taxonomy.back_off import back_off
from llp_spark.taxonomy.hierarchy import Hierarchy
from llp_spark.taxonomy.learner.fit import TaxonomySettings, learn


def fit_in_memory(rows, *args, **options):
    fitted = fitted_in_memory(rows, *args, **options)
    return fitted.classifier, fitted.summary


def fitted_in_memory(rows, sample_rows=SAMPLE_ROWS, kind="text", batch_rows=10_000, **settings):
    """`kind` says how to read the columns that are not numbers."""
    names = rows.columns.drop(["label", "weight", "group"], errors="ignore")
    features = [Feature(name, "number" if rows[name].dtype.kind in "if" else kind) for name in names]
    table = pa.table(_inputs(features, rows) | {"bag": rows["label"]} | dict(rows.filter(["weight"])))
    if "group" in rows:
        table = table.append_column(ROW_GROUP, pa.array(rows["group"].astype(str)))
    data = Dataset(in_memory(pa.Table.from_batches(table.to_batches(batch_rows))), features, sample_rows, role="label")
    hierarchy, leaves = Hierarchy().locate(data.bags.keys.to_pylist(), data.bags.rows)
    return learn(data, hierarchy.tree, leaves, TaxonomySettings(**settings))


def columns_of(classifier, rows):
    features = classifier.feature_map.encoder.features
    return read_columns(pa.record_batch(_inputs(features, rows)), features)[0]


def probabilities_of(classifier, rows):
    """Rows × classes, in the order of `classifier.class_nodes`."""
    return np.exp(np.vstack(list(classifier.log_probabilities(columns_of(classifier, rows)))))


def answers_of(fitted, rows):
    """The model's `predicted_label` for each row."""
    classifier = fitted.classifier
    tree, probabilities = classifier.tree, probabilities_of(classifier, rows)
    answers, _ = back_off(tree, classifier.class_nodes, probabilities, fitted.summary.threshold, fitted.edge_weights)
    return np.array(tree.nodes)[answers]


def _inputs(features, rows):
    return {f"x{position}": pa.array(rows[feature.name]) for position, feature in enumerate(features)}
