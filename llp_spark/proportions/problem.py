"""What a fit is asked to do, checked before the expensive passes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from llp_spark.data.dataset import Block, Dataset
from llp_spark.data.encoding import fit_encoder
from llp_spark.errors import InputError
from llp_spark.features.encoder import Encoder
from llp_spark.features.feature_map import FeatureMap, fit_feature_map
from llp_spark.features.kernels import ADDITIVE
from llp_spark.features.splines import Splines
from llp_spark.proportions.bags.related import Related
from llp_spark.proportions.bags.totals import Totals
from llp_spark.proportions.mean_map.loss import MeanMap, plain_labels
from llp_spark.proportions.mean_map.mixing import Mixing, check_classes_differ
from llp_spark.proportions.relevance import column_relevance
from llp_spark.solver.settings import FitSettings

METHODS = AUTO, MEAN_MAP, LIKELIHOOD = "auto", "mean-map", "likelihood"
MAX_CLASSES = 1000
FEW_ROWS = 10_000  # up to here, a fit gains enough from looking at the rows in more ways to be worth the time
_SOME_BAGS = 10
_RELATION_WEIGHT = 1e-4  # small, so that relations settle only what the bags leave open


@dataclass(frozen=True)
class ProportionsSettings(FitSettings):
    method: str = AUTO
    kernel: str = ADDITIVE


@dataclass(frozen=True)
class MappedSample:
    """A feature map, and the sample seen through it. `bandwidth` is None if the kernel has none."""

    map: FeatureMap
    sample: Block
    bandwidth: float | None


@dataclass(frozen=True)
class Problem:
    """target: per bag, whether it is in the target. teaching: whether its shares are learned from. None is all.

    set_aside: per bag, whether its totals look wrong. Such a bag neither teaches nor counts towards the target.
    """

    data: Dataset
    totals: Totals
    settings: ProportionsSettings = ProportionsSettings()
    target: np.ndarray | None = None
    teaching: np.ndarray | None = None
    related: Related | None = None
    set_aside: np.ndarray | None = None

    def __post_init__(self) -> None:
        if len(self.totals.classes) > MAX_CLASSES:
            raise InputError(
                f"The proportions have {len(self.totals.classes):,} classes, and the limit is {MAX_CLASSES:,}. "
                "Check that the class column is the right one, or merge rare classes."
            )
        if not self.suppressed:
            check_classes_differ(self.totals, self.shares, None if self.related is None else self.related.laplacian)
        elif self.settings.method == MEAN_MAP:
            raise InputError(
                "Some counts are suppressed, and the mean map needs every bag's shares: leaving the small counts out "
                "would bias it upward. Use --method auto or likelihood."
            )
        elif len(self.totals.rows) < 2 or np.isnan(self.totals.shares).all():
            raise InputError("Too few counts are reported to learn from. Add bags, or merge them into larger ones.")
        if not self.suppressed and not self.in_target @ self.totals.rows > 0:
            raise InputError("No bag of the target has both rows and known shares. Name other bags.")

    def without(self, wrong: np.ndarray) -> "Problem":
        """With those bags set aside too, unless the others could not do without them."""
        if not wrong.any():
            return self
        try:
            rest = replace(self, set_aside=wrong | ~self.trusted)
        except InputError:
            return self
        return rest if np.array_equal(rest.present, self.present) else self

    @property
    def as_reported(self) -> "Problem":
        """With no bag set aside."""
        return self if self.set_aside is None else replace(self, set_aside=None)

    @cached_property
    def trusted(self) -> np.ndarray:
        return np.ones(len(self.totals.rows), bool) if self.set_aside is None else ~self.set_aside

    @cached_property
    def taught_by(self) -> np.ndarray:
        return self.trusted if self.teaching is None else self.trusted & self.teaching

    @property
    def suppressed(self) -> bool:
        return self.totals.suppressed is not None and bool(self.totals.suppressed.any())

    @cached_property
    def shares(self) -> np.ndarray:
        """P, with zeros for the bags that take no part in the mixing system."""
        return np.where((self.totals.known & self.taught_by)[:, None], self.totals.shares, 0)

    @cached_property
    def has_shares(self) -> np.ndarray:
        """The bags that take part in the mixing system."""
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
        return (self.totals.known & self.trusted & (True if self.target is None else self.target)).astype(float)

    @cached_property
    def target_shares(self) -> np.ndarray:
        """p. It is only a starting point if counts are suppressed."""
        counts = self.totals.rough_counts(self.in_target)
        counts = np.maximum(counts, 1e-9 * counts.sum())
        return counts / counts.sum()

    @cached_property
    def label_basis(self) -> np.ndarray:
        return plain_labels(len(self.totals.classes)) if self.related is None else self.related.label_basis

    @cached_property
    def mean_map(self) -> MeanMap:
        weights = self.totals.rows * self.has_shares
        factors, pattern = self.totals.noise
        adjustment = -(weights @ factors) / max(weights.sum(), 1e-300) * pattern
        gram = (self.shares * weights[:, None]).T @ self.shares
        if self.related is not None and np.linalg.matrix_rank(gram, rtol=1e-10) < self.present.sum():
            adjustment = adjustment + _RELATION_WEIGHT * self.related.laplacian
        return MeanMap(Mixing(self.shares, adjustment), self.in_target, self.target_shares, self.label_basis, gram)

    @cached_property
    def share_spread(self) -> float:
        """How much the bags' shares vary beyond chance and noise: 0 for random bags, and 1 for pure ones."""
        used = self.has_shares
        shares, sizes = self.shares[used], np.maximum(self.totals.population[used], 1)
        overall = np.average(shares, 0, sizes)
        most = max(overall @ (1 - overall), 1e-300)
        squares = np.square(shares - overall).sum(axis=1) - self.totals.noise[0][used] * self.totals.noise[1].trace()
        excess = sizes @ squares / most - (len(sizes) - 1)
        return float(np.clip(excess / max((sizes - 1).sum(), 1), 0, 1))

    @cached_property
    def dealt_at_random(self) -> bool:
        """Whether many bags differ in their shares little more than random ones would."""
        return bool(len(self.shares) >= _SOME_BAGS and self.share_spread * np.median(self.totals.population) < 1)

    @cached_property
    def worth_in_labels(self) -> float:
        """How many labelled rows of even classes would estimate the mean operator about as well as the bags do."""
        rows, loss = self.data.bags.rows, self.mean_map
        stand_ins = loss.stand_in_labels(np.arange(len(rows)), rows) - self.target_shares
        spread = np.average(np.square(stand_ins).sum(axis=1), 0, rows)
        return float(loss.scale * rows.sum() * (self.target_shares @ (1 - self.target_shares)) / max(spread, 1e-300))

    @cached_property
    def encoder(self) -> Encoder:
        data = self.data
        return fit_encoder(data.features, data.survey, data.sample_weights, self.label_basis.shape[1])

    @property
    def has_bandwidth(self) -> bool:
        return self.settings.kernel != "linear" and self.encoder.dense_width > 0

    def features(self, bandwidth: float) -> MappedSample:
        data, settings = self.data, self.settings
        feature_map = fit_feature_map(
            self.encoder,
            data.piece.rows,
            data.sample_weights,
            settings.kernel,
            settings.kernel_features,
            bandwidth,
            data.seed,
            self._relevance,
        )
        return MappedSample(feature_map, data.sample(feature_map), bandwidth if self.has_bandwidth else None)

    def _relevance(self, splines: Splines, root: np.ndarray) -> np.ndarray | None:
        dense, _ = self.encoder.encode(self.data.piece.rows.columns)
        return column_relevance(self.data, self.shares, dense, splines, root)
