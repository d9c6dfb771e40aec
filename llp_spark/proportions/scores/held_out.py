"""Predictions for rows and for bags, each made by a refit that did not see them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llp_spark.data.bag_sample import FOLDS, Block
from llp_spark.proportions.bags.label_basis import class_scores

_TIE_BREAK = 1e-9


@dataclass(frozen=True)
class HeldOutRows:
    """scores: the sample's rows × classes.

    folds: each row's. Large data have fewer refits than folds.
    parameters: those of the refits, each without one fold.
    by_bags: the same as `folds` if whole bags were held out, and else None.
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
    """bags: positions among all bags.

    shares: bags × classes, as predicted.
    folds: each bag's.
    seen: for every bag, the share of its rows that a prediction rests on.
    moments: for the likelihood, the means of p and of p(1 − p), as modelled classes × bags.
    """

    bags: np.ndarray
    shares: np.ndarray
    folds: np.ndarray
    seen: np.ndarray | float
    moments: tuple[np.ndarray, np.ndarray] | None = None


def score_held_out(
    sample: Block, label_basis: np.ndarray, refits: Sequence[np.ndarray], by_bags: np.ndarray | None = None
) -> HeldOutRows:
    """`refits[f]` was fitted without fold f. `by_bags` gives each row's fold, if not the sample's own."""
    rows = np.arange(len(sample.bags))
    outputs = sample.design.dot(np.hstack(refits)).reshape(len(rows), len(refits), -1)
    folds = by_bags
    if folds is None:
        # A repeated row takes the fold that holds most of it, with ties dealt in turn.
        folds = (sample.fold_weights * (1 + _TIE_BREAK * np.eye(FOLDS)[rows % FOLDS])).argmax(axis=1)
        # One that is spread widely takes the refits' mean, or one refit's quirks would pass for a difference of bags.
        is_spread = np.count_nonzero(sample.fold_weights, axis=1) > FOLDS // 2
        outputs[is_spread] = outputs[is_spread].mean(axis=1, keepdims=True)
    own = outputs[rows, np.where(folds < len(refits), folds, 0)]
    return HeldOutRows(class_scores(own, label_basis), folds, tuple(refits), by_bags)
