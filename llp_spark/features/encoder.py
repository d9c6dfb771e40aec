"""Raw columns to a scaled dense matrix and a sparse one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from llp_spark.features.batches import CACHED_CELLS
from llp_spark.features.caching import PickledWithoutCaches
from llp_spark.features.columns import Columns, Feature, Matrix, Strings
from llp_spark.features.hashing import hash_strings
from llp_spark.features.numerals import Form, read_as_format_2
from llp_spark.features.respelling import plain, value_hashes
from llp_spark.features.scaling import Scaler, bound
from llp_spark.features.text import HASH_WIDTH, bucket, count_terms


@dataclass(frozen=True)
class Category(PickledWithoutCaches):
    """One dense column for each of the common `levels`, and a sparse one for each hash bucket in `kept`.

    apart: the keys of values whose spellings the fit told apart. Any other value is one however it is spelt.
        None in formats 1 and 2, which take every value as it is written.
    """

    levels: tuple[str, ...]
    kept: np.ndarray
    apart: np.ndarray | None = field(default=None, kw_only=True)

    @property
    def width(self) -> int:
        return len(self.levels)

    def knows(self, column: Strings) -> np.ndarray:
        return (self._find(column.values).max(axis=0) >= 0)[column.codes]

    def _find(self, values: pa.Array) -> np.ndarray:
        """2 × values: each value's place in `levels`, and under that its place in `kept`; -1 where it has none."""
        places = self._look_up(values)
        if self.apart is not None and len(self.apart):  # beside "01" and "1", "1.0" is still the second
            unknown = np.flatnonzero(places.max(axis=0) < 0)
            if len(unknown):
                places[:, unknown] = self._look_up(plain(values.take(unknown)))
        return places

    def _look_up(self, values: pa.Array) -> np.ndarray:
        places = np.full((2, len(values)), -1, np.int32)
        if not self.levels and not len(self.kept):
            return places
        level = pc.index_in(values, self._level_names)
        if level.null_count == 0:  # all are spelt as at the fit, so none needs a hash
            places[0] = level.to_numpy()
            return places

        hashes = self._hashes(values)
        if self.apart is not None and self.levels:
            level = pc.coalesce(level, pc.index_in(hashes, self._level_hashes))
        places[0] = level.fill_null(-1).to_numpy()
        if len(self.kept):
            buckets = bucket(hashes)
            nearest = np.minimum(np.searchsorted(self.kept, buckets), len(self.kept) - 1)
            is_hashed = (places[0] < 0) & (self.kept[nearest] == buckets)
            places[1] = np.where(is_hashed, nearest, -1)
        return places

    @cached_property
    def _level_names(self) -> pa.Array:
        return pa.array(self.levels, pa.large_string())

    @cached_property
    def _level_hashes(self) -> pa.Array:
        return pa.array(self._hashes(self._level_names))

    def _hashes(self, values: pa.Array) -> np.ndarray:
        return hash_strings(values) if self.apart is None else value_hashes(values, self.apart)

    def encode(self, column: Strings, out: np.ndarray) -> sparse.csr_array | None:
        level, position = self._find(column.values)
        np.equal(level[column.codes, None], np.arange(len(self.levels)), out=out, casting="unsafe")
        if not len(self.kept):
            return None
        hashed = (position >= 0)[column.codes]
        row_starts = np.concatenate([[0], np.cumsum(hashed)]).astype(np.int32)
        cells = np.full(row_starts[-1], 0.5, np.float32), position[column.codes[hashed]], row_starts
        return sparse.csr_array(cells, shape=(len(hashed), len(self.kept)))


@dataclass(frozen=True)
class Numerals(Category):
    """Strings that spell numbers or dates in this `form`, which formats 1 and 2 stored as a string.

    Words and bounds among them are hashed as well, and so are whole numbers, which may be codes.
    """

    form: Form | str
    scaler: Scaler

    @property
    def width(self) -> int:
        return self.scaler.width

    def encode(self, column: Strings, out: np.ndarray) -> sparse.csr_array | None:
        form = self.form
        numbers = read_as_format_2(column.values, form) if isinstance(form, str) else column.read_as(form).values
        self.scaler.write(numbers[column.codes, None], out)
        return super().encode(column, out[:, :0]) if len(self.kept) else None


@dataclass(frozen=True)
class Text(PickledWithoutCaches):
    """TF-IDF of the hashed terms in `kept`, with logarithmic counts and rows of length one."""

    kept: np.ndarray
    idf: np.ndarray

    def knows(self, column: Strings) -> np.ndarray:
        return np.diff(self.encode(column).indptr) > 0

    def encode(self, column: Strings) -> sparse.csr_array:
        counts = count_terms(column.values, self._places)
        cells = (1 + np.log(counts.data)) * self.idf.take(counts.indices)
        lengths = np.diff(counts.indptr)
        filled = np.flatnonzero(lengths)
        cells /= np.repeat(np.sqrt(np.add.reduceat(np.square(cells), counts.indptr[filled])), lengths[filled])
        return sparse.csr_array((cells, counts.indices, counts.indptr), (len(lengths), len(self.kept)))[column.codes]

    @cached_property
    def _places(self) -> np.ndarray:
        """For each hash bucket, its place in `kept`, or -1."""
        places = np.full(HASH_WIDTH, -1, np.int32)
        places[self.kept] = np.arange(len(self.kept), dtype=np.int32)
        return places


