"""Feature columns as numpy sees them, read from Arrow batches."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from llp_spark.errors import InputError
from llp_spark.features.batches import CACHED_CELLS
from llp_spark.features.hashing import hash_cells, hash_strings, mix
from llp_spark.features.numerals import Form, Read

Kind = Literal["number", "string", "text", "vector"]
Matrix: TypeAlias = np.ndarray | sparse.csr_array

MAX_CELL_BYTES = 2**23  # more than a long book
PACKED_NUMBERS = "numbers"  # a list per row that stands for all the number columns
SIZE, INDICES = "_size", "_indices"  # suffixes of a vector's further columns
# Some values of `Feature.held`.
FLAGS, LOCAL_TIMES, ZONED_TIMES = "true or false", "times without a zone", "times with a zone"


@dataclass(frozen=True, eq=False)
class Profile:
    """What a feature's values were like. The arrays have an entry for each of its numbers, if it has any.

    rows: how many different rows were seen.
    low, high: round numbers that five of them reach or pass; NaN where too few rows have a value.
    usual_low, usual_high: the same for a twentieth of them, if that is more.
    often_missing, often_unknown: whether a tenth of the rows had no value, or one that the model does not keep.
    is_flag: whether it had values, and all were 0 or 1.
    """

    rows: int
    low: np.ndarray
    high: np.ndarray
    usual_low: np.ndarray
    usual_high: np.ndarray
    often_missing: np.ndarray
    often_unknown: bool
    is_flag: bool


@dataclass(frozen=True)
class Feature:
    """A user's column. A "string" may prove to be a category or text.

    The i-th feature travels as column `x{i}`, unless it is a number and the batch has `PACKED_NUMBERS`. A vector that
    may be sparse has its stored values there, and also `x{i}_indices` and `x{i}_size`, which is -1 in a dense row.
    is_time: whether a number stands for dates or times. Format 1 did not say. Format 2 had none of the following.
    held: for a number, the kind of its column, such as "true or false".
    is_code: whether the user named it as a category, whatever its type.
    form: how its numbers or dates were written, if they came as text that a cast does not read.
    profile: what its values were like.
    """

    name: str
    kind: Kind
    is_time: bool | None = None
    held: str | None = None
    is_code: bool = False
    form: Form | None = None
    profile: Profile | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Strings:
    """A string column as its distinct values and each row's position among them. A null is the empty string."""

    values: pa.Array
    codes: np.ndarray

    @staticmethod
    def read(array: pa.Array) -> "Strings":
        array = array.cast(pa.large_string())
        if array.null_count:
            array = array.fill_null("")
        # Arrow's own pool would keep the hash table's memory, which for a million keys is 200 MB.
        encoded = pc.dictionary_encode(array, memory_pool=pa.system_memory_pool())
        return Strings(encoded.dictionary, encoded.indices.to_numpy())

    def take(self, rows: np.ndarray) -> "Strings":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Strings(self.values.take(used), codes)

    @staticmethod
    def concatenate(parts: Sequence["Strings"]) -> "Strings":
        merged = Strings.read(pa.concat_arrays([part.values for part in parts]))
        starts = np.cumsum([0] + [len(part.values) for part in parts])
        codes = [merged.codes[part.codes + start] for part, start in zip(parts, starts, strict=False)]
        return Strings(merged.values, np.concatenate(codes))

    def hashes(self) -> np.ndarray:
        return self._value_hashes[self.codes]

    @cached_property
    def _value_hashes(self) -> np.ndarray:
        return hash_strings(self.values)

    def read_as(self, form: Form) -> Read:
        """The distinct values as numbers or dates."""
        if form not in self._readings:
            self._readings[form] = form.read(self.values)
        return self._readings[form]

    @cached_property
    def _readings(self) -> dict[Form, Read]:
        return {}

    def counts(self, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.codes, weights, minlength=len(self.values))


@dataclass(frozen=True)
class Columns:
    """Rows of raw features, grouped by kind. `numbers` is rows × number columns, with NaN where one is missing."""

    numbers: np.ndarray
    strings: tuple[Strings, ...]
    vectors: tuple[Matrix, ...]

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray) -> "Columns":
        vectors = [matrix[rows] for matrix in self.vectors]
        return Columns(
            self.numbers[rows],
            tuple(column.take(rows) for column in self.strings),
            tuple(sparse.csr_array(matrix) if _is_mostly_zero(matrix) else matrix for matrix in vectors),
        )

    @staticmethod
    def concatenate(parts: Sequence["Columns"]) -> "Columns":
        return Columns(
            np.concatenate([part.numbers for part in parts]),
            tuple(Strings.concatenate(column) for column in zip(*(part.strings for part in parts), strict=True)),
            tuple(_stack(column) for column in zip(*(part.vectors for part in parts), strict=True)),
        )

    def hashes(self) -> np.ndarray:
        """A hash of each row's content, whether its vectors are stored sparse or dense."""
        hashes = np.zeros(len(self), np.uint64)
        for matrix in (self.numbers, *self.vectors):
            hashes = mix(hashes + _hash_rows(matrix))
        for column in self.strings:
            hashes = mix(hashes + column.hashes())
        return hashes

    def row_bytes(self, least: int) -> np.ndarray:
        """About what each row takes in memory, or `least` if that is more."""
        if not self.strings and 8 * sum(matrix.shape[1] for matrix in (self.numbers, *self.vectors)) <= least:
            return np.full(len(self), least)
        sizes = np.full(len(self), 8 * self.numbers.shape[1])
        for matrix in self.vectors:
            sizes += 8 * (
                np.count_nonzero(matrix, axis=1) if isinstance(matrix, np.ndarray) else np.diff(matrix.indptr)
            )
        for column in self.strings:
            sizes += 4 * pc.binary_length(column.values).to_numpy()[column.codes]  # terms outweigh their text
        return np.maximum(sizes, least)


