"""Related classes: a kernel between them, and the Laplacian that fills in what too few bags leave open."""

from dataclasses import dataclass

import numpy as np

from llp_spark.taxonomy.tree import Tree


@dataclass(frozen=True)
class Related:
    """label_basis: B, with BBᵀ the kernel between classes. laplacian: that of the graph, reduced to the classes."""

    label_basis: np.ndarray
    laplacian: np.ndarray


def by_tree(tree: Tree, class_nodes: np.ndarray) -> Related:
    """Two classes are as alike as their paths from the root are long together."""
    classes = len(class_nodes)
    ancestors = tree.common_ancestors(np.repeat(class_nodes, classes), np.tile(class_nodes, classes))
    return _of_kernel(tree.depths[ancestors].reshape(classes, classes))


def by_order(ranks: np.ndarray) -> Related:
    """A chain, for ordered classes."""
    return _of_kernel(np.minimum.outer(ranks, ranks))


def _of_kernel(kernel: np.ndarray) -> Related:
    # Only differences between classes matter. Centred, a tree's path kernel is the inverse of its Laplacian.
    centring = np.eye(len(kernel)) - 1 / len(kernel)
    values, vectors = np.linalg.eigh(centring @ kernel @ centring)
    values = values[1:]  # the first belongs to the constant, which centring removed
    vectors = vectors[:, 1:]
    return Related(vectors * np.sqrt(values / values.mean()), (vectors / values) @ vectors.T)
