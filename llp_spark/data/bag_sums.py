"""A row of sums for each bag, as the result of a pass."""

import numpy as np

from llp_spark.data.reducing import add

_MOST_WAITING = 1.5  # rows in pieces for each bag; past that, one row for every bag takes clearly less room


class BagSums:
    """Holds only the bags that were seen, until that takes more room than holding them all. They add up, in place."""

    def __init__(self, size: int, bags: np.ndarray, values: np.ndarray) -> None:
        """`bags` are distinct positions under `size`, one for each row of `values`."""
        self._size = size
        self._waiting_rows = len(bags)
        self._pieces = [(bags.astype(np.int32), values)]
        self._whole: np.ndarray | None = None

    def __add__(self, other: "BagSums") -> "BagSums":
        self._pieces += other._pieces
        self._waiting_rows += other._waiting_rows
        self._whole = add(self._whole, other._whole)
        if self._whole is not None or self._waiting_rows > _MOST_WAITING * self._size:
            self.to_array()
        return self

    def to_array(self) -> np.ndarray:
        """Add the pieces into one matrix with a row for every bag, and return that."""
        if self._whole is None:
            values = self._pieces[0][1]
            self._whole = np.zeros((self._size, values.shape[1]), values.dtype)
        for bags, values in self._pieces:
            self._whole[bags] += values
        self._pieces = []
        self._waiting_rows = 0
        return self._whole
