"""What a taxonomy fit chose, and how it did on held-out rows. It holds no row of the data."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from llp_spark.features.columns import Columns
from llp_spark.solver.dataset import Block
from llp_spark.solver.describing import fit_line, under_headings
from llp_spark.taxonomy.back_off import back_off
from llp_spark.taxonomy.classifier import Classifier
from llp_spark.taxonomy.costs import Costs


@dataclass(frozen=True)
class Grades:
    """Means over held-out rows, which also chose the penalty and the blend.

    risk, accuracy: when backing off at one half. backed_off: the share of rows that then get an inner node.
    likeliest_risk, likeliest_accuracy: of the likeliest class. root_risk: of always answering the root.
    """

    rows: int
    risk: float
    accuracy: float
    backed_off: float
    likeliest_risk: float
    likeliest_accuracy: float
    root_risk: float


@dataclass(frozen=True)
class Summary:
    """penalty: λ. source: where a command read the data, with its filter and version."""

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

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        grades = self.held_out
        lines = {
            "Data": f"{self.rows:,} rows in {self.classes:,} classes, at depths up to {self.depth:,}",
            "Method": f"{self.method}, {self.parameters:,} parameters",
            "Fit": fit_line(self),
            "Held out": f"{grades.rows:,} rows drawn at random. If several rows describe one item, new items do worse.",
            "Risk": f"{grades.risk:.3f}; without backing off {grades.likeliest_risk:.3f}; "
            f"always answering the root {grades.root_risk:.3f}",
            "Exact": f"{grades.accuracy:.1%}, with {grades.backed_off:.1%} backed off; "
            f"without backing off {grades.likeliest_accuracy:.1%}",
        }
        return under_headings(lines.items())

    __repr__ = __str__


@dataclass(frozen=True)
class Fitted:
    """For each node of the classifier's tree: the rows that are `labelled` with it, and the part of the held-out risk
    that comes from them."""

    classifier: Classifier
    summary: Summary
    labelled: np.ndarray
    label_loss: np.ndarray


def grade(folds: Iterable[tuple[Classifier, Block]], sample: Columns, costs: Costs) -> tuple[Grades, np.ndarray]:
    """The grades, and the risk by label. `folds` pairs a classifier with the sample, weighted to its held-out rows."""
    found, weights, seen = [], [], np.zeros(len(sample), bool)
    for classifier, held_out in folds:
        rows, nodes = np.flatnonzero(held_out.weights), classifier.class_nodes
        answers = [
            [back_off(classifier.tree, nodes, np.exp(logs))[0], nodes[logs.argmax(axis=1)]]
            for logs in classifier.log_probabilities(sample.take(rows))
        ]
        found.append(np.vstack([np.hstack(answers), nodes[held_out.bags[rows]]]))
        weights.append(held_out.weights[rows])
        seen[rows] = True
    (answer, likeliest, labels), shares = np.hstack(found), np.concatenate(weights) / sum(map(np.sum, weights))
    losses = costs.between(labels, answer)
    figures = [losses, answer == labels, ~costs.tree.is_leaf[answer]]
    figures += [costs.between(labels, likeliest), likeliest == labels, costs.between(labels, 0)]
    grades = Grades(int(seen.sum()), *(np.array(figures) @ shares).tolist())
    return grades, np.bincount(labels, shares * losses, len(costs.tree))
