"""The classes that the rows are labelled with, and how much their rows weigh."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from llp_spark.data.dataset import Dataset
from llp_spark.errors import InputError
from llp_spark.taxonomy.costs import Costs
from llp_spark.taxonomy.learner.forks import rank_leaves
from llp_spark.taxonomy.learner.holdout.folds import head_counts
from llp_spark.taxonomy.tree import Tree
from llp_spark.taxonomy.weights import Weights

MAX_CLASSES = 20_000
# These two bound the work for the average row.
MAX_FORKS = 100  # on its path
MAX_BRANCHES = 2000  # of those forks together

ByRank = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Classes:
    """The classes are the leaves of `tree`. A class's rank is its place in the order that `rank_leaves` gives.

    leaves: the classes' positions in `tree`, by rank.
    edges: for each fork, the ranks at which its branches begin and end.
    ranks: that of each of the data's bags.
    totals: each class's summed weight, by rank.
    rows: how many rows the data stand for.
    scale: makes a typical row weigh one together with its copies, so that repeating a table changes no penalty.
    """

    tree: Tree
    leaves: np.ndarray
    edges: list[np.ndarray]
    ranks: np.ndarray
    totals: np.ndarray
    rows: int
    scale: float

    def __len__(self) -> int:
        return len(self.leaves)

    @property
    def weights(self) -> np.ndarray:
        """Each class's scaled weight, by rank."""
        return self.totals * self.scale

    @property
    def weight(self) -> float:
        """The scaled weight of all rows."""
        return self.weights.sum()

    @property
    def labelled(self) -> np.ndarray:
        """For each node of the tree, the weight of the rows that are labelled with it."""
        return np.bincount(self.leaves, self.totals, len(self.tree))

    @property
    def corpus(self) -> Weights:
        return Weights(self.tree, self.labelled).of_rows(self.rows)

    @property
    def costs(self) -> Costs:
        return Costs(self.tree, self.corpus.labelled)

    @property
    def by_rank(self) -> ByRank:
        """From rows' bags and weights to their ranks and scaled weights. It travels with every pass."""
        return partial(_by_rank, self.ranks, self.scale)


def find_classes(data: Dataset, tree: Tree, labels: np.ndarray) -> Classes:
    """`labels` holds the leaf of `tree` that each of the data's bags stands for."""
    used = tree.restricted_to(labels)
    leaves, edges = rank_leaves(used)
    if len(leaves) < 2:
        raise InputError(f'Every row has the label "{used.nodes[leaves[0]]}", and a classifier needs two or more.')
    if len(leaves) > MAX_CLASSES:
        raise InputError(
            f"The rows have {len(leaves):,} different labels, and the limit is {MAX_CLASSES:,}. Label them with nodes "
            "higher in the taxonomy, or fit one model for each top node with --where."
        )
    rank_of = np.empty(len(used), np.intp)
    rank_of[leaves] = np.arange(len(leaves))
    ranks = rank_of[used.positions(tree.nodes[at] for at in labels)]
    _check_work_per_row(edges, np.bincount(ranks, data.bags.rows))

    rows = data.bags.rows.sum()
    heads = head_counts(data)
    typical_copies = np.median(heads[heads > 0])
    scale = rows / data.bags.weights.sum() / typical_copies
    return Classes(used, leaves, edges, ranks, np.bincount(ranks, data.bags.weights), int(rows), float(scale))


def _check_work_per_row(edges: list[np.ndarray], rows: np.ndarray) -> None:
    """`rows` holds each class's rows, by rank."""
    share_before = np.append(0, np.cumsum(rows)) / rows.sum()
    share_reaching = np.array([share_before[own[-1]] - share_before[own[0]] for own in edges])
    forks = share_reaching.sum()
    branches = share_reaching @ [len(own) - 1 for own in edges]
    if forks > MAX_FORKS or branches > MAX_BRANCHES:
        raise InputError(
            f"On the way to its label the average row meets {forks:,.0f} nodes with several children, and "
            f"{branches:,.0f} children in all; the limits are {MAX_FORKS} and {MAX_BRANCHES:,}. Shorten the taxonomy's "
            "long chains, or group the children of its widest nodes."
        )


def _by_rank(ranks: np.ndarray, scale: float, bags: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return ranks[bags], weights * scale
