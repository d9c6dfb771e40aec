"""Kernels, as explicit features of the scaled dense columns.

A kernel is a frozen dataclass that maps rows × columns to rows × raw features, in float32, and a function that fits it
to a sample and returns a `FittedKernel`. `KERNELS` lists those functions.

Saved format: a model's parameters fit its kernel's raw features, so a kernel's `__call__` must keep giving the same.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.linalg import block_diag

from llp_spark.features import tuning
from llp_spark.features.kernels.landmarks import find_landmarks
from llp_spark.features.kernels.splines import Splines, fit_splines

ADDITIVE = "additive"
_LEAST_EIGENVALUE = 1e-6  # as a share of the greatest; float32 cannot tell the other directions from rounding
_LEAST_SPLINE_VARIANCE = 1e-12  # keeps the scale finite when no column varies


@dataclass(frozen=True)
class Linear:
    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows


@dataclass(frozen=True)
class Fourier:
    """Sines and cosines of random projections (Rahimi and Recht 2007). `frequencies` is columns × half the features."""

    frequencies: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        half = self.frequencies.shape[1]
        features = np.empty((2 * half, len(rows)), np.float32)
        angles = np.matmul(self.frequencies.T, rows.T, out=features[:half])
        np.sin(angles, out=features[half:])
        np.cos(angles, out=features[:half])
        return features.T


@dataclass(frozen=True)
class Nystrom:
    """exp(−γ‖x − landmark‖²) for each landmark (Williams and Seeger 2001).

    `exponents` is (columns + 2) × landmarks, laid out so that one product with (x, ‖x‖², 1) gives the whole exponent.
    """

    exponents: np.ndarray

    def __call__(self, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        extended = np.empty_like(rows, shape=(len(rows), rows.shape[1] + 2))
        extended[:, :-2] = rows
        np.einsum("ij,ij->i", rows, rows, out=extended[:, -2])
        extended[:, -1] = 1
        features = np.matmul(extended, self.exponents, out=out)
        return np.exp(features, out=features)


@dataclass(frozen=True)
class Additive:
    """Splines of each column, beside a Gaussian kernel for what columns do together.

    scales: a factor for each column, by which the Gaussian kernel favours those that matter.
    """

    splines: Splines
    gaussian: Nystrom
    scales: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        segments = len(self.splines.columns)
        features = np.empty((len(rows), segments + self.gaussian.exponents.shape[1]), np.float32, order="F")
        rows = np.asfortranarray(rows)
        self.splines(rows, features[:, :segments])
        self.gaussian(rows * self.scales, features[:, segments:])
        return features


Kernel = Linear | Fourier | Nystrom | Additive
AnyKernel = TypeVar("AnyKernel", bound=Kernel, covariant=True)


class FittedKernel(NamedTuple, Generic[AnyKernel]):
    """The inner products of ψ = factor × raw features @ whitening are the kernel. A `whitening` of None is I."""

    kernel: AnyKernel
    whitening: np.ndarray | None = None
    factor: float = 1.0


# From scaled rows × columns, the number of features that are wanted, the bandwidth and a source of randomness.
FitKernel = Callable[[np.ndarray, int, float, np.random.Generator], FittedKernel]
# From what `fit_splines` gives to a relative variance for each column, or to None for equal ones.
Relevance = Callable[[Splines, np.ndarray], np.ndarray | None]


def fit_linear(rows: np.ndarray, size: int, bandwidth: float, rng: np.random.Generator) -> FittedKernel[Linear]:
    # Rows of about unit length put λ on the same footing as with the Gaussian kernel.
    return FittedKernel(Linear(), factor=1 / np.sqrt(max(_total_variance(rows), 1)))


def fit_fourier(rows: np.ndarray, size: int, bandwidth: float, rng: np.random.Generator) -> FittedKernel[Fourier]:
    half = ceil(size / 2)
    frequencies = rng.standard_normal((rows.shape[1], half)) * np.sqrt(2 * _gamma(rows, bandwidth))
    return FittedKernel(Fourier(frequencies.astype(np.float32)), factor=1 / np.sqrt(half))


def fit_nystrom(rows: np.ndarray, size: int, bandwidth: float, rng: np.random.Generator) -> FittedKernel[Nystrom]:
    """The whitening is the inverse root of the kernel matrix of the landmarks."""
    gamma = _gamma(rows, bandwidth)
    landmarks = find_landmarks(rows, size, rng)
    squares = np.square(landmarks).sum(axis=1)
    exponents = gamma * np.vstack([2 * landmarks.T, -np.ones(size), -squares])

    squared_distances = squares[:, None] + squares - 2 * landmarks @ landmarks.T
    values, vectors = np.linalg.eigh(np.exp(-gamma * squared_distances))
    is_resolved = values > _LEAST_EIGENVALUE * values[-1]
    whitening = vectors[:, is_resolved] / np.sqrt(values[is_resolved])
    return FittedKernel(Nystrom(exponents.astype(np.float32)), whitening)


def fit_additive(
    rows: np.ndarray, size: int, bandwidth: float, rng: np.random.Generator, relevance: Relevance | None = None
) -> FittedKernel:
    """Both parts favour the columns to which `relevance` gives a larger variance."""
    if rows.shape[1] > tuning.MOST_SPLINE_COLUMNS:
        return fit_nystrom(rows, size, bandwidth, rng)
    splines, prior_root = fit_splines(rows, int(tuning.SPLINE_SIZE_SHARE * size))
    variances = None if relevance is None else relevance(splines, prior_root)
    scales = np.ones(rows.shape[1], np.float32) if variances is None else np.sqrt(variances, dtype=np.float32)

    spline_whitening = prior_root * scales[splines.columns]
    spline_variance = _total_variance(splines(rows) @ spline_whitening.astype(np.float32))
    spline_whitening *= np.sqrt(tuning.SPLINE_VARIANCE_SHARE / max(spline_variance, _LEAST_SPLINE_VARIANCE))

    gaussian = fit_nystrom(rows * scales, max(int(tuning.GAUSSIAN_SIZE_SHARE * size), 1), bandwidth, rng)
    gaussian_whitening = np.sqrt(1 - tuning.SPLINE_VARIANCE_SHARE) * gaussian.whitening
    return FittedKernel(Additive(splines, gaussian.kernel, scales), block_diag(spline_whitening, gaussian_whitening))


KERNELS: dict[str, FitKernel] = {
    ADDITIVE: fit_additive,
    "rbf": fit_nystrom,
    "nystrom": fit_nystrom,
    "fourier": fit_fourier,
    "linear": fit_linear,
}


def _gamma(rows: np.ndarray, bandwidth: float) -> float:
    """1 / 2σ², where σ is `bandwidth` times the median distance between different rows."""
    first = rows[: tuning.DISTANCE_ROWS].astype(np.float64)
    partners = min(len(first) - 1, tuning.DISTANCE_PARTNERS)
    shifted = (np.roll(first, shift, axis=0) for shift in range(1, partners + 1))
    squared_distances = np.array([np.square(first - others).sum(axis=1) for others in shifted])
    median = np.median(squared_distances[squared_distances > 0]) if squared_distances.any() else 1.0
    return float(1 / (2 * bandwidth**2 * median))


def _total_variance(rows: np.ndarray) -> float:
    return rows.var(axis=0, dtype=np.float64).sum()
