"""Renames and merges of nodes, applied to labels and to a tree."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.matching import find
from llp_spark.taxonomy.paths import composed, split_path, tree_of_paths
from llp_spark.taxonomy.tree import ITSELF, ROOT, Tree

Renames = tuple[tuple[str, str], ...]  # each old node, and its new one


@dataclass(frozen=True)
class LabelMap:
    """Turns old labels into new ones. A path that is renamed takes the paths below it along."""

    pairs: Renames
    separator: str

    def __call__(self, value: str) -> str:
        """The value with the longest old path that it starts with replaced."""
        names = self._names(value.removesuffix(ITSELF))
        suffix = ITSELF if value.endswith(ITSELF) else ""
        for depth in range(min(len(names), self._deepest), 0, -1):
            if (new := self._new.get(names[:depth])) is not None:
                return self.separator.join([new, *names[depth:]]) + suffix
        return value

    def check(self) -> None:
        """Old and new labels lie side by side, so each name must mean one thing whichever it is."""
        for old, new in self.pairs:
            other = self._new[self._names(old)]
            if self._names(other) != self._names(new):
                raise InputError(
                    f'The label map splits "{old}" into "{new}" and "{other}", and a row does not say which it is. '
                    "Map the old node and its parts to one node, such as their parent."
                )
            if self._names(self(new)) != self._names(new):
                raise InputError(
                    f'The label map turns "{old}" into "{new}", and "{new}" into "{self(new)}", so a row with that '
                    "label could be either. Map each old node straight to its last name, which no row renames."
                )

    def unmatched(self, olds: Iterable[str], values: Iterable[str | None]) -> tuple[str, ...]:
        """Those of `olds` that are none of the values, and lie above none."""
        paths = (self._names(value.removesuffix(ITSELF)) for value in values if value)
        met = {names[:depth] for names in paths for depth in range(1, min(len(names), self._deepest) + 1)}
        return tuple(old for old in olds if self._names(old.removesuffix(ITSELF)) not in met)

    def _names(self, value: str) -> tuple[str, ...]:
        return tuple(split_path(composed(value), self.separator))

    @cached_property
    def _new(self) -> dict[tuple[str, ...], str]:
        return {self._names(old): new for old, new in self.pairs}

    @cached_property
    def _deepest(self) -> int:
        """The number of names in the longest old path."""
        return max(map(len, self._new), default=0)


class _Move(NamedTuple):
    """An old node that the tree has. `new` is -1 if the tree lacks the new one. The texts are the label map's."""

    old: int
    new: int
    old_text: str
    new_text: str


def renamed_tree(tree: Tree, label_map: LabelMap) -> tuple[Tree, Renames]:
    """The tree with no old node left in it. If its nodes go by ids, also the renames in terms of those ids."""
    separator = label_map.separator
    moves = _find_moves(tree, label_map)
    if not moves:
        return tree, ()
    kept = np.setdiff1d(np.arange(len(tree)), tree.own_leaves).tolist()
    if all(_goes_by_path(tree, at, separator) for at in kept[1:]):
        paths = [split_path(label_map(tree.nodes[at]), separator) for at in kept if tree.nodes[at] != ROOT]
        return tree_of_paths(paths, separator, source="the label map"), ()

    new_ids = list(tree.nodes)
    for move in moves:
        _check_move(tree, move, separator)
        new_ids[move.old] = tree.nodes[move.new] if move.new >= 0 else move.new_text
    merged = {move.old for move in moves if move.new >= 0}
    by_id = tuple((tree.nodes[move.old], new_ids[move.old]) for move in moves)
    return _merged_tree(tree, new_ids, [at for at in kept if at not in merged]), by_id


def _find_moves(tree: Tree, label_map: LabelMap) -> list[_Move]:
    def positions(texts: Iterable[str]) -> list[int]:
        _, found = find(tree, [text.removesuffix(ITSELF) for text in texts], label_map.separator)
        return found.tolist()

    old_texts = [old for old, _ in label_map.pairs]
    new_texts = [new for _, new in label_map.pairs]
    moves = map(_Move, positions(old_texts), positions(new_texts), old_texts, new_texts)
    return [move for move in moves if move.old >= 0 and move.old != move.new]


def _goes_by_path(tree: Tree, position: int, separator: str) -> bool:
    """Whether a node below the root is known by its path, and not by an id."""
    parent = tree.nodes[tree.parents[position]]
    prefix = "" if parent == ROOT else parent + separator
    return tree.nodes[position] == prefix + tree.names[position]


def _check_move(tree: Tree, move: _Move, separator: str) -> None:
    if move.new >= 0 and tree.common_ancestors([move.old], [move.new])[0] == move.old:
        raise InputError(
            f'The label map turns "{move.old_text}" into "{move.new_text}", which is below it. Swap the two.'
        )
    if move.new < 0 and len(split_path(move.new_text, separator)) > 1:
        raise InputError(f'The label map\'s new node "{move.new_text}" is not in the tree. Give the new --taxonomy.')


def _merged_tree(tree: Tree, new_ids: list[str], remaining: list[int]) -> Tree:
    """The tree of the `remaining` positions, under their new ids.

    A node that is merged into another hands it its children. Nodes that merge into a new one must be siblings.
    """
    parent_ids = [None, *(new_ids[parent] for parent in tree.parents[1:].tolist())]
    rows = [at for at in remaining if new_ids[at] != parent_ids[at]]
    parent_of: dict[str, str | None] = {}
    for at in rows:
        first_parent = parent_of.setdefault(new_ids[at], parent_ids[at])
        if first_parent != parent_ids[at]:
            raise InputError(
                f"The label map merges nodes from under {quote_some([first_parent, parent_ids[at]])} into "
                f'"{new_ids[at]}", which the tree lacks. Give the new --taxonomy, to say where it is.'
            )
    # A name that was only the id follows the id.
    names = [new_ids[at] if tree.names[at] == tree.nodes[at] else tree.names[at] for at in rows]
    return tree_of_edges([new_ids[at] for at in rows], [parent_ids[at] for at in rows], names, "the label map")
