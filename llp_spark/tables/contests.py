"""Tables that hold several contests, days or questions at once: refuse them, naming the column to filter on."""

import re

import numpy as np
import pyarrow as pa

from llp_spark.errors import InputError, quote_some
from llp_spark.proportions.totals import show_key
from llp_spark.tables import headings
from llp_spark.tables.cells import first_rows, group_codes
from llp_spark.tables.layout import option
from llp_spark.tables.names import quoted
from llp_spark.tables.roles import Roles
from llp_spark.tables.sheet import Sheet


def check_no_repeats(sheet: Sheet, roles: Roles, keys: pa.Array, bags: np.ndarray, cells: np.ndarray) -> None:
    """Refuse rows that fill the same cell. `cells` numbers each row's bag, or bag and class, in order of appearance."""
    if cells.max() + 1 < len(cells):
        row = int(np.argmax(cells != np.arange(len(cells))))
        what = "twice" if roles.label is None else f'twice with the class "{sheet.columns[roles.label][row]}"'
        raise InputError(
            f'Bag "{show_key(keys[int(bags[row])].as_py())}" appears {what} ({sheet.place(cells[row])} and '
            f"{sheet.lines[row]}). {_remedy_for_repeats(sheet, roles, cells)}"
        )


def _remedy_for_repeats(sheet: Sheet, roles: Roles, cells: np.ndarray) -> str:
    telling = []
    for at in roles.others:
        text = sheet.text(at)
        apart = int(group_codes([pa.array(cells), text]).max())
        if apart > cells.max() and sheet.names[at]:
            telling.append((not headings.is_contest(sheet.names[at]), -apart, len(text.unique()), at))
    remedy = "Keep one row for it, or add up its rows."
    if telling:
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
        if not name or headings.is_party(name) or filters_by(where, name, "IS NOT NULL"):
            continue
        text = sheet.text(at)
        groups = group_codes([pa.array(bags), text])
        bag_of_group, sizes = bags[first_rows(groups)], np.bincount(groups)
        contested = np.bincount(bag_of_group, sizes > 1)
        if headings.is_contest(name):
            several = ((np.bincount(bag_of_group) > 1) & (contested > 0)).any()
        else:  # two groups of rivals in one bag, and each class always in the same group
            several = contested.max() > 1 and group_codes([labels, text]).max() < len(labels.unique())
        if several:
            raise InputError(
                f'{sheet.source} holds several contests, told apart by the column "{name}": '
                f"{quote_some(text.drop_null().unique().to_pylist())}. Their shares cannot be pooled: "
                f'{_filter_on(sheet, at)}. If they are one contest, filter with "{in_sql(name)} IS NOT NULL".'
            )


def filters_by(where: str | None, name: str, operator: str) -> bool:
    """Whether the user's filter applies this operator to this column."""
    return re.search(rf"(?<!\w){re.escape(name)}`?\s+{operator}\b", where or "", re.IGNORECASE) is not None


def _filter_on(sheet: Sheet, at: int) -> str:
    value = sheet.text(at).drop_null()[0].as_py().replace("'", r"\'")
    return f"pick one with {option('proportions-where')}, as in \"{in_sql(sheet.names[at])} = '{value}'\""


def in_sql(name: str) -> str:
    return name if name.isidentifier() else quoted(name)
