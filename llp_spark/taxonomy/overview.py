"""A tree in one line, so that a wrong reading of its file shows."""

from typing import Any

import numpy as np

from llp_spark.errors import quote_some
from llp_spark.taxonomy.tree import Tree

_SHOWN_TOP_NODES = 5


def overview(tree: Tree) -> dict[str, Any]:
    """The size, the depth and the first top nodes, which are the root's children."""
    tops = np.flatnonzero(tree.parents == 0)
    return {
        "nodes": len(tree),
        "depth": int(tree.depths.max()),
        "root": tree.nodes[0],
        "top_node_count": len(tops),
        "top_nodes": [tree.nodes[at] for at in tops[:_SHOWN_TOP_NODES]],
    }


def describe(tree: Tree) -> str:
    """`6 nodes, depth 2; top nodes under "R": "A", "B"`."""
    facts = overview(tree)
    tops = [_with_name(tree, at) for at in tree.positions(facts["top_nodes"])]
    shown = quote_some(tops, facts["top_node_count"]) or "none"
    return f'{facts["nodes"]:,} nodes, depth {facts["depth"]:,}; top nodes under "{facts["root"]}": {shown}'


def _with_name(tree: Tree, position: int) -> str:
    """A node's id, and its name unless the id shows it."""
    node = tree.nodes[position]
    name = tree.names[position]
    return node if name in node else f"{node} ({name})"
