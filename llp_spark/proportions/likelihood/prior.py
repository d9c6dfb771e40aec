"""The likelihood's penalty: a Gaussian prior on θ, with one variance for each kind of feature.

Unlike λ, a variance means the same for a sample of the bags as for all of them.
"""

from dataclasses import dataclass, replace

import numpy as np

from llp_spark.features.encoder import Category
from llp_spark.features.feature_map import FeatureMap
from llp_spark.features.scaling import Scaler

KINDS = DENSE, IDS, TERMS = range(3)  # the kernel's features; hashed categories; words and the cells of sparse vectors
LEAST_BAG_EFFECT = 0.02
_USUAL_VARIANCES = np.array([3.0, 0.5, 100.0])
_MOST_RISE_BY_LABEL = 1.6
_SPARSE_FREEDOM = 5  # under a fixed λ; a row has few of the sparse features, so each must count for more
_MOST_GROWTH = 10


@dataclass(frozen=True)
class Prior:
    """variances: those of θ, by kind. bag_effect: τ, the spread of the bags' own effects on the log-odds."""

    variances: np.ndarray
    bag_effect: float = LEAST_BAG_EFFECT

    @staticmethod
    def of_penalty(penalty: float, rows: float) -> "Prior":
        """For a λ that the user fixed."""
        return Prior(np.array([1, _SPARSE_FREEDOM, _SPARSE_FREEDOM]) / (2 * penalty * rows))

    def as_penalty(self, kind: int, rows: float) -> float:
        """The λ that gives this kind its variance."""
        return float(Prior.of_penalty(1.0, rows).variances[kind] / self.variances[kind])

    def grown(self, seen: float, usual: "Hyperprior") -> "Prior":
        """For all rows, if it was chosen on the share `seen` of them.

        More rows support finer patterns, which the kernel reaches only under a wider prior. On 260,000 flights, the
        best variance was six to ten times that of a sample of 40,000, and a yet larger one cost next to nothing.
        """
        variance = self.variances[DENSE] / np.clip(seen, 1 / _MOST_GROWTH, 1)
        return self.with_variance(DENSE, min(variance, usual.most[DENSE]))

    def scaled(self, factor: float) -> "Prior":
        return replace(self, variances=self.variances * factor)

    def with_variance(self, kind: int, variance: float) -> "Prior":
        return replace(self, variances=np.where(np.array(KINDS) == kind, variance, self.variances))


@dataclass(frozen=True)
class Hyperprior:
    """By kind, the variance that suits most data, and the most that it may be."""

    variances: np.ndarray
    most: np.ndarray

    @staticmethod
    def of(classes: int, by_label: bool = False) -> "Hyperprior":
        """Bags drawn by label reward overconfidence, so for them a variance must not rise far."""
        variances = _USUAL_VARIANCES * np.sqrt(classes / 2)
        return Hyperprior(variances, variances * (_MOST_RISE_BY_LABEL if by_label else np.inf))


@dataclass(frozen=True)
class FeatureKinds:
    """The kind of each of θ's rows but the last, which is the intercept."""

    kinds: np.ndarray

    @staticmethod
    def of(feature_map: FeatureMap) -> "FeatureKinds":
        encoder = feature_map.encoder
        wide = [part for part in (*encoder.vectors, *encoder.strings) if not isinstance(part, Scaler)]
        sparse_kinds = [np.full(len(part.kept), IDS if isinstance(part, Category) else TERMS) for part in wide]
        return FeatureKinds(np.concatenate([np.full(len(feature_map.basis.variances), DENSE), *sparse_kinds]))

    @property
    def present(self) -> list[int]:
        return np.unique(self.kinds).tolist() or [DENSE]

    def penalty(self, prior: Prior) -> np.ndarray:
        """Features × 1: the factor of each θ² in the objective."""
        return np.append(1 / (2 * prior.variances[self.kinds]), 0.0)[:, None]
