"""Which columns the totals depend on, so that the additive kernel can spend the little that they say on those.

The bags' shares are regressed on their mean spline features, with a prior variance for each column. The variances are
those that make the shares likeliest (MacKay 1992), drawn towards their common mean.
"""

import numpy as np
from scipy import sparse

from llp_spark.data.dataset import Dataset
from llp_spark.features.splines import Splines

_LEAST_BAGS = 30
_LEAST_ROWS = 4  # of a bag that the sample holds only in part
_ROUNDS = 6
_PULL = 0.2  # the common mean counts as this many well-determined parameters of each column
_BAG_EFFECT = 0.01  # a bag's own variance, over a row's; it keeps a huge bag from outweighing the others
_FIRST_VARIANCE = 0.3


def column_relevance(
    data: Dataset, shares: np.ndarray, dense: np.ndarray, splines: Splines, root: np.ndarray
) -> np.ndarray | None:
    """A relative variance for each column of `dense`, the sample's encoded rows. None if the bags are too few to say.

    shares: bags × classes, zero where unknown. root: from `fit_splines`.
    """
    bags, size = data.sample_bags, len(data.bags)
    rows, weights = np.bincount(bags, data.draws, size), np.bincount(bags, data.sample_weights, size)
    used = np.flatnonzero(shares.any(axis=1) & (weights > 0) & (data.well_sampled | (rows >= _LEAST_ROWS)))
    if len(used) < _LEAST_BAGS or len(np.unique(splines.columns)) < 2:
        return None

    portions = (data.sample_weights / np.maximum(weights[bags], 1e-300)).astype(np.float32)
    averaging = sparse.csr_array((portions, (bags, np.arange(len(bags)))), (size, len(bags)))[used]
    precisions = 1 / (1 / rows[used] + _BAG_EFFECT)
    means = _standardised((averaging @ splines(dense)) @ root, precisions)
    overall = np.average(shares[used], 0, precisions).clip(1e-9, 1 - 1e-9)
    targets = _standardised(shares[used], precisions) / np.sqrt(overall * (1 - overall))
    variances = _likeliest_variances(means, targets, splines.columns, dense.shape[1])
    return variances / variances.mean()


def _standardised(values: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    return (values - np.average(values, 0, precisions)) * np.sqrt(precisions)[:, None]


def _likeliest_variances(means: np.ndarray, targets: np.ndarray, owners: np.ndarray, columns: int) -> np.ndarray:
    """`owners` gives the column of each feature of `means`."""
    gram, sums = means.T @ means, means.T @ targets
    classes = targets.shape[1]
    repeats = max(classes - 1, 1)  # each class tells of the same variances, but the last adds nothing
    variances, noise = np.full(columns, _FIRST_VARIANCE / columns), 1.0
    for _ in range(_ROUNDS):
        covariance = np.linalg.inv(gram / noise + np.diag(1 / variances[owners]))
        slopes = covariance @ sums / noise
        determined = np.bincount(owners, 1 - covariance.diagonal() / variances[owners], columns)
        squares = np.bincount(owners, np.square(slopes).mean(axis=1), columns)
        misses = np.square(targets - means @ slopes).mean(axis=1).sum()
        noise = (misses + 1) / (max(len(means) - determined.sum(), 1) + 1)
        common = max(squares.sum() / max(determined.sum(), 1e-9), 1e-12)
        variances = (repeats * squares + _PULL * common) / (repeats * determined + _PULL)
    return variances
