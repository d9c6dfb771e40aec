"""A test of the paper's assumption: that, given its label, a row's features do not depend on its bag.

If it holds, each bag's mean features M are a mixture PC of the class means, up to sampling noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from llp_spark.data.dataset import Block, Dataset

_SIGNIFICANT = 4.0  # standard deviations; the statistic is skewed when a few features carry the variance
_MATERIAL = 0.05


@dataclass(frozen=True)
class AssumptionTest:
    """holds: None if there are no more bags than classes, because any bags are then a mixture of some class means.

    residual_to_noise: the squared residual M − PC over what sampling noise alone would give.
    excess_to_explained: the residual beyond that noise, over the variation between bags that PC explains.
    scores_fit: false if the features passed this test, but the model's scores lie further apart than a mixture allows.
    """

    holds: bool | None
    residual_to_noise: float | None = None
    excess_to_explained: float | None = None
    scores_fit: bool = True

    @property
    def finding(self) -> str:
        if self.holds is None:
            return "there are no more bags than classes"
        if not self.scores_fit:
            return "the bags' scores lie further apart than any mixture of the classes allows"
        return f"the residual is {self.residual_to_noise:,.1f} times its noise"


def check_assumption(data: Dataset, sample: Block, shares: np.ndarray, share_variances: np.ndarray) -> AssumptionTest:
    """`shares` is zero for bags that take no part. `share_variances` is, per bag, the squared error in its shares."""
    used = np.flatnonzero(data.well_sampled[sample.bags] & shares[sample.bags].any(axis=1) & (sample.weights > 0))
    bags, position = np.unique(sample.bags[used], return_inverse=True)
    rank = np.linalg.matrix_rank(shares[bags]) if len(bags) else 0
    if len(bags) <= rank:
        return AssumptionTest(None)

    portions = sample.weights[used] / np.bincount(position, sample.weights[used])[position]
    sizes = 1 / np.bincount(position, portions**2 / data.draws[used])
    # Rows of √n M, in which sampling noise has the same variance for every bag.
    scaled_means = sparse.csr_array(
        ((np.sqrt(sizes)[position] * portions).astype(np.float32), (position, used)),
        shape=(len(bags), len(sample.bags)),
    )
    row_weights = np.zeros(len(sample.bags))
    row_weights[used] = sizes[position] * portions
    left, _, _ = np.linalg.svd(np.sqrt(sizes)[:, None] * shares[bags], full_matrices=False)
    mixtures, constant = left[:, :rank], np.sqrt(sizes / sizes.sum())

    between = fitted = overall = total = 0.0
    for features in (sample.design.dense, sample.design.sparse):
        if features is not None:
            means = scaled_means @ features
            between += _square_sum(means)
            fitted += _square_sum(means.T @ mixtures)
            overall += _square_sum(means.T @ constant)
            total += row_weights @ _row_squares(features)
    variance = max(total - fitted, 1e-300) / max(sizes.sum() - rank, 1)
    spare = len(bags) - rank
    explained = max(fitted - overall - (rank - 1) * variance, variance)
    spread = sizes @ np.square(shares[bags] - sizes @ shares[bags] / sizes.sum()).sum(axis=1)
    noise = spare * variance + explained * (sizes @ share_variances[bags]) / max(spread, 1e-300)
    excess = between - fitted - noise

    spectrum = sample.design.basis.variances
    evenness = min(np.linalg.norm(spectrum) / variance + 0.1 * (sample.design.sparse is not None), 1)
    significant = excess > _SIGNIFICANT * noise * evenness * np.sqrt(2 / spare)
    holds = not (significant and excess > _MATERIAL * explained)
    return AssumptionTest(holds, float((between - fitted) / noise), float(max(excess, 0) / explained))


def _square_sum(values: np.ndarray | sparse.csr_array) -> float:
    return float(np.square(values.data if sparse.issparse(values) else values, dtype=np.float64).sum())


def _row_squares(features: np.ndarray | sparse.csr_array) -> np.ndarray:
    if isinstance(features, np.ndarray):
        return np.einsum("ij,ij->i", features, features)
    return features.power(2).sum(axis=1)
