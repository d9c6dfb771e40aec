"""Nodes written as whole paths, such as `Toys > Games > Chess`."""

import logging
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.tree import ITSELF, ROOT, Tree

SEPARATOR = " > "
SEPARATOR_IN_NAME = " › "  # stands for it inside one level's name, in a taxonomy and in labels alike
MAX_LEVELS = 200  # spelling out every ancestor's path takes the square of the depth
SHOWN_CHARACTERS = 200  # of a path in a message
_NOWHERE = -2  # a position that is no node's, nor the root's parent's

log = logging.getLogger("llp_spark")


def composed(text: str) -> str:
    """macOS writes é as two characters and others as one. It is the same name."""
    return unicodedata.normalize("NFC", text)


def split_path(path: str, separator: str = SEPARATOR) -> list[str]:
    """The names along a path. `A>B` is `A > B`, but a path that spaces its separators may hold `>65` as a name."""
    bare = separator.strip() or separator
    is_one_name = bare != separator and separator not in path and path.lstrip().startswith(bare)
    if is_one_name:
        return [path.strip()]
    path = path.strip().removeprefix(separator).removesuffix(bare)
    return [name.strip() for name in path.split(separator if separator in path else bare)]


class _Edge(NamedTuple):
    """A node's parent's path, which is None for a top node, and the node's name."""

    parent: str | None
    name: str


def tree_of_paths(
    paths: Iterable[Sequence[str]],
    separator: str = SEPARATOR,
    ids: Sequence[str | None] | None = None,
    source: str = "the taxonomy",
) -> Tree:
    """The tree of these lists of names and of all that they pass through.

    Args:
        ids: one for each path. A node with no id goes by its path.
        source: what the errors call the paths.
    """
    edges: dict[str, _Edge] = {}
    given_paths = []
    for given in paths:
        names = list(map(composed, given))
        path = separator.join(names)
        _check_path(path, names, source)
        _add_edges(edges, path, names, separator)
        given_paths.append(path)
    if edges.pop(ROOT, None):  # the root was spelt out, so the other top nodes lie under it
        under_root = {path: _Edge(edge.parent or ROOT, edge.name) for path, edge in edges.items()}
        edges = {ROOT: _Edge(None, ROOT)} | under_root
    _warn_of_letter_case(edges, source)

    id_of = _ids_of_paths(given_paths, ids, source) if ids else {}
    return tree_of_edges(
        nodes=[id_of.get(path, path) for path in edges],
        parents=[edge.parent and id_of.get(edge.parent, edge.parent) for edge in edges.values()],
        names=[edge.name for edge in edges.values()],
        source=source,
    )


def _check_path(path: str, names: Sequence[str], source: str) -> None:
    if not all(names):
        problem = "skips a level. Fill it in"
    elif len(names) > MAX_LEVELS:
        problem = f"has over {MAX_LEVELS} levels. Give an edge list"
    else:
        return
    raise InputError(f'In {source}, the path "{path[:SHOWN_CHARACTERS]}" {problem}.')


def _add_edges(edges: dict[str, _Edge], path: str, names: Sequence[str], separator: str) -> None:
    """Add the path and those of its ancestors that are new, parents first."""
    new = []
    for name in reversed(names):
        if path in edges:
            break
        parent = path[: -len(separator + name)]
        new.append((path, _Edge(parent or None, name)))
        path = parent
    edges.update(reversed(new))


def _warn_of_letter_case(paths: Iterable[str], source: str) -> None:
    first_spelling: dict[str, str] = {}
    twins = [path for path in paths if first_spelling.setdefault(path.casefold(), path) != path]
    if twins:
        log.warning("In %s, these paths differ from another only in letter case: %s.", source, quote_some(twins))


def _ids_of_paths(paths: Sequence[str], ids: Sequence[str | None], source: str) -> dict[str, str]:
    node_of: dict[str, str] = {}
    path_of: dict[str, str] = {}
    for path, node in zip(paths, ids, strict=True):
        if node is None:
            continue
        if node_of.setdefault(path, node) != node:
            raise InputError(f'In {source}, "{path}" has two ids, "{node_of[path]}" and "{node}". Keep one.')
        if path_of.setdefault(node, path) != path:
            raise InputError(f'In {source}, the id "{node}" is both "{path_of[node]}" and "{path}". Change one.')
    return node_of


def paths_of(tree: Tree, separator: str = SEPARATOR) -> list[str]:
    """Each node's path, for people to read. Past `MAX_LEVELS`, "…" stands for the levels in between."""
    paths = [tree.names[0]]
    prefixes = ["" if tree.nodes[0] == ROOT else tree.names[0] + separator]  # what each node's children start with
    nodes = zip(tree.names, tree.parents.tolist(), tree.depths.tolist(), tree.is_leaf.tolist(), strict=True)
    next(nodes)  # the root
    for name, parent, depth, is_leaf in nodes:
        is_own_leaf = name == tree.names[parent] + ITSELF
        path = paths[parent] + ITSELF if is_own_leaf else prefixes[parent] + name
        paths.append(path)
        if is_leaf or depth > MAX_LEVELS:
            prefixes.append(prefixes[parent])
        elif depth == MAX_LEVELS:
            prefixes.append(f"{path}{separator}…{separator}")
        else:
            prefixes.append(path + separator)
    return paths


def find_paths(tree: Tree, paths: Iterable[Sequence[str]]) -> np.ndarray:
    """The position of each list of names, with or without the root's; -1 unless exactly one node is there."""
    child_of: dict[tuple[int, str], int] = {}  # by its parent's position and its name
    for at, edge in enumerate(zip(tree.parents.tolist(), map(composed, tree.names), strict=True)):
        child_of[edge] = _NOWHERE if edge in child_of else at

    def follow(names: Sequence[str], start: int) -> int:
        at = start
        for name in names:
            at = child_of.get((at, composed(name)), _NOWHERE)
        return max(at, -1)

    def position(names: Sequence[str]) -> int:
        through_root = follow(names, start=-1)
        return through_root if through_root >= 0 else follow(names, start=0)

    return np.array([position(names) for names in paths], np.intp)
