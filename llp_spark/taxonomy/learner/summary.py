"""What a taxonomy fit chose, and how it did on held-out rows. It holds no row of the data."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from llp_spark.solver.describing import column_lines, fit_line, under_headings
from llp_spark.taxonomy.back_off import LEAST_COST, back_off
from llp_spark.taxonomy.learner.classes import Classes
from llp_spark.taxonomy.learner.classifier import Classifier
from llp_spark.taxonomy.learner.folds import Folds, Split
from llp_spark.taxonomy.learner.search import RankedSample
from llp_spark.taxonomy.weights import Weights

_WORTH_SAYING = 0.01  # as a share


@dataclass(frozen=True)
class Grades:
    """Means over held-out rows, which also chose the penalty and the blend.

    risk, accuracy: when backing off. backed_off: the share of rows that then get an inner node, other than one that is
    their likeliest class.
    likeliest_risk, likeliest_accuracy: of the likeliest class. root_risk: of always answering the root.
    items: how many items or groups the rows make; None in a model whose rows were held out singly.
    recurring: the share of rows whose item is so common that its other rows stayed in training.
    repeat_risk: the risk on further rows of the other items that the model knows, where many items have several.
    """

    rows: int
    risk: float
    accuracy: float
    backed_off: float
    likeliest_risk: float
    likeliest_accuracy: float
    root_risk: float
    items: int | None = None
    recurring: float = 0.0
    repeat_risk: float | None = None


@dataclass(frozen=True)
class TaxonomySummary:
    """penalty: λ. source: where a command read the data, with its filter and version.
    threshold: that at which `held_out` backs off. grouped: whether the user named the groups that were held out.
    columns: each feature, and what it was read as.
    """

    rows: int
    classes: int
    depth: int
    method: str
    kernel: str
    bandwidth: float | None
    penalty: float
    parameters: int
    passes: int
    converged: bool
    held_out: Grades
    source: str | None = None
    source_filter: str | None = None
    source_version: int | None = None
    threshold: float = LEAST_COST
    grouped: bool = False
    columns: tuple[tuple[str, str], ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"columns": dict(self.columns)}

    @property
    def how_held_out(self) -> str:
        grades = self.held_out
        if grades.items is None:
            return f"{grades.rows:,} rows drawn at random. If several rows describe one item, new items do worse."
        if self.grouped:
            return f"{grades.rows:,} rows in {grades.items:,} whole group{'s' * (grades.items > 1)}."
        text = (
            f"{grades.rows:,} rows of {grades.items:,} item{'s' * (grades.items > 1)}, with near copies kept together."
        )
        if grades.recurring >= _WORTH_SAYING:
            text += f" {grades.recurring:.0%} belong to very common items, and are graded as repeats of them."
        if grades.repeat_risk is not None:
            text += f" On further rows of known items, the risk is {grades.repeat_risk:.3f}."
        return f"{text} If rows are related in other ways, give --group-col."

    def __str__(self) -> str:
        grades = self.held_out
        threshold = "" if self.threshold == LEAST_COST else f" at the threshold {self.threshold:g}"
        lines = {
            "Data": f"{self.rows:,} rows in {self.classes:,} classes, at depths up to {self.depth:,}",
            **dict(column_lines(self.columns)),
            "Method": f"{self.method}, {self.parameters:,} parameters",
            "Fit": fit_line(self),
            "Held out": self.how_held_out,
            "Risk": f"{grades.risk:.3f}{threshold}; without backing off {grades.likeliest_risk:.3f}; "
            f"always answering the root {grades.root_risk:.3f}",
            "Exact": f"{grades.accuracy:.1%}, with {grades.backed_off:.1%} backed off; "
            f"without backing off {grades.likeliest_accuracy:.1%}",
        }
        return under_headings(lines.items())

    __repr__ = __str__


@dataclass(frozen=True)
class FittedTaxonomy:
    """For each node of the classifier's tree: the rows that are `labelled` with it, and the part of the held-out risk
    that comes from them."""

    classifier: Classifier
    summary: TaxonomySummary
    labelled: np.ndarray
    label_loss: np.ndarray

    @property
    def edge_weights(self) -> np.ndarray:
        """Those by which the model backs off."""
        return Weights(self.classifier.tree, self.labelled).of_rows(self.summary.rows).harmonic_weights


def grade(
    held_out: Iterable[tuple[Classifier, Split]], sample: RankedSample, folds: Folds, classes: Classes, threshold: float
) -> tuple[Grades, np.ndarray]:
    """The grades, and the risk by label. `held_out` pairs each classifier with the rows that it was fitted without."""
    costs, edge_weights = classes.costs, classes.corpus.harmonic_weights
    found, parts = [], []
    for classifier, split in held_out:
        rows, nodes = np.flatnonzero(split.graded + split.repeats), classifier.class_nodes
        answers = [
            [back_off(classifier.tree, nodes, np.exp(logs), threshold, edge_weights)[0], nodes[logs.argmax(axis=1)]]
            for logs in classifier.log_probabilities(sample.columns.take(rows))
        ]
        found.append(np.vstack([np.hstack(answers), rows]))
        parts.append([split.graded[rows], split.repeats[rows]])
    answer, likeliest, rows = np.hstack(found)
    graded, repeats = np.hstack(parts)

    labels, weights = classes.leaves[sample.rows.bags[rows]], sample.rows.weights[rows]
    shares, losses = graded * weights / (graded @ weights), costs.between(labels, answer)
    has_copies = np.bincount(folds.items, folds.heads)[folds.items] > 1
    shows_repeats = repeats.any() and folds.repeat_share >= _WORTH_SAYING
    grades = Grades(
        rows=round(graded @ folds.heads[rows]),
        risk=float(shares @ losses),
        accuracy=float(shares @ costs.are_right(labels, answer)),
        backed_off=float(shares @ ~(costs.tree.is_leaf[answer] | costs.are_right(likeliest, answer))),
        likeliest_risk=float(shares @ costs.between(labels, likeliest)),
        likeliest_accuracy=float(shares @ (likeliest == labels)),
        root_risk=float(shares @ costs.between(labels, 0)),
        items=len(np.unique(folds.items[rows[graded > 0]])),
        recurring=float(shares @ (folds.recurs & has_copies)[rows]),
        repeat_risk=float(np.average(losses, weights=repeats * weights)) if shows_repeats else None,
    )
    return grades, np.bincount(labels, shares * losses, len(costs.tree))
