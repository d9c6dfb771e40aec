"""The totals, and the part that each bag plays in a fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from llp_spark.numerics import ratio
from llp_spark.proportions import tuning
from llp_spark.proportions.bags.label_basis import LEAST_SHARE, plain_labels
from llp_spark.proportions.bags.related import Related
from llp_spark.proportions.bags.totals import Totals


@dataclass(frozen=True)
class Evidence:
    """All that is known of the labels. It knows nothing of the rows. Masks have one entry per bag; None is all bags.

    target: the bags whose overall shares the model is to match.
    teaching: the bags whose shares are learned from.
    related: how the classes are related, if they are.
    set_aside: the bags whose totals look wrong. They neither teach nor count towards the target. None is no bag.
    """

    totals: Totals
    target: np.ndarray | None = None
    teaching: np.ndarray | None = None
    related: Related | None = None
    set_aside: np.ndarray | None = None

    @property
    def class_count(self) -> int:
        return len(self.totals.classes)

    @property
    def as_reported(self) -> "Evidence":
        """With no bag set aside."""
        return self if self.set_aside is None else replace(self, set_aside=None)

    @cached_property
    def trusted(self) -> np.ndarray:
        """The bags that are not set aside."""
        return np.ones(len(self.totals.rows), bool) if self.set_aside is None else ~self.set_aside

    @cached_property
    def taught_by(self) -> np.ndarray:
        """The trusted bags that teach."""
        return self.trusted if self.teaching is None else self.trusted & self.teaching

    @property
    def suppressed(self) -> bool:
        """Whether any count is suppressed."""
        return bool(self.totals.is_withheld.any())

    @property
    def is_exact(self) -> bool:
        """Whether the counts are neither suppressed nor noisy."""
        return not self.suppressed and not self.totals.noise_scale

    @cached_property
    def shares(self) -> np.ndarray:
        """P, bags × classes, with zeros for the bags that teach nothing or whose shares are not all known."""
        return np.where((self.totals.known & self.taught_by)[:, None], self.totals.shares, 0)

    @cached_property
    def has_shares(self) -> np.ndarray:
        """The bags that are not zero in P."""
        return np.asarray(self.shares.any(axis=1))

    @cached_property
    def present(self) -> np.ndarray:
        """The classes that some bag holds. Others, such as a candidate with no votes, get no probability."""
        return np.asarray(self.shares.any(axis=0) | self.suppressed)

    @cached_property
    def labelled(self) -> bool:
        """Whether every bag holds one class, so that the totals are labels and need no assumption."""
        return not self.suppressed and bool(np.isin(self.shares, (0, 1)).all())

    @cached_property
    def in_target(self) -> np.ndarray:
        """Per bag, one if its rows belong to the target, and else zero."""
        usable = self.totals.known & self.trusted
        return (usable if self.target is None else usable & self.target).astype(float)

    @cached_property
    def target_shares(self) -> np.ndarray:
        """p, the classes' shares of the target. It is only a starting point if counts are suppressed."""
        counts = self.totals.rough_counts(self.in_target)
        counts = np.maximum(counts, LEAST_SHARE * counts.sum())
        return counts / counts.sum()

    @cached_property
    def label_basis(self) -> np.ndarray:
        return plain_labels(self.class_count) if self.related is None else self.related.label_basis

    @cached_property
    def gram(self) -> np.ndarray:
        """PᵀWP, classes × classes, where W holds the bags' sizes."""
        return (self.shares * self.totals.rows[:, None]).T @ self.shares

    @cached_property
    def gram_noise(self) -> np.ndarray:
        """N, what privacy noise adds to PᵀWP on average."""
        factors, pattern = self.totals.noise
        return (self.totals.rows * self.has_shares) @ factors * pattern

    @cached_property
    def share_spread(self) -> float:
        """How much the bags' shares vary beyond chance and noise: 0 for random bags, and 1 for pure ones."""
        shares = self.shares[self.has_shares]
        sizes = np.maximum(self.totals.population[self.has_shares], 1)
        overall = np.average(shares, 0, sizes)
        squares = np.square(shares - overall).sum(axis=1) - self.totals.noise_variance[self.has_shares]
        chi_square = ratio(sizes @ squares, overall @ (1 - overall))
        excess = chi_square - (len(sizes) - 1)
        return float(np.clip(excess / max((sizes - 1).sum(), 1), 0, 1))

    @cached_property
    def dealt_at_random(self) -> bool:
        """Whether many bags differ in their shares little more than random ones would."""
        if len(self.shares) < tuning.LEAST_BAGS_TO_SEEM_RANDOM:
            return False
        return bool(self.share_spread * np.median(self.totals.population) < 1)
