"""Predictions against true labels."""

import numpy as np
import pandas as pd

from benchmarks import local_fit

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


def grade_fitted(fitted, test):
    return grade(fitted.summary.classes, local_fit.probabilities(fitted, test), test["label"])


def grade_guess(training, test):
    """Of giving every row the overall shares."""
    shares = training["label"].value_counts(normalize=True)
    return grade(shares.index, np.tile(shares, (len(test), 1)), test["label"])


def _calibration_error(probabilities, truth):
    """How far a class's true share is from its mean probability, in ten equal bins of that probability.

    The classes' errors are added up and halved, so that two classes give the usual figure.
    """
    order = probabilities.argsort(axis=0, kind="stable")
    misses = np.take_along_axis(probabilities - truth, order, axis=0)
    return sum(np.abs(part.sum(axis=0)).sum() for part in np.array_split(misses, _BINS)) / (2 * len(truth))
