"""Labels and predictions, as the data spell them, to nodes."""

import logging
from collections.abc import Sequence

import numpy as np

from llp_spark.errors import quote_some
from llp_spark.taxonomy.paths import composed, find_paths, split_path
from llp_spark.taxonomy.tree import ITSELF, ROOT, Tree

log = logging.getLogger("llp_spark")


def find(tree: Tree, values: Sequence[str | None], separator: str) -> tuple[Tree, np.ndarray]:
    """The tree with any "A (itself)" that is named, and each value's position in it, or -1.

    A value is taken as it stands, then as an id without outer spaces, and then as a whole path.
    """
    positions = tree.positions(values)
    lost = _lost(values, positions)
    if not lost:
        return tree, positions
    tidied = [composed(str(values[at])).strip() for at in lost]
    plain = [value.removesuffix(ITSELF) for value in tidied]
    found = tree.positions(plain)
    if len(unknown := np.flatnonzero(found < 0)):
        found[unknown] = find_paths(tree, (split_path(plain[at], separator) for at in unknown))
    is_own_leaf = (found >= 0) & np.array([value.endswith(ITSELF) for value in tidied])
    tree, own_leaves = tree.with_own_leaves(found[is_own_leaf])
    found[is_own_leaf] = own_leaves
    positions[lost] = found
    return tree, positions


def with_new_paths(tree: Tree, values: Sequence[str | None], separator: str, what: str) -> Tree:
    """For a tree that knows only the labels seen so far: add the new paths among `values` that start at a known top."""
    _, positions = find(tree, values, separator)
    new_values = sorted({str(values[at]) for at in _lost(values, positions)})
    if not new_values:
        return tree
    nodes = list(tree.nodes)
    parents = tree.parents.tolist()
    names = list(tree.names)
    index = {node: at for at, node in enumerate(nodes)}
    for value in new_values:
        top, *below = split_path(composed(value).removesuffix(ITSELF), separator)
        if top not in index or top in (ROOT, "") or not all(below):
            continue
        parent = index[top]
        for name in below:
            node = nodes[parent] + separator + name
            if node not in index:
                index[node] = len(nodes)
                nodes.append(node)
                parents.append(parent)
                names.append(name)
            parent = index[node]
    if len(nodes) == len(tree):
        return tree
    log.warning(
        "%s names paths that no counted label has, taken as nodes with no rows: %s. Give a taxonomy to check them.",
        what,
        quote_some(nodes[len(tree) :]),
    )
    return Tree(tuple(nodes), np.array(parents), tuple(names))


def _lost(values: Sequence[str | None], positions: np.ndarray) -> list[int]:
    """Which of the values were not found, though they are not empty."""
    return [at for at in np.flatnonzero(positions < 0).tolist() if values[at]]
