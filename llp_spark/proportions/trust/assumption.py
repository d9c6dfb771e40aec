"""A test of the paper's assumption: that, given its label, a row's features do not depend on its bag.

If it holds, each bag's mean features M are a mixture PC of the class means, up to sampling noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from llp_spark.data.bag_sample import BagSample, Block
from llp_spark.features.design import Design
from llp_spark.numerics import TINY, ratio
from llp_spark.proportions import tuning
from llp_spark.proportions.bags.averages import RowsByBag
from llp_spark.proportions.bags.evidence import Evidence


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


@dataclass(frozen=True)
class _Squares:
    """Sums of squares of the features, with each bag weighted by its size.

    total: of the rows. between: of the bags' means M. fitted: of their projection PC. overall: of the mean of all.
    """

    total: float
    between: float
    fitted: float
    overall: float


def check_assumption(data: BagSample, evidence: Evidence, sample: Block) -> AssumptionTest:
    """An analysis of variance of the sample's features. The assumption fails if the residual is clear and material."""
    rows = np.flatnonzero((data.well_sampled & evidence.has_shares)[sample.bags] & (sample.weights > 0))
    by_bag = RowsByBag.of(sample.bags[rows], sample.weights[rows])
    shares = evidence.shares[by_bag.bags]
    rank = np.linalg.matrix_rank(shares) if len(shares) else 0
    spare_bags = len(shares) - rank
    if spare_bags <= 0:
        return AssumptionTest(None)

    sizes = by_bag.effective_sizes(data.draws[rows])
    squares = _sum_squares(sample.design, rows, by_bag, sizes, shares, rank)
    row_variance = max(squares.total - squares.fitted, TINY) / max(sizes.sum() - rank, 1)
    explained = max(squares.fitted - squares.overall - (rank - 1) * row_variance, row_variance)
    residual = squares.between - squares.fitted

    # The residual that chance alone would leave: from the luck of the rows, and from any noise in the shares.
    share_squares = sizes @ np.square(shares - sizes @ shares / sizes.sum()).sum(axis=1)
    share_noise = sizes @ evidence.totals.noise_variance[by_bag.bags]
    noise = spare_bags * row_variance + ratio(explained * share_noise, share_squares)
    excess = residual - noise

    # The more unevenly the features share the variance, the more that residual itself varies.
    unevenness = np.linalg.norm(sample.design.basis.variances) / row_variance
    if sample.design.sparse is not None:
        unevenness += tuning.SPARSE_UNEVENNESS
    standard_error = noise * min(unevenness, 1) * np.sqrt(2 / spare_bags)
    fails = excess > tuning.SIGNIFICANT_RESIDUAL * standard_error and excess > tuning.MATERIAL_RESIDUAL * explained
    return AssumptionTest(not fails, float(residual / noise), float(max(excess, 0) / explained))


def _sum_squares(
    design: Design, rows: np.ndarray, by_bag: RowsByBag, sizes: np.ndarray, shares: np.ndarray, rank: int
) -> _Squares:
    roots = np.sqrt(sizes)
    # This gives the rows of √n M, in which sampling noise has the same variance for every bag.
    factors = (roots[by_bag.places] * by_bag.portions).astype(np.float32)
    scaled_averaging = sparse.csr_array((factors, (by_bag.places, rows)), shape=(len(sizes), len(design)))
    row_weights = np.zeros(len(design))
    row_weights[rows] = sizes[by_bag.places] * by_bag.portions
    mixtures = np.linalg.svd(roots[:, None] * shares, full_matrices=False)[0][:, :rank]
    constant = np.sqrt(sizes / sizes.sum())

    parts = [part for part in (design.dense, design.sparse) if part is not None]
    means = [scaled_averaging @ part for part in parts]
    return _Squares(
        total=sum(row_weights @ _row_squares(part) for part in parts),
        between=sum(map(_square_sum, means)),
        fitted=sum(_square_sum(part.T @ mixtures) for part in means),
        overall=sum(_square_sum(part.T @ constant) for part in means),
    )


def _square_sum(values: np.ndarray | sparse.csr_array) -> float:
    return float(np.square(values.data if sparse.issparse(values) else values, dtype=np.float64).sum())


def _row_squares(features: np.ndarray | sparse.csr_array) -> np.ndarray:
    if isinstance(features, np.ndarray):
        return np.einsum("ij,ij->i", features, features)
    return features.power(2).sum(axis=1)
