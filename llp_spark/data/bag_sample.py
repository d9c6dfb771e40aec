"""What the driver holds of the data: the size of every bag, and a weighted sample of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.data.sample import Sample
from llp_spark.errors import InputError
from llp_spark.features.design import Design
from llp_spark.features.feature_map import FeatureMap
from llp_spark.features.raw.columns import Columns, Feature, Strings
from llp_spark.features.raw.hashing import hash_strings, mix
from llp_spark.numerics import ratio

FOLDS = 5
_MOST_COPIES = 20  # times the median; one much-repeated row that happens to be drawn must not stand for the table


@dataclass(frozen=True)
class Bags:
    """The bags in the data, in the order of their keys' hashes. For a learner that has labels, the labels.

    rows: each bag's individuals, with a whole weight as a head count.
    weights: the summed weight of its rows.
    groups: a hash of each bag's group, or of its key if no group column was given.
    split_bags: the bags whose rows are in several groups.
    """

    keys: pa.Array
    hashes: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    split_bags: np.ndarray

    def __len__(self) -> int:
        return len(self.keys)


@dataclass(frozen=True)
class Block:
    """Some rows' features, each row's position in `Bags`, and its weight.

    fold_weights: rows × FOLDS, each row's weight divided among the folds. A pass fills it in only when asked.
    """

    design: Design
    bags: np.ndarray
    weights: np.ndarray
    fold_weights: np.ndarray = field(default_factory=lambda: np.zeros((0, FOLDS)))


@dataclass(frozen=True)
class MappedSample:
    """A feature map, and the sample seen through it. `bandwidth` is None if the kernel has none."""

    map: FeatureMap
    sample: Block
    bandwidth: float | None


class BagSample:
    """The `bags`, and the sample's rows, which lie in a random order. Equal rows are held once, with their copies.

    complete: whether the sample holds all rows.
    sample_bags: each sample row's position in `bags`.
    sample_weights: what each sample row stands for; they add up to the weight of all rows.
    well_sampled: per bag, whether the sample holds it whole, or with enough rows to stand for it.
    """

    def __init__(self, bags: Bags, sample: Sample, features: Sequence[Feature], seed: int) -> None:
        self.bags = bags
        self.features = tuple(features)
        self.seed = seed
        self.piece = sample.compact()
        self.complete = sample.complete
        self.sample_bags = bag_positions(bags.hashes, self.piece.rows.bags)
        self.well_sampled = self.complete | (mix(bags.hashes, seed) < sample.bag_cut)
        if not self.piece.rows.weights.any():
            raise InputError("Every row has a weight of zero, or nearly every one. Check the weight column.")
        self.sample_weights = self._weigh_sample()

    @property
    def columns(self) -> Columns:
        """The sample's feature columns, as they were read."""
        return self.piece.rows.columns

    def by_bag(self, values: np.ndarray | None = None) -> np.ndarray:
        """Per bag, the sum of a value of each sample row; or else the number of those rows."""
        return np.bincount(self.sample_bags, values, len(self.bags))

    @cached_property
    def draws(self) -> np.ndarray:
        """How many independent individuals each sample row is. A sample takes a row's copies all or none."""
        return self.piece.copies if self.complete else np.ones(len(self.sample_bags), np.int64)

    @cached_property
    def weights_in_draws(self) -> np.ndarray:
        """The sample's weights, scaled to add up to the number of independent individuals in it."""
        return self.sample_weights * self.draws.sum() / self.sample_weights.sum()

    @cached_property
    def whole_bags(self) -> np.ndarray:
        """Per bag, whether the sample holds all its rows."""
        return self.by_bag(self.piece.copies) >= self.bags.rows

    @cached_property
    def sampled_share(self) -> np.ndarray:
        """Per bag, how many independent rows the sample holds for each of its individuals."""
        return np.where(self.whole_bags, 1, self.by_bag() / self.bags.rows)

    def sample(self, feature_map: FeatureMap) -> Block:
        """The sample's rows under the feature map."""
        folds = self._deal_folds() if self.complete else fold_shares(self.piece.hashes)
        fold_weights = folds * self.sample_weights[:, None]
        return Block(feature_map.design(self.columns), self.sample_bags, self.sample_weights, fold_weights)

    def _weigh_sample(self) -> np.ndarray:
        """A well-sampled bag's rows stand for that bag. The other rows stand for the other bags together."""
        copies = self.piece.copies
        if self.complete:
            return self.piece.rows.weights * copies
        weights = self.piece.rows.weights * np.minimum(copies, _MOST_COPIES * np.median(copies))
        held = self.by_bag(weights)
        others = ~self.well_sampled
        factors = ratio(self.bags.weights, held)
        factors[others] = ratio(self.bags.weights[others].sum(), held[others].sum())
        return weights * np.where(held > 0, factors, 0)[self.sample_bags]

    def _deal_folds(self) -> np.ndarray:
        """Deal each bag's rows to the folds in turn, and scatter the copies of a repeated row."""
        turn = np.empty(len(self.sample_bags), np.int64)
        turn[np.argsort(self.sample_bags, kind="stable")] = np.arange(len(turn)) % FOLDS
        other_copies = np.random.default_rng(self.seed).multinomial(self.draws - 1, np.full(FOLDS, 1 / FOLDS))
        return (np.eye(FOLDS)[turn] + other_copies) / self.draws[:, None]


def sort_bags(keys: pa.Array, rows: np.ndarray, weights: np.ndarray, group_ranges: np.ndarray | None = None) -> Bags:
    """The bags of distinct `keys`.

    group_ranges: bags × 2, the least hash of a bag's groups and the complement of the greatest. None without groups.
    """
    hashes = hash_strings(keys)
    order = np.argsort(hashes)
    hashes = hashes[order]
    keys = pc.cast(keys.take(order), pa.string())
    if len(twins := np.flatnonzero(np.diff(hashes) == 0)):
        first, second = keys[twins[0] :][:2].to_pylist()
        raise InputError(f'The keys "{first}" and "{second}" have the same hash. Rename one of them.')
    if group_ranges is None:
        return Bags(keys, hashes, rows[order], weights[order], hashes, np.zeros(len(keys), bool))
    least, complement = group_ranges[order].T
    return Bags(keys, hashes, rows[order], weights[order], least, least != ~complement)


def bag_positions(bag_hashes: np.ndarray, keys: Strings) -> np.ndarray:
    """Each row's position in `Bags`. An unknown key lands on a neighbour; the pass's fingerprint then refuses it."""
    hashes = hash_strings(keys.values)
    order = np.argsort(hashes)  # in order, the searches share their cache lines
    found = np.empty(len(hashes), np.intp)
    found[order] = np.searchsorted(bag_hashes, hashes[order])
    return np.minimum(found, len(bag_hashes) - 1)[keys.codes]


def fold_shares(row_hashes: np.ndarray) -> np.ndarray:
    """Rows × FOLDS: a one in the fold that a row's hash gives it, wherever the row is read."""
    return np.eye(FOLDS).take((row_hashes % np.uint64(FOLDS)).astype(np.intp), axis=0)
