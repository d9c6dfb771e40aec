"""The feature matrix of a block of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array, csr_array

_MOST_FLOAT64_CELLS = 2**20  # of a basis that travels to the workers
_FEW_ROWS = 3  # up to this many, BLAS is twice as fast if it takes a product's rows one at a time


@dataclass(frozen=True)
class Basis:
    """ψ = (kernel's raw features − centre) @ matrix: uncorrelated over the sample, with the given variances.

    A rotation changes neither the kernel nor the penalty, and it makes a diagonal preconditioner nearly exact.
    `matrix` is raw features × dense features.
    """

    matrix: np.ndarray
    centre: np.ndarray
    variances: np.ndarray

    def __getstate__(self) -> dict[str, np.ndarray]:
        """Every task carries the matrix, so a large one travels, and is applied, in float32."""
        if self.matrix.size <= _MOST_FLOAT64_CELLS:
            return vars(self)
        return vars(self) | {"matrix": self.matrix.astype(np.float32)}

    def centred(self, raw: np.ndarray) -> np.ndarray:
        """Centre in place. Sums of centred features stay small, which is what makes float32 precise enough."""
        raw -= self.centre
        return raw


@dataclass(frozen=True)
class Design:
    """Rows × (dense features, sparse features, a constant one). Parameters have one row per column, in that order.

    While `raw` is true, `dense` is centred but not rotated: products apply the basis to the small side instead,
    which saves a pass most of its arithmetic. Blocks are float32 and results float64.
    """

    dense: np.ndarray
    sparse: csr_array | None
    basis: Basis
    raw: bool = False

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def dense_width(self) -> int:
        return len(self.basis.variances)

    @property
    def width(self) -> int:
        sparse_width = 0 if self.sparse is None else self.sparse.shape[1]
        return self.dense_width + sparse_width + 1

    def take(self, rows: np.ndarray | slice) -> "Design":
        return Design(self.dense[rows], None if self.sparse is None else self.sparse[rows], self.basis, self.raw)

    def dot(self, parameters: np.ndarray) -> np.ndarray:
        """The scores of `parameters` (width × outputs): rows × outputs, column-major so that sums by row are fast."""
        dense = parameters[: self.dense_width]
        if self.raw:
            dense = self.basis.matrix @ dense.astype(self.basis.matrix.dtype, copy=False)
        scores = np.add(_product(dense.T, self.dense.T).T, parameters[-1], order="F")
        if self.sparse is not None:
            scores += self.sparse @ parameters[self.dense_width : -1].astype(np.float32, copy=False)
        return scores

    def transposed_dot(self, weights: np.ndarray) -> np.ndarray:
        """Width × outputs: each feature summed over the rows, under each column of `weights`."""
        totals = _column_sums(weights)
        weights = weights.astype(np.float32, copy=False)
        dense = _product(weights.T, self.dense).T
        if self.raw:
            dense = self.basis.matrix.T @ dense
        wide = None if self.sparse is None else self._transposed @ weights
        return self._join(dense, wide, totals)

    def diagonal(self, curvatures: np.ndarray) -> np.ndarray:
        """Width × outputs: the squared features summed under `curvatures`, with dense ones at their variance."""
        totals = _column_sums(curvatures)
        wide = None if self.sparse is None else self._transposed_squares @ curvatures.astype(np.float32, copy=False)
        return self._join(np.outer(self.basis.variances, totals), wide, totals)

    @cached_property
    def _transposed(self) -> csc_array:
        assert self.sparse is not None
        return self.sparse.T

    @cached_property
    def _transposed_squares(self) -> csc_array:
        cells = self._transposed
        return csc_array((np.square(cells.data), cells.indices, cells.indptr), cells.shape)

    @staticmethod
    def _join(dense: np.ndarray, wide: np.ndarray | None, totals: np.ndarray) -> np.ndarray:
        return np.vstack([dense, totals] if wide is None else [dense, wide, totals], dtype=np.float64)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right, in float32."""
    if len(left) <= _FEW_ROWS:
        single_rows = np.ascontiguousarray(left, np.float32)[:, None]
        return (single_rows @ right)[:, 0]
    return left.astype(np.float32, copy=False) @ right


def _column_sums(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij->j", values, dtype=np.float64)  # `sum` is slow across a few row-major columns
