"""A taxonomy classifier's answers, as the Arrow array that goes back to Spark."""

import numpy as np
import pyarrow as pa

from llp_spark.features.batches import list_array, slices
from llp_spark.features.columns import read_columns
from llp_spark.taxonomy.back_off import back_off
from llp_spark.taxonomy.learner.classifier import Classifier

FIELDS = ("predicted_label", "predicted_probability", "likeliest_label", "likeliest_probability", "index")
_LEAST_LOG = -700.0  # so that no probability is zero, and each has a logarithm


def answer_struct(
    classifier: Classifier,
    edge_weights: np.ndarray,
    ranks: list[int],
    threshold: float,
    with_probability: bool,
    batch: pa.RecordBatch,
) -> pa.Array:
    """`FIELDS`, and perhaps `probability`. `ranks` holds each class's rank, and so gives the classes their order."""
    encoder, class_nodes = classifier.feature_map.encoder, classifier.class_nodes[ranks]
    answers, index = np.empty((2, batch.num_rows), np.int32)
    held, greatest = np.empty((2, batch.num_rows))
    kept = np.empty((batch.num_rows if with_probability else 0, len(ranks)))
    unusable, done = np.zeros(batch.num_rows, bool), 0
    for piece in slices(batch):
        columns, faults = read_columns(piece, encoder.features, encoder.vector_lengths)
        for fault in faults:
            unusable[done : done + len(columns)] |= fault.rows
        for logs in classifier.log_probabilities(columns):
            rows, done = slice(done, done + len(logs)), done + len(logs)
            probabilities = np.exp(np.maximum(logs[:, ranks], _LEAST_LOG), dtype=np.float64)
            probabilities /= probabilities.sum(axis=1, keepdims=True)
            answers[rows], held[rows] = back_off(classifier.tree, class_nodes, probabilities, threshold, edge_weights)
            index[rows], greatest[rows] = probabilities.argmax(axis=1), probabilities.max(axis=1)
            if with_probability:
                kept[rows] = probabilities
    nodes = pa.array(classifier.tree.nodes)
    fields = [pa.array(values, mask=unusable) for values in (answers, held, class_nodes[index], greatest, index)]
    fields[0], fields[2] = nodes.take(fields[0]), nodes.take(fields[2])
    if with_probability:
        fields.append(list_array(kept, unusable))
    return pa.StructArray.from_arrays(fields, [*FIELDS, "probability"][: len(fields)])
