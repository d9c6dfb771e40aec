"""The places where a taxonomy branches, and the parameters that a classifier keeps at each of them.

Classes are ranked so that every subtree is a range of ranks. A fork is then just the ranks at which its branches
begin, and once rows are sorted by rank, its rows lie side by side.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from llp_spark.data.bag_sample import Block
from llp_spark.errors import InputError
from llp_spark.features.design import Design
from llp_spark.taxonomy.tree import Shape

MAX_PARAMETERS = 2**23
_BLOCK_CELLS = 2**21


@dataclass(frozen=True)
class Fork:
    """Branch j holds the classes with ranks from `edges[j]` up to `edges[j + 1]`. Only `columns` of the sparse
    features are used here."""

    edges: np.ndarray
    columns: np.ndarray

    @property
    def branches(self) -> int:
        return len(self.edges) - 1

    def add_up(self, by_rank: np.ndarray) -> np.ndarray:
        """A total per branch, from one value per class."""
        return np.add.reduceat(by_rank[: self.edges[-1]], self.edges[:-1])


@dataclass(frozen=True)
class Choices:
    """Rows that pass through fork number `fork`, and the branch that each takes."""

    fork: int
    design: Design
    branches: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Layout:
    """All parameters are one flat array: a table per fork, of (dense features, its columns, a constant) × branches."""

    forks: tuple[Fork, ...]
    dense_width: int

    @cached_property
    def starts(self) -> list[int]:
        sizes = [(self.dense_width + len(fork.columns) + 1) * fork.branches for fork in self.forks]
        return np.cumsum([0, *sizes]).tolist()

    @cached_property
    def _narrowed(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The columns that any fork uses, and each fork's among them. Picking columns is slow on a wide matrix."""
        used, places = np.unique(np.concatenate([fork.columns for fork in self.forks]), return_inverse=True)
        return used, np.split(places.astype(np.int32), np.cumsum([len(fork.columns) for fork in self.forks])[:-1])

    def zeros(self) -> np.ndarray:
        return np.zeros(self.starts[-1], np.float32)

    def tables(self, parameters: np.ndarray) -> list[np.ndarray]:
        """Views, so writing to a table writes to `parameters`."""
        spans = zip(self.forks, pairwise(self.starts), strict=True)
        return [parameters[start:end].reshape(-1, fork.branches) for fork, (start, end) in spans]

    def choices(self, rows: Block) -> Iterator[Choices]:
        """Split rows, whose `bags` are ranks, among the forks that they reach."""
        order = np.flatnonzero(rows.weights)
        order = order[np.argsort(rows.bags[order], kind="stable")]
        design, ranks, weights = rows.design.take(order), rows.bags[order], rows.weights[order].astype(np.float32)
        used, places = self._narrowed
        narrow = None if design.sparse is None else design.sparse[:, used]
        spans = np.searchsorted(ranks, [(fork.edges[0], fork.edges[-1]) for fork in self.forks])
        for number in np.flatnonzero(spans[:, 0] < spans[:, 1]).tolist():
            fork, (first, end) = self.forks[number], spans[number]
            step = max(_BLOCK_CELLS // fork.branches, 1)
            for at in (slice(start, min(start + step, end)) for start in range(first, end, step)):
                wide = None if narrow is None else narrow[at]
                if wide is not None and len(places[number]) < len(used):
                    wide = wide[:, places[number]]
                branches = np.searchsorted(fork.edges, ranks[at], side="right") - 1
                yield Choices(number, Design(design.dense[at], wide, design.basis, design.raw), branches, weights[at])


def rank_leaves(tree: Shape) -> tuple[np.ndarray, list[np.ndarray]]:
    """The leaves' positions in order of rank, and the edges of every fork, the top one first."""
    sizes, edges = tree.subtree_sums(tree.is_leaf.astype(np.int64)).tolist(), [[0]]
    for node, parent in enumerate(tree.parents[1:].tolist(), start=1):
        edges.append([edges[parent][-1]])
        edges[parent].append(edges[parent][-1] + sizes[node])
    leaves = sorted(np.flatnonzero(tree.is_leaf), key=edges.__getitem__)
    return np.array(leaves), [np.array(cuts) for cuts in edges if len(cuts) > 2]


def branch_counts(edges: np.ndarray, counts: sparse.csr_array) -> sparse.csr_array:
    """Branches × sparse features, from ranks × sparse features."""
    classes = np.arange(edges[0], edges[-1])
    cells = np.ones(len(classes)), classes, edges - edges[0]
    return sparse.csr_array(cells, shape=(len(edges) - 1, counts.shape[0])) @ counts


def lay_out(
    edges: Sequence[np.ndarray], counts: sparse.csr_array, dense_width: int, budgets: Sequence[int]
) -> list[Layout]:
    """For each budget of sparse parameters, give each fork the features that its rows have, less the rarest."""
    branches = np.array([len(cuts) - 1 for cuts in edges])
    room = MAX_PARAMETERS - (dense_width + 1) * int(branches.sum())
    if room < 0:
        raise InputError(
            f"{dense_width:,} dense features for each of {branches.sum():,} nodes make more than {MAX_PARAMETERS:,} "
            "parameters. Lower --kernel-features, or merge classes."
        )
    totals = [branch_counts(cuts[[0, -1]], counts) for cuts in edges]
    # Rounded, so that the order in which rows were added up cannot break a tie.
    amounts = [row.data.astype(np.float32) for row in totals]
    order = np.argsort(-np.concatenate(amounts))
    spent = np.cumsum(np.repeat(branches, [row.nnz for row in totals])[order])
    cuts_at = np.append(np.concatenate(amounts)[order], 0)[np.searchsorted(spent, np.minimum(budgets, room), "right")]
    parts = list(zip(edges, totals, amounts, strict=True))
    return [
        Layout(tuple(Fork(cuts, np.sort(row.indices[amount > cut])) for cuts, row, amount in parts), dense_width)
        for cut in cuts_at
    ]
