"""Comparing two models on the sample's held-out rows, without labels. It holds only under the paper's assumption."""

import numpy as np

from llp_spark.data.bag_sample import BagSample
from llp_spark.numerics import TINY
from llp_spark.proportions.bags.averages import within_bags
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.label_basis import probabilities_of
from llp_spark.proportions.mean_map.loss import MeanMap
from llp_spark.proportions.scores.held_out import HeldOutRows

_LEAST_ERROR = 3e-4  # of a typical loss; a lead that is sure but this small is no lead
_LEAST_CHANCE = 0.02  # that a row is given for its own bag, over that of a guess


def lead_in_log_loss(data: BagSample, mean_map: MeanMap, first: HeldOutRows, second: HeldOutRows) -> float:
    """How much lower the first model's estimated log-loss is than the second's, in standard errors."""
    rows = np.flatnonzero(first.unseen & second.unseen & (data.sample_weights > 0))
    if len(rows) < 2:
        return 0.0
    bags = data.sample_bags[rows]
    weights = data.sample_weights[rows] / data.sample_weights[rows].sum()
    first_losses = mean_map.row_losses(first.scores[rows], bags, weights)
    second_losses = mean_map.row_losses(second.scores[rows], bags, weights)

    noise = weights * within_bags(second_losses - first_losses, bags, weights)
    error = np.sqrt(np.square(noise) @ (1 / data.draws[rows]))
    lead = max(weights @ second_losses, 0) - max(weights @ first_losses, 0)  # no true loss is below zero
    return float(lead / (error + _LEAST_ERROR * mean_map.scale))


def lead_in_telling_bags(data: BagSample, evidence: Evidence, first: HeldOutRows, second: HeldOutRows) -> float:
    """How much likelier the first model finds the rows' own bags than the second does, in standard errors.

    A row's chance to lie in a bag is Σ p(y | x) p(bag | y). Unlike the log-loss, this suffers little from sure errors.
    """
    rows = np.flatnonzero(first.unseen & second.unseen & evidence.has_shares[data.sample_bags])
    odds = evidence.shares[data.sample_bags[rows]] / evidence.target_shares

    def log_chances(model: HeldOutRows) -> np.ndarray:
        return np.log((probabilities_of(model.scores[rows]) * odds).sum(axis=1) + _LEAST_CHANCE)

    gains = data.sample_weights[rows] * (log_chances(first) - log_chances(second))
    error = np.sqrt(np.square(gains) @ (1 / data.draws[rows]))
    return float(gains.sum() / (error + TINY))
