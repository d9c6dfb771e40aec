"""A category's value may be spelt in several ways: "MALE " for "Male", or 501.0 for 00501.

So a value is hashed in a folded spelling, unless the fit saw several of its spellings often enough to learn each.

Saved format: a model holds the hashes of folded values, so the folding must never change.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from llp_spark.features.hashing import hash_strings
from llp_spark.features.text import HASH_WIDTH, bucket
from llp_spark.grammar.patterns import matches

# A value's key is its folded hash's bucket, and then more bits of that hash. With its own bucket it fills an int64.
_KEYS_PER_BUCKET = 2**22
_SPELLINGS = HASH_WIDTH * _KEYS_PER_BUCKET * HASH_WIDTH
_MOST_UNPRUNED = 2 * HASH_WIDTH


@dataclass(frozen=True)
class ValueCounts:
    """The rows that hold each value of a string column, in memory that does not grow with the values. They add up.

    buckets: 1 × HASH_WIDTH, by the folded hash.
    spellings: by key and own bucket. Where values share a bucket, only the one with the least key is followed.
    """

    buckets: sparse.csr_array
    spellings: sparse.csr_array

    @staticmethod
    def of(values: pa.Array, rows: np.ndarray) -> "ValueCounts":
        keys = _keys(_folded_hashes(values))
        spellings = keys * HASH_WIDTH + bucket(hash_strings(values))
        return ValueCounts(_sums(keys // _KEYS_PER_BUCKET, rows, HASH_WIDTH), _sums(spellings, rows, _SPELLINGS))

    def __add__(self, other: "ValueCounts") -> "ValueCounts":
        both = ValueCounts(self.buckets + other.buckets, self.spellings + other.spellings)
        return both.pruned() if both.spellings.nnz > _MOST_UNPRUNED else both

    def pruned(self) -> "ValueCounts":
        spellings, rows = self.spellings.indices, self.spellings.data
        keys = spellings // HASH_WIDTH
        starts_bucket = np.diff(keys // _KEYS_PER_BUCKET, prepend=-1) > 0
        followed = keys == np.maximum.accumulate(keys * starts_bucket)
        return ValueCounts(self.buckets, _row(spellings[followed], rows[followed], _SPELLINGS))

    def tell_apart(self, least_rows: int) -> tuple[np.ndarray, sparse.csr_array]:
        """The keys of which several spellings have `least_rows` each, and the rows by bucket of `value_hashes`."""
        spellings = self.pruned().spellings
        keys, own_buckets = np.divmod(spellings.indices, HASH_WIDTH)
        common, times = np.unique(keys[spellings.data >= least_rows], return_counts=True)
        apart = common[times > 1]
        moves = np.isin(keys, apart)
        leaving = _sums(keys[moves] // _KEYS_PER_BUCKET, spellings.data[moves], HASH_WIDTH)
        return apart, self.buckets - leaving + _sums(own_buckets[moves], spellings.data[moves], HASH_WIDTH)


def value_hashes(values: pa.Array, apart: np.ndarray) -> np.ndarray:
    """One hash for all spellings of a value; but one for each, if its key is among those told `apart`."""
    hashes = _folded_hashes(values)
    if len(apart):
        as_written = np.flatnonzero(np.isin(_keys(hashes), apart))
        hashes[as_written] = hash_strings(values.take(as_written))
    return hashes


def plain(values: pa.Array) -> pa.Array:
    """Without outer spaces, and 7.0 and 1,007 as 7 and 1007."""
    values = pc.utf8_trim_whitespace(values)
    dressed = matches(values, r"-?\d+\.0+|-?[1-9]\d{0,2}(,\d{3})+(\.0+)?")
    if not dressed.any():
        return values
    return pc.replace_with_mask(values, dressed, pc.replace_substring_regex(values.filter(dressed), r",|\.0+", ""))


def _folded_hashes(values: pa.Array) -> np.ndarray:
    values = pc.utf8_upper(plain(values))
    is_whole = pc.ascii_is_decimal(values)
    if is_whole.true_count:
        values = pc.if_else(is_whole, pc.ascii_lpad(pc.ascii_ltrim(values, "0"), 1, "0"), values)
    return hash_strings(values)


def _keys(hashes: np.ndarray) -> np.ndarray:
    more_bits = (hashes // HASH_WIDTH % _KEYS_PER_BUCKET).astype(np.int64)
    return bucket(hashes).astype(np.int64) * _KEYS_PER_BUCKET + more_bits


def _sums(columns: np.ndarray, amounts: np.ndarray, width: int) -> sparse.csr_array:
    distinct, places = np.unique(columns, return_inverse=True)
    return _row(distinct, np.bincount(places, amounts), width)


def _row(sorted_columns: np.ndarray, amounts: np.ndarray, width: int) -> sparse.csr_array:
    index = sparse.get_index_dtype(maxval=width)
    cells = amounts.astype(np.float64), sorted_columns.astype(index), np.array([0, len(amounts)], index)
    return sparse.csr_array(cells, shape=(1, width))
