"""What stored statistics hold of some periods: each bag's exact sums of the features, and a sample of the rows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from llp_spark.data.bag_sample import BagSample, sort_bags
from llp_spark.data.reducing import Reduce
from llp_spark.data.sample import NO_CUT, Sample
from llp_spark.errors import InputError
from llp_spark.features.feature_map import FeatureMap
from llp_spark.features.raw.hashing import hash_strings
from llp_spark.numerics import ratio
from llp_spark.proportions.increments.kernel_sums import Records

USE_ROWS = "Fit from the rows, with --data"
_ROUNDING = 1e-9


@dataclass(frozen=True)
class StoredBags:
    """records: reduces over the bags' sums. rows: how many rows were summed."""

    data: BagSample
    feature_map: FeatureMap
    records: Reduce
    rows: int

    @staticmethod
    def of(feature_map: FeatureMap, seed: int, sizes: pa.Table, sample: Sample, records: Reduce) -> "StoredBags":
        """`sizes` has each bag's `bag`, `rows` and `weight`. The `sample` may also hold rows of other bags."""
        keys = sizes.column("bag").combine_chunks().cast(pa.large_string())
        rows = sizes.column("rows").to_numpy()
        weights = sizes.column("weight").to_numpy()

        piece = sample.compact()
        kept = np.flatnonzero(np.isin(piece.rows.bags.hashes(), hash_strings(keys)))
        if not len(kept):
            raise InputError(f"The stored sample has no row of these bags. {USE_ROWS}, or widen --where.")
        sample = replace(sample, pieces=[piece.take(kept)])
        holds_all_weight = np.isclose(piece.copies[kept] @ piece.rows.weights[kept], weights.sum(), rtol=_ROUNDING)
        if not holds_all_weight:  # then it must not pass for complete
            sample = replace(sample, row_cut=min(sample.row_cut, NO_CUT - np.uint64(1)))

        weights_are_head_counts = np.isin(piece.rows.weights, (0, 1)).all()  # the sample has turned those into copies
        individuals = np.maximum(rows, weights) if weights_are_head_counts else rows.astype(float)
        data = BagSample(sort_bags(keys, individuals, weights), sample, feature_map.encoder.features, seed)
        return StoredBags(data, feature_map, records, int(rows.sum()))

    def add_up(self, factors: np.ndarray) -> np.ndarray:
        """Features × columns: ψ summed over all rows, each under its bag's row of `factors`."""
        sums = self.records(partial(_add_up_records, self.feature_map, self.data.bags.hashes, factors))
        assert sums is not None
        return sums

    @cached_property
    def thinning(self) -> np.ndarray:
        """Per bag, the share of its weight that the sample's independent draws have."""
        data = self.data
        if data.complete:
            return np.ones(len(data.bags))
        return np.minimum(ratio(data.by_bag(data.piece.rows.weights), data.by_bag(data.sample_weights)), 1)


def _add_up_records(
    feature_map: FeatureMap, bag_hashes: np.ndarray, factors: np.ndarray, batch: pa.RecordBatch
) -> np.ndarray:
    records = Records.read(batch, len(feature_map.basis.matrix), feature_map.encoder.sparse_width)
    bags = np.searchsorted(bag_hashes, hash_strings(records.keys))
    return records.transposed_dot(feature_map, factors[bags])
