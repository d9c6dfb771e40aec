"""LightGBM as a yardstick: on true labels, and on the bags' totals alone."""

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import expit, logit

SETTINGS = {"learning_rate": 0.05, "verbose": -1, "num_threads": 1, "seed": 0}
MOST_TREES, PATIENCE = 2000, 50
LEAVES = (3, 8)


def on_true_labels(training, test):
    """The classes, and the test rows' probabilities. A fifth of the training rows decide when to stop."""
    classes, codes = np.unique(training["label"], return_inverse=True)
    rows, test_rows = _features(training, test)
    held = len(rows) // 5
    taught = lightgbm.Dataset(rows[held:], codes[held:])
    settings = SETTINGS | {"objective": "multiclass", "num_class": len(classes), "lambda_l2": 1.0}
    stopping = lightgbm.early_stopping(PATIENCE, verbose=False)
    checks = [taught.create_valid(rows[:held], codes[:held])]
    return classes, lightgbm.train(settings, taught, MOST_TREES, checks, callbacks=[stopping]).predict(test_rows)


def on_bag_totals(training, bags, test):
    """The least test log-loss of two classes, over the numbers of leaves and trees. No user could pick those."""
    classes, codes = np.unique(training["label"], return_inverse=True)
    rows, test_rows = _features(training, test)
    counts, start, truth = np.bincount(bags, codes), logit(codes.mean()), (test["label"] == classes[1]).to_numpy()

    def objective(scores, _):
        """Of a Gaussian likelihood for each bag's count."""
        chances = expit(start + scores)
        variances = chances * (1 - chances)
        misses = (np.bincount(bags, chances) - counts) / np.bincount(bags, variances)
        return misses[bags] * variances, variances / 8

    def log_loss(scores, _):
        return "log-loss", np.mean(np.logaddexp(0, start + scores) - truth * (start + scores)), False

    def best(leaves):
        taught = lightgbm.Dataset(rows, np.zeros(len(rows)))
        settings = SETTINGS | {"objective": objective, "num_leaves": leaves, "min_data_in_leaf": 200, "metric": "none"}
        stopping = lightgbm.early_stopping(4 * PATIENCE, verbose=False)
        checks = [taught.create_valid(test_rows, truth)]
        trees = lightgbm.train(settings, taught, MOST_TREES, checks, feval=log_loss, callbacks=[stopping])
        return trees.best_score["valid_0"]["log-loss"]

    return min(map(best, LEAVES))


def _features(training, test):
    both = pd.concat([training, test]).drop(columns="label")
    both = both.astype(dict.fromkeys(both.select_dtypes(object), "category"))
    return both[: len(training)], both[len(training) :]
