"""Which of a table's columns or labels are classes. Only the user, or the numbers adding up, can say so."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.readers.cells import fold
from llp_spark.readers.layout import COUNTS, NO_TOTAL, option, to_paste
from llp_spark.readers.totals import headings
from llp_spark.readers.totals.class_advice import class_advice
from llp_spark.readers.totals.contests import filters_by, keep_only, leave_out, long_form_advice
from llp_spark.readers.totals.headings import is_like
from llp_spark.readers.totals.sums import add_up_to, is_clearly_more, is_near, is_whole, make_a_whole, telling_bags
from llp_spark.readers.totals.tabulation import Tabulation

Known = Callable[[Sequence[str]], Collection[str]]  # which of these names a model, an order or a taxonomy has

_LISTED = 40
_RARE = 0.1  # of the largest class; less is too few to be a turnout


def confirm_classes(table: Tabulation, known: Known) -> tuple[Tabulation, list[str]]:
    """The table with nothing but classes among its values, and notes on how that was settled."""
    layout, is_long = table.layout, table.roles.label is not None
    if is_long:
        table = _without_total_labels(table)
    if table.roles.total_is_guess and len(table.names) > 1 and add_up_to(table.values, table.total, layout):
        table = replace(table, roles=replace(table.roles, total_is_guess=False))

    if is_long:
        notes = [] if _add_up(table) else _doubt_labels(table, known)
    else:
        notes = [] if layout.class_cols or layout.count_col else _confirm_columns(table, known)
    if table.roles.total_is_guess:
        table = _without_guessed_total(table)
    if table.roles.total is not None and not layout.total_col:
        notes.append(f'The column "{table.total_name}" was read as each bag\'s total.')
    return table, notes


def with_total_labels(table: Tabulation, totals: Sequence[str]) -> Tabulation:
    """Take the labels `totals` out of the classes. They give the bags' totals, unless a column does."""
    is_total = np.array([name in totals for name in table.names], bool)
    if not is_total.any():
        return table
    stated = np.fmax.reduce(table.values[:, is_total], axis=1)
    if table.layout.total_col != NO_TOTAL and (table.roles.total is None or table.roles.total_is_guess):
        roles = replace(table.roles, total=None, total_is_guess=False)
        table = replace(table, roles=roles, total=np.where(stated > 0, stated, np.nan))
    return replace(
        table, names=tuple(name for name in table.names if name not in totals), values=table.values[:, ~is_total]
    )


def _add_up(table: Tabulation) -> bool:
    values, layout = table.values, table.layout
    to_total = not table.roles.total_is_guess and add_up_to(values, table.total, layout)
    return to_total or add_up_to(values, table.rows, layout, is_stated=False) or make_a_whole(values) is not None


def _without_total_labels(table: Tabulation) -> Tabulation:
    table = with_total_labels(table, [name for name in table.names if is_like(name, headings.TOTAL)])
    alike = np.array([is_like(name, headings.LIKE_TOTAL) for name in table.names], bool)
    rest = table.values[:, ~alike]
    sums = [
        at for at in np.flatnonzero(alike) if rest.shape[1] > 1 and add_up_to(rest, table.values[:, at], table.layout)
    ]
    return with_total_labels(table, [table.names[at] for at in sums])


def _without_guessed_total(table: Tabulation) -> Tabulation:
    """Counts would come out otherwise with the column as their total, so for them the user has to say."""
    layout, name = table.layout, table.total_name
    units = layout.units or table.said_units
    are_counts = units == COUNTS or (units is None and (layout.is_about_counts or is_whole(table.values)))
    is_moot = layout.ignore_rest or is_near(table.total, table.rows).all() or (len(table.names) > 1 and _add_up(table))
    covers = 2 * (table.total >= np.nansum(table.values, axis=1)).sum() >= len(table.total)
    if are_counts and covers and not any(table.signed) and not is_moot:
        raise InputError(
            f'"{name}" in {table.sheet.source} may be how many individuals the counts are out of. If it is, give '
            f"{to_paste('total-col', name)}; if it is not, --total-col {NO_TOTAL}."
        )
    roles = replace(table.roles, total=None, total_is_guess=False)
    return replace(table, roles=roles, total=np.full(len(table.total), np.nan))


