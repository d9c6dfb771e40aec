"""A learner's view of its data: the bags, a sample on the driver, and passes over all rows."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.data.reducing import Recut, Reduce, Result, add_up, larger_batches
from llp_spark.data.survey import Problems, Survey, survey_batch
from llp_spark.errors import InputError
from llp_spark.features.columns import Feature, Strings
from llp_spark.features.design import Design
from llp_spark.features.encoder import Encoder
from llp_spark.features.feature_map import FeatureMap
from llp_spark.features.hashing import hash_strings, mix
from llp_spark.features.rows import Fingerprint, Rows

FOLDS = 5
SAMPLE_ROWS = 40_000
_FEW_OUTPUTS = 16
_WIDE = 2**15

log = logging.getLogger("llp_spark")


@dataclass(frozen=True)
class Bags:
    """The bags in the data, in the order of their keys' hashes. For a learner that has labels, the labels.

    rows: each bag's individuals, with a whole weight as a head count. weights: the summed weight of its rows.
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
    """Rows' features, each row's position in `Bags`, and its weight.

    fold_weights: rows × FOLDS, each row's weight divided among the folds. A pass fills it in only when asked.
    """

    design: Design
    bags: np.ndarray
    weights: np.ndarray
    fold_weights: np.ndarray = field(default_factory=lambda: np.zeros((0, FOLDS)))


class Dataset:
    """Made by one cheap pass that checks the rows. If `complete`, the sample holds them all and no pass follows.

    sample_weights: what each sample row stands for; they add up to the weight of all rows.
    well_sampled: the bags that the sample holds whole, or with enough rows to stand for them.
    """

    def __init__(
        self,
        reduce: Reduce,
        features: Sequence[Feature],
        sample_rows: int = SAMPLE_ROWS,
        seed: int = 0,
        role: str = "bag",
    ) -> None:
        self.features, self.seed, self.passes, self._reduce = tuple(features), seed, 0, reduce
        self.survey = self._survey(sample_rows, role, _thin)
        if self.survey.lost_rows_to_thinning():
            self.survey = self._survey(sample_rows, role, None)
        self.bags = _sorted_bags(self.survey)
        self.piece = self.survey.sample.compact()
        self.complete = self.survey.sample.complete
        self.sample_bags = _positions(self.bags.hashes, self.piece.rows.bags)
        self.well_sampled = self.complete | (mix(self.bags.hashes, seed) < self.survey.sample.bag_cut)
        if not self.piece.rows.weights.any():
            raise InputError("Every row has a weight of zero, or nearly every one. Check the weight column.")
        self.sample_weights = self._weigh_sample()

    def _survey(self, sample_rows: int, role: str, pack: Callable | None) -> Survey:
        self.announce("checking the rows and taking a sample")
        found = self._reduce(partial(survey_batch, features=self.features, budget=sample_rows, seed=self.seed), pack)
        if found is None:
            raise InputError("The data have no rows. Check the source, and --where if you gave it.")
        if isinstance(found, Problems):
            raise found.error(role)
        return found

    def announce(self, purpose: str) -> None:
        self.passes += 1
        log.info("Pass %d: %s", self.passes, purpose)

    def _weigh_sample(self) -> np.ndarray:
        if self.complete:
            return self.piece.rows.weights * self.piece.copies
        # One much-repeated row that happens to be drawn must not stand for a large part of the table.
        weights = self.piece.rows.weights * np.minimum(self.piece.copies, 20 * np.median(self.piece.copies))
        held = np.bincount(self.sample_bags, weights, minlength=len(self.bags))
        others = ~self.well_sampled
        factors = self.bags.weights / np.maximum(held, 1e-300)
        factors[others] = self.bags.weights[others].sum() / max(held[others].sum(), 1e-300)
        return weights * np.where(held > 0, factors, 0)[self.sample_bags]

    @cached_property
    def draws(self) -> np.ndarray:
        """How many independent individuals each sample row is."""
        # A sample takes a row's copies all or none.
        return self.piece.copies if self.complete else np.ones(len(self.sample_bags), np.int64)

    @cached_property
    def whole_bags(self) -> np.ndarray:
        return np.bincount(self.sample_bags, self.piece.copies, len(self.bags)) >= self.bags.rows

    @cached_property
    def sampled_share(self) -> np.ndarray:
        """Per bag, how many independent rows the sample holds for each of its individuals."""
        return np.where(self.whole_bags, 1, np.bincount(self.sample_bags, minlength=len(self.bags)) / self.bags.rows)

    def sample(self, feature_map: FeatureMap) -> Block:
        folds = self._deal_folds() if self.complete else _fold_of(self.piece.hashes)
        design = feature_map.design(self.piece.rows.columns)
        return Block(design, self.sample_bags, self.sample_weights, folds * self.sample_weights[:, None])

    def _deal_folds(self) -> np.ndarray:
        """Deal each bag's rows to the folds in turn, and scatter the copies of a repeated row."""
        turn = np.empty(len(self.sample_bags), np.int64)
        turn[np.argsort(self.sample_bags, kind="stable")] = np.arange(len(turn)) % FOLDS
        copies = self.draws
        others = np.random.default_rng(self.seed).multinomial(copies - 1, np.full(FOLDS, 1 / FOLDS))
        return (np.eye(FOLDS)[turn] + others) / copies[:, None]

    def run(
        self,
        feature_map: FeatureMap,
        step: Callable[[Block], Result],
        purpose: str,
        folds: bool = False,
        outputs: int | None = None,
    ) -> Result:
        """One pass: the sum of `step` over the blocks of all rows. `step` is pickled, so it must hold little.

        outputs: how many scores `step` computes for a row. If they are few, blocks can be larger.
        """
        reader: Callable = partial(_read_blocks, feature_map, self.bags.hashes, self.seed if folds else None, step)
        has_strings = bool(feature_map.encoder.strings)  # reading text takes many times its size
        if outputs is not None and outputs <= _FEW_OUTPUTS and feature_map.width > _WIDE and not has_strings:
            reader = Recut(reader, larger_batches)
        return self._checked_pass(reader, purpose)

    def run_rows(self, encoder: Encoder, step: Callable[[Rows, np.ndarray], Result], purpose: str) -> Result:
        """As `run`, for a step that takes the raw rows and their positions in `Bags`."""
        return self._checked_pass(partial(_read_rows, encoder, self.bags.hashes, step), purpose)

    def _checked_pass(self, reader: Callable[[pa.RecordBatch], tuple[Fingerprint, Result]], purpose: str) -> Result:
        self.announce(purpose)
        fingerprint, total = self._reduce(reader) or (None, None)
        if fingerprint is None or total is None or not self.survey.fingerprint.matches(fingerprint):
            raise self.changed()
        return total

    def changed(self) -> InputError:
        return InputError(
            f"The data changed while they were being fitted: pass {self.passes} read other rows than the first. "
            "Fit from a Delta table or from files that stay as they are, and write out any column that is "
            "random or depends on the time before you fit."
        )


