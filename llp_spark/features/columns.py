"""Feature columns as numpy sees them, read from Arrow batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from llp_spark.features.hashing import hash_cells, hash_strings, mix

Kind = Literal["number", "string", "text", "vector"]
Matrix = np.ndarray | sparse.csr_array

_SLICE_BYTES = 6 * 2**20
_SLICE_ROWS = 16_384


@dataclass(frozen=True)
class Feature:
    """A user's column. The i-th feature travels as column `x{i}`. A "string" may prove to be a category or text."""

    name: str
    kind: Kind


@dataclass(frozen=True)
class Strings:
    """A string column as its distinct values and each row's position among them. A null is the empty string."""

    values: pa.Array
    codes: np.ndarray

    @staticmethod
    def read(array: pa.Array) -> "Strings":
        encoded = array.cast(pa.large_string()).fill_null("").dictionary_encode()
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
        return hash_strings(self.values)[self.codes]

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

    def row_bytes(self) -> np.ndarray:
        sizes = np.full(len(self), 8 * self.numbers.shape[1])
        for matrix in self.vectors:
            sizes += 8 * (np.diff(matrix.indptr) if sparse.issparse(matrix) else np.count_nonzero(matrix, axis=1))
        for column in self.strings:
            sizes += 4 * pc.binary_length(column.values).to_numpy()[column.codes]  # terms outweigh their text
        return sizes


@dataclass(frozen=True)
class Fault:
    """Rows whose value in one feature cannot be used."""

    feature: str
    problem: Literal["infinite", "null", "length"]
    rows: np.ndarray


def slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Cut a batch so that what is computed from each piece stays small."""
    pieces = max(-(-batch.nbytes // _SLICE_BYTES), -(-batch.num_rows // _SLICE_ROWS), 1)
    step = max(-(-batch.num_rows // pieces), 1)
    for start in range(0, batch.num_rows, step):
        yield batch.slice(start, step)


def read_columns(
    batch: pa.RecordBatch, features: Sequence[Feature], widths: Sequence[int] | None = None
) -> tuple[Columns, list[Fault]]:
    """Read a batch's features. Faulty values become zeros. Without `widths`, a vector's first row sets its length."""
    arrays = [(feature, batch.column(f"x{position}")) for position, feature in enumerate(features)]
    scalars = [(feature, array) for feature, array in arrays if feature.kind == "number"]
    numbers = np.empty((batch.num_rows, len(scalars)), order="F")
    for position, (_, array) in enumerate(scalars):
        numbers[:, position] = array.to_numpy(zero_copy_only=False)

    faults = []
    infinite = np.isinf(numbers)
    if infinite.any():
        faults += [Fault(scalars[j][0].name, "infinite", infinite[:, j]) for j in np.flatnonzero(infinite.any(axis=0))]
        numbers[infinite] = 0

    vectors: list[Matrix] = []
    for feature, array in arrays:
        if feature.kind == "vector":
            matrix, found = _read_vectors(feature.name, array, None if widths is None else widths[len(vectors)])
            vectors.append(matrix)
            faults += [fault for fault in found if fault.rows.any()]
    strings = tuple(Strings.read(array) for feature, array in arrays if feature.kind in ("string", "text"))
    return Columns(numbers, strings, tuple(vectors)), faults


def _read_vectors(name: str, array: pa.Array, width: int | None) -> tuple[Matrix, list[Fault]]:
    """Read arrays, or MLlib vectors as the struct (type, size, indices, values) with type 0 for sparse."""
    is_sparse, lists, indices = np.zeros(len(array), bool), array, None
    if pa.types.is_struct(array.type):
        storage, size, indices, lists = array.flatten()
        is_sparse = storage.fill_null(1).to_numpy() == 0
    stored = pc.list_value_length(lists).fill_null(0).to_numpy()
    lengths = np.where(is_sparse, size.fill_null(0).to_numpy(), stored) if is_sparse.any() else stored
    null = lists.is_null().to_numpy(zero_copy_only=False)
    if width is None:
        width = int(lengths[np.argmin(null)])
    wrong_length = ~null & (lengths != width)
    values = lists.flatten().to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
    faults = [Fault(name, "null", null), Fault(name, "length", wrong_length)]
    unusable = np.isinf(values)
    if not (is_sparse.any() or null.any() or wrong_length.any() or unusable.any()):
        return values.reshape(len(array), width), faults

    row_starts = np.concatenate([[0], np.cumsum(stored)])
    columns = np.arange(len(values)) - np.repeat(row_starts[:-1], stored)
    if indices is not None:
        columns[np.repeat(is_sparse, stored)] = indices.flatten().to_numpy()
    infinite = np.zeros(len(array), bool)
    infinite[np.searchsorted(row_starts, np.flatnonzero(unusable), side="right") - 1] = True
    unusable |= np.repeat(wrong_length, stored)
    cells = (
        np.where(unusable, 0.0, values),
        np.where(unusable, 0, columns).astype(np.int32),
        row_starts.astype(np.int32),
    )
    matrix = sparse.csr_array(cells, shape=(len(array), width))
    matrix.eliminate_zeros()
    return matrix, [*faults, Fault(name, "infinite", infinite)]


def _is_mostly_zero(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray) and 3 * np.count_nonzero(matrix) < matrix.size


def _stack(matrices: Sequence[Matrix]) -> Matrix:
    if any(sparse.issparse(matrix) for matrix in matrices):
        return sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return np.concatenate(matrices)


def _hash_rows(matrix: Matrix) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        step = max(2**16 // max(matrix.shape[1], 1), 1)  # stays in the processor's cache
        columns = np.arange(matrix.shape[1])
        parts = [hash_cells(matrix[start : start + step], columns).sum(axis=1) for start in range(0, len(matrix), step)]
        return np.concatenate(parts)
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hash_cells(matrix.data, matrix.indices))])
    return np.diff(running[matrix.indptr])
