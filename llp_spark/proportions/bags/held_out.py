"""Predictions for rows and for bags, each made by a refit that did not see them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llp_spark.data.dataset import FOLDS, Block
from llp_spark.proportions.mean_map.loss import class_scores


@dataclass(frozen=True)
class HeldOutRows:
    """scores: the sample's rows × classes. parameters: those of the refits, each without one fold.

    folds: each row's. Large data have fewer refits than folds. by_bags: the same, if whole bags were held out.
    """

    scores: np.ndarray
    folds: np.ndarray
    parameters: tuple[np.ndarray, ...]
    by_bags: np.ndarray | None = None

    @property
    def unseen(self) -> np.ndarray:
        """The rows whose score comes from a refit without them."""
        return self.folds < len(self.parameters)


@dataclass(frozen=True)
class HeldOutBags:
    """bags: positions among all bags. shares: bags × classes, as predicted. folds: each one's.

    seen: for every bag, the share of its rows that a prediction rests on.
    moments: for the likelihood, the means of p and of p(1 − p), as modelled classes × bags.
    """

    bags: np.ndarray
    shares: np.ndarray
    folds: np.ndarray
    seen: np.ndarray | float
    moments: tuple[np.ndarray, np.ndarray] | None = None


def score_held_out(
    sample: Block, label_basis: np.ndarray, parameters: Sequence[np.ndarray], folds: np.ndarray | None = None
) -> HeldOutRows:
    """`parameters[f]` was fitted without fold f. `folds` gives each row's fold, if not the sample's own."""
    rows = np.arange(len(sample.bags))
    outputs = sample.design.dot(np.hstack(parameters)).reshape(len(rows), len(parameters), -1)
    by_bags = folds
    if folds is None:
        # A repeated row takes the fold that holds most of it, with ties dealt in turn. One that is spread widely
        # takes the refits' mean: any one refit's quirks would be mistaken for a difference between bags.
        folds = (sample.fold_weights * (1 + 1e-9 * np.eye(FOLDS)[rows % FOLDS])).argmax(axis=1)
        spread = np.count_nonzero(sample.fold_weights, axis=1) > FOLDS // 2
        outputs[spread] = outputs[spread].mean(axis=1, keepdims=True)
    own = outputs[rows, np.where(folds < len(parameters), folds, 0)]
    return HeldOutRows(class_scores(own, label_basis), folds, tuple(parameters), by_bags)
