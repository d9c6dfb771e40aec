"""What a corpus's counts say about each node."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr

from llp_spark.taxonomy.costs import harmonic
from llp_spark.taxonomy.tree import Tree


@dataclass(frozen=True, eq=False)
class Weights:
    """labelled: the rows labelled with each node itself. Every array has one entry for each node of `tree`."""

    tree: Tree
    labelled: np.ndarray

    @cached_property
    def counts(self) -> np.ndarray:
        """The rows labelled with the node or with any node below it."""
        return self.tree.subtree_sums(self.labelled)

    @property
    def probabilities(self) -> np.ndarray:
        return self.counts / self.counts[0]

    @property
    def weights(self) -> np.ndarray:
        """ln p(parent) − ln p(node): zero for the root, and NaN for a node with no rows."""
        return self._drop_from_parent(np.log(np.where(self.counts > 0, self.counts, np.nan)))

    @property
    def harmonic_weights(self) -> np.ndarray:
        """H(n_parent) − H(n_node), which is finite for every node."""
        return self._drop_from_parent(harmonic(self.counts))

    @property
    def entropy(self) -> float:
        """Of the labels, in nats."""
        return float(entr(self.labelled / self.counts[0]).sum())

    def of_rows(self, rows: int) -> "Weights":
        """The same shares in a corpus of so many rows. Harmonic weights take the counts for rows."""
        return Weights(self.tree, self.labelled * (rows / self.labelled.sum()))

    def _drop_from_parent(self, values: np.ndarray) -> np.ndarray:
        parents = np.maximum(self.tree.parents, 0)  # the root stands in for its own parent
        return values[parents] - values
