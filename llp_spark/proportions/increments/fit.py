"""The mean map from stored statistics: the mean operator from the bags' exact sums, the rest from the sample."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from llp_spark.data.dataset import Block, Dataset
from llp_spark.data.encoding import MAX_PARAMETERS
from llp_spark.data.reducing import Reduce, Result
from llp_spark.data.sample import NO_CUT, Sample
from llp_spark.data.survey import BagCounts, Survey
from llp_spark.errors import InputError, quote_some
from llp_spark.features.encoder import Encoder
from llp_spark.features.feature_map import FeatureMap
from llp_spark.features.hashing import hash_strings
from llp_spark.features.rows import Fingerprint
from llp_spark.proportions.fit import fit_proportions
from llp_spark.proportions.increments.kernel_sums import Records
from llp_spark.proportions.mean_map.loss import MeanMap, MixingSums, class_scores, within_bags
from llp_spark.proportions.mean_map.trial import BROKEN
from llp_spark.proportions.model import FittedProportions
from llp_spark.proportions.problem import LIKELIHOOD, MEAN_MAP, MappedSample, Problem
from llp_spark.solver.objective import softmax

_USE_ROWS = "Fit from the rows, with --data"


class StoredData(Dataset):
    """Stands in for the rows. `records` reduces over the bags' sums; `bags` has each one's bag, rows and weight."""

    def __init__(self, feature_map: FeatureMap, seed: int, bags: pa.Table, sample: Sample, records: Reduce) -> None:
        self.feature_map, self._stored = feature_map, _as_survey(bags, sample)
        super().__init__(records, feature_map.encoder.features, seed=seed)
        self._block = super().sample(feature_map)

    def _survey(self, *_: Any, **__: Any) -> Survey:
        return self._stored

    def sample(self, feature_map: FeatureMap) -> Block:
        return self._block

    def run(self, feature_map: FeatureMap, step: Callable[[Block], Result], *_: Any, **__: Any) -> Result:
        """The sample is all that is left of the rows."""
        return step(self._block)

    def add_up_bags(self, factors: np.ndarray) -> np.ndarray:
        """Width × columns: ψ summed over all rows, each under its bag's row of `factors`."""
        sums = self._reduce(partial(_add_up_records, self.feature_map, self.bags.hashes, factors))
        assert sums is not None
        return sums

    @cached_property
    def thinning(self) -> np.ndarray:
        """Per bag, the share of its weight that the sample's independent draws have."""
        if self.complete:
            return np.ones(len(self.bags))
        drawn, standing = (
            np.bincount(self.sample_bags, weights, len(self.bags))
            for weights in (self.piece.rows.weights, self.sample_weights)
        )
        return np.minimum(drawn / np.maximum(standing, 1e-300), 1)


@dataclass
class StoredMeanMap(MeanMap):
    """Gives any part of the sample, such as a fold, the statistics that the same part of all rows would have.

    expected: bags × classes, a guess at the mean probabilities of each bag of the target; zero for the others.
    exact: width × 2 classes, over all rows: ψ summed under P, and then under `expected`.
    """

    sample: Block
    expected: np.ndarray
    exact: np.ndarray
    thinning: np.ndarray

    def statistics(self, block: Block, weights: np.ndarray) -> MixingSums:
        if block is not self.sample:  # a refit without some bags must not see their sums
            return super().statistics(block, weights)

        # A fold of all rows strays from its share of the sums as the sample's fold does, but by √thinning as much.
        share = weights.sum() / block.weights.sum()
        strays = (weights - share * block.weights) * np.sqrt(self.thinning[block.bags])
        gram, sums = super().statistics(block, strays)
        exact_sums, exact_guess = np.hsplit(share * self.exact, 2)
        gram, sums = gram + share * self.gram, sums + exact_sums

        # The log-normaliser's gradient, Σ p(y | x) ψ(x), has the sample's error, which would drown a rare class. With
        # `expected` in place of p that error is known, and moving the class means by it cancels most of the true one.
        expected = self.expected[block.bags]
        sampled = block.design.transposed_dot(expected * weights[:, None])
        exact = block.design.transposed_dot(expected * strays[:, None]) + exact_guess
        known = (sampled[-1] > 0) & (exact[-1] > 0)
        errors = np.zeros_like(sums)
        errors[:, known] = sampled[:, known] / sampled[-1, known] - exact[:, known] / exact[-1, known]
        return gram, sums + errors @ (gram + gram.sum() * self.mixing.adjustment)

    def deviation(self, block: Block, point: np.ndarray) -> float:
        """Only the sample gives the log-normaliser, so what is left of its noise does not fall with more rows."""
        scores = class_scores(block.design.dot(point), self.label_basis)
        scores -= scores.mean(axis=1, keepdims=True)
        weights = block.weights * self.in_target[block.bags]
        left = within_bags(softmax(scores)[1] - (scores * self.expected[block.bags]).sum(axis=1), block.bags, weights)
        unseen = 1 / np.maximum(self.thinning[block.bags], 1e-300) - 1
        return float(np.sqrt(super().deviation(block, point) ** 2 + np.average(unseen * left**2, 0, weights)))


