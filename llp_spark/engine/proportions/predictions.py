"""Class scores to the Arrow arrays that go back to Spark."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from llp_spark.features.raw.batches import list_array
from llp_spark.proportions.scores.predictor import Predictor
from llp_spark.solver.objective import softmax

LOG_ODDS = "__llp_spark_log_odds"  # the column that holds them while the outputs are built


def log_odds(predictor: Predictor, batch: pa.RecordBatch) -> pa.Array:
    """The log-odds of the second of two classes; null for a row that cannot be scored.

    One number per row is enough, and Spark builds the arrays of probabilities faster than it can read them.
    """
    scores, unusable = predictor.scores(batch)
    return pa.array(scores[:, 1] - scores[:, 0], mask=unusable)


def prediction_struct(
    predictor: Predictor, decide: Callable[[np.ndarray], tuple] | None, raw: bool, batch: pa.RecordBatch
) -> pa.Array:
    """The fields index, answer, probability and, if asked for, raw. `decide` may answer with another node."""
    scores, unusable = predictor.scores(batch)
    probabilities, _ = softmax(scores)
    index = scores.argmax(axis=1)
    answer = index if decide is None else decide(probabilities)[0]
    fields = {
        "index": pa.array(index.astype(np.int32), mask=unusable),
        "answer": pa.array(answer.astype(np.int32), mask=unusable),
        "probability": list_array(probabilities, unusable),
    }
    if raw:
        fields["raw"] = list_array(scores, unusable)
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))
