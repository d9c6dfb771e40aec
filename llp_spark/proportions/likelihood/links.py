"""A bag's moments near a point where they are known exactly, continued linearly in their links."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from llp_spark.proportions.likelihood.moments import Moments, RowModel


def to_links(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The log-odds of the mean, and the log of the variance over its binomial value: both nearly linear in θ."""
    mean = np.clip(mean, 1e-12, 1 - 1e-12)
    return np.stack([logit(mean), np.log(np.maximum(variance / (mean * (1 - mean)), 1e-6))])


def from_links(links: np.ndarray, pull_back: Callable[[np.ndarray], np.ndarray]) -> Moments:
    mean = expit(links[0])
    binomial = mean * (1 - mean)
    variance = binomial * np.exp(np.minimum(links[1], 5))

    def to_gradient(by_mean: np.ndarray, by_variance: np.ndarray) -> np.ndarray:
        by_ratio = by_variance * variance
        return pull_back(np.stack([by_mean * binomial + by_ratio * (1 - 2 * mean), by_ratio]))

    return Moments(mean, variance, to_gradient)


class LinearModel:
    """Exact moments and their exact Jacobians at `anchor`, continued linearly in the links.

    jacobians: bags × (classes, or twice that with the variances) × outputs × features.
    """

    def __init__(self, anchor: np.ndarray, mean: np.ndarray, variance: np.ndarray, jacobians: np.ndarray) -> None:
        self._anchor, self._links = anchor, to_links(mean, variance)
        slopes = jacobians.transpose(1, 0, 2, 3).reshape(-1, *mean.shape, anchor.size).astype(np.float32, order="C")
        slopes[0] /= np.maximum(mean * (1 - mean), 1e-12)[..., None]
        if len(slopes) == 2:
            slopes[1] /= np.maximum(variance, 1e-12)[..., None]
            slopes[1] -= slopes[0] * (1 - 2 * mean[..., None]).astype(np.float32)
        self._kinds, self._slopes = len(slopes), slopes.reshape(-1, anchor.size)
        self._squares = np.square(self._slopes[: mean.size])

    def __call__(self, points: np.ndarray) -> Moments:
        moves = points.T.reshape(-1, self._anchor.size) - self._anchor.T.ravel()
        links = np.repeat(self._links[:, None], len(moves), axis=1)
        changes = (self._slopes @ moves.T.astype(np.float32)).T
        links[: self._kinds] += changes.reshape(len(moves), self._kinds, *links.shape[2:]).swapaxes(0, 1)
        return from_links(links, lambda by_links: self._times(by_links[: self._kinds].swapaxes(0, 1), self._slopes))

    def diagonal(self, moments: Moments, curvature: np.ndarray) -> np.ndarray:
        return self._times(curvature * np.square(moments.mean * (1 - moments.mean)), self._squares)

    def _times(self, weights: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        product = weights.reshape(len(weights), -1).astype(np.float32) @ matrix
        return product.reshape(-1, len(self._anchor)).T.astype(np.float64)


class AnchoredModel:
    """Exact moments at `anchor`, continued linearly with a sample's Jacobians, which are never written out."""

    def __init__(self, sample: RowModel, anchor: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> None:
        self._anchor, self._links, self._estimate = anchor, to_links(mean[None], variance[None]), sample(anchor)
        self._tangent, self.diagonal = sample.tangent(anchor), sample.diagonal

    def __call__(self, points: np.ndarray) -> Moments:
        at = self._estimate
        binomial, variance = np.maximum(at.mean * (1 - at.mean), 1e-12), np.maximum(at.variance, 1e-12)

        def pull_back(by_links: np.ndarray) -> np.ndarray:
            return at.pull_back((by_links[0] - by_links[1] * (1 - 2 * at.mean)) / binomial, by_links[1] / variance)

        of_mean, of_variance = self._tangent(points - np.tile(self._anchor, points.shape[1] // self._anchor.shape[1]))
        changes = of_mean / binomial, of_variance / variance - of_mean * (1 - 2 * at.mean) / binomial
        return from_links(self._links + np.stack(changes), pull_back)
