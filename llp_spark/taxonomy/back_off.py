"""Answer with a broader node when no narrow one is likely enough."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from llp_spark.errors import InputError
from llp_spark.features.raw.batches import rows_within, spans
from llp_spark.taxonomy.tree import Shape, Tree

LEAST_COST = 0.5  # the threshold at which the expected cost is least
_BLOCK_CELLS = 2**17  # nodes × rows that stay in the processor's cache
_LEAST_BLOCK_ROWS = 16
_SUM_SLACK = 0.02  # by how much a user's probabilities, which may be rounded, can miss a sum of one
_TIE_ROUNDINGS = 16  # a sum within this many roundings of the threshold is not above it, as 0.1 + 0.2 + 0.2 is not


def back_off(
    tree: Tree,
    class_nodes: ArrayLike,
    probabilities: ArrayLike,
    threshold: float = LEAST_COST,
    edge_weights: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the deepest node that holds more than `threshold` of the probability, and what it holds.

    class_nodes: the position in `tree` of each column of `probabilities` (rows × classes).

    At one half this minimises the expected cost, whatever the weights, so long as no class is an inner node. If one
    is, that takes `edge_weights`, the harmonic weight of each node: see `_InnerClasses`. Below one half several
    branches can qualify, and the likeliest of their ends wins; so zero gives the likeliest class.
    """
    probabilities = np.asarray(probabilities)
    dtype = np.result_type(probabilities, np.float32)

    # Work in the part of the tree that lies above the classes.
    used = tree.with_ancestors(class_nodes)
    shape = tree if len(used) == len(tree) else Shape(tree.parents_among(used))  # a tree keeps its tables
    class_places = np.searchsorted(used, np.asarray(class_nodes))
    has_repeats = len(np.unique(class_places)) < len(class_places)
    bar = threshold * (1 + _TIE_ROUNDINGS * float(np.finfo(dtype).eps))
    own_leaves = np.flatnonzero(np.isin(used, tree.own_leaves))
    inner_classes = None
    if threshold == LEAST_COST and len(own_leaves) and edge_weights is not None:
        inner_classes = _InnerClasses(shape, own_leaves, edge_weights[used])

    answers = np.empty(len(probabilities), np.intp)
    held = np.empty(len(probabilities))
    step = max(rows_within(_BLOCK_CELLS, len(used)), _LEAST_BLOCK_ROWS)
    for rows in spans(len(probabilities), step):
        own = np.zeros((len(used), rows.stop - rows.start), dtype)
        if has_repeats:
            np.add.at(own, class_places, probabilities[rows].T)
        else:
            own[class_places] = probabilities[rows].T  # faster
        mass = shape.subtree_sums(own)
        if inner_classes is None:
            answers[rows], held[rows] = _deepest(shape, mass, bar)
        else:
            deepest, _ = _deepest(shape, mass.copy(), bar)
            answers[rows] = inner_classes.cheapest(mass, deepest)
            held[rows] = mass[answers[rows], np.arange(mass.shape[1])]
    return used[answers], np.minimum(held, 1.0)


@dataclass(frozen=True)
class _InnerClasses:
    """The inner nodes that are classes. With P the probability under a node and w its edge's weight, the answer u has

        expected cost = a constant + Σ w(v) (1 − 2 P(v)) − w(u itself) P(u itself),

    summed over the nodes v on the way from the root to u. The last term is there because plain u is free for a row
    labelled u. The rule of one half minimises the sum, so only an owner of a leaf "u (itself)" can do better than its
    answer; and an owner never costs more than that leaf.
    """

    shape: Shape
    own_leaves: np.ndarray
    edge_weights: np.ndarray

    def cheapest(self, mass: np.ndarray, deepest: np.ndarray) -> np.ndarray:
        """`mass` is nodes × rows, and `deepest` holds the answers of the rule of one half."""
        answers = np.where(np.isin(deepest, self.own_leaves), self.shape.parents[deepest], deepest)
        owners = self.shape.parents[self.own_leaves]
        weights = self.edge_weights[:, None]
        expected = self.shape.path_sums(weights * (1 - 2 * mass))
        expected[owners] -= weights[self.own_leaves] * mass[self.own_leaves]
        best_owners = owners[expected[owners].argmin(axis=0)]
        rows = np.arange(len(answers))
        return np.where(expected[best_owners, rows] < expected[answers, rows], best_owners, answers)


def check_probabilities(probabilities: np.ndarray, classes: int) -> np.ndarray:
    """The probabilities, if they are rows × classes and each row is a distribution."""
    if probabilities.ndim != 2 or probabilities.shape[1] != classes:
        raise InputError(f"The probabilities have the shape {probabilities.shape}. Give rows × {classes} classes.")
    totals = probabilities.sum(axis=1)
    least = probabilities.min(axis=1)
    is_sound = (np.abs(totals - 1) <= _SUM_SLACK) & (least >= 0)
    if not is_sound.all():
        row = is_sound.argmin()
        raise InputError(
            f"A row of probabilities adds up to {totals[row]:.3g}, and its least is {least[row]:.3g}. Backing off "
            "needs probabilities from zero up that add up to one, not scores or percentages."
        )
    return probabilities


def _deepest(shape: Shape, mass: np.ndarray, bar: float) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the deepest node whose mass clears the bar, or else the root; and that mass.

    `mass` is nodes × rows, and is overwritten.
    """
    answers = np.zeros(mass.shape[1], np.intp)
    held = mass[0].copy()

    # The candidates are the pairs of a node below the root and a row that clear the bar.
    below_root, rows = np.divmod(np.flatnonzero(mass[1:] > bar), mass.shape[1])
    nodes = below_root + 1
    mass[shape.parents[nodes], rows] = -1  # a node gives way to its child
    masses = mass[nodes, rows]

    # Of a row's candidates the likeliest wins, and of equally likely ones the first.
    held[rows] = -1
    np.maximum.at(held, rows, masses)
    is_likeliest = masses == held[rows]
    answers[rows] = len(shape)
    np.minimum.at(answers, rows[is_likeliest], nodes[is_likeliest])
    return answers, held