@dataclass(frozen=True)
class SparseVector(PickledWithoutCaches):
    """The cells in `kept`, each multiplied by its factor.

    signs_only: the places in `kept` that too few rows hold to store anything of their amounts. Only the sign counts.
    """

    length: int
    kept: np.ndarray
    factors: np.ndarray
    signs_only: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))

    def encode(self, matrix: Matrix) -> sparse.csr_array:
        matrix = sparse.csr_array(matrix)
        places, factors, has_amount = self._tables
        cells, columns = np.empty(matrix.nnz, np.float32), np.empty(matrix.nnz, np.int32)
        for start in range(0, matrix.nnz, CACHED_CELLS):
            piece = slice(start, start + CACHED_CELLS)
            indices = matrix.indices[piece].astype(np.intp)
            places.take(indices, out=columns[piece], mode="clip")  # the default mode would buffer `out`
            values = matrix.data[piece]
            if len(self.signs_only):
                values = np.where(has_amount.take(indices), values, np.sign(values))
            with np.errstate(over="ignore"):
                cells[piece] = values * factors.take(indices)
        bound(cells)
        return sparse.csr_array((cells, columns, matrix.indptr.copy()), (matrix.shape[0], len(self.kept)))

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each cell of the vector: its place in `kept`, its factor, and whether its amount counts."""
        # Other cells become stored zeros in the first column, which is faster than taking them out.
        places = np.zeros(self.length, np.int32)
        places[self.kept] = np.arange(len(self.kept))
        factors = np.zeros(self.length)
        factors[self.kept] = self.factors
        has_amount = np.ones(self.length, bool)
        has_amount[self.kept[self.signs_only]] = False
        return places, factors, has_amount


@dataclass(frozen=True)
class Encoder:
    """How each of `features` becomes numbers. Dense columns go through the kernel; sparse ones stay linear."""

    features: tuple[Feature, ...]
    numbers: Scaler
    strings: tuple[Category | Text, ...]
    vectors: tuple[Scaler | SparseVector, ...]

    @property
    def vector_lengths(self) -> list[int]:
        return [len(part.centre) if isinstance(part, Scaler) else part.length for part in self.vectors]

    @property
    def dense_width(self) -> int:
        levels = sum(part.width for part in self.strings if isinstance(part, Category))
        return levels + sum(part.width for part in (self.numbers, *self.vectors) if isinstance(part, Scaler))

    @property
    def sparse_width(self) -> int:
        return sum(len(part.kept) for part in (*self.strings, *self.vectors) if not isinstance(part, Scaler))

    def parts(self) -> Iterator[tuple[Feature, Any]]:
        """Each feature, with what encodes it."""
        return in_order(self.features, repeat(self.numbers), self.strings, self.vectors)

    def by_feature(self, columns: Columns) -> Iterator[tuple[Feature, Any, Any]]:
        """As `parts`, and each feature's values: `Strings`, or a matrix."""
        values = in_order(self.features, columns.numbers.T[:, :, None], columns.strings, columns.vectors)
        return ((feature, part, own) for (feature, part), (_, own) in zip(self.parts(), values, strict=True))

    def encode(self, columns: Columns) -> tuple[np.ndarray, sparse.csr_array | None]:
        """Rows × dense_width and rows × sparse_width (None if that is zero), in float32."""
        row_major = columns.numbers.shape[1] == 0 or not columns.numbers.flags.f_contiguous
        dense = np.empty((len(columns), self.dense_width), np.float32, order="C" if row_major else "F")
        wide, start = [], 0
        for part, matrix in zip((self.numbers, *self.vectors), (columns.numbers, *columns.vectors), strict=True):
            if isinstance(part, Scaler):
                part.write(as_dense(matrix), dense[:, start : start + part.width])
                start += part.width
            else:
                wide.append(part.encode(matrix))
        for string_part, column in zip(self.strings, columns.strings, strict=True):
            if isinstance(string_part, Category):
                wide.append(string_part.encode(column, dense[:, start : start + string_part.width]))
                start += string_part.width
            else:
                wide.append(string_part.encode(column))
        wide = [matrix for matrix in wide if matrix is not None and matrix.shape[1]]
        if len(wide) > 1:
            return dense, sparse.hstack(wide, format="csr")
        return dense, wide[0] if wide else None


def in_order(
    features: Sequence[Feature], numbers: Iterable, strings: Iterable, vectors: Iterable
) -> Iterator[tuple[Feature, Any]]:
    of_kind = {"number": iter(numbers), "vector": iter(vectors)} | dict.fromkeys(("string", "text"), iter(strings))
    return ((feature, next(of_kind[feature.kind])) for feature in features)


def as_dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
