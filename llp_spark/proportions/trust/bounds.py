"""The paper's bounds on the error of the mean operator μ, and the conditioning of the mixing system."""

import numpy as np

from llp_spark.data.bag_sample import Block
from llp_spark.numerics import ratio
from llp_spark.proportions.bags.averages import RowsByBag
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.mean_map.loss import MeanMap

_FAILURE = 0.05  # the chance that the bound does not hold
_WRONG_BY = 0.01
_SINGULAR = 1e-8


def condition_number(shares: np.ndarray, rows: np.ndarray) -> float | None:
    """That of W^½ P, with each class scaled to unit length. None if the bags leave some classes open."""
    weighted = shares * np.sqrt(rows)[:, None]
    values = np.linalg.svd(ratio(weighted, np.linalg.norm(weighted, axis=0)), compute_uv=False)
    if len(values) < shares.shape[1] or not values[-1] > _SINGULAR:
        return None
    return float(values[0] / values[-1])


def error_bound(shares: np.ndarray, rows: np.ndarray, target_shares: np.ndarray, target_rows: float) -> float:
    """Theorem 5: with probability 0.95, ‖μ − μ̂‖ is at most this. It needs square P, and a kernel in [0, 1]."""
    inverse = np.linalg.inv(shares)
    spread = np.abs(inverse.T @ np.diag(np.square(target_shares)) @ inverse) / np.sqrt(np.outer(rows, rows))
    confidence = 2 + np.sqrt(np.log((len(rows) + 1) / _FAILURE))
    return float(confidence * (target_rows**-0.5 + np.sqrt(spread.sum())))


def feature_radius(sample: Block) -> float:
    """The factor on that bound for a kernel that passes one, as the additive one can: the sample's longest row."""
    squared_lengths = np.einsum("ij,ij->i", sample.design.dense, sample.design.dense)
    return float(max(np.sqrt(squared_lengths.max()), 1))


def sensitivity(evidence: Evidence, mean_map: MeanMap, sample: Block) -> float | None:
    """Eq. 13 and 14: the most that μ moves, over its own length, if every share is wrong by 0.01.

    None if shares that wrong could no longer tell the classes apart.
    """
    used = evidence.has_shares & (np.bincount(sample.bags, sample.weights, len(evidence.shares)) > 0)
    shares = evidence.shares[used][:, evidence.present]
    bags, classes = shares.shape
    least = np.linalg.svd(shares, compute_uv=False)[-1] if bags >= classes else 0.0
    change = _WRONG_BY * np.sqrt(shares.size)
    if least <= change:
        return None

    averaging = RowsByBag.of(sample.bags, sample.weights * used[sample.bags]).averaging(np.float32)
    bag_means = [averaging @ part for part in (sample.design.dense, sample.design.sparse) if part is not None]
    size_of_means = np.sqrt(sum(float((part * part).sum()) for part in bag_means))
    factor = 1 if bags == classes else np.sqrt(2)
    movement = factor * mean_map.target_shares.max() * change / (least * (least - change)) * size_of_means

    class_means = mean_map.mixing.class_means(*mean_map.sum_bags(sample, sample.weights))[:-1]
    return float(ratio(movement, np.linalg.norm(class_means * mean_map.target_shares)))
