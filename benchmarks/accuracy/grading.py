"""Predictions against true labels."""

import numpy as np
import pandas as pd

from llp_spark.taxonomy.costs import FULL
from llp_spark.taxonomy.hierarchy import Hierarchy
from llp_spark.taxonomy.risk.exact import Cells, measure_risks

_BINS = 10
_LEAST_CHANCE = 1e-12


def grade(classes, probabilities, labels):
    """The error and the calibration error, in points, and the log-loss."""
    truth = np.asarray(labels).astype(str)[:, None] == np.asarray(classes).astype(str)
    chances = np.maximum((probabilities * truth).sum(axis=1), _LEAST_CHANCE)
    right = truth[np.arange(len(truth)), probabilities.argmax(axis=1)]
    return pd.Series(
        {
            "error": 100 * (1 - right.mean()),
            "log-loss": -np.log(chances).mean(),
            "calibration": 100 * _calibration_error(probabilities, truth),
        }
    )


def grade_fitted(model, test):
    return grade(model.classes, model.predict_proba(test, allow_drift=True), test["label"])


def grade_guess(training, test):
    """Of giving every row the overall shares."""
    shares = training["label"].value_counts(normalize=True)
    return grade(shares.index, np.tile(shares, (len(test), 1)), test["label"])


def risks_of(corpus_labels, labels, answers):
    """A `Score` for each of `answers`, a dict of arrays of paths. The corpus's counts price the errors."""
    counts = corpus_labels.value_counts()
    hierarchy = Hierarchy().with_counts(list(counts.index), counts.to_numpy())
    tree = hierarchy.tree
    predictions = np.column_stack([tree.positions(answer) for answer in answers.values()])
    cells = Cells(tree.with_own_leaves(tree.positions(labels))[1], predictions, np.ones(len(labels)))
    assert cells.labels.min() >= 0 and predictions.min() >= 0
    label_rows = np.bincount(cells.labels, minlength=len(tree))
    found = measure_risks(
        lambda step: step(cells), list(answers), label_rows, hierarchy.weights, FULL, own_counts=False
    )
    return found.scores


def _calibration_error(probabilities, truth):
    """How far a class's true share is from its mean probability, in ten equal bins of that probability.

    The classes' errors are added up and halved, so that two classes give the usual figure.
    """
    order = probabilities.argsort(axis=0, kind="stable")
    misses = np.take_along_axis(probabilities - truth, order, axis=0)
    return sum(np.abs(part.sum(axis=0)).sum() for part in np.array_split(misses, _BINS)) / (2 * len(truth))
