"""The mixing system, which turns bags' mean features into classes' mean features."""

from dataclasses import dataclass

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.proportions.bags.totals import Totals

_LEAST_CONTRAST = 1e-10


@dataclass(frozen=True)
class Mixing:
    """C = (PᵀWP + γL − N)⁻¹ PᵀWM, as sums over rows: with W the bags' sizes, PᵀWM = Σ over rows of Pᵢᵀψ(x).

    shares: P, bags × classes; zero for a bag whose shares are unknown, which so takes no part.
    adjustment: γL − N, per unit of weight. L ties related classes together and N undoes the noise in P.
    """

    shares: np.ndarray
    adjustment: np.ndarray

    def __getstate__(self) -> dict[str, np.ndarray]:
        """Every task carries the shares, so millions of them travel in float32."""
        return vars(self) | ({"shares": self.shares.astype(np.float32)} if self.shares.size > 2**20 else {})

    def gram(self, bags: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """PᵀWP over rows that lie in `bags`."""
        shares = self.shares[bags]
        return (shares * weights[:, None]).T @ shares

    def inverse(self, gram: np.ndarray) -> np.ndarray:
        system = gram + gram.sum() * self.adjustment
        # Scaling to a unit diagonal keeps a rare class from being mistaken for rounding.
        scale = 1 / np.sqrt(np.maximum(np.abs(system.diagonal()), 1e-300 + 1e-24 * gram.sum()))
        return np.linalg.pinv(system * np.outer(scale, scale), 1e-13, hermitian=True) * np.outer(scale, scale)

    def class_means(self, gram: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """C, features × classes, from PᵀWP and (PᵀWM)ᵀ."""
        return sums @ self.inverse(gram)


def check_classes_differ(totals: Totals, shares: np.ndarray, related: np.ndarray | None) -> None:
    """Refuse shares that cannot tell the classes apart. `related` is the Laplacian that fills such gaps, if any."""
    classes, known = np.array(totals.classes, object), shares.any(axis=1)
    if not known.any():
        raise InputError("No bag with rows has known proportions. Check the proportions and their bag keys.")
    absent = ~shares.any(axis=0)
    if np.count_nonzero(~absent) < 2:
        raise InputError(
            f"No bag with rows has any share of class {quote_some(classes[absent])}, so nothing can be learned about "
            "it. Add a bag that holds it."
        )
    classes, shares = classes[~absent], shares[:, ~absent]
    weighted = shares * np.sqrt(totals.rows)[:, None]
    weighted /= np.maximum(np.linalg.norm(weighted, axis=0), 1e-300)
    contrasts, directions = np.linalg.eigh(weighted.T @ weighted)
    unseen = contrasts < _LEAST_CONTRAST
    if not unseen.any() or (related is not None and np.count_nonzero(~unseen) > 1):
        return
    confused = quote_some(classes[np.abs(directions[:, unseen]).max(axis=1) > 1e-3])
    bags = int(np.count_nonzero(known))
    if bags < len(classes):
        remedy = ", merge classes, or say how the classes are related with --taxonomy" if bags > 1 else ""
        raise InputError(
            f"{bags} bag{'s' * (bags > 1)} cannot tell {len(classes)} classes apart ({confused}). "
            f"Add bags with other shares{remedy}."
        )
    raise InputError(
        f"The bags' shares cannot tell the classes {confused} apart: they keep the same relation in every bag. "
        "Add a bag in which they differ, or merge those classes."
    )
