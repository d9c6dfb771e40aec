"""The table of weights, out and back in."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import InputError
from llp_spark.readers.cluster import Cluster
from llp_spark.readers.layout import ProportionsLayout
from llp_spark.readers.numbers import read_numbers
from llp_spark.readers.sheet import read_sheet
from llp_spark.readers.taxonomies.forms.columns import tree_of_edge_list
from llp_spark.readers.taxonomies.layout import TaxonomyLayout
from llp_spark.taxonomy.hierarchy import AnyHierarchy, Hierarchy, check_counts
from llp_spark.taxonomy.paths import paths_of

_COLUMNS = ("node", "parent", "path", "count")
_REMEDY = "Give the whole table that `taxonomy weights` wrote."
_EXACT_BELOW = 2**53  # a double holds every whole number up to here
_SUM_TOLERANCE = 1e-9  # relative; weighted counts are added up in another order than when they were written


def weights_table(taxonomy: Hierarchy) -> pa.Table:
    """One row for each node, from the root down, as `taxonomy weights` writes it."""
    tree = taxonomy.tree
    weights = taxonomy.weights
    counts = weights.counts
    nodes = pa.array(tree.nodes, pa.string())
    are_whole = counts[0] < _EXACT_BELOW and (counts == np.round(counts)).all()
    return pa.table(
        {
            "node": nodes,
            "parent": nodes.take(pa.array(tree.parents, mask=tree.parents < 0)),
            "path": pa.array(paths_of(tree, taxonomy.separator), pa.string()),
            "depth": tree.depths,
            "count": counts.astype(np.int64) if are_whole else counts,
            "probability": weights.probabilities,
            "weight": pa.array(weights.weights, from_pandas=True),
            "harmonic_weight": weights.harmonic_weights,
        }
    )


def read_weights(cluster: Cluster | None, source: Any, taxonomy: AnyHierarchy) -> AnyHierarchy:
    """`taxonomy` with the stored counts, and with the stored tree if it has none of its own."""
    sheet = read_sheet(cluster, source, _COLUMNS)
    if sheet.separator:  # in CSV, we wrote an apostrophe before whatever a spreadsheet would compute
        unescaped = (pc.replace_substring_regex(cells, r"^'(\s*[-+=@])", r"\1") for cells in sheet.columns)
        sheet = replace(sheet, columns=tuple(unescaped))
    node, parent, path, count = (sheet.require(name, _REMEDY) for name in _COLUMNS)
    tree = tree_of_edge_list(sheet, node, parent, TaxonomyLayout(separator=taxonomy.separator))
    nodes = sheet.text(node).to_pylist()
    stored = read_numbers(sheet, {count: None}, ProportionsLayout(decimal_mark="."))[0].values
    check_counts(nodes, stored)

    counts = np.bincount(tree.positions(nodes), stored, len(tree))
    labelled = np.where(tree.is_leaf, counts, 0)
    is_wrong = ~np.isclose(tree.subtree_sums(labelled), counts, rtol=_SUM_TOLERANCE, atol=0)
    if is_wrong.any():
        lowest = np.flatnonzero(is_wrong)[-1]
        raise InputError(
            f'In {sheet.source}, the count of "{tree.nodes[lowest]}" is not the sum of its children\'s. {_REMEDY}'
        )
    if taxonomy.has_nodes:
        counted = np.flatnonzero(labelled)
        return taxonomy.with_counts([tree.nodes[at] for at in counted], labelled[counted], sheet.source)
    # Paths that all have rows are what a corpus showed. Another corpus may show more.
    only_seen = bool(counts.all()) and sheet.text(node).equals(sheet.text(path))
    return replace(taxonomy, tree=tree, labelled=labelled, complete=not only_seen).with_renames()
