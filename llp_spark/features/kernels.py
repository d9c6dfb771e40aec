"""Kernels, as explicit features of the scaled dense columns.

A kernel is a frozen dataclass that maps rows to raw features, and a function that fits it to a sample. That function
also returns the matrix that takes the raw features to ψ, whose inner products are the kernel; None is the identity.

Saved format: a model's parameters fit its kernel's raw features, so a kernel's `__call__` must keep giving the same.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from llp_spark.features.hashing import hash_cells
from llp_spark.features.splines import Splines, fit_splines

ADDITIVE = "additive"
_ROWS_PER_CENTRE = 10
_CENTRE_STEP = 1 / 16  # centres are rounded, since the seed gives their noise away and one row may be all that differs
_MOST_SPLINE_COLUMNS = 1024  # wider rows get the Gaussian kernel alone
_GAUSSIAN_FEATURES, _SPLINE_FEATURES = 3 / 8, 1 / 2  # their shares of the additive kernel's size
_SPLINE_VARIANCE = 0.4  # of the additive kernel; the Gaussian part has the rest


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
        np.matmul(self.frequencies.T, rows.T, out=features[:half])
        np.sin(features[:half], out=features[half:])
        np.cos(features[:half], out=features[:half])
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
    """Splines of each column, beside a Gaussian kernel for what columns do together. It sees them times `scales`."""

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
Fitted = tuple[Kernel, np.ndarray | None, float]
FitKernel = Callable[[np.ndarray, int, float, np.random.Generator], Fitted]
Relevance = Callable[[Splines, np.ndarray], np.ndarray | None]


def fit_linear(rows: np.ndarray, size: int, bandwidth: float, rng: np.random.Generator) -> Fitted:
    # Rows of about unit length put λ on the same footing as with the Gaussian kernel.
    return Linear(), None, 1 / np.sqrt(max(rows.var(axis=0, dtype=np.float64).sum(), 1))


def fit_fourier(rows: np.ndarray, size: int, bandwidth: float, rng: np.random.Generator) -> Fitted:
    half = -(-size // 2)
    frequencies = rng.standard_normal((rows.shape[1], half)) * np.sqrt(2 * _gamma(rows, bandwidth))
    return Fourier(frequencies.astype(np.float32)), None, 1 / np.sqrt(half)


def fit_nystrom(
    rows: np.ndarray, size: int, bandwidth: float, rng: np.random.Generator
) -> tuple[Nystrom, np.ndarray, float]:
    gamma = _gamma(rows, bandwidth)
    landmarks = _landmarks(rows[: 2 * _ROWS_PER_CENTRE * size].astype(np.float64), size, rng)
    squares = np.square(landmarks).sum(axis=1)
    exponents = gamma * np.vstack([2 * landmarks.T, -np.ones(size), -squares])
    values, vectors = np.linalg.eigh(np.exp(-gamma * (squares[:, None] + squares - 2 * landmarks @ landmarks.T)))
    resolved = values > 1e-6 * values[-1]  # float32 cannot tell the other directions from rounding
    return Nystrom(exponents.astype(np.float32)), vectors[:, resolved] / np.sqrt(values[resolved]), 1.0


def fit_additive(
    rows: np.ndarray, size: int, bandwidth: float, rng: np.random.Generator, relevance: Relevance | None = None
) -> Fitted:
    """relevance: from what `fit_splines` gives to a relative variance for each column, or None for equal ones."""
    if rows.shape[1] > _MOST_SPLINE_COLUMNS:
        return fit_nystrom(rows, size, bandwidth, rng)
    splines, root = fit_splines(rows, int(_SPLINE_FEATURES * size))
    variances = None if relevance is None else relevance(splines, root)
    scales = np.ones(rows.shape[1], np.float32) if variances is None else np.sqrt(variances, dtype=np.float32)
    root = root * scales[splines.columns]
    spread = (splines(rows) @ root.astype(np.float32)).var(axis=0, dtype=np.float64).sum()
    root *= np.sqrt(_SPLINE_VARIANCE / max(spread, 1e-12))

    gaussian, whitening, _ = fit_nystrom(rows * scales, max(int(_GAUSSIAN_FEATURES * size), 1), bandwidth, rng)
    return Additive(splines, gaussian, scales), block_diag(root, np.sqrt(1 - _SPLINE_VARIANCE) * whitening), 1.0


KERNELS: dict[str, FitKernel] = {
    ADDITIVE: fit_additive,
    "rbf": fit_nystrom,
    "nystrom": fit_nystrom,
    "fourier": fit_fourier,
    "linear": fit_linear,
}


def _gamma(rows: np.ndarray, bandwidth: float) -> float:
    """1 / 2σ², where σ is `bandwidth` times the median distance between different rows."""
    first = rows[:1000].astype(np.float64)
    shifts = range(1, min(len(first), 21))
    distances = np.concatenate(
        [np.zeros(0), *(np.square(first - np.roll(first, k, axis=0)).sum(axis=1) for k in shifts)]
    )
    median = np.median(distances[distances > 0]) if distances.any() else 1.0
    return float(1 / (2 * bandwidth**2 * median))


def _landmarks(rows: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Points spread like the rows, none of which is a row: centres of disjoint groups of ten or more, plus noise.

    Averaging pulls the centres inward. Noise as large as the spread within the groups undoes that, and lets a small
    table have more landmarks than groups. Equal rows count once, or a group could be one row ten times.
    """
    hashes = hash_cells(rows, np.arange(rows.shape[1])).sum(axis=1)
    rows = rows[np.sort(np.unique(hashes, return_index=True)[1])]
    groups = _halve(rows, np.arange(len(rows)), max(min(size, len(rows) // _ROWS_PER_CENTRE), 1), rng)
    sizes = np.array([len(group) for group in groups])
    averaging = sparse.csr_array((np.repeat(1 / sizes, sizes), np.concatenate(groups), np.append(0, np.cumsum(sizes))))
    centres = averaging @ rows
    spread = np.sqrt(np.square(rows[averaging.indices] - np.repeat(centres, sizes, axis=0)).mean(axis=0))
    noise = np.maximum(spread, 0.05) * rng.standard_normal((size, rows.shape[1]))
    return _CENTRE_STEP * np.round(centres[np.arange(size) % len(centres)] / _CENTRE_STEP) + noise


def _halve(rows: np.ndarray, members: np.ndarray, parts: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Cut `members` into equal groups of near rows, each time across a direction in which they spread widely."""
    if parts == 1:
        return [members]
    centred = rows[members] - rows[members].mean(axis=0)
    direction = rng.standard_normal(len(members)) @ centred
    order = members[np.argsort(centred @ ((centred @ direction) @ centred), kind="stable")]
    cut = len(members) * (parts // 2) // parts
    return _halve(rows, order[:cut], parts // 2, rng) + _halve(rows, order[cut:], parts - parts // 2, rng)
