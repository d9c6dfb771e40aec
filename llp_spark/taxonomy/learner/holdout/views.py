"""The ways in which rows are compared to find near copies.

Each text and each sparse vector is a view of its own: a sparse matrix whose rows have length one. If there are other
features, the whole row is one more: a dense matrix of points in a few dimensions.
"""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from llp_spark.features.encoders.encoder import Category, Encoder
from llp_spark.features.raw.hashing import mix
from llp_spark.taxonomy.learner import tuning

View: TypeAlias = sparse.csr_array | np.ndarray


def views_of(encoder: Encoder, dense: np.ndarray, wide: sparse.csr_array | None) -> list[View]:
    """The views of some rows, from what `encoder.encode` gives."""
    if wide is None:
        wide = sparse.csr_array((len(dense), 0), dtype=np.float32)
    parts = [(part, columns) for part, columns in encoder.sparse_columns() if len(part.kept)]
    views: list[View] = [unit_rows(wide[:, columns]) for part, columns in parts if not isinstance(part, Category)]
    if dense.shape[1] or any(isinstance(part, Category) for part, _ in parts):
        views.append(_in_few_dimensions(dense, wide))
    return views


def unit_rows(matrix: sparse.csr_array, is_kept: np.ndarray | None = None) -> sparse.csr_array:
    """The rows at length one, in the columns that `is_kept` marks or in all."""
    unit = matrix.copy()
    if is_kept is not None:
        unit.data *= is_kept[unit.indices]
    unit.eliminate_zeros()
    cells_per_row = np.diff(unit.indptr)
    filled = np.flatnonzero(cells_per_row)
    lengths = np.sqrt(np.add.reduceat(np.square(unit.data, dtype=np.float64), unit.indptr[filled]))
    unit.data /= np.repeat(lengths, cells_per_row[filled])
    return unit


def _in_few_dimensions(dense: np.ndarray, wide: sparse.csr_array) -> np.ndarray:
    """Deal the columns to a few dimensions in turn, each with a random sign, and add them up."""
    dense_width = dense.shape[1]
    width = dense_width + wide.shape[1]
    if width == dense_width <= tuning.DIMENSIONS:
        return dense
    columns = np.arange(width)
    signs = np.where(mix(columns.astype(np.uint64)) % 2, np.float32(1), np.float32(-1))
    dimensions = columns % tuning.DIMENSIONS
    projection = sparse.csr_array((signs, dimensions, np.arange(width + 1)), shape=(width, tuning.DIMENSIONS))
    return dense @ projection[:dense_width] + (wide @ projection[dense_width:]).toarray()
