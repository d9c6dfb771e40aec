"""The probabilistic learner: a softmax over the branches of each fork, multiplied down the tree.

It minimises the mean of −log p(label | x), plus λ‖θ‖². A row touches only the forks on its own path, so the work per
row grows with the tree's depth times its branching, and not with the number of classes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import entr

from llp_spark.data.bag_sample import Block
from llp_spark.solver.objective import Evaluation, Objective, softmax
from llp_spark.taxonomy.learner import tuning
from llp_spark.taxonomy.learner.counts import NO_WEIGHT, ClassCounts
from llp_spark.taxonomy.learner.forks import MAX_LAYOUT_PARAMETERS, Choices, Layout, branch_counts, lay_out


@dataclass(frozen=True)
class Probabilistic:
    """Its three experts are the logistic model, the classes' shares and naive Bayes.

    layout: that of the model, and of each expert.
    fitted: the part of it that is minimised, which leaves rare features to naive Bayes.
    """

    layout: Layout
    fitted: Layout
    signed_experts = (1,)  # the classes' shares, which the blend may take away where the other two overstate them

    @staticmethod
    def of(edges: Sequence[np.ndarray], counts: ClassCounts, dense_width: int) -> "Probabilistic":
        budget = int(np.clip(counts.classes.sum(), *tuning.FITTED_PARAMETERS))
        layout, fitted = lay_out(edges, counts.features, dense_width, [MAX_LAYOUT_PARAMETERS, budget])
        return Probabilistic(layout, fitted)

    def start(self, counts: ClassCounts) -> np.ndarray:
        """Parameters that give every row the classes' shares."""
        parameters = self.fitted.zeros()
        for fork, table in zip(self.fitted.forks, self.fitted.tables(parameters), strict=True):
            logs = np.log(fork.add_up(counts.classes) + tuning.SHARE_SMOOTHING)
            table[-1] = logs - logs.mean()
        return parameters

    def tolerance(self, counts: ClassCounts) -> float:
        """Where nearly all rows have one class, every loss is small, and so must this be."""
        entropy = entr(counts.classes / counts.classes.sum()).sum()
        return tuning.TOLERANCE * float(np.clip(entropy, *tuning.ENTROPY_RANGE))

    @property
    def sums(self) -> Callable[[Block], Objective]:
        """From rows to their summed loss. It is no method, so that only the smaller layout travels with a pass."""
        return partial(_sums, self.fitted)

    def fitted_expert(self, parameters: np.ndarray) -> np.ndarray:
        """The parameters in the whole layout, with zeros for the rare features."""
        expert = self.layout.zeros()
        dense_width = self.layout.dense_width
        forks = zip(self.layout.forks, self.fitted.forks, strict=True)
        tables = zip(self.layout.tables(expert), self.fitted.tables(parameters), strict=True)
        for (fork, fitted_fork), (table, fitted_table) in zip(forks, tables, strict=True):
            places = np.searchsorted(fork.columns, fitted_fork.columns)
            table[:dense_width] = fitted_table[:dense_width]
            table[dense_width + places] = fitted_table[dense_width:-1]
            table[-1] = fitted_table[-1]
        return expert

    def counted_experts(self, counts: ClassCounts) -> list[np.ndarray]:
        """The classes' shares, and naive Bayes, which needs fewer rows than a logistic model to learn a rare word."""
        bayes = self.layout.zeros()
        for fork, table in zip(self.layout.forks, self.layout.tables(bayes), strict=True):
            if len(fork.columns):
                amounts = branch_counts(fork.edges, counts.features)[:, fork.columns]
                table[self.layout.dense_width : -1] = _naive_bayes(amounts.toarray().astype(np.float32)).T
        return [self.fitted_expert(self.start(counts)), bayes]


def _naive_bayes(amounts: np.ndarray) -> np.ndarray:
    """Branches × features: the logarithm of each feature's smoothed share of its branch, less the branches' mean."""
    is_seen = amounts.sum(axis=0) > NO_WEIGHT  # a feature that only held-out rows have says nothing
    smoothed = amounts + tuning.BAYES_SMOOTHING
    branch_totals = np.maximum(smoothed @ is_seen, tuning.BAYES_SMOOTHING)
    logs = np.log(smoothed / branch_totals[:, None])
    return (logs - logs.mean(axis=0)) * is_seen


def _sums(layout: Layout, rows: Block) -> Objective:
    return partial(_log_loss, layout, list(layout.choices(rows)), float(rows.weights.sum()))


def _log_loss(layout: Layout, choices: Sequence[Choices], weight: float, parameters: np.ndarray) -> Evaluation:
    value = 0.0
    gradient = layout.zeros()
    diagonal = layout.zeros()
    tables = layout.tables(parameters)
    gradient_tables = layout.tables(gradient)
    diagonal_tables = layout.tables(diagonal)
    for part in choices:
        scores = part.design.dot(tables[part.fork])
        probabilities, normalisers = softmax(scores)
        taken = (np.arange(len(scores)), part.branches)
        value += float((part.weights * (normalisers - scores[taken])).sum(dtype=np.float64))
        slopes = probabilities * part.weights[:, None]
        diagonal_tables[part.fork] += part.design.diagonal(slopes * (1 - probabilities))
        slopes[taken] -= part.weights
        gradient_tables[part.fork] += part.design.transposed_dot(slopes)
    return Evaluation(value, gradient, diagonal, weight)
