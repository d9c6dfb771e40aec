"""The shares of held-out bags, where a class looks the same in every bag.

The mean of the probabilities would then lean towards the overall shares, however good the model. So each bag's class
prior is estimated by EM, held to the overall shares as firmly as the bags' shares stay near them.
"""

from collections.abc import Mapping

import numpy as np

from llp_spark.data.bag_sample import BagSample, Block
from llp_spark.numerics import TINY, ratio
from llp_spark.proportions.bags.averages import RowsByBag
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.folds import NO_FOLD
from llp_spark.proportions.bags.label_basis import class_scores, probabilities_of
from llp_spark.proportions.scores.held_out import HeldOutBags

_ROUNDS = 30
_LEAST_SPREAD = 1e-9


def estimate_bag_shares(
    data: BagSample, evidence: Evidence, sample: Block, folds: np.ndarray, refits: Mapping[int, np.ndarray]
) -> HeldOutBags | None:
    """`folds` gives each bag's fold or NO_FOLD, and `refits` the parameters fitted without each of some folds."""
    if not refits:
        return None
    row_folds = folds[sample.bags]
    can_stand_for_bag = data.well_sampled[sample.bags] & (sample.weights > 0)
    outputs = np.hsplit(sample.design.dot(np.hstack(list(refits.values()))), len(refits))
    bags = []
    shares = []
    for fold, own_outputs in zip(refits, outputs, strict=True):
        rows = np.flatnonzero((row_folds == fold) & can_stand_for_bag)
        training_weights = sample.weights * (row_folds != NO_FOLD) * (row_folds != fold)
        if not len(rows) or not training_weights.any():
            continue
        probabilities = probabilities_of(class_scores(own_outputs, evidence.label_basis))
        overall = np.average(probabilities, 0, training_weights)
        by_bag = RowsByBag.of(sample.bags[rows], sample.weights[rows])
        sizes = np.bincount(by_bag.places, data.draws[rows])
        freedom = sizes / (sizes + 1 / max(evidence.share_spread, _LEAST_SPREAD))
        bags.append(by_bag.bags)
        shares.append(_by_em(by_bag, probabilities[rows], overall, freedom))
    if not bags:
        return None
    held_out = np.concatenate(bags)
    return HeldOutBags(held_out, np.concatenate(shares), folds[held_out], data.sampled_share)


def _by_em(rows: RowsByBag, probabilities: np.ndarray, overall: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Bags × classes. freedom: per bag, how far its prior may move from the `overall` shares, from 0 to 1."""
    averaging = rows.averaging()
    shares = averaging @ probabilities
    for _ in range(_ROUNDS):
        prior_odds = 1 + freedom[:, None] * (ratio(shares, overall) - 1)
        tilted = probabilities * prior_odds[rows.places] + TINY
        shares = averaging @ (tilted / tilted.sum(axis=1, keepdims=True))
    return shares
