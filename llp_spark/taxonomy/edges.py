"""A tree from an edge list, or an error that names the nodes which keep it from being one."""

from collections.abc import Sequence

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.taxonomy.tree import ROOT, Tree

SEVERAL_PARENTS = ("refuse", "first")
# These stand for a parent's position.
_TOP = -1
_MISSING = -2
_SHOWN_CYCLE_NODES = 10


def tree_of_edges(
    nodes: Sequence[str],
    parents: Sequence[str | None],
    names: Sequence[str] | None = None,
    source: str = "the taxonomy",
    several_parents: str = "refuse",
) -> Tree:
    """Rows may come in any order and repeat. A top node's parent is None, and several top nodes get one root.

    In a list where no parent is None, a top node may be its own parent instead.

    Args:
        source: what the errors call the list.
        several_parents: "refuse" a node that has several, or keep the "first".
    """
    names = nodes if names is None else names
    index = _index_of(nodes)
    if len(index) < len(nodes):
        nodes, parents, names = _one_row_each(nodes, parents, names, source, several_parents)
        index = _index_of(nodes)
    above = np.array([_TOP if parent is None else index.get(parent, _MISSING) for parent in parents], np.intp)
    above[_own_parents(above, nodes, source)] = _TOP

    unlisted_root = _unlisted_root(above, nodes, parents, source)
    if np.count_nonzero(above == _TOP) != 1:
        root = ROOT if unlisted_root is None else unlisted_root
        if root in index:
            raise InputError(f'In {source}, "{ROOT}" is not the only top node. Rename it, or put the others under it.')
        nodes = [root, *nodes]
        names = [root, *names]
        above = np.append(_TOP, np.where(above < 0, 0, above + 1))
    return _with_parents_first(nodes, above, names, source)


def _index_of(nodes: Sequence[str]) -> dict[str, int]:
    return dict(zip(nodes, range(len(nodes)), strict=True))


def _own_parents(above: np.ndarray, nodes: Sequence[str], source: str) -> list[int]:
    """The nodes that are their own parent. A list may mark its top nodes so, but not in both ways."""
    looped = np.flatnonzero(above == np.arange(len(above))).tolist()
    if looped and (above == _TOP).any():
        raise InputError(
            f"In {source}, these nodes are their own parent: {quote_some(nodes[at] for at in looped)}. Other top "
            "nodes have an empty parent, so empty these too, or correct them."
        )
    return looped


def _unlisted_root(above: np.ndarray, nodes: Sequence[str], parents: Sequence[str | None], source: str) -> str | None:
    """An edge list need not give its one root a row. Any other parent without a row is refused."""
    orphans = np.flatnonzero(above == _MISSING).tolist()
    if not orphans:
        return None
    missing = list(dict.fromkeys(str(parents[at]) for at in orphans))
    if len(missing) > 1 or (above == _TOP).any():
        raise InputError(
            f"In {source}, these parents are not listed as nodes: {quote_some(missing)}. They are named by "
            f"{quote_some(nodes[at] for at in orphans)}. Add a row for each, or correct the spelling."
        )
    return missing[0]


def _with_parents_first(nodes: Sequence[str], above: np.ndarray, names: Sequence[str], source: str) -> Tree:
    """The tree in the given order or, if a child comes before its parent, in order of depth."""
    if (above < np.arange(len(above))).all():
        return Tree(tuple(nodes), above, tuple(names))
    order = np.argsort(_depths(above, nodes, source), kind="stable")
    new_position = np.argsort(order)
    parents = np.append(_TOP, new_position[above[order[1:]]])
    return Tree(tuple(np.array(nodes, object)[order]), parents, tuple(np.array(names, object)[order]))


def _one_row_each(
    nodes: Sequence[str], parents: Sequence[str | None], names: Sequence[str], source: str, several_parents: str
) -> tuple[list[str], list[str | None], list[str]]:
    """Keep each node's first row."""
    first: dict[str, int] = {}
    torn = []  # nodes whose rows name different parents
    for at, node in enumerate(nodes):
        first_row = first.setdefault(node, at)
        if parents[first_row] != parents[at]:
            torn.append(node)
    if torn and several_parents != "first":
        its_parents = dict.fromkeys(above or "" for node, above in zip(nodes, parents, strict=True) if node == torn[0])
        raise InputError(
            f'In {source}, these nodes have several parents: {quote_some(dict.fromkeys(torn))}. "{torn[0]}" is under '
            f"{quote_some(its_parents)}. If they are different things, give each its own id. To keep the parent "
            'listed first, use --several-parents first (severalParents="first" in Python).'
        )
    return list(first), [parents[at] for at in first.values()], [names[at] for at in first.values()]


def _depths(parents: np.ndarray, nodes: Sequence[str], source: str) -> np.ndarray:
    """Double each node's stride until it passes the root. One that never does has ended up in a cycle."""
    jump = parents.copy()
    depths = (parents >= 0).astype(np.intp)  # how far each node's jump has taken it
    for _ in range(len(parents).bit_length() + 1):
        climbing = np.flatnonzero(jump >= 0)
        if not len(climbing):
            return depths
        depths[climbing] += depths[jump[climbing]]
        jump[climbing] = jump[jump[climbing]]
    cycle = [jump[jump >= 0].min()]
    while parents[cycle[-1]] != cycle[0]:
        cycle.append(parents[cycle[-1]])
    raise InputError(
        f"In {source}, these nodes form a cycle, each the child of the next: "
        f"{quote_some((nodes[at] for at in cycle), limit=_SHOWN_CYCLE_NODES)}. Correct one of their parents."
    )
