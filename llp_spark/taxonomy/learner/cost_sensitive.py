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
from llp_spark.solver.objective import Evaluation, Objective
from llp_spark.taxonomy.costs import Costs
from llp_spark.taxonomy.learner.forks import Fork, Layout
from llp_spark.taxonomy.learner.probabilistic import ClassCounts
from llp_spark.taxonomy.tree import Shape

_BLOCK_CELLS = 2**22
_MAX_CELLS = 5 * 2**22


@dataclass(frozen=True)
class CostSensitive:
    """layout: one fork, whose branches are the classes. class_nodes: by rank. margins: ranks × nodes, M.

    The parameters are features × nodes. With `tree` they are the differences f_u − f_parent(u), so that either
    regulariser is their sum of squares.
    """

    layout: Layout
    class_nodes: np.ndarray
    margins: np.ndarray
    tree: Shape | None
    signed_experts = ()

    @staticmethod
    def of(costs: Costs, class_nodes: np.ndarray, dense: int, wide: int, parent_child: bool) -> "CostSensitive":
        """For rows with `dense` dense features and `wide` sparse ones."""
        nodes = len(costs.tree)
        if max(dense + wide, len(class_nodes)) * nodes > _MAX_CELLS:
            raise InputError(
                f"The cost-sensitive learner keeps a number for every node and every feature or class, and {nodes:,} "
                f"nodes make more than {_MAX_CELLS:,}. Use --method probabilistic, which has no such need."
            )
        layout = Layout((Fork(np.arange(len(class_nodes) + 1), np.arange(wide, dtype=np.int32)),), dense)
        margins = np.array([costs.between(label, np.arange(nodes)) for label in class_nodes], np.float32)
        return CostSensitive(layout, class_nodes, margins, costs.tree if parent_child else None)

    def tolerance(self, counts: ClassCounts) -> float:
        """A thousandth or so of the loss, which adds up a hinge for every node."""
        return 1e-3 * float(np.sqrt(self.margins.shape[1]))

    def start(self, counts: ClassCounts) -> np.ndarray:
        return np.zeros((self.layout.starts[-1] // len(self.class_nodes), self.margins.shape[1]), np.float32)

    def sums(self, rows: Block) -> Objective:
        used, step = np.flatnonzero(rows.weights), max(_BLOCK_CELLS // self.margins.shape[1], 1)
        pieces = np.split(used, range(step, len(used), step))
        return partial(self._hinges, [Block(rows.design.take(at), rows.bags[at], rows.weights[at]) for at in pieces])

    def _hinges(self, blocks: list[Block], parameters: np.ndarray) -> Evaluation:
        return add_up(self._block_hinges(block, parameters) for block in blocks)

    def _block_hinges(self, rows: Block, parameters: np.ndarray) -> Evaluation:
        scores = self._down(rows.design.dot(parameters).T)
        labels = self.class_nodes[rows.bags], np.arange(len(rows.bags))
        shortfalls = scores + self.margins[rows.bags].T - scores[labels]
        shortfalls[labels] = 0
        slopes, weights = np.clip(shortfalls, 0, 1), rows.weights.astype(np.float32)
        value = float((slopes * (shortfalls - slopes / 2)).sum(axis=0) @ rows.weights)
        curvatures = weights * (shortfalls > -0.5)  # truly zero off the corner, but steps are better for this guess
        slopes *= weights
        slopes[labels], curvatures[labels] = -slopes.sum(axis=0), curvatures.sum(axis=0)
        gradient = rows.design.transposed_dot(self._up(slopes).T)
        diagonal = rows.design.diagonal(self._up(curvatures).T)
        return Evaluation(value, gradient.astype(np.float32), diagonal.astype(np.float32), float(rows.weights.sum()))

    def fitted_expert(self, parameters: np.ndarray) -> np.ndarray:
        """The classes' scores. A node that is no class is only ever pushed down, so its score is of no use."""
        return self._down(parameters.T)[self.class_nodes].T.ravel()

    def counted_experts(self, counts: ClassCounts) -> list[np.ndarray]:
        return []

    def _down(self, by_node: np.ndarray) -> np.ndarray:
        return by_node if self.tree is None else self.tree.path_sums(by_node)

    def _up(self, by_node: np.ndarray) -> np.ndarray:
        return by_node if self.tree is None else self.tree.subtree_sums(by_node)
