"""How much each class's rows weigh, and how much of each sparse feature they hold."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from llp_spark.data.bag_sample import Block
from llp_spark.data.reducing import add_up

NO_WEIGHT = 1e-6  # what rounding may leave of counts when some are taken away


@dataclass(frozen=True)
class ClassCounts:
    """classes: by rank, the weight of each class's rows.
    features: ranks × sparse features, the weighted sum of their absolute values.
    """

    classes: np.ndarray
    features: sparse.csr_array

    @staticmethod
    def of(rows: Block, class_count: int) -> "ClassCounts":
        """Count rows whose `bags` are ranks."""
        return ClassCounts.of_cells(rows.design.sparse, rows.bags, rows.weights, class_count)

    @staticmethod
    def of_cells(
        wide: sparse.csr_array | None, ranks: np.ndarray, weights: np.ndarray, class_count: int
    ) -> "ClassCounts":
        """`wide` is rows × sparse features, or None if there are none."""
        members = sparse.csr_array((weights, (ranks, np.arange(len(ranks)))), shape=(class_count, len(ranks)))
        totals = members.sum(axis=1)
        if wide is None:
            return ClassCounts.of_classes(totals)
        features = members @ abs(wide)
        return ClassCounts(totals, features.tocsc().tocsr())  # the round trip sorts, and sorted ones add faster

    @staticmethod
    def of_classes(weights: np.ndarray) -> "ClassCounts":
        """The counts of rows that have no sparse features."""
        return ClassCounts(weights, sparse.csr_array((len(weights), 0)))

    def __add__(self, other: "ClassCounts") -> "ClassCounts":
        return ClassCounts(self.classes + other.classes, self.features + other.features)

    def __sub__(self, other: "ClassCounts") -> "ClassCounts":
        return ClassCounts(self.classes - other.classes, self.features - other.features)


@dataclass(frozen=True)
class CountStack:
    """Counts that are still to be added. Adding only those of like size spares copying the total for every block."""

    parts: list[ClassCounts]

    def __add__(self, other: "CountStack") -> "CountStack":
        parts = self.parts + other.parts
        while len(parts) > 1 and parts[-2].features.nnz <= 2 * parts[-1].features.nnz:
            parts.append(parts.pop() + parts.pop())
        return CountStack(parts)

    def total(self) -> ClassCounts:
        return add_up(reversed(self.parts))  # the smallest first
