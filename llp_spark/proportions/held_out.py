"""Predictions for rows and for bags, each made by a refit that did not see them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llp_spark.proportions.mean_map import class_scores
from llp_spark.solver.dataset import FOLDS, Block


@dataclass(frozen=True)
class HeldOut:
    """scores: the sample's rows × classes. parameters: those of the refits, each without one fold.

    unseen: the rows whose score comes from a refit without them. Large data have fewer refits than folds.
    """

    scores: np.ndarray
    unseen: np.ndarray
    parameters: tuple[np.ndarray, ...]


@dataclass(frozen=True)
class HeldOutBags:
    """bags: positions among all bags. shares: bags × classes, as predicted."""

    bags: np.ndarray
    shares: np.ndarray


def row_folds(sample: Block) -> np.ndarray:
    """The fold that holds most of each row. The copies of a repeated row are scattered, so ties are dealt in turn."""
    turns = np.eye(FOLDS)[np.arange(len(sample.bags)) % FOLDS]
    return (sample.fold_weights * (1 + 1e-9 * turns)).argmax(axis=1)


def score_held_out(
    sample: Block, label_basis: np.ndarray, parameters: Sequence[np.ndarray], folds: np.ndarray
) -> HeldOut:
    """`folds` gives each row's fold, and `parameters[f]` was fitted without fold f."""
    outputs = sample.design.dot(np.hstack(parameters)).reshape(len(folds), len(parameters), -1)
    unseen = folds < len(parameters)
    own = outputs[np.arange(len(folds)), np.where(unseen, folds, 0)]
    return HeldOut(class_scores(own, label_basis), unseen, tuple(parameters))
