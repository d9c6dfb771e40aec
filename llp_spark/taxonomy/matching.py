"""Labels and predictions, as the data spell them, to nodes."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.taxonomy.paths import composed, find_paths, split_path
from llp_spark.taxonomy.tree import ITSELF, ROOT, Tree

_SHOWN = 8
_COMPARED = 3_000  # nodes among which a near name is sought

log = logging.getLogger("llp_spark")


def find(tree: Tree, values: Sequence[str | None], separator: str) -> tuple[Tree, np.ndarray]:
    """Each value's position, as an id or else as a whole path, or -1. The tree gains any "A (itself)" that is named."""
    positions = tree.positions(values)
    lost = np.array([at for at in np.flatnonzero(positions < 0).tolist() if values[at]], np.intp)
    if not len(lost):
        return tree, positions
    spelt = [composed(str(values[at])).strip() for at in lost]
    plain = [value.removesuffix(ITSELF) for value in spelt]
    found = tree.positions(plain)
    if len(unknown := np.flatnonzero(found < 0)):
        found[unknown] = find_paths(tree, (split_path(plain[at], separator) for at in unknown))
    own = (found >= 0) & np.array([value.endswith(ITSELF) for value in spelt])
    tree, found[own] = tree.with_own_leaves(found[own])
    positions[lost] = found
    return tree, positions


def with_new_paths(tree: Tree, values: Sequence[str | None], separator: str, what: str) -> Tree:
    """A tree that knows only the labels seen so far, with the new paths among `values` that start at a known top."""
    lost = sorted(
        {str(values[at]) for at in np.flatnonzero(find(tree, values, separator)[1] < 0).tolist() if values[at]}
    )
    nodes, parents, names = list(tree.nodes), tree.parents.tolist(), list(tree.names)
    index = dict(zip(nodes, range(len(nodes)), strict=True)) if lost else {}
    for path in (split_path(composed(value).removesuffix(ITSELF), separator) for value in lost):
        if path[0] in index and path[0] != ROOT and all(path):
            parent = index[path[0]]
            for name in path[1:]:
                node = nodes[parent] + separator + name
                if index.setdefault(node, len(nodes)) == len(nodes):
                    nodes.append(node)
                    parents.append(parent)
                    names.append(name)
                parent = index[node]
    if len(nodes) == len(tree):
        return tree
    log.warning(
        "%s names paths that no counted label has, taken as nodes with no rows: %s. Give a taxonomy to check them.",
        what,
        quote_some(nodes[len(tree) :]),
    )
    return Tree(tuple(nodes), np.array(parents), tuple(names))


def check_filled(values: Sequence[str | None], rows: np.ndarray, what: str) -> None:
    empty = [at for at, value in enumerate(values) if not value or value.isspace()]
    if empty:
        raise InputError(
            f"{what} is empty in {_rows(rows[empty].sum())}. Fill those in, or leave them out with --where "
            f'(filter the DataFrame in Python). A classifier that abstains answers "{ROOT}".'
        )


def unknown_error(tree: Tree, values: Sequence[str | None], rows: np.ndarray, what: str, remedy: str) -> InputError:
    """The error for `values` that are no node, the commonest first."""
    totals: Counter[str] = Counter()
    for value, count in zip(values, rows.tolist(), strict=True):
        totals[str(value)] += count
    near = _NearNames(tree)
    commonest = sorted(totals, key=lambda value: (-totals[value], value))[:_SHOWN]
    shown = [f'"{value[:200]}" ({_rows(totals[value])}{near.hint(value[:200])})' for value in commonest]
    more = f" and {len(totals) - _SHOWN:,} more ({_rows(rows.sum())} in all)" if len(totals) > _SHOWN else ""
    return InputError(f"{what} holds values that are not in the taxonomy: {', '.join(shown)}{more}. {remedy}")


class _NearNames:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.ids, self.names = ([_loose(text) for text in texts] for texts in (tree.nodes, tree.names))

    def hint(self, value: str) -> str:
        value = _loose(value)
        near = [at for at, texts in enumerate(zip(self.ids, self.names, strict=True)) if value in texts]
        for texts in (self.ids, self.names):
            near = near or _closest(value, texts)
        return f"; near {quote_some((self.tree.nodes[at] for at in near), limit=3)}" if near else ""


def _closest(value: str, texts: list[str]) -> list[int]:
    alike = texts
    if len(texts) > _COMPARED:  # a slip leaves one half of the text as it was
        head, tail = value[: len(value) // 2], value[len(value) // 2 + 1 :]
        alike = [text for text in texts if text.startswith(head) or text.endswith(tail)][:_COMPARED]
    return [texts.index(text) for text in get_close_matches(value, alike, 1)]


def _loose(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip().lstrip("0")


def _rows(count: float) -> str:
    return "1 row" if count == 1 else f"{count:,.12g} rows"
