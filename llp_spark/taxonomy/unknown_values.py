"""The errors for labels and predictions that are no node, with the nodes that they may have meant."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.taxonomy.paths import SHOWN_CHARACTERS
from llp_spark.taxonomy.tree import ROOT, Tree

_SHOWN_VALUES = 8
_SHOWN_NEAR_NODES = 3
_MOST_COMPARED = 3_000  # nodes among which a near name is sought, since comparing is slow


def check_filled(values: Sequence[str | None], rows: np.ndarray, what: str) -> None:
    """Refuse empty `values`. `rows` counts each value's rows, and `what` names their column."""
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
    commonest = sorted(totals, key=lambda value: (-totals[value], value))
    shown = []
    for value in commonest[:_SHOWN_VALUES]:
        start = value[:SHOWN_CHARACTERS]
        shown.append(f'"{start}" ({_rows(totals[value])}{near.hint(start)})')
    hidden = len(commonest) - len(shown)
    more = f" and {hidden:,} more ({_rows(rows.sum())} in all)" if hidden else ""
    return InputError(f"{what} holds values that are not in the taxonomy: {', '.join(shown)}{more}. {remedy}")


class _NearNames:
    def __init__(self, tree: Tree) -> None:
        self.nodes = tree.nodes
        self.ids = [_loose(node) for node in tree.nodes]
        self.names = [_loose(name) for name in tree.names]

    def hint(self, value: str) -> str:
        """Quote the nodes whose id or name is loosely the value, or else the one that is closest to it."""
        value = _loose(value)
        equal = [at for at, texts in enumerate(zip(self.ids, self.names, strict=True)) if value in texts]
        near = equal or _closest(value, self.ids) or _closest(value, self.names)
        if not near:
            return ""
        return f"; near {quote_some((self.nodes[at] for at in near), limit=_SHOWN_NEAR_NODES)}"


def _closest(value: str, texts: list[str]) -> list[int]:
    """The position of the text that is most like the value, or nothing if none is."""
    alike = texts
    if len(texts) > _MOST_COMPARED:  # a slip leaves one half of the text as it was
        middle = len(value) // 2
        head = value[:middle]
        tail = value[middle + 1 :]
        alike = [text for text in texts if text.startswith(head) or text.endswith(tail)][:_MOST_COMPARED]
    return [texts.index(text) for text in get_close_matches(value, alike, n=1)]


def _loose(text: str) -> str:
    """The text without what is easily typed differently: letter case, width, outer spaces and leading zeros."""
    return unicodedata.normalize("NFKC", text).casefold().strip().lstrip("0")


def _rows(count: float) -> str:
    return "1 row" if count == 1 else f"{count:,.12g} rows"
