"""The cost of answering a node when the truth is a label: the exact mean over all orders of the corpus."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma

from llp_spark.errors import InputError, quote_some
from llp_spark.features.raw.batches import rows_within, spans
from llp_spark.taxonomy.tree import Shape

FULL = "full"
FIGURE_2 = "figure-2"
HELD_OUT = "held-out"
COST_KINDS = (FULL, FIGURE_2, HELD_OUT)
_BLOCK_CELLS = 2**16  # costs that are computed at a time


def harmonic(k: ArrayLike) -> np.ndarray:
    """H(k) = 1 + 1/2 + … + 1/k, extended to fractions. H(0) is exactly 0."""
    return digamma(np.asarray(k, float) + 1) - digamma(1.0)


def check_kind(kind: str) -> str:
    if kind not in COST_KINDS:
        raise InputError(f'The cost "{kind}" is not known. Pick one of {quote_some(COST_KINDS)}.')
    return kind


class Costs:
    """Costs from `counts`, the rows labelled with each node itself. They take a few numbers per node.

    With y the label, u the node, λ their lowest common ancestor, n the rows under a node, and k_u = n_u less the row
    itself if it lies under u:

        full       2H(n_λ − 1) − H(k_u) − H(n_y − 1)
        figure-2   H(n_λ − 1) − H(k_u)                  as printed in Dekel (2009); every ancestor is free
        held-out   2H(n_λ) − H(n_u) − H(n_y)            for a row that is not in the counts

    A row can only be taken out of whole-number counts that hold its label. Any other row is priced as held out.
    An answer that is the row's label costs nothing, so for the label "A (itself)" plain A is free as well.
    """

    def __init__(self, tree: Shape, counts: ArrayLike, kind: str = FULL) -> None:
        self.tree = Shape(tree.parents)  # without the names, so that little travels with a task
        self.kind = check_kind(kind)
        self.plain = tree.without_own_leaves()
        own = np.asarray(counts, float)
        under = tree.subtree_sums(own)
        are_whole = (own == np.round(own)).all()
        self._counted = (own >= 1) & are_whole & (kind != HELD_OUT)  # whether a row with this label can be taken out
        self._with_row = harmonic(under)  # H(n)
        self._without_row = harmonic(np.maximum(under - 1, 0))  # H(n − 1)
        self._label = harmonic(own - self._counted)  # the last term of the cost

    def between(self, labels: ArrayLike, nodes: ArrayLike, common: np.ndarray | None = None) -> np.ndarray:
        """The cost of each pair of positions, which broadcast. Pass their `common` ancestors if they are known."""
        labels, nodes = np.asarray(labels), np.asarray(nodes)
        common = self.tree.common_ancestors(labels, nodes) if common is None else common
        at_common = np.where(self._counted[labels], self._without_row[common], self._with_row[common])
        wrong_turn = np.where(common == nodes, 0.0, at_common - self._with_row[nodes])
        if self.kind == FIGURE_2:
            return wrong_turn
        missed_way = at_common - self._label[labels]
        return np.where(self.are_right(labels, nodes), 0.0, wrong_turn + missed_way)

    def are_right(self, labels: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Whether each answer is its label, in either spelling."""
        return (nodes == labels) | (nodes == self.plain[labels])

    def matrix(self, labels: ArrayLike, nodes: ArrayLike) -> np.ndarray:
        """Labels × nodes: the cost of every pair."""
        labels, nodes = np.asarray(labels), np.asarray(nodes)
        costs = np.empty((len(labels), len(nodes)))
        for rows in spans(len(labels), rows_within(_BLOCK_CELLS, len(nodes))):
            costs[rows] = self.between(labels[rows, None], nodes)
        return costs
