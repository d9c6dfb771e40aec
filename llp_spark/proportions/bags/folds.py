"""Folds of whole bags, for predicting the totals of bags that a refit has not seen."""

import numpy as np

from llp_spark.data.bag_sample import FOLDS

NO_FOLD = -1


def deal_folds(groups: np.ndarray, classes: int) -> np.ndarray:
    """A fold for each bag, given its group's hash. The bags of a group share one. With none to spare, all do."""
    if len(groups) <= classes:
        return np.zeros(len(groups), int)
    distinct, ranks = np.unique(groups, return_inverse=True)
    return (ranks if len(distinct) > 1 else np.arange(len(groups))) % FOLDS


def folds_of_all_bags(bag_count: int, bags: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """From the `folds` of some `bags` to those of all, with NO_FOLD for the others."""
    every = np.full(bag_count, NO_FOLD)
    every[bags] = folds
    return every
