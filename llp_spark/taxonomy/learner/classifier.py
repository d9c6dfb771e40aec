"""A fitted taxonomy classifier, and its probabilities."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from llp_spark.features.caching import PickledWithoutCaches
from llp_spark.features.columns import Columns
from llp_spark.features.design import Design
from llp_spark.features.feature_map import FeatureMap
from llp_spark.taxonomy.learner.blend import branch_log_probabilities
from llp_spark.taxonomy.learner.forks import Layout
from llp_spark.taxonomy.tree import Tree

_BLOCK_CELLS = 2**19


@dataclass(frozen=True)
class Classifier(PickledWithoutCaches):
    """The classes are the leaves of `tree`, and `class_nodes` holds their positions by rank."""

    feature_map: FeatureMap
    tree: Tree
    class_nodes: np.ndarray
    layout: Layout
    parameters: np.ndarray

    def log_probabilities(self, columns: Columns) -> Iterator[np.ndarray]:
        """Rows × ranks, a few rows at a time."""
        lengths = np.array([fork.branches for fork in self.layout.forks])
        step = max(_BLOCK_CELLS // int(lengths.sum()), 16)
        for _, design in self.feature_map.blocks(columns):
            for start in range(0, len(design), step):
                logits = self._branch_scores(design.take(slice(start, start + step)))
                yield (self._paths @ branch_log_probabilities(logits.T.copy(), lengths)).T

    @cached_property
    def _branch_scores(self) -> "_BranchScores":
        return _BranchScores(self)

    @cached_property
    def _paths(self) -> sparse.csr_array:
        """Ranks × the branches of all forks: one where the class lies on the branch."""
        forks = self.layout.forks
        ranks = np.concatenate([np.arange(fork.edges[0], fork.edges[-1]) for fork in forks])
        starts = np.cumsum(np.concatenate([[0], *(np.diff(fork.edges) for fork in forks)]))
        return sparse.csc_array((np.ones(len(ranks), np.float32), ranks, starts)).tocsr()


class _BranchScores:
    """The forks' tables side by side. Features that many branches use are stored dense, which is faster."""

    def __init__(self, classifier: Classifier) -> None:
        layout, width = classifier.layout, classifier.feature_map.encoder.sparse_width
        tables = layout.tables(classifier.parameters)
        dense = np.hstack([table[: layout.dense_width] for table in tables])
        self.dense = (classifier.feature_map.basis.matrix @ dense).astype(np.float32)
        self.constant = np.concatenate([table[-1] for table in tables])

        uses = np.zeros(width, np.int64)
        for fork in layout.forks:
            uses[fork.columns] += fork.branches
        is_common = 6 * uses >= len(self.constant)
        self.common, places = np.flatnonzero(is_common), np.cumsum(is_common) - 1
        self.of_common = np.zeros((len(self.common), len(self.constant)), np.float32)
        of_rare, first = [], 0
        for fork, table in zip(layout.forks, tables, strict=True):
            cells, common = table[layout.dense_width : -1], is_common[fork.columns]
            self.of_common[places[fork.columns[common]], first : first + fork.branches] = cells[common]
            rare = fork.columns[~common]
            parts = cells[~common].T.ravel(), np.tile(rare, fork.branches), len(rare) * np.arange(fork.branches + 1)
            of_rare.append(sparse.csc_array(parts, shape=(width, fork.branches)))
            first += fork.branches
        self.of_rare = sparse.hstack(of_rare, format="csc").tocsr()

    def __call__(self, rows: Design) -> np.ndarray:
        scores = rows.dense @ self.dense + self.constant
        if rows.sparse is not None:
            scores += rows.sparse[:, self.common] @ self.of_common
            scores += (rows.sparse @ self.of_rare).toarray()
        return scores
