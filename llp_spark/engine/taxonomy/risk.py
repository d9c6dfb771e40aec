"""The risk of prediction columns in a DataFrame."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from llp_spark.engine.inputs.features import select_inputs
from llp_spark.engine.taxonomy.counts import NodeColumns, index_columns, locate_columns
from llp_spark.engine.taxonomy.passes import CellPasses, UnknownValueError
from llp_spark.errors import InputError, quote_some
from llp_spark.taxonomy.costs import FULL, HELD_OUT, check_kind
from llp_spark.taxonomy.hierarchy import Hierarchy
from llp_spark.taxonomy.risk.estimators import ESTIMATORS, EXACT, estimate_risks
from llp_spark.taxonomy.risk.exact import Cells, OverCells, Risks, Score, measure_risks
from llp_spark.taxonomy.weights import Weights

# Merging independent groups at random leaves them independent, and bounds what the driver holds.
_GROUP_BUCKETS = 2**16


def risks_of(
    taxonomy: Hierarchy, columns: NodeColumns, names: Sequence[str], kind: str | None, estimator: str, seed: int
) -> Risks:
    """One aggregation, if the driver can hold each combination of label and predictions; else on the executors."""
    stored = taxonomy.labelled is not None
    kind = check_kind(kind or (HELD_OUT if stored else FULL))
    if estimator not in ESTIMATORS:
        raise InputError(f'The estimator "{estimator}" is not known. Pick one of {quote_some(ESTIMATORS)}.')
    if estimator != EXACT and (stored or kind != FULL or columns.group is not None):
        raise InputError(
            f'The estimator "{estimator}" takes its costs from independent rows of the data. Use it without stored '
            "weights, a group column or another cost."
        )

    def measure(over_cells: OverCells, grown: Hierarchy, label_rows: np.ndarray, groups: int | None) -> Risks:
        weights = grown.weights if stored else Weights(grown.tree, label_rows)
        return measure_risks(over_cells, names, label_rows, weights, kind, own_counts=not stored, groups=groups)

    if (estimator != EXACT or not columns.suit_hashing(taxonomy.tree)) and (counted := columns.together()):
        distinct, codes, rows, groups = counted
        taxonomy, positions = locate_columns(taxonomy, distinct)
        taxonomy, positions[0] = taxonomy.as_leaves(positions[0])
        nodes = np.column_stack([found[column] for found, column in zip(positions, codes.T, strict=True)])
        cells = Cells(nodes[:, 0], nodes[:, 1:], rows, groups)
        label_rows = np.bincount(cells.labels, rows, len(taxonomy.tree))
        risks = measure(lambda step: step(cells), taxonomy, label_rows, None if groups is None else groups.max() + 1)
        return risks if estimator == EXACT else estimate_risks(risks, cells, estimator, seed)

    if estimator != EXACT:
        raise InputError(
            f'There are too many combinations of label and predictions for the estimator "{estimator}", which draws '
            f'them on the driver. Use "{EXACT}", fewer prediction columns, or a sample of the rows.'
        )
    inputs = columns.inputs
    if columns.group is not None:
        inputs["group"] = F.pmod(columns.group, F.lit(_GROUP_BUCKETS))
    hashed = select_inputs(columns.frame, inputs)

    def on_executors(hopeful: bool) -> Risks:
        found, grouped = index_columns(taxonomy, columns, hopeful=hopeful), "group" in inputs
        passes = CellPasses(hashed, found.index, found.hashes, found.rows, wrong_only=not grouped)
        label_rows = np.bincount(found.leaves, found.rows, len(found.taxonomy.tree))
        return measure(passes, found.taxonomy, label_rows, _GROUP_BUCKETS if grouped else None)

    with suppress(UnknownValueError):  # a prediction is spelt another way, or is no node: look at each
        return on_executors(hopeful=columns.suit_hashing(taxonomy.tree))
    return on_executors(hopeful=False)


def risk_table(risks: Risks) -> pa.Table:
    """One row for each prediction column. What is not known is null."""
    numbers = [part.name for part in fields(Score) if part.name not in ("prediction_col", "label_loss")]
    table = {"prediction_col": [score.prediction_col for score in risks.scores]}
    table |= {
        name: pa.array([getattr(score, name) for score in risks.scores], pa.float64(), from_pandas=True)
        for name in numbers
    }
    table["costliest_nodes"] = [risks.costliest(score.prediction_col) for score in risks.scores]
    return pa.table(table)
