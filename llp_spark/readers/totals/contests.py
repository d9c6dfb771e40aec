"""Tables that hold several contests at once, or a row twice: refuse them, naming the column that tells rows apart."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from llp_spark.errors import InputError, quote_some
from llp_spark.readers.cells import encode, first_rows, fold, group_codes
from llp_spark.readers.layout import filter_to_paste, option, to_paste
from llp_spark.readers.numbers import holds_numbers
from llp_spark.readers.sheet import Sheet
from llp_spark.readers.totals import headings
from llp_spark.readers.totals.headings import is_like
from llp_spark.readers.totals.roles import Roles


def check_no_repeats(sheet: Sheet, roles: Roles, cells: np.ndarray) -> None:
    """Refuse rows of one of the `cells`, a bag or a bag and class, that differ in no column to add up over."""
    if {*roles.keys, roles.label}.intersection(roles.parts):  # the user asks to add up whatever repeats
        return
    cells = refined(cells, sheet, roles.parts)
    if cells.max() + 1 < len(cells):
        row = int(np.argmax(cells != np.arange(len(cells))))
        bag = ", ".join(str(sheet.columns[at][row]) for at in roles.keys)
        what = "twice" if roles.label is None else f'twice with the class "{sheet.columns[roles.label][row]}"'
        raise InputError(
            f'Bag "{bag}" appears {what} ({sheet.place(cells[row])} and {sheet.lines[row]}). '
            + _remedy_for_repeats(sheet, roles, cells)
        )


def refined(groups: np.ndarray, sheet: Sheet, columns: Sequence[int]) -> np.ndarray:
    """The rows' groups, split further by the cells of these columns."""
    return group_codes([pa.array(groups), *map(sheet.text, columns)])


def _remedy_for_repeats(sheet: Sheet, roles: Roles, cells: np.ndarray) -> str:
    def plausibility(at: int) -> tuple[bool, bool, int]:
        return not is_like(sheet.names[at], headings.LIKE_CONTEST), holds_numbers(sheet, at), -apart(at)

    def apart(at: int) -> int:
        return int(refined(cells, sheet, [at]).max() - cells.max())

    ids = [at for at in roles.values if is_like(sheet.names[at], headings.LIKE_PART)]
    columns = [at for at in (*roles.others(sheet), *ids) if sheet.names[at]]
    telling = []
    for at in sorted(columns, key=plausibility):
        if apart(at):
            telling.append(at)
            cells = refined(cells, sheet, [at])
    names = [sheet.names[at] for at in telling]
    if names and is_like(names[0], headings.LIKE_CONTEST):
        return f'The rows differ in "{names[0]}": {_filter_on(sheet, telling[0])}.'
    if as_long := long_form_advice(sheet, roles):
        return as_long
    as_long = f"If a column names each row's class, give {option('label-col')} and {option('count-col')}. "
    as_long *= roles.label is None
    if not names:
        whatever = to_paste("add-up-over", sheet.names[roles.keys[0] if roles.label is None else roles.label])
        return f"{as_long}If one is a copy, remove it. If both count, add up whatever repeats with {whatever}."
    return (
        f"The rows differ in {quote_some(names)}. {as_long}If they are parts of one count, add them up with "
        f"{to_paste('add-up-over', *(sheet.names[at] for at in roles.parts), *names)}. If they answer separate "
        f"questions, or count the same individuals, pick one with {option('proportions-where')}."
    )


def long_form_advice(sheet: Sheet, roles: Roles) -> str | None:
    """For a table that was taken as wide, though a bag's rows differ in a column that seems to name their classes."""
    alike = [at for at, name in enumerate(sheet.names) if roles.label is None and is_like(name, headings.LIKE_LABEL)]
    bags = group_codes([sheet.text(at) for at in roles.keys]) if alike else np.zeros(0)
    for label in (sheet.names[at] for at in alike if refined(bags, sheet, [at]).max() > bags.max()):
        counts = [sheet.names[at] for at in roles.values if fold(sheet.names[at]) in ("votes", *headings.VALUE_NAMES)]
        count = to_paste("count-col", counts[0]) if counts else option("count-col")
        return (
            f'If "{label}" names each row\'s class, give {to_paste("label-col", label)} and {count}. If the classes '
            f"are columns, they need {option('class-cols')} and {option('add-up-over')}."
        )
    return None


def check_one_contest(sheet: Sheet, roles: Roles, columns: Sequence[int], bags: np.ndarray, where: str | None) -> None:
    """Refuse a long table in which one of the `columns` splits a bag's classes into separate questions."""
    assert roles.label is not None
    labels = group_codes([sheet.text(roles.label)])
    for at in columns:
        name = sheet.names[at]
        if not name or is_like(name, headings.LIKE_PARTY) or filters_by(where, name):
            continue
        groups = refined(bags, sheet, [at])
        rivals = np.bincount(groups[first_rows(group_codes([pa.array(groups), pa.array(labels)]))])
        bag_of_group = bags[first_rows(groups)]
        contested = np.bincount(bag_of_group, rivals > 1)
        if is_like(name, headings.LIKE_CONTEST) and at not in roles.parts:
            several = ((np.bincount(bag_of_group) > 1) & (contested > 0)).any()
        else:  # two groups of rivals in one bag, and each class always in the same group
            several = contested.max() > 1 and refined(labels, sheet, [at]).max() == labels.max()
        if several:
            raise InputError(
                f'{sheet.source} holds several contests, told apart by the column "{name}": '
                f"{quote_some(sheet.text(at).drop_null().unique().to_pylist())}. Their shares cannot be pooled: "
                f"{_filter_on(sheet, at)}. If they are one contest, give {keep_filled(name)}."
            )


def filters_by(where: str | None, name: str, operator: str = "IS NOT NULL") -> bool:
    """Whether the user's filter applies this operator to this column, which vouches for its values."""
    return re.search(rf"(?<!\w){re.escape(name)}`?\s+{operator}\b", where or "", re.IGNORECASE) is not None


def leave_out(name: str, values: Sequence[str]) -> str:
    """The filter that drops the rows with these values, and keeps those with none."""
    return filter_to_paste(" AND ".join(f"{_in_sql(name)} IS DISTINCT FROM {_literal(value)}" for value in values))


def keep_only(name: str, values: Sequence[str]) -> str:
    return filter_to_paste(f"{_in_sql(name)} IN ({', '.join(map(_literal, values))})")


def keep_filled(name: str) -> str:
    return filter_to_paste(f"{_in_sql(name)} IS NOT NULL")


def _in_sql(name: str) -> str:
    return name if name.isidentifier() and name.isascii() else "`" + name.replace("`", "``") + "`"


def _filter_on(sheet: Sheet, at: int) -> str:
    distinct, codes = encode(sheet.text(at).drop_null())
    value = _literal(distinct[np.bincount(codes).argmax()].as_py())  # a contest has more rows than a head count
    return "pick one, as with " + filter_to_paste(f"{_in_sql(sheet.names[at])} = {value}")


def _literal(value: str) -> str:
    return "'" + re.sub(r"(['\\])", r"\\\1", value) + "'"
