"""Columns and labels that hold numbers but may be no class: ids, totals, differences, figures in another unit.

Each function returns its reason for doubt, or None. A doubt is lifted where the classes add up to the bags exactly.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from llp_spark.errors import quote_some
from llp_spark.tables import headings

_TELLING_BAGS = 10_000  # a pattern that holds in this many bags is no chance
_SEARCH_DIFFERENCES_UP_TO = 30  # columns


def doubt_columns(names: list[str], values: np.ndarray, percent: Sequence[bool]) -> str | None:
    """For the columns of a wide table, which were taken for classes only because they hold numbers."""
    top, values = values[:_TELLING_BAGS], _sample(values)
    if len(names) > 1 and _make_a_whole(values):
        return None
    return (
        _mixed_units(names, values, np.array(percent))
        or _id_column(names, values)
        or _row_numbers(names, top)
        or _beside_positives(names)
        or doubt_labels(names, values)
        or _difference(names, values)
    )


def doubt_labels(names: list[str], values: np.ndarray) -> str | None:
    """For the classes of any table: one may stand for several of the others."""
    values = _sample(values)
    if len(names) == 1 or not len(values) or _make_a_whole(values):
        return None
    crowd = np.array([len(name) > 1 and headings.is_crowd(name, []) for name in names])
    covers_the_rest = (values >= values[:, ~crowd].sum(axis=1, keepdims=True)).all(axis=0)
    for at in np.flatnonzero(crowd & covers_the_rest):
        if headings.is_crowd(names[at], names[:at] + names[at + 1 :]):
            return f'"{names[at]}" may count the whole bag'

    telling = values[(values > 0).sum(axis=1) >= 3]
    if len(telling) < 2 or (telling == telling[0]).all():
        return None
    half = values.sum(axis=1, keepdims=True) / 2
    for at in _equal_to(values, half):
        return f'"{names[at]}" is the sum of the others in every bag'
    for at in _equal_to(values.cumsum(axis=1), half):
        return f"{quote_some(names[: at + 1])} add up to the others in every bag, as if they answered another question"
    return None


def exposed_by_rows(names: Sequence[str], counts: np.ndarray, rows: np.ndarray) -> str | None:
    """For counts of more individuals than the data has rows: some of the classes alone match the rows."""
    counts = _sample(np.column_stack([counts, rows]))
    counts, size = counts[:, :-1], counts[:, -1:]
    excess = counts.sum(axis=1, keepdims=True) - size
    if len(counts) < 2 or not (excess > 0).any():
        return None
    for at in _equal_to(counts, size):
        return f'"{names[at]}" equals the rows of the data in every bag'
    for at in _equal_to(counts, excess):
        return f'"{names[at]}" is left over once the others add up to the rows of the data'
    for order in (slice(None), slice(None, None, -1)):
        for at in _equal_to(counts[:, order].cumsum(axis=1), size):
            return f"{quote_some(names[order][: at + 1][order])} alone add up to the rows of the data in every bag"
    return None


def _sample(values: np.ndarray) -> np.ndarray:
    """Bags from all over the table, with zero in their empty cells."""
    values = values[:: 1 + len(values) // _TELLING_BAGS]
    return np.nan_to_num(values[~np.isnan(values).all(axis=1)])


def _equal_to(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isclose(columns, target, rtol=1e-9).all(axis=0))


def _make_a_whole(values: np.ndarray) -> bool:
    sums = values.sum(axis=1)
    return any((np.abs(sums[sums != 0] / whole - 1) <= 0.011).all() for whole in (1, 100))


def _mixed_units(names: list[str], values: np.ndarray, percent: np.ndarray) -> str | None:
    largest, whole = values.max(axis=0, initial=0), (values % 1 == 0).all(axis=0)
    named = np.array([headings.names_shares(name) for name in names])
    counts = whole & (largest > 1) & ~percent & ~named
    may_be_percentages = (largest > 1) & (values.sum(axis=1) <= 101.1).all()
    shares = percent | named | (~whole & ~may_be_percentages)
    if shares.any() and counts.any():
        return f'it mixes counts ("{names[np.argmax(counts)]}") with other figures ("{names[np.argmax(shares)]}")'
    return None


def _id_column(names: list[str], values: np.ndarray) -> str | None:
    for name, column in zip(names, values.T, strict=True):
        if headings.is_stray(name) or (headings.is_turnout(name) and len(names) > 2):
            return f'"{name}" is named like an id or a figure of another kind'
        if name.casefold() == "n" and len(names) > 1:
            return f'"{name}" may be a class or the total'
        if len(column) >= 4 and column[0] > 1 and not np.ptp(column) and np.ptp(values.sum(axis=1)):
            return f'"{name}" is {column[0]:g} in every row'
    return None


def _row_numbers(names: list[str], top: np.ndarray) -> str | None:
    if len(names) > 1 and len(top) >= 5:
        for at in np.flatnonzero((top[0] <= 1) & (np.diff(top, axis=0) == 1).all(axis=0)):
            return f'"{names[at]}" numbers the rows'
    return None


def _beside_positives(names: list[str]) -> str | None:
    events = [name for name in names if headings.is_event(name)]
    if len(names) == 1 or not events or any(headings.is_opposite(name) for name in names):
        return None
    others = [name for name in names if name != events[0]]
    return f'"{events[0]}" counts positives, but {quote_some(others)} may not count the negatives'


def _difference(names: list[str], values: np.ndarray) -> str | None:
    if len(names) > _SEARCH_DIFFERENCES_UP_TO:
        return None
    values = values[:1000]
    varied = np.flatnonzero((values != 0).sum(axis=0) >= 3)
    for one, other in combinations(varied, 2):
        gap = np.abs(values[:, [one]] - values[:, [other]])
        for at in varied[_equal_to(np.abs(values[:, varied]), gap)]:
            if at not in (one, other):
                return f'"{names[at]}" is the difference of "{names[one]}" and "{names[other]}" in every row'
    return None
