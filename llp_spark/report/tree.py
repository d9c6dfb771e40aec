"""What the page shows of a taxonomy: the thousand nodes that hold the most rows or the most loss."""

from dataclasses import dataclass, field

import numpy as np

from llp_spark.taxonomy.weights import Weights

_NODES = 1000
_CHILDREN = 40
_DEPTH = 12
_LABELS = 10
_CHART_DEPTH = 5
_LEAST_CHARTED = 0.001  # a node with a smaller share of the rows would be too narrow to see
_HEAT_STEPS = (0.5, 0.8, 1.25, 2)


@dataclass
class Node:
    """A node with everything below it, or its parent's `left_out` children together.

    start: the share of rows that lies before it in the chart.
    loss: its true labels' share of the loss. relative_loss: that over its share of the scored rows.
    """

    name: str
    depth: int
    rows: float
    share: float
    start: float
    weight: float | None
    loss: float
    relative_loss: float | None
    is_leaf: bool
    left_out: int = 0
    children: list["Node"] = field(default_factory=list)

    @property
    def heat(self) -> int | None:
        return None if self.relative_loss is None else int(np.searchsorted(_HEAT_STEPS, self.relative_loss))


@dataclass(frozen=True)
class TreeView:
    """chart: the nodes of the top levels. costliest: the true labels with the most loss, named with their parents."""

    weights: Weights
    has_loss: bool
    root: Node
    chart: list[Node]
    costliest: list[Node]


def tree_view(weights: Weights, label_loss: np.ndarray | None = None, label_rows: np.ndarray | None = None) -> TreeView:
    """label_rows: the rows that `label_loss` was measured on, if they are not those of `weights`."""
    tree = weights.tree
    shares = weights.probabilities
    edge_weights = weights.weights
    own_loss = np.zeros(len(tree)) if label_loss is None else np.maximum(label_loss, 0)
    has_loss = bool(own_loss.any())
    loss = tree.subtree_sums(own_loss) / (own_loss.sum() or 1)
    scored = shares if label_rows is None else tree.subtree_sums(label_rows) / label_rows.sum()

    def node(name: str, at: np.ndarray, start: float = 0.0, left_out: int = 0) -> Node:
        lost = loss[at].sum()
        seen = scored[at].sum()
        relative = lost / seen if has_loss and seen > 0 else None
        weight = None if left_out else edge_weights[at[0]]
        depth = int(tree.depths[at[0]])
        rows = weights.counts[at].sum()
        is_leaf = bool(left_out or tree.is_leaf[at[0]])
        return Node(name, depth, rows, shares[at].sum(), start, weight, lost, relative, is_leaf, left_out)

    # Open the most interesting closed node, again and again, until the page is full.
    interest = np.maximum(shares, loss)
    by_parent = np.lexsort((-interest, tree.parents))
    first_child = np.searchsorted(tree.parents[by_parent], np.arange(len(tree) + 1))
    root = node(tree.names[0], np.array([0]))
    nodes = [root]
    closed = {0: root}
    while closed and len(nodes) < _NODES:
        at = max(closed, key=interest.__getitem__)
        parent = closed.pop(at)
        children = by_parent[first_child[at] : first_child[at + 1]]
        listed = len(children) if len(children) <= _CHILDREN + 1 else _CHILDREN
        start = parent.start
        for child in children[:listed].tolist():
            parent.children.append(node(tree.names[child], np.array([child]), start))
            start += shares[child]
            if not tree.is_leaf[child] and tree.depths[child] < _DEPTH:
                closed[child] = parent.children[-1]
        if len(rest := children[listed:]):
            parent.children.append(node(f"{len(rest):,} more", rest, start, len(rest)))
        nodes += parent.children

    def with_parent(at: int) -> str:
        parent = tree.parents[at]
        return tree.names[at] if parent <= 0 else f"{tree.names[parent]} › {tree.names[at]}"

    worst = [at for at in np.argsort(-own_loss, kind="stable")[:_LABELS] if own_loss[at] > 0]
    chart = [shown for shown in nodes if 0 < shown.depth <= _CHART_DEPTH and shown.share >= _LEAST_CHARTED]
    return TreeView(weights, has_loss, root, chart, [node(with_parent(at), np.array([at])) for at in worst])
