"""Trees whose nodes come as bare names, one for each level."""

from collections.abc import Iterable, Sequence

from llp_spark.taxonomy.paths import SEPARATOR, SEPARATOR_IN_NAME, tree_of_paths
from llp_spark.taxonomy.tree import Tree


def as_path(names: Iterable[str]) -> list[str]:
    """The names as the steps of a path, in which none may hold the separator."""
    return [name.replace(SEPARATOR, SEPARATOR_IN_NAME) for name in names]


def skips_a_level(cells: Sequence[str]) -> bool:
    """Whether a row of levels is empty, or has an empty cell before a filled one."""
    depth = len(cells) - cells.count("")
    return depth == 0 or "" in cells[:depth]


def tree_of_names(
    paths: Sequence[Sequence[str]], source: str, separator: str, ids: Sequence[str | None] | None = None
) -> Tree:
    """Without `ids`, a node goes by its own name if no two nodes share one, and otherwise by its path."""
    tree = tree_of_paths(list(map(as_path, paths)), separator, ids, source)
    if ids or len(set(tree.names)) < len(tree):
        return tree
    return Tree(tree.names, tree.parents, tree.names)
