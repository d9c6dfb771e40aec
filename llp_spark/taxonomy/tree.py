"""A rooted tree as arrays. Every walk doubles its stride, so a tree of depth d takes log d vectorised steps."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

ROOT = "(root)"  # the node put above several top nodes
ITSELF = " (itself)"  # ends the name of the leaf that holds an inner node's own rows


class Shape:
    """A tree without names, and the walks over it.

    parents: the position of each node's parent. The root is position 0 and has -1. A parent comes before its children.
    """

    parents: np.ndarray

    def __init__(self, parents: np.ndarray) -> None:
        self.parents = parents

    def __len__(self) -> int:
        return len(self.parents)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shape, (self.parents,)  # what is cached is quicker to rebuild than to send

    @cached_property
    def depths(self) -> np.ndarray:
        """The root's is zero."""
        return self.path_sums(np.ones(len(self), np.int32)) - 1

    @cached_property
    def is_leaf(self) -> np.ndarray:
        return np.bincount(self.parents[1:], minlength=len(self)) == 0

    @cached_property
    def own_leaves(self) -> np.ndarray:
        """The positions of the leaves "A (itself)". Only a tree with names has any."""
        return np.zeros(0, np.intp)

    def without_own_leaves(self) -> np.ndarray:
        """Each node's position, but that of A for "A (itself)"."""
        positions = np.arange(len(self))
        positions[self.own_leaves] = self.parents[self.own_leaves]
        return positions

    def subtree_sums(self, values: ArrayLike) -> np.ndarray:
        """For each node, the sum of `values` (along axis 0) over the node and all below it."""
        sums = np.asarray(values)
        for stride in self._strides:
            sums = stride @ sums
        return sums

    def path_sums(self, values: ArrayLike) -> np.ndarray:
        """For each node, the sum of `values` (along axis 0) from the root down to the node, both included."""
        sums = np.asarray(values)
        for jump in self._jumps:
            above = sums[jump]
            above[jump < 0] = 0
            sums = sums + above
        return sums

    def common_ancestors(self, a: ArrayLike, b: ArrayLike) -> np.ndarray:
        """The lowest common ancestor of each pair of positions. `a` and `b` broadcast."""
        a, b = np.broadcast_arrays(a, b)
        common = a.astype(np.intp, order="C")  # right where the two are one node
        apart = np.flatnonzero(a != b)
        common.reshape(-1)[apart] = self._meet(a.ravel()[apart], b.ravel()[apart])
        return common

    def _meet(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        depth_gap = self.depths[a] - self.depths[b]
        deeper = np.where(depth_gap > 0, a, b)
        other = np.where(depth_gap > 0, b, a)

        # Lift the deeper node to the other's depth, by the jumps that add up to the gap.
        levels = np.abs(depth_gap)
        for power, jump in enumerate(self._jumps):
            deeper = np.where(levels & (1 << power), jump[deeper], deeper)

        # Lift both as far as they stay apart. They are then one node, or siblings.
        for jump in reversed(self._jumps):
            above_deeper = jump[deeper]
            above_other = jump[other]
            stay_apart = above_deeper != above_other
            deeper = np.where(stay_apart, above_deeper, deeper)
            other = np.where(stay_apart, above_other, other)
        return np.where(deeper == other, deeper, self.parents[deeper])

    @cached_property
    def _jumps(self) -> list[np.ndarray]:
        """Each node's ancestor 1, 2, 4, … levels up, or -1."""
        jumps: list[np.ndarray] = []
        jump = self.parents.astype(np.int32)
        while not jumps or jump.max() >= 0:
            jumps.append(jump)
            jump = np.where(jump < 0, -1, jump[jump])
        return jumps

    @cached_property
    def _strides(self) -> list[sparse.csr_array]:
        """I + J, I + J², I + J⁴, … where J moves a value to the parent. Their product is I + J + J² + J³ + …"""
        nodes = np.arange(len(self), dtype=np.int32)
        strides = []
        for jump in self._jumps:
            targets = np.append(nodes, jump[jump >= 0])
            sources = np.append(nodes, nodes[jump >= 0])
            ones = np.ones(len(targets), np.int8)
            strides.append(sparse.csr_array((ones, (targets, sources)), shape=(len(self), len(self))))
        return strides


@dataclass(frozen=True, eq=False, repr=False)
class Tree(Shape):
    """A taxonomy's nodes. Each field has an entry for each node.

    nodes: ids or whole paths, all different.
    parents: positions, as in `Shape`.
    names: what people call them.

    >>> tree = Tree(("R", "A", "a1", "B"), np.array([-1, 0, 1, 0]), ("all", "toys", "chess", "pets"))
    >>> tree.subtree_sums([0, 1, 2, 4]).tolist()
    [7, 3, 2, 4]
    """

    nodes: tuple[str, ...]
    parents: np.ndarray
    names: tuple[str, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, (self.nodes, self.parents, self.names)

    def __repr__(self) -> str:
        return f"Tree({len(self):,} nodes, depth {self.depths.max():,})"

    def positions(self, labels: Iterable[str | None]) -> np.ndarray:
        """Where each node is, or -1 if it is unknown."""
        find = self._index.get
        return np.array([find(label, -1) for label in labels], np.intp)

    def restricted_to(self, nodes: ArrayLike) -> Tree:
        """The tree of the nodes at these positions and their ancestors, in the same order."""
        kept = self.with_ancestors(nodes)
        ids = tuple(self.nodes[at] for at in kept)
        names = tuple(self.names[at] for at in kept)
        return Tree(ids, self.parents_among(kept), names)

    def parents_among(self, kept: np.ndarray) -> np.ndarray:
        """The `parents` of the tree that has only these positions, which are as `with_ancestors` gives them."""
        return np.append(-1, np.searchsorted(kept, self.parents[kept[1:]]))

    def with_ancestors(self, nodes: ArrayLike) -> np.ndarray:
        """These positions and those of their ancestors, sorted."""
        with_root = np.append(nodes, 0).astype(np.intp)
        return np.flatnonzero(self.subtree_sums(np.bincount(with_root, minlength=len(self))))

    def with_own_leaves(self, labels: ArrayLike) -> tuple[Tree, np.ndarray]:
        """True labels are leaves, so an inner node A among `labels` moves to a leaf "A (itself)" under it.

        Returns the tree with those leaves added at the end, and the labels' new positions.
        """
        labels = np.asarray(labels, np.intp)
        inner = np.unique(labels[~self.is_leaf[labels]])
        if not len(inner):
            return self, labels
        leaves = self.positions(self.nodes[at] + ITSELF for at in inner)
        lacking = inner[leaves < 0]
        leaves[leaves < 0] = len(self) + np.arange(len(lacking))
        moved = np.arange(len(self))
        moved[inner] = leaves
        if not len(lacking):
            return self, moved[labels]
        tree = Tree(
            self.nodes + tuple(self.nodes[at] + ITSELF for at in lacking),
            np.append(self.parents, lacking),
            self.names + tuple(self.names[at] + ITSELF for at in lacking),
        )
        return tree, moved[labels]

    @cached_property
    def own_leaves(self) -> np.ndarray:
        suffixed = [at for at, node in enumerate(self.nodes) if at > 0 and node.endswith(ITSELF)]
        return np.array([at for at in suffixed if self.nodes[at] == self.nodes[self.parents[at]] + ITSELF], np.intp)

    @cached_property
    def _index(self) -> dict[str | None, int]:
        index: dict[str | None, int] = {ROOT: 0}  # whatever the root is called, it also goes by this name
        index.update(zip(self.nodes, range(len(self)), strict=True))
        return index
