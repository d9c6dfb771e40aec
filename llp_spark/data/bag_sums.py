"""A row of sums for each bag, as the result of a pass."""

import numpy as np


class BagSums:
    """Holds only the bags that were seen, until that takes more room than holding them all."""

    def __init__(self, size: int, bags: np.ndarray, values: np.ndarray) -> None:
        """`bags` are distinct positions under `size`, one for each row of `values`."""
        self._size, self._held = size, len(bags)
        self._pieces = [(bags.astype(np.int32), values)]
        self._whole: np.ndarray | None = None

    def __add__(self, other: "BagSums") -> "BagSums":
        self._pieces += other._pieces
        self._held += other._held
        if other._whole is not None:
            self._whole = other._whole if self._whole is None else np.add(self._whole, other._whole, out=self._whole)
        if self._whole is not None or self._held > 1.5 * self._size:
            self.to_array()
        return self

    def to_array(self) -> np.ndarray:
        if self._whole is None:
            values = self._pieces[0][1]
            self._whole = np.zeros((self._size, values.shape[1]), values.dtype)
        for bags, values in self._pieces:
            self._whole[bags] += values
        self._pieces, self._held = [], 0
        return self._whole