def _doubt_labels(table: Tabulation, known: Known) -> list[str]:
    """A long table names its classes, but one of its labels may count the others again."""
    assert table.roles.label is not None
    column, names = table.sheet.names[table.roles.label], np.array(table.names, object)
    values = np.nan_to_num(table.values[telling_bags(table.values)])
    if filters_by(table.layout.where, column, "IN") or not len(values):
        return []
    pattern = headings.LIKE_CROWD if len(names) > 2 else headings.LIKE_TOTAL
    doubtful = np.array([is_like(name, pattern) for name in names], bool)
    doubtful &= ~doubtful.all() & (2 * values.sum(axis=0) >= values[:, ~doubtful].sum())
    varied = np.unique(values[(values > 0).sum(axis=1) > 2], axis=0)
    if len(varied) > 1:
        doubtful |= is_near(2 * varied, varied.sum(axis=1)[:, None]).all(axis=0)
    if not doubtful.any() and len(known(table.names)) < len(names):
        doubtful = _may_count_the_bag(table, said_classes=fold(column) in headings.LABEL_NAMES)
    if doubtful.any():
        raise InputError(
            f"{quote_some(names[doubtful])} in {table.sheet.source} may count a whole bag, and be no class. If so, "
            f"give {leave_out(column, list(names[doubtful]))}. If they are classes, list all the "
            f"classes, as in {keep_only(column, list(names))}."
        )
    note = (
        f'Every label in the column "{column}" was read as a class: {quote_some(names, limit=_LISTED)}. Leave out any '
        f"that is none with {option('proportions-where')}."
    )
    return [note] if len(names) > 2 else []


def _may_count_the_bag(table: Tabulation, said_classes: bool) -> np.ndarray:
    """The labels that equal the bags' rows; or that always hold all the others, in a table of more than the bags.

    said_classes: the labels' column has a defined name, as a dict's has. A landslide is then taken for one.
    """
    bags = telling_bags(table.values)
    values, rows = np.nan_to_num(table.values[bags]), table.rows[bags]
    others = values.sum(axis=1, keepdims=True) - values
    is_rows = 2 * (is_near(values, rows[:, None]) & (others > 0)).sum(axis=0) > max(len(bags), 2)
    are_counts = (table.layout.units or table.said_units) in (None, COUNTS) and not any(table.signed)
    is_telling = are_counts and min(values.shape) > 2  # of two classes, or in two bags, one may well always lead
    exceeds_bags = is_clearly_more(values.sum(), np.fmax(rows, table.total[bags]).sum())
    if is_rows.any() or said_classes or not (is_telling and exceeds_bags):
        return is_rows
    return (values >= others).all(axis=0) & (others.sum(axis=0) > _RARE * values.sum(axis=0))


def _confirm_columns(table: Tabulation, known: Known) -> list[str]:
    """For the columns of a wide table, which were picked only because they hold numbers."""
    names, values, roles = list(table.names), table.values, table.roles
    is_found_total = roles.total is not None and not table.layout.total_col
    is_class_too = (
        is_found_total and (values > 0).any() and is_near(np.nansum(values, 1) + table.total, table.rows).all()
    )
    if len(names) == 1:
        is_confirmed = not roles.total_is_guess or bool(is_near(table.total, table.rows).all())
    else:
        is_confirmed = _add_up(table) or len(known(names)) == len(names) or not len(telling_bags(values))
    if is_confirmed and not is_class_too:
        others = [table.sheet.names[at] for at in roles.others(table.sheet) if table.sheet.names[at]]
        return [f"These columns were not read as classes: {quote_some(others)}."] if others else []

    if roles.total is not None:
        names, values = [*names, table.total_name], np.column_stack([values, table.total])
    advice = long_form_advice(table.sheet, roles) or class_advice(names, values, table.rows, known(names))
    raise InputError(
        f"Nothing confirms which of the columns {quote_some(names, limit=12)} in {table.sheet.source} are classes, as "
        f"it would if they added up to the bags' rows, to a total, to 1 or to 100. {advice}"
    )
