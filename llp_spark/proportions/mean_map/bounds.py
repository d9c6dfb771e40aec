"""The paper's bounds on the mean operator, and the conditioning of the mixing system."""

import numpy as np
from scipy import sparse

from llp_spark.data.dataset import Block
from llp_spark.proportions.problem import Problem

_FAILURE = 0.05
_WRONG_BY = 0.01


def condition_number(shares: np.ndarray, rows: np.ndarray) -> float | None:
    """That of W^½ P, with each class scaled to unit length. None if the bags leave some classes open."""
    weighted = shares * np.sqrt(rows)[:, None]
    values = np.linalg.svd(weighted / np.maximum(np.linalg.norm(weighted, axis=0), 1e-300), compute_uv=False)
    return float(values[0] / values[-1]) if len(values) == shares.shape[1] and values[-1] > 1e-8 else None


def error_bound(shares: np.ndarray, rows: np.ndarray, target_shares: np.ndarray, target_rows: float) -> float:
    """Theorem 5: with probability 0.95, ‖μ − μ̂‖ is at most this. It needs square P, and a kernel in [0, 1]."""
    inverse = np.linalg.inv(shares)
    spread = np.abs(inverse.T @ np.diag(np.square(target_shares)) @ inverse) / np.sqrt(np.outer(rows, rows))
    return float((2 + np.sqrt(np.log((len(rows) + 1) / _FAILURE))) * (target_rows**-0.5 + np.sqrt(spread.sum())))


def feature_radius(sample: Block) -> float:
    """The factor on that bound for a kernel that passes one, as the additive one can: the sample's longest row."""
    return float(max(np.sqrt(np.einsum("ij,ij->i", sample.design.dense, sample.design.dense).max()), 1))


def sensitivity(problem: Problem, sample: Block) -> float | None:
    """Eq. 13 and 14: the most that μ moves, over its own length, if every share is wrong by 0.01.

    None if shares that wrong could no longer tell the classes apart.
    """
    used = problem.has_shares & (np.bincount(sample.bags, sample.weights, len(problem.shares)) > 0)
    shares, loss = problem.shares[used][:, problem.present], problem.mean_map
    least = np.linalg.svd(shares, compute_uv=False)[-1] if len(shares) >= shares.shape[1] else 0.0
    change = _WRONG_BY * np.sqrt(shares.size)
    if least <= change:
        return None
    held = np.maximum(np.bincount(sample.bags, sample.weights, len(used)), 1e-300)
    portions = (sample.weights * used[sample.bags] / held[sample.bags]).astype(np.float32)
    averaging = sparse.csr_array((portions, (np.unique(sample.bags, return_inverse=True)[1], np.arange(len(portions)))))
    means = [averaging @ part for part in (sample.design.dense, sample.design.sparse) if part is not None]
    class_means = loss.mixing.class_means(*loss.statistics(sample, sample.weights))[:-1]
    length = np.linalg.norm(class_means * loss.target_shares)
    factor = 1 if len(shares) == shares.shape[1] else np.sqrt(2)
    size = np.sqrt(sum(float((part * part).sum()) for part in means))
    return float(factor * loss.target_shares.max() * change / (least * (least - change)) * size / max(length, 1e-300))
