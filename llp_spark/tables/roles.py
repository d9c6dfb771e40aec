"""Which columns of a table of proportions are the key, the classes and the total, and which do not belong."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa

from llp_spark.errors import InputError, quote_some
from llp_spark.tables import headings
from llp_spark.tables.cells import encode, first_rows, group_codes
from llp_spark.tables.layout import ProportionsLayout, option
from llp_spark.tables.numbers import holds_numbers
from llp_spark.tables.sheet import Sheet

_NAME_THE_CLASSES = f"Name the class columns with {option('class-cols')}, and any total with {option('total-col')}."
_SEARCH_DIFFERENCES_UP_TO = 30  # columns


@dataclass(frozen=True)
class Roles:
    """Positions of columns. A long table has a `label` and one column of `values`; a wide one has no label."""

    keys: tuple[int, ...]
    label: int | None
    values: tuple[int, ...]
    total: int | None
    others: tuple[int, ...]

    @property
    def numbers(self) -> tuple[int, ...]:
        return self.values if self.total is None else (*self.values, self.total)


def assign_roles(sheet: Sheet, bag_names: Sequence[str], layout: ProportionsLayout) -> Roles:
    def named(name: str | None, by: str) -> int | None:
        return sheet.require(name, f"Check {option(by)}.") if name else None

    remedy = f"It needs a header with the bag column; if that has another name, give {option('proportions-bag-col')}."
    keys = tuple(sheet.require(name, remedy) for name in bag_names)
    label, count = named(layout.label_col, "label-col"), named(layout.count_col, "count-col")
    total = named(layout.total_col, "total-col")
    values = [sheet.require(name, f"Check {option('class-cols')}.") for name in layout.class_cols or ()]
    taken = [at for at in (*keys, label, count, total, *values) if at is not None]
    for at in taken:
        if taken.count(at) > 1:
            raise InputError(f'The column "{sheet.names[at]}" of {sheet.source} is named for two roles. Give it one.')
    if label is None and not values and (found := sheet.find(*headings.LABEL_NAMES)) not in taken:
        label = found
    free = [at for at in range(len(sheet.names)) if at not in taken and at != label]
    numeric = [at for at in free if holds_numbers(sheet, at) and not _is_row_number(sheet, at)]

    if count is None and label is not None:
        count = _value_column(sheet, numeric, layout)
    if count is not None:
        values = [count]
    numeric = [at for at in numeric if at not in values]
    if total is None and len(values) + len(numeric) > 1:
        total = _total_column(sheet, numeric, classes_named=bool(values))
    values = values or [at for at in numeric if at != total]
    if not values:
        raise InputError(
            f"{sheet.source} has no column of numbers beside the bag's. Its header reads {quote_some(sheet.names)}. "
            "Give a column for each class, or one of positives."
        )
    for at in values:
        sheet.find(sheet.names[at])  # refuses a repeated name
    return Roles(keys, label, tuple(values), total, tuple(at for at in free if at not in values and at != total))


def _is_row_number(sheet: Sheet, at: int) -> bool:
    return headings.is_index(sheet.names[at]) and len(sheet.columns[at].unique()) == len(sheet) and at == 0


def _value_column(sheet: Sheet, numeric: Sequence[int], layout: ProportionsLayout) -> int:
    usual = headings.VALUE_NAMES[:: 1 if layout.units in (None, "counts") else -1]
    found = sheet.find(*usual)
    if found in numeric:
        return found
    choices = [at for at in numeric if not headings.is_total(sheet.names[at])] or numeric
    if len(choices) == 1:
        return choices[0]
    listed = f"could be any of {quote_some(sheet.names[at] for at in choices)}" if choices else "are in no column"
    raise InputError(f"The values of {sheet.source} {listed}. Name their column with {option('count-col')}.")


def _total_column(sheet: Sheet, numeric: Sequence[int], classes_named: bool) -> int | None:
    found = [at for at in numeric if headings.is_total(sheet.names[at])]
    if not classes_named and any(sheet.names[at].casefold() in ("y", "yes", "p") for at in numeric):
        for at in found:
            if sheet.names[at].casefold() == "n":
                raise InputError(
                    f'"{sheet.names[at]}" in {sheet.source} may be a class or the total. {_NAME_THE_CLASSES}'
                )
    plain = [at for at in found if headings.is_plain_total(sheet.names[at])]
    if len(plain) == 1 and classes_named:
        return plain[0]
    if len(found) > 1:
        raise InputError(
            f"Any of {quote_some(sheet.names[at] for at in found)} could be the total in {sheet.source}. "
            + _NAME_THE_CLASSES
        )
    return found[0] if found else None


def check_classes(source: str, names: list[str], values: np.ndarray, percent: Sequence[bool]) -> None:
    """Refuse columns that were taken for classes only because they hold numbers, if any looks like something else."""
    values = values[~np.isnan(values).any(axis=1)]
    reason = _mixed_units(names, values, percent) or _stray_column(names, values)
    if reason:
        raise InputError(f"Not every column of numbers in {source} is a class: {reason}. {_NAME_THE_CLASSES}")


def _mixed_units(names: list[str], values: np.ndarray, percent: Sequence[bool]) -> str | None:
    largest, whole = values.max(axis=0, initial=0), (values % 1 == 0).all(axis=0)
    named = [headings.units_named(name) in (headings.SHARES, "percentages") for name in names]
    shares = np.array(percent) | (~whole & np.array(named))
    counts = whole & (largest > 1) & ~np.array(percent) & ~np.array(named)
    if not (np.abs(values.sum(axis=1) - 100) < 1.1).all():
        shares |= ~whole & ((largest <= 1) | ((largest <= 100) & (largest[counts] > 100).any()))
        shares |= np.array(named) & (largest <= 100)
    if shares.any() and counts.any():
        return f'it mixes counts ("{names[np.argmax(counts)]}") with shares ("{names[np.argmax(shares)]}")'
    return None


def _stray_column(names: list[str], values: np.ndarray) -> str | None:
    bags, sums = len(values), values.sum(axis=1)
    if bags and _make_a_whole(values) and all(names) and len(names) > 1:
        return None
    for at, name in enumerate(names):
        column = values[:, at]
        if headings.is_stray(name):
            return f'"{name}" is named like an id or a derived figure' if name else "one has no name"
        if len(names) == 1 or not bags:
            continue
        if bags >= 5 and column[0] in (0, 1) and (np.diff(column) == 1).all():
            return f'"{name}" numbers the rows'
        if bags >= 4 and column[0] > 1 and (column == column[0]).all() and (sums != sums[0]).any():
            return f'"{name}" is {column[0]:g} in every row'
        if (2 * column >= sums).all() and headings.may_be_everyone(name, names[:at] + names[at + 1 :]):
            return f'"{name}" may count the whole bag'
    return _derived_column(names, values) if bags >= 2 else None


def _make_a_whole(values: np.ndarray) -> bool:
    return any((np.abs(values.sum(axis=1) / whole - 1) <= 0.011).all() for whole in (1, 100))


def _derived_column(names: list[str], values: np.ndarray) -> str | None:
    if (at := sum_of_others(values)) is not None:
        return f'"{names[at]}" is the sum of the others in every row, so one column is a total or a difference'
    if len(values) < 3 or len(names) > _SEARCH_DIFFERENCES_UP_TO:
        return None
    values = values[:1000]
    varied = np.flatnonzero((values != 0).sum(axis=0) >= 3)
    for one, other in combinations(varied, 2):
        gap = np.abs(values[:, one] - values[:, other])
        for at in varied[(np.abs(np.abs(values[:, varied]) - gap[:, None]) < 1e-9).all(axis=0)]:
            if at not in (one, other):
                return f'"{names[at]}" is the difference of "{names[one]}" and "{names[other]}" in every row'
    return None


def sum_of_others(values: np.ndarray) -> int | None:
    """The column that equals the sum of two or more others in every row, where that is too much for chance."""
    telling = values[(values > 0).sum(axis=1) >= 3]
    if len(telling) < 2 or (telling == telling[0]).all() or _make_a_whole(values):
        return None
    found = np.flatnonzero(np.isclose(2 * values, values.sum(axis=1, keepdims=True), rtol=1e-9).all(axis=0))
    return int(found[0]) if len(found) else None


def explain_repeats(sheet: Sheet, roles: Roles, cells: np.ndarray) -> str:
    """The remedy for rows that fill the same cell (`cells` numbers them): the column that tells them apart."""
    telling = []
    for at in roles.others:
        text = sheet.text(at)
        apart = int(group_codes([pa.array(cells), text]).max())
        if apart > cells.max() and sheet.names[at]:
            telling.append((not headings.is_contest(sheet.names[at]), -apart, len(text.unique()), at))
    if not telling:
        return "Keep one row for it, or add up its rows."
    at = min(telling)[-1]
    remedy = f'The rows differ in "{sheet.names[at]}": {_filter_on(sheet, at)}, or make it part of the bag key.'
    if roles.label is None:
        remedy += f" If a column names each row's class, give {option('label-col')} and {option('count-col')}."
    return remedy


def check_one_contest(sheet: Sheet, roles: Roles, bags: np.ndarray, where: str | None) -> None:
    """Refuse a long table in which another column splits a bag's classes into separate questions."""
    assert roles.label is not None
    labels = sheet.text(roles.label)
    for at in roles.others:
        name = sheet.names[at]
        if not name or headings.is_party(name) or name.casefold() in (where or "").casefold():
            continue
        text = sheet.text(at)
        groups = group_codes([pa.array(bags), text])
        bag_of_group, sizes = bags[first_rows(groups)], np.bincount(groups)
        contested = np.bincount(bag_of_group, sizes > 1)
        if headings.is_contest(name):
            several = ((np.bincount(bag_of_group) > 1) & (contested > 0)).any()
        else:
            several = contested.max() > 1 and group_codes([labels, text]).max() < len(labels.unique())
        if several:
            raise InputError(
                f'{sheet.source} holds several contests, told apart by the column "{name}": '
                f"{quote_some(encode(text)[0].drop_null().to_pylist())}. Their shares cannot be pooled: "
                f"{_filter_on(sheet, at)}. If they are one contest, give a filter on that column that keeps all rows."
            )


def _filter_on(sheet: Sheet, at: int) -> str:
    name, value = sheet.names[at], sheet.text(at).drop_null()[0].as_py().replace("'", r"\'")
    column = name if name.isidentifier() else f"`{name}`"
    return f"pick one with {option('proportions-where')}, as in \"{column} = '{value}'\""