@dataclass(frozen=True)
class Fault:
    """Rows whose value in one feature cannot be used."""

    feature: str
    problem: Literal["infinite", "null", "length", "form"]
    rows: np.ndarray


def read_columns(
    batch: pa.RecordBatch, features: Sequence[Feature], widths: Sequence[int] | None = None
) -> tuple[Columns, list[Fault]]:
    """Read a batch's features. Faulty values become zeros. Without `widths`, a vector's first row sets its length."""
    scalars = [position for position, feature in enumerate(features) if feature.kind == "number"]
    numbers, faults = _read_numbers(batch, scalars), []
    infinite = np.isinf(numbers)
    if infinite.any():
        places = np.flatnonzero(infinite.any(axis=0))
        faults += [Fault(features[scalars[j]].name, "infinite", infinite[:, j]) for j in places]
        numbers = np.where(infinite, 0, numbers)

    strings: list[Strings] = []
    vectors: list[Matrix] = []
    for position, feature in enumerate(features):
        if feature.kind == "vector":
            width = None if widths is None else widths[len(vectors)]
            matrix, found = _read_vectors(feature.name, batch, f"x{position}", width)
            vectors.append(matrix)
            faults += [fault for fault in found if fault.rows.any()]
        elif feature.kind != "number":
            strings.append(Strings.read(checked_size(batch.column(f"x{position}"), f'column "{feature.name}"')))
            if feature.form and (is_misspelt := strings[-1].read_as(feature.form).is_misspelt).any():
                faults.append(Fault(feature.name, "form", is_misspelt[strings[-1].codes]))
    return Columns(numbers, tuple(strings), tuple(vectors)), faults


def checked_size(texts: pa.Array, place: str) -> pa.Array:
    """Reading a cell takes about thirty times its size."""
    if texts.nbytes > MAX_CELL_BYTES and (size := pc.max(pc.binary_length(texts)).as_py() or 0) > MAX_CELL_BYTES:
        raise InputError(
            f"A cell of {place} holds {size:,} bytes, and the limit is {MAX_CELL_BYTES:,}. Cut it short, or leave its "
            "row out with --where."
        )
    return texts


def _read_numbers(batch: pa.RecordBatch, positions: Sequence[int]) -> np.ndarray:
    if PACKED_NUMBERS in batch.schema.names:
        cells = batch.column(PACKED_NUMBERS).flatten().to_numpy(zero_copy_only=False)
        return cells.astype(np.float64, copy=False).reshape(batch.num_rows, len(positions))
    numbers = np.empty((batch.num_rows, len(positions)), order="F")
    for place, position in enumerate(positions):
        numbers[:, place] = batch.column(f"x{position}").to_numpy(zero_copy_only=False)
    return numbers


def _read_vectors(name: str, batch: pa.RecordBatch, column: str, width: int | None) -> tuple[Matrix, list[Fault]]:
    lists, indices, sizes = batch.column(column), None, np.full(len(batch), -1)
    if column + SIZE in batch.schema.names:
        indices, sizes = batch.column(column + INDICES), batch.column(column + SIZE).fill_null(-1).to_numpy()
    is_sparse, stored = sizes >= 0, pc.list_value_length(lists).fill_null(0).to_numpy()
    lengths = np.where(is_sparse, sizes, stored)
    null = lists.is_null().to_numpy(zero_copy_only=False)
    if width is None:
        width = int(lengths[np.argmin(null)])
    wrong_length = ~null & (lengths != width)
    values = lists.flatten().to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
    faults = [Fault(name, "null", null), Fault(name, "length", wrong_length)]
    unusable = np.isinf(values)
    if not (is_sparse.any() or null.any() or wrong_length.any() or unusable.any()):
        return values.reshape(len(batch), width), faults

    row_starts = np.concatenate([[0], np.cumsum(stored)]).astype(np.int32)
    if indices is not None and is_sparse.all() and not (wrong_length.any() or unusable.any()) and values.all():
        return sparse.csr_array((values, indices.flatten().to_numpy(), row_starts), shape=(len(batch), width)), faults

    columns = np.arange(len(values)) - np.repeat(row_starts[:-1], stored)
    if indices is not None:
        columns[np.repeat(is_sparse, stored)] = indices.flatten().to_numpy()
    infinite = np.zeros(len(batch), bool)
    infinite[np.searchsorted(row_starts, np.flatnonzero(unusable), side="right") - 1] = True
    unusable |= np.repeat(wrong_length, stored)
    cells = (
        np.where(unusable, 0.0, values),
        np.where(unusable, 0, columns).astype(np.int32),
        row_starts,
    )
    matrix = sparse.csr_array(cells, shape=(len(batch), width))
    matrix.eliminate_zeros()
    return matrix, [*faults, Fault(name, "infinite", infinite)]


def _is_mostly_zero(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray) and 3 * int(np.count_nonzero(matrix != 0)) < matrix.size


def _stack(matrices: Sequence[Matrix]) -> Matrix:
    if any(sparse.issparse(matrix) for matrix in matrices):
        return sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return np.concatenate(matrices)


def _hash_rows(matrix: Matrix) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        step = max(CACHED_CELLS // max(matrix.shape[1], 1), 1)
        columns, starts = np.arange(matrix.shape[1]), range(0, len(matrix), step)
        return np.concatenate([np.einsum("ij->i", hash_cells(matrix[at : at + step], columns)) for at in starts])
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hash_cells(matrix.data, matrix.indices))])
    return np.diff(running[matrix.indptr])
