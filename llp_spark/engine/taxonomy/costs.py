"""Costs as tables and columns, computed on the executors from a few numbers per node."""

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from llp_spark.engine.passes.scoring import score_column
from llp_spark.engine.taxonomy.counts import NodeColumns
from llp_spark.engine.taxonomy.indexing import index_columns
from llp_spark.errors import InputError
from llp_spark.features.raw.batches import list_array
from llp_spark.taxonomy.costs import Costs, check_kind
from llp_spark.taxonomy.hierarchy import Hierarchy
from llp_spark.taxonomy.risk.node_index import NodeIndex

MAX_TABLE_ROWS = 100_000_000
MAX_MATRIX_CELLS = 50_000_000  # 400 MB on the driver
MAX_VECTOR_NODES = 2_000  # a batch of 10,000 such rows takes 160 MB
_ROWS_PER_TASK = 2_000_000
_COST_ROW = T.StructType().add("label", "string").add("node", "string").add("cost", "double")


def check_size(labels: int, nodes: int, limit: int) -> None:
    if labels * nodes > limit:
        raise InputError(
            f"{labels:,} labels × {nodes:,} nodes make {labels * nodes:,} costs, and the limit is {limit:,}. Score "
            "predictions with `taxonomy risk`, price only the pairs that occur with `Taxonomy.with_cost`, or pick "
            "some `labels` or `nodes`. The weights table holds all that any cost needs."
        )


def cost_table(spark: SparkSession, taxonomy: Hierarchy, labels: np.ndarray, nodes: np.ndarray, kind: str) -> DataFrame:
    """The columns `label`, `node` and `cost`, for every pair of these positions in the tree."""
    check_size(len(labels), len(nodes), MAX_TABLE_ROWS)
    costs = Costs(taxonomy.tree, taxonomy.weights.labelled, kind)
    names = pa.array(taxonomy.tree.nodes, pa.string())

    def price(batch: pa.RecordBatch) -> pa.Array:
        row, place = np.divmod(batch["pair"].to_numpy(), len(nodes))
        label = labels[row]
        node = nodes[place]
        cells = [names.take(label), names.take(node), pa.array(costs.between(label, node))]
        return pa.StructArray.from_arrays(cells, ["label", "node", "cost"])

    size = len(labels) * len(nodes)
    pairs = spark.range(size, numPartitions=size // _ROWS_PER_TASK + 1)
    priced = score_column(pairs, {"pair": F.col("id")}, price, _COST_ROW)
    return pairs.select(priced.alias("row")).select("row.*")


def cost_column(taxonomy: Hierarchy, columns: NodeColumns, kind: str) -> Column:
    """The cost of each row's prediction."""
    check_kind(kind)
    index, costs = _index_and_costs(taxonomy, columns, kind)

    def price(batch: pa.RecordBatch) -> pa.Array:
        cells = index.cells(batch)
        return pa.array(costs.between(cells.labels, cells.predictions[:, 0]))

    return score_column(columns.frame, columns.inputs, price, T.DoubleType())


def cost_vector_column(taxonomy: Hierarchy, columns: NodeColumns, nodes: np.ndarray, kind: str) -> Column:
    """What each of `nodes` would cost as the answer for each row."""
    check_kind(kind)
    if len(nodes) > MAX_VECTOR_NODES:
        raise InputError(
            f"Each row would get {len(nodes):,} costs, and the limit is {MAX_VECTOR_NODES:,}. Pick some `nodes`, or "
            "look each row's label up in `cost_matrix` or `cost_table`."
        )
    index, costs = _index_and_costs(taxonomy, columns, kind)

    def price(batch: pa.RecordBatch) -> pa.Array:
        labels, rows = np.unique(index.cells(batch).labels, return_inverse=True)
        return list_array(costs.matrix(labels, nodes)[rows])

    return score_column(columns.frame, columns.inputs, price, T.ArrayType(T.DoubleType()))


def _index_and_costs(taxonomy: Hierarchy, columns: NodeColumns, kind: str) -> tuple[NodeIndex, Costs]:
    """What each task needs to price rows. One pass checks the columns' values, which may add nodes to the tree."""
    indexed = index_columns(taxonomy, columns)
    grown = indexed.taxonomy
    return indexed.index, Costs(grown.tree, grown.weights.labelled, kind)
