"""Means over the rows of each bag."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from llp_spark.numerics import ratio


@dataclass(frozen=True)
class RowsByBag:
    """Weighted rows, grouped by their bag.

    bags: those that occur, ascending.
    places: each row's place among `bags`.
    portions: each row's share of its bag's weight.
    """

    bags: np.ndarray
    places: np.ndarray
    portions: np.ndarray

    @staticmethod
    def of(row_bags: np.ndarray, weights: np.ndarray) -> "RowsByBag":
        bags, places = np.unique(row_bags, return_inverse=True)
        return RowsByBag(bags, places, ratio(weights, np.bincount(places, weights)[places]))

    def averaging(self, dtype: type = np.float64) -> sparse.csr_array:
        """Bags × rows: the matrix that takes the rows' values to their bags' means."""
        cells = self.places, np.arange(len(self.places))
        return sparse.csr_array((self.portions.astype(dtype), cells))

    def effective_sizes(self, draws: np.ndarray) -> np.ndarray:
        """Per bag, the independent rows that its mean is worth (Kish 1965). `draws` is each row's individuals."""
        return 1 / np.bincount(self.places, np.square(self.portions) / draws)


def within_bags(values: np.ndarray, bags: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's value less its bag's mean. The bags' sizes are given, so only this part is noise."""
    _, places, sizes = np.unique(bags, return_inverse=True, return_counts=True)
    means = ratio(np.bincount(places, weights * values), np.bincount(places, weights))
    means[sizes == 1] = np.average(values, 0, weights)  # a lone row shows no spread around its own mean
    return values - means[places]
