"""The cost-sensitive learner of Dekel (2009), equation 4. With a score f_u per node, it minimises the mean of

    Σ_{u ≠ y} hinge(M(y, u) + f_u(x) − f_y(x)),

plus λ Σ_u ‖f_u‖², or with the parent-child regulariser λ Σ_u ‖f_u − f_parent(u)‖². M is the full cost. The hinge's
corner is rounded over one unit, so that it has a gradient. Every row touches every node.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from llp_spark.data.bag_sample import Block
from llp_spark.data.reducing import add_up
from llp_spark.errors import InputError
from llp_spark.features.raw.batches import rows_within
from llp_spark.solver.objective import Evaluation, Objective
from llp_spark.taxonomy.costs import Costs
from llp_spark.taxonomy.learner import tuning
from llp_spark.taxonomy.learner.counts import ClassCounts
from llp_spark.taxonomy.learner.forks import Fork, Layout
from llp_spark.taxonomy.tree import Shape

_BLOCK_CELLS = 2**22  # rows × nodes that are scored at a time
_MAX_CELLS = 5 * 2**22  # of the parameters, and of the margins


@dataclass(frozen=True)
class CostSensitive:
    """Its one expert is the classes' scores, for which the blend finds a temperature.

    layout: one fork, whose branches are the classes.
    class_nodes: the classes' positions in the tree, by rank.
    margins: ranks × nodes, M.

    The parameters are features × nodes. With `tree` they are the differences f_u − f_parent(u), so that either
    regulariser is their sum of squares.
    """

    layout: Layout
    class_nodes: np.ndarray
    margins: np.ndarray
    tree: Shape | None
    signed_experts = ()

    @staticmethod
    def of(
        costs: Costs, class_nodes: np.ndarray, dense_width: int, sparse_width: int, parent_child: bool
    ) -> "CostSensitive":
        nodes = len(costs.tree)
        if max(dense_width + sparse_width, len(class_nodes)) * nodes > _MAX_CELLS:
            raise InputError(
                f"The cost-sensitive learner keeps a number for every node and every feature or class, and {nodes:,} "
                f"nodes make more than {_MAX_CELLS:,}. Use --method probabilistic, which has no such need."
            )
        fork = Fork(edges=np.arange(len(class_nodes) + 1), columns=np.arange(sparse_width, dtype=np.int32))
        layout = Layout((fork,), dense_width)
        margins = np.array([costs.between(label, np.arange(nodes)) for label in class_nodes], np.float32)
        return CostSensitive(layout, class_nodes, margins, costs.tree if parent_child else None)

    @property
    def _nodes(self) -> int:
        return self.margins.shape[1]

    def tolerance(self, counts: ClassCounts) -> float:
        """The loss adds up a hinge for every node, so this grows with the nodes."""
        return tuning.TOLERANCE * float(np.sqrt(self._nodes))

    def start(self, counts: ClassCounts) -> np.ndarray:
        width = self.layout.dense_width + len(self.layout.forks[0].columns) + 1
        return np.zeros((width, self._nodes), np.float32)

    def sums(self, rows: Block) -> Objective:
        """The summed loss of rows whose `bags` are ranks."""
        weighted = np.flatnonzero(rows.weights)
        step = rows_within(_BLOCK_CELLS, self._nodes)
        pieces = np.split(weighted, range(step, len(weighted), step))  # with no rows, one empty piece
        return partial(self._hinges, [Block(rows.design.take(at), rows.bags[at], rows.weights[at]) for at in pieces])

    def _hinges(self, blocks: list[Block], parameters: np.ndarray) -> Evaluation:
        return add_up(self._block_hinges(block, parameters) for block in blocks)

    def _block_hinges(self, rows: Block, parameters: np.ndarray) -> Evaluation:
        """The matrices here are nodes × rows. The rounded hinge of z is 0, then z²/2 up to z = 1, then z − 1/2."""
        scores = self._down(rows.design.dot(parameters).T)
        at_labels = (self.class_nodes[rows.bags], np.arange(len(rows.bags)))
        shortfalls = scores + self.margins[rows.bags].T - scores[at_labels]
        shortfalls[at_labels] = 0
        slopes = np.clip(shortfalls, 0, 1)
        hinges = slopes * (shortfalls - slopes / 2)
        value = float(hinges.sum(axis=0) @ rows.weights)

        # The label's score takes part in every hinge, with the other sign.
        weights = rows.weights.astype(np.float32)
        slopes *= weights
        slopes[at_labels] = -slopes.sum(axis=0)
        curvatures = weights * (shortfalls > -tuning.CURVED_MARGIN)
        curvatures[at_labels] = curvatures.sum(axis=0)

        gradient = rows.design.transposed_dot(self._up(slopes).T)
        diagonal = rows.design.diagonal(self._up(curvatures).T)
        return Evaluation(value, gradient.astype(np.float32), diagonal.astype(np.float32), float(rows.weights.sum()))

    def fitted_expert(self, parameters: np.ndarray) -> np.ndarray:
        """The classes' scores. A node that is no class is only ever pushed down, so its score is of no use."""
        return self._down(parameters.T)[self.class_nodes].T.ravel()

    def counted_experts(self, counts: ClassCounts) -> list[np.ndarray]:
        return []

    def _down(self, by_node: np.ndarray) -> np.ndarray:
        """From the parameters' scores to the nodes' own."""
        return by_node if self.tree is None else self.tree.path_sums(by_node)

    def _up(self, by_node: np.ndarray) -> np.ndarray:
        """From derivatives by the nodes' scores to those by the parameters': the transpose of `_down`."""
        return by_node if self.tree is None else self.tree.subtree_sums(by_node)
