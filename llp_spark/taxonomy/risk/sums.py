"""Totals by node, which add up over blocks of rows."""

from __future__ import annotations

import numpy as np


class Sums:
    """A `size` × `width` matrix of sums. A block lists only its own terms, so its work does not grow with the tree."""

    def __init__(self, size: int, width: int = 1) -> None:
        self._size = size
        self._width = width
        self._terms: list[tuple[np.ndarray, np.ndarray]] = []
        self._total: np.ndarray | None = None

    def put(self, positions: np.ndarray, values: np.ndarray, columns: np.ndarray | int = 0) -> Sums:
        """Add each value at its row and column."""
        cells = positions * self._width + columns
        self._terms.append((cells.ravel(), values.ravel()))
        return self

    def __iadd__(self, other: Sums) -> Sums:
        self._terms += other._terms
        total = self.dense()
        if other._total is not None:
            total += other._total
        return self

    def dense(self) -> np.ndarray:
        """The matrix, with all the terms so far added in."""
        if self._total is None:
            self._total = np.zeros((self._size, self._width))
        while self._terms:
            np.add.at(self._total.reshape(-1), *self._terms.pop())
        return self._total
