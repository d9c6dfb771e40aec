"""The shares of held-out bags, where a class looks the same in every bag.

The mean of the probabilities would then lean towards the overall shares, however good the model. So each bag's class
prior is estimated by EM, held to the overall shares as firmly as the bags' shares stay near them.
"""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from llp_spark.data.dataset import Block
from llp_spark.proportions.bags.held_out import HeldOutBags
from llp_spark.proportions.mean_map.loss import class_scores
from llp_spark.proportions.problem import Problem
from llp_spark.solver.objective import softmax


def estimate_bag_shares(
    problem: Problem, sample: Block, folds: np.ndarray, refits: Mapping[int, np.ndarray]
) -> HeldOutBags | None:
    """`folds` gives each bag's fold, or −1, and `refits` the parameters fitted without each of some folds."""
    found, row_folds = [], folds[sample.bags]
    outputs = np.hsplit(sample.design.dot(np.hstack(list(refits.values()))), len(refits)) if refits else []
    for fold, scores in zip(refits, outputs, strict=True):
        probabilities = softmax(class_scores(scores, problem.label_basis))[0]
        training = sample.weights * (row_folds >= 0) * (row_folds != fold)
        rows = np.flatnonzero((row_folds == fold) & problem.data.well_sampled[sample.bags] & (sample.weights > 0))
        if len(rows) and training.any():
            found.append(_by_em(problem, sample, rows, probabilities[rows], np.average(probabilities, 0, training)))
    if not found:
        return None
    bags, shares = map(np.concatenate, zip(*found, strict=True))
    return HeldOutBags(bags, shares, folds[bags], problem.data.sampled_share)


def _by_em(
    problem: Problem, sample: Block, rows: np.ndarray, probabilities: np.ndarray, overall: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    bags, position = np.unique(sample.bags[rows], return_inverse=True)
    sizes = np.bincount(position, problem.data.draws[rows])
    portions = sample.weights[rows] / np.bincount(position, sample.weights[rows])[position]
    averaging = sparse.csr_array((portions, (position, np.arange(len(rows)))))
    freedom = (sizes / (sizes + 1 / max(problem.share_spread, 1e-9)))[:, None]
    shares = averaging @ probabilities
    for _ in range(30):
        tilted = probabilities * (1 + freedom * (shares / np.maximum(overall, 1e-300) - 1))[position] + 1e-300
        shares = averaging @ (tilted / tilted.sum(axis=1, keepdims=True))
    return bags, shares