@dataclass(frozen=True)
class StoredProblem(Problem):
    data: StoredData

    def __post_init__(self) -> None:
        if self.suppressed:
            raise InputError(
                f"Some counts are suppressed, and statistics give only the mean map, which needs them all. {_USE_ROWS}."
            )
        super().__post_init__()
        if self.encoder.sparse_width * self.label_basis.shape[1] > MAX_PARAMETERS:
            raise InputError(
                f"The feature map has {self.encoder.sparse_width:,} sparse columns, which with "
                f"{len(self.totals.classes):,} classes makes more than {MAX_PARAMETERS:,} parameters. {_USE_ROWS}."
            )

    @cached_property
    def encoder(self) -> Encoder:
        return self.data.feature_map.encoder

    def features(self, bandwidth: float) -> MappedSample:
        feature_map = self.data.feature_map
        return MappedSample(feature_map, self.data.sample(feature_map), bandwidth if self.has_bandwidth else None)

    @cached_property
    def mean_map(self) -> MeanMap:
        plain, data = super().mean_map, self.data
        expected = np.clip(np.nan_to_num(self.totals.shares), 0, 1) * self.in_target[:, None]
        expected /= np.maximum(expected.sum(axis=1, keepdims=True), 1e-300)
        return StoredMeanMap(
            **{part.name: getattr(plain, part.name) for part in fields(plain)},
            expected=expected,
            exact=data.add_up_bags(np.hstack([self.shares, expected])),
            sample=data.sample(data.feature_map),
            thinning=data.thinning,
        )


def check_method(method: str) -> None:
    if method == LIKELIHOOD:
        raise InputError(f"Statistics give only the mean map: the likelihood needs every row. {_USE_ROWS}.")


def fit_stored(problem: StoredProblem) -> FittedProportions:
    """Stops if the assumption test fails, unless the settings ask for the mean map."""
    fitted = fit_proportions(replace(problem, settings=replace(problem.settings, method=MEAN_MAP)))
    holds = fitted.summary.trust.assumption.holds
    fails = holds is False or (holds and BROKEN in fitted.summary.notes)
    if fails and not problem.labelled and problem.settings.method != MEAN_MAP:
        worst = quote_some(bag.bag for bag in fitted.summary.trust.worst_bags[:3])
        raise InputError(
            "Statistics give only the mean map, and its assumption fails: a class does not look the same in every bag, "
            f"or some totals are far off. {_USE_ROWS}, or accept the mean map with --method mean-map."
            + (f" The bags that fit worst are {worst}." if worst else "")
        )
    return replace(fitted, summary=replace(fitted.summary, reason="It is all that stored statistics can give."))


def _as_survey(bags: pa.Table, sample: Sample) -> Survey:
    keys = bags.column("bag").combine_chunks().cast(pa.large_string())
    rows, weights = bags.column("rows").to_numpy(), bags.column("weight").to_numpy()
    hashes = hash_strings(keys)
    piece = sample.compact()
    kept = np.flatnonzero(np.isin(piece.rows.bags.hashes(), hashes))  # a filter may have left bags out
    if not len(kept):
        raise InputError(f"The stored sample has no row of these bags. {_USE_ROWS}, or widen --where.")
    sample.pieces = [piece.take(kept)]
    head_counts = np.isin(piece.rows.weights, (0, 1)).all()
    sums = np.column_stack([np.maximum(rows, weights) if head_counts else rows, weights])
    if not np.isclose(piece.copies[kept] @ piece.rows.weights[kept], weights.sum(), rtol=1e-9):
        sample.row_cut = min(sample.row_cut, NO_CUT - np.uint64(1))
    counts = BagCounts([keys], [sums], [np.zeros((len(keys), 0), np.uint64)])
    return Survey(counts, sample, Fingerprint(int(rows.sum()), 0, np.zeros(0), np.zeros(0)), [], [], [], [])


def _add_up_records(
    feature_map: FeatureMap, bag_hashes: np.ndarray, factors: np.ndarray, batch: pa.RecordBatch
) -> np.ndarray:
    records = Records.read(batch, len(feature_map.basis.matrix), feature_map.encoder.sparse_width)
    return records.transposed_dot(feature_map, factors[np.searchsorted(bag_hashes, hash_strings(records.keys))])
