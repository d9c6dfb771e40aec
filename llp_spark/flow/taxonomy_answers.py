"""A taxonomy classifier's probabilities and answers for a batch of rows."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from llp_spark.features.raw.batches import list_array, slices
from llp_spark.features.raw.columns import read_columns
from llp_spark.taxonomy.back_off import back_off
from llp_spark.taxonomy.learner.classifier import Classifier

FIELDS = ("predicted_label", "predicted_probability", "likeliest_label", "likeliest_probability", "index")
_LEAST_LOG = -700.0  # so that no probability is zero, and each has a logarithm


def probability_blocks(
    classifier: Classifier, ranks: list[int], batch: pa.RecordBatch
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """A few rows at a time, which bounds the memory: their place, rows × classes, and which cannot be scored.

    ranks: each class's position among the classifier's, in the order that the probabilities are to have.
    """
    encoder = classifier.feature_map.encoder
    done = 0
    for piece in slices(batch):
        columns, faults = read_columns(piece, encoder.features, encoder.vector_lengths)
        unusable = np.zeros(len(piece), bool)
        for fault in faults:
            unusable |= fault.rows
        for logs in classifier.log_probabilities(columns):
            probabilities = np.exp(np.maximum(logs[:, ranks], _LEAST_LOG), dtype=np.float64)
            probabilities /= probabilities.sum(axis=1, keepdims=True)
            yield slice(done, done + len(logs)), probabilities, unusable[: len(logs)]
            unusable = unusable[len(logs) :]
            done += len(logs)


def answer_struct(
    classifier: Classifier,
    edge_weights: np.ndarray,
    ranks: list[int],
    threshold: float,
    with_probability: bool,
    batch: pa.RecordBatch,
) -> pa.Array:
    """A struct of `FIELDS` and, if asked for, `probability`. They are null for a row that cannot be scored.

    ranks: see `probability_blocks`. `index` counts in their order too.
    """
    class_nodes = classifier.class_nodes[ranks]
    answers = np.empty(batch.num_rows, np.int32)
    answer_probability = np.empty(batch.num_rows)
    likeliest = np.empty(batch.num_rows, np.int32)
    likeliest_probability = np.empty(batch.num_rows)
    all_probabilities = np.empty((batch.num_rows if with_probability else 0, len(ranks)))
    unusable = np.zeros(batch.num_rows, bool)

    for rows, probabilities, block_unusable in probability_blocks(classifier, ranks, batch):
        answers[rows], answer_probability[rows] = back_off(
            classifier.tree, class_nodes, probabilities, threshold, edge_weights
        )
        likeliest[rows] = probabilities.argmax(axis=1)
        likeliest_probability[rows] = probabilities.max(axis=1)
        unusable[rows] = block_unusable
        if with_probability:
            all_probabilities[rows] = probabilities

    nodes = pa.array(classifier.tree.nodes)
    fields = {
        "predicted_label": nodes.take(pa.array(answers, mask=unusable)),
        "predicted_probability": pa.array(answer_probability, mask=unusable),
        "likeliest_label": nodes.take(pa.array(class_nodes[likeliest], mask=unusable)),
        "likeliest_probability": pa.array(likeliest_probability, mask=unusable),
        "index": pa.array(likeliest, mask=unusable),
    }
    if with_probability:
        fields["probability"] = list_array(all_probabilities, unusable)
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))
