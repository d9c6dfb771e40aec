"""From the values of label and prediction columns to nodes, and the index by which the executors look them up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

from llp_spark.engine.taxonomy.counts import Distinct, NodeColumns
from llp_spark.flow.taxonomy import check_arrays_are_paths
from llp_spark.taxonomy.hierarchy import AnyHierarchy, check_counts
from llp_spark.taxonomy.risk.node_index import NodeIndex


@dataclass(frozen=True)
class Indexed(Generic[AnyHierarchy]):
    """An index for `NodeColumns.inputs`, and the taxonomy with any nodes that the columns added.

    label_hashes, label_leaves, label_rows: for each different label, its hash, its leaf and how many rows have it.
    """

    taxonomy: AnyHierarchy
    index: NodeIndex
    label_hashes: np.ndarray
    label_leaves: np.ndarray
    label_rows: np.ndarray


def locate_columns(taxonomy: AnyHierarchy, columns: Sequence[Distinct]) -> tuple[AnyHierarchy, list[np.ndarray]]:
    """The positions of each column's values, the labels first. Only when all are known can labels move to leaves."""
    check_counts(columns[0].values, columns[0].rows)
    positions = []
    for distinct in columns:
        if distinct.is_array:
            check_arrays_are_paths(taxonomy, distinct.values, distinct.rows, distinct.what)
        taxonomy, found = taxonomy.locate(distinct.values, distinct.rows, distinct.what, leaves=False)
        positions.append(found)
    return taxonomy, positions


def index_columns(taxonomy: AnyHierarchy, columns: NodeColumns) -> Indexed[AnyHierarchy]:
    """Count and check the values of every column, and index them."""
    distinct, hashes = columns.apart()
    taxonomy, positions = locate_columns(taxonomy, distinct)
    taxonomy, leaves = _leaves(taxonomy, positions[0])
    index = NodeIndex(np.concatenate(hashes), np.concatenate(positions), leaves)
    return Indexed(taxonomy, index, hashes[0], leaves[positions[0]], distinct[0].rows)


def index_labels_and_nodes(taxonomy: AnyHierarchy, columns: NodeColumns) -> Indexed[AnyHierarchy]:
    """Count and check only the labels. Index them, and every node as the tree spells it.

    The index lacks a prediction that is spelt in another way, or that is no node.
    """
    labels = columns.labels()
    taxonomy, (label_positions,) = locate_columns(taxonomy, [labels])
    nodes = taxonomy.tree.nodes
    label_places = taxonomy.tree.positions(labels.values)  # among the indexed texts, which start with the nodes
    respelt = np.flatnonzero(label_places < 0)
    label_places[respelt] = len(nodes) + np.arange(len(respelt))
    hashes = columns.hashes_of([*nodes, *(labels.values[at] for at in respelt.tolist())])
    positions = np.append(np.arange(len(nodes)), label_positions[respelt])
    taxonomy, leaves = _leaves(taxonomy, label_positions)
    index = NodeIndex(hashes, positions, leaves)
    return Indexed(taxonomy, index, hashes[label_places], leaves[label_positions], labels.rows)


def _leaves(taxonomy: AnyHierarchy, labels: np.ndarray) -> tuple[AnyHierarchy, np.ndarray]:
    """The taxonomy with a leaf of its own for each inner label, and for every node where it goes as a label."""
    taxonomy, moved = taxonomy.as_leaves(labels)
    leaves = np.arange(len(taxonomy.tree))
    leaves[labels] = moved
    return taxonomy, leaves
