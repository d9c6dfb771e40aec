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
from llp_spark.features.raw.batches import rows_within
from llp_spark.taxonomy.tree import Shape

MAX_LAYOUT_PARAMETERS = 2**23
_BLOCK_CELLS = 2**21  # rows × branches in one `Choices`


@dataclass(frozen=True)
class Fork:
    """A node with several children.

    edges: branch j holds the classes with ranks from `edges[j]` up to `edges[j + 1]`.
    columns: the sparse features that are used here, sorted.
    """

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
    """Rows that pass through fork number `fork`: their features for it, and the branch that each takes."""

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
        """Where each fork's table begins, and where the last one ends."""
        sizes = [(self.dense_width + len(fork.columns) + 1) * fork.branches for fork in self.forks]
        return np.cumsum([0, *sizes]).tolist()

    @cached_property
    def _narrowed(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The columns that any fork uses, and each fork's among them. Picking columns is slow on a wide matrix."""
        used, places = np.unique(np.concatenate([fork.columns for fork in self.forks]), return_inverse=True)
        ends = np.cumsum([len(fork.columns) for fork in self.forks])
        return used, np.split(places.astype(np.int32), ends[:-1])

    def zeros(self) -> np.ndarray:
        return np.zeros(self.starts[-1], np.float32)

    def tables(self, parameters: np.ndarray) -> list[np.ndarray]:
        """Each fork's table. They are views, so writing to a table writes to `parameters`."""
        bounds = zip(self.forks, pairwise(self.starts), strict=True)
        return [parameters[start:end].reshape(-1, fork.branches) for fork, (start, end) in bounds]

    def choices(self, rows: Block) -> Iterator[Choices]:
        """Split rows, whose `bags` are ranks, among the forks that they reach."""
        weighted = np.flatnonzero(rows.weights)
        order = weighted[np.argsort(rows.bags[weighted], kind="stable")]
        design = rows.design.take(order)
        ranks = rows.bags[order]
        weights = rows.weights[order].astype(np.float32)
        used, places = self._narrowed
        narrow = None if design.sparse is None else design.sparse[:, used]

        firsts = np.searchsorted(ranks, [fork.edges[0] for fork in self.forks])
        ends = np.searchsorted(ranks, [fork.edges[-1] for fork in self.forks])
        for number in np.flatnonzero(firsts < ends).tolist():
            fork = self.forks[number]
            step = rows_within(_BLOCK_CELLS, fork.branches)
            for start in range(firsts[number], ends[number], step):
                at = slice(start, min(start + step, ends[number]))
                wide = None if narrow is None else narrow[at]
                if wide is not None and len(fork.columns) < len(used):
                    wide = wide[:, places[number]]
                branches = np.searchsorted(fork.edges, ranks[at], side="right") - 1
                yield Choices(number, Design(design.dense[at], wide, design.basis, design.raw), branches, weights[at])


def rank_leaves(tree: Shape) -> tuple[np.ndarray, list[np.ndarray]]:
    """The leaves' positions in order of rank, and the edges of every fork, the top one first."""
    leaves_under = tree.subtree_sums(tree.is_leaf.astype(np.int64)).tolist()
    edges = [[0]]  # for each node: its first rank, and then the end of each child's ranks
    for node, parent in enumerate(tree.parents[1:].tolist(), start=1):
        first_rank = edges[parent][-1]
        edges.append([first_rank])
        edges[parent].append(first_rank + leaves_under[node])
    leaves = sorted(np.flatnonzero(tree.is_leaf), key=lambda leaf: edges[leaf][0])
    return np.array(leaves), [np.array(own) for own in edges if len(own) > 2]  # two children or more


def branch_counts(edges: np.ndarray, counts: sparse.csr_array) -> sparse.csr_array:
    """Branches × sparse features, from ranks × sparse features."""
    ranks = np.arange(edges[0], edges[-1])
    branch_starts = edges - edges[0]
    members = sparse.csr_array((np.ones(len(ranks)), ranks, branch_starts), shape=(len(edges) - 1, counts.shape[0]))
    return members @ counts


def lay_out(
    edges: Sequence[np.ndarray], counts: sparse.csr_array, dense_width: int, budgets: Sequence[int]
) -> list[Layout]:
    """For each budget of sparse parameters, give each fork the features that its rows have, less the rarest.

    edges: those of each fork. counts: ranks × sparse features.
    """
    branches = np.array([len(own) - 1 for own in edges])
    room = MAX_LAYOUT_PARAMETERS - (dense_width + 1) * int(branches.sum())
    if room < 0:
        raise InputError(
            f"{dense_width:,} dense features for each of {branches.sum():,} nodes make more than "
            f"{MAX_LAYOUT_PARAMETERS:,} parameters. Lower --kernel-features, or merge classes."
        )

    # Each fork's amount of each feature. It is rounded, so that the order of adding up cannot break a tie.
    totals = [branch_counts(own[[0, -1]], counts) for own in edges]
    amounts = [row.data.astype(np.float32) for row in totals]

    # A feature at a fork costs a parameter for each branch. The budget goes to the greatest amounts first.
    all_amounts = np.concatenate(amounts)
    order = np.argsort(-all_amounts)
    spent = np.cumsum(np.repeat(branches, [row.nnz for row in totals])[order])

    def layout(budget: int) -> Layout:
        affordable = np.searchsorted(spent, min(budget, room), side="right")
        too_rare = all_amounts[order[affordable]] if affordable < len(order) else 0
        columns = [np.sort(row.indices[amount > too_rare]) for row, amount in zip(totals, amounts, strict=True)]
        return Layout(tuple(map(Fork, edges, columns)), dense_width)

    return [layout(budget) for budget in budgets]