def _thin(found: Survey | Problems, partition: int) -> Survey | Problems:
    return found.thin(partition) if isinstance(found, Survey) else found


def _sorted_bags(survey: Survey) -> Bags:
    counts = survey.bags.merged()
    keys = counts.keys[0]
    hashes = hash_strings(keys)
    order = np.argsort(hashes)
    if not np.diff(hashes[order]).all():
        twins = keys.take(order[np.flatnonzero(np.diff(hashes[order]) == 0)[0] :][:2]).to_pylist()
        raise InputError(f'The keys "{twins[0]}" and "{twins[1]}" have the same hash. Rename one of them.')
    (rows, weights), ranges = counts.sums[0][order].T, counts.group_ranges[0][order].T
    least, greatest = ranges if len(ranges) else (hashes[order], ~hashes[order])
    return Bags(pc.cast(keys.take(order), pa.string()), hashes[order], rows, weights, least, least != ~greatest)


def _positions(bag_hashes: np.ndarray, keys: Strings) -> np.ndarray:
    # An unknown key lands on a neighbour; the fingerprint then refuses the whole pass.
    hashes = hash_strings(keys.values)
    order, found = np.argsort(hashes), np.empty(len(hashes), np.intp)
    found[order] = np.searchsorted(bag_hashes, hashes[order])  # in order, the searches share their cache lines
    return np.minimum(found, len(bag_hashes) - 1)[keys.codes]


def _fold_of(hashes: np.ndarray) -> np.ndarray:
    return np.eye(FOLDS).take((hashes % np.uint64(FOLDS)).astype(np.intp), axis=0)


def _read_rows(
    encoder: Encoder, bag_hashes: np.ndarray, step: Callable[[Rows, np.ndarray], Result], batch: pa.RecordBatch
) -> tuple[Fingerprint, Result]:
    rows, _ = Rows.read(batch, encoder.features, encoder.vector_lengths)
    return Fingerprint.of(rows), step(rows, _positions(bag_hashes, rows.bags))


def _read_blocks(
    feature_map: FeatureMap,
    bag_hashes: np.ndarray,
    fold_seed: int | None,
    step: Callable[[Block], Result],
    batch: pa.RecordBatch,
) -> tuple[Fingerprint, Result]:
    rows, _ = Rows.read(batch, feature_map.encoder.features, feature_map.encoder.vector_lengths)
    bags = _positions(bag_hashes, rows.bags)
    folds = np.zeros((0, FOLDS))
    if fold_seed is not None:
        folds = _fold_of(rows.per_head().hashes(fold_seed)) * rows.weights[:, None]
    blocks = feature_map.blocks(rows.columns)
    return Fingerprint.of(rows), add_up(
        step(Block(design, bags[at], rows.weights[at], folds[at])) for at, design in blocks
    )
