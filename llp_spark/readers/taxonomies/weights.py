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
from llp_spark.readers.taxonomies.columns import tree_of_edge_list
from llp_spark.readers.taxonomies.layout import TaxonomyLayout
from llp_spark.taxonomy.hierarchy import AnyHierarchy, Hierarchy, check_counts
from llp_spark.taxonomy.paths import paths_of

_COLUMNS = ("node", "parent", "path", "count")
_REMEDY = "Give the whole table that `taxonomy weights` wrote."


def weights_table(taxonomy: Hierarchy) -> pa.Table:
    tree, weights = taxonomy.tree, taxonomy.weights
    nodes, counts = pa.array(tree.nodes, pa.string()), weights.counts
    whole = counts[0] < 2**53 and (counts == np.round(counts)).all()
    return pa.table(
        {
            "node": nodes,
            "parent": nodes.take(pa.array(tree.parents, mask=tree.parents < 0)),
            "path": pa.array(paths_of(tree, taxonomy.separator), pa.string()),
            "depth": tree.depths,
            "count": counts.astype(np.int64) if whole else counts,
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
    for at in np.flatnonzero(~np.isclose(tree.subtree_sums(labelled), counts, rtol=1e-9, atol=0))[-1:]:
        raise InputError(
            f'In {sheet.source}, the count of "{tree.nodes[at]}" is not the sum of its children\'s. {_REMEDY}'
        )
    if taxonomy.has_nodes:
        counted = np.flatnonzero(labelled)
        return taxonomy.with_counts([tree.nodes[at] for at in counted], labelled[counted], sheet.source)
    # Paths that all have rows are what a corpus showed. Another corpus may show more.
    only_seen = bool(counts.all()) and sheet.text(node).equals(sheet.text(path))
    return replace(taxonomy, tree=tree, labelled=labelled, complete=not only_seen).with_renames()
