"""The probabilistic learner: a softmax over the branches of each fork, multiplied down the tree.

It minimises the mean of −log p(label | x), plus λ‖θ‖². A row touches only the forks on its own path, so the work per
row grows with the tree's depth times its branching, and not with the number of classes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import entr

from llp_spark.data.bag_sample import Block
from llp_spark.solver.objective import Evaluation, Objective, softmax
from llp_spark.taxonomy.learner.forks import MAX_PARAMETERS, Choices, Layout, branch_counts, lay_out

_FITTED_PARAMETERS = (2**20, 2**22)  # one sparse parameter per row, within these bounds
NO_WEIGHT = 1e-6  # what rounding may leave of counts when some are taken away
_SMOOTHING = 0.03  # naive Bayes's pseudo-count, for rows of about unit length


@dataclass(frozen=True)
class ClassCounts:
    """By rank: the weight of each class's rows, and classes × sparse features, their summed magnitudes."""

    classes: np.ndarray
    features: sparse.csr_array

    @staticmethod
    def of(rows: Block, classes: int) -> "ClassCounts":
        return ClassCounts.of_cells(rows.design.sparse, rows.bags, rows.weights, classes)

    @staticmethod
    def of_cells(wide: sparse.csr_array | None, ranks: np.ndarray, weights: np.ndarray, classes: int) -> "ClassCounts":
        members = sparse.csr_array((weights, (ranks, np.arange(len(ranks)))), (classes, len(ranks)))
        totals = members.sum(axis=1)
        if wide is None:
            return ClassCounts.of_classes(totals)
        return ClassCounts(
            totals, (members @ abs(wide)).tocsc().tocsr()
        )  # the round trip sorts, and sorted ones add faster

    @staticmethod
    def of_classes(weights: np.ndarray) -> "ClassCounts":
        return ClassCounts(weights, sparse.csr_array((len(weights), 0)))

    def __add__(self, other: "ClassCounts") -> "ClassCounts":
        return ClassCounts(self.classes + other.classes, self.features + other.features)

    def __sub__(self, other: "ClassCounts") -> "ClassCounts":
        return ClassCounts(self.classes - other.classes, self.features - other.features)


@dataclass(frozen=True)
class CountStack:
    """Counts that are still to be added. Adding only those of like size spares copying the total for every block."""

    parts: list[ClassCounts]

    def __add__(self, other: "CountStack") -> "CountStack":
        parts = self.parts + other.parts
        while len(parts) > 1 and parts[-2].features.nnz <= 2 * parts[-1].features.nnz:
            parts.append(parts.pop() + parts.pop())
        return CountStack(parts)


@dataclass(frozen=True)
class Probabilistic:
    """layout: of the model. fitted: the part of it that is minimised, which leaves rare features to naive Bayes."""

    layout: Layout
    fitted: Layout
    signed_experts = (1,)  # the classes' shares, which the blend may take away where the other two overstate them

    @staticmethod
    def of(edges: Sequence[np.ndarray], counts: ClassCounts, dense_width: int) -> "Probabilistic":
        budget = int(np.clip(counts.classes.sum(), *_FITTED_PARAMETERS))
        return Probabilistic(*lay_out(edges, counts.features, dense_width, [MAX_PARAMETERS, budget]))

    def start(self, counts: ClassCounts) -> np.ndarray:
        """Parameters that give every row the classes' shares."""
        parameters = self.fitted.zeros()
        for fork, table in zip(self.fitted.forks, self.fitted.tables(parameters), strict=True):
            logs = np.log(fork.add_up(counts.classes) + 0.1)
            table[-1] = logs - logs.mean()
        return parameters

    def tolerance(self, counts: ClassCounts) -> float:
        """Far below the held-out rows' noise. Where nearly all rows have one class, every loss is small."""
        return 1e-3 * float(np.clip(entr(counts.classes / counts.classes.sum()).sum(), 0.01, 1))

    @property
    def sums(self) -> Callable[[Block], Objective]:
        """Not a method, because it travels with every pass and needs only the smaller layout."""
        return partial(_sums, self.fitted)

    def fitted_expert(self, parameters: np.ndarray) -> np.ndarray:
        expert, dense = self.layout.zeros(), self.layout.dense_width
        tables = zip(self.layout.tables(expert), self.fitted.tables(parameters), strict=True)
        for fork, part, (table, values) in zip(self.layout.forks, self.fitted.forks, tables, strict=True):
            table[np.r_[:dense, dense + np.searchsorted(fork.columns, part.columns), -1]] = values
        return expert

    def counted_experts(self, counts: ClassCounts) -> list[np.ndarray]:
        """The classes' shares, and naive Bayes, which needs fewer rows than a logistic model to learn a rare word."""
        bayes = self.layout.zeros()
        for fork, table in zip(self.layout.forks, self.layout.tables(bayes), strict=True):
            if len(fork.columns):
                cells = branch_counts(fork.edges, counts.features)[:, fork.columns].toarray().astype(np.float32)
                seen = cells.sum(axis=0) > NO_WEIGHT  # a feature that only held-out rows have says nothing
                cells += _SMOOTHING
                logs = np.log(cells / np.maximum(cells @ seen, _SMOOTHING)[:, None])
                table[self.layout.dense_width : -1] = ((logs - logs.mean(axis=0)) * seen).T
        return [self.fitted_expert(self.start(counts)), bayes]


def _sums(layout: Layout, rows: Block) -> Objective:
    return partial(_log_loss, layout, list(layout.choices(rows)), float(rows.weights.sum()))


def _log_loss(layout: Layout, choices: Sequence[Choices], weight: float, parameters: np.ndarray) -> Evaluation:
    value, gradient, diagonal = 0.0, layout.zeros(), layout.zeros()
    tables, gradients, diagonals = map(layout.tables, (parameters, gradient, diagonal))
    for part in choices:
        scores = part.design.dot(tables[part.fork])
        probabilities, normalisers = softmax(scores)
        taken = np.arange(len(scores)), part.branches
        value += float((part.weights * (normalisers - scores[taken])).sum(dtype=np.float64))
        slopes = probabilities * part.weights[:, None]
        diagonals[part.fork] += part.design.diagonal(slopes * (1 - probabilities))
        slopes[taken] -= part.weights
        gradients[part.fork] += part.design.transposed_dot(slopes)
    return Evaluation(value, gradient, diagonal, weight)
