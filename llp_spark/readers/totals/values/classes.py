"""Which of a table's columns or labels are classes. Only the user, or the numbers adding up, can say so."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.readers.cells import fold
from llp_spark.readers.layout import COUNTS, NO_TOTAL, option, to_paste
from llp_spark.readers.totals import vocabulary
from llp_spark.readers.totals.rows.filters import filters_by, keep_only, leave_out
from llp_spark.readers.totals.rows.repeats import long_form_advice
from llp_spark.readers.totals.sums import add_up_to, is_clearly_more, is_near, is_whole, make_a_whole, telling_bags
from llp_spark.readers.totals.tabulation import Tabulation
from llp_spark.readers.totals.values.class_advice import class_advice
from llp_spark.readers.totals.vocabulary import is_like

Known = Callable[[Sequence[str]], Collection[str]]  # which of these names a model, an order or a taxonomy has

_SHOWN_LABELS = 40
_SHOWN_COLUMNS = 12
_RARE = 0.1  # of the largest class; less is too few to be a turnout


def confirm_classes(table: Tabulation, known: Known) -> tuple[Tabulation, tuple[str, ...]]:
    """The table with nothing but classes among its values, and notes on how that was settled."""
    layout = table.layout
    is_long = table.roles.label is not None
    if is_long:
        table = _without_total_labels(table)
    if table.roles.total_is_guess and table.has_several and add_up_to(table.values, table.total, layout):
        table = replace(table, roles=replace(table.roles, total_is_guess=False))

    notes = []
    if is_long and not _add_up(table):
        notes = _confirm_labels(table, known)
    elif not is_long and not (layout.class_cols or layout.count_col):
        notes = _confirm_columns(table, known)

    if table.roles.total_is_guess:
        _check_guessed_total_is_moot(table)
        table = _without_total_column(table, np.full(len(table.total), np.nan))
    if table.roles.total is not None and not layout.total_col:
        notes.append(f'The column "{table.total_name}" was read as each bag\'s total.')
    return table, tuple(notes)


def with_total_labels(table: Tabulation, totals: Sequence[str]) -> Tabulation:
    """Take the labels `totals` out of the classes. They give the bags' totals, unless a column does."""
    is_total = np.array([name in totals for name in table.names], bool)
    if not is_total.any():
        return table
    if table.layout.total_col != NO_TOTAL and (table.roles.total is None or table.roles.total_is_guess):
        stated = np.fmax.reduce(table.values[:, is_total], axis=1)
        table = _without_total_column(table, np.where(stated > 0, stated, np.nan))
    return replace(table, names=tuple(compress(table.names, ~is_total)), values=table.values[:, ~is_total])


def _without_total_column(table: Tabulation, total: np.ndarray) -> Tabulation:
    return replace(table, roles=replace(table.roles, total=None, total_is_guess=False), total=total)


def _add_up(table: Tabulation) -> bool:
    """Whether the values add up to the bags' totals, to their rows, to 1 or to 100."""
    return (
        (not table.roles.total_is_guess and add_up_to(table.values, table.total, table.layout))
        or add_up_to(table.values, table.rows, table.layout, is_stated=False)
        or make_a_whole(table.values) is not None
    )


def _are_like(names: Sequence[str], pattern: str) -> np.ndarray:
    return np.array([is_like(name, pattern) for name in names], bool)


def _without_total_labels(table: Tabulation) -> Tabulation:
    """A label called Total is no class. Nor is one that resembles it, if the others add up to it."""
    table = with_total_labels(table, [name for name in table.names if is_like(name, vocabulary.TOTAL)])
    is_alike = _are_like(table.names, vocabulary.LIKE_TOTAL)
    others = table.values[:, ~is_alike]
    if others.shape[1] < 2:
        return table
    sums = [at for at in np.flatnonzero(is_alike) if add_up_to(others, table.values[:, at], table.layout)]
    return with_total_labels(table, [table.names[at] for at in sums])


def _check_guessed_total_is_moot(table: Tabulation) -> None:
    """Where counts would come out otherwise with the column as their total, the user has to say whether it is."""
    layout = table.layout
    units = layout.units or table.said_units
    are_counts = units == COUNTS or (units is None and (layout.is_about_counts or is_whole(table.values)))
    bags_covered = (table.total >= np.nansum(table.values, axis=1)).sum()
    may_be_total = are_counts and not any(table.signed) and bags_covered >= len(table.total) / 2
    is_moot = layout.ignore_rest or is_near(table.total, table.rows).all() or (table.has_several and _add_up(table))
    if may_be_total and not is_moot:
        raise InputError(
            f'"{table.total_name}" in {table.sheet.source} may be how many individuals the counts are out of. If it '
            f"is, give {to_paste('total-col', table.total_name)}; if it is not, --total-col {NO_TOTAL}."
        )


def _confirm_labels(table: Tabulation, known: Known) -> list[str]:
    """A long table names its classes, but where they add up to nothing, one of them may count the others again."""
    assert table.roles.label is not None
    column = table.sheet.names[table.roles.label]
    names = table.names
    bags = telling_bags(table.values)
    if filters_by(table.layout.where, column, "IN") or not len(bags):
        return []

    values = np.nan_to_num(table.values[bags])
    is_doubtful = _named_like_a_crowd(names, values) | _sum_of_the_others(values)
    if not is_doubtful.any() and len(known(names)) < len(names):
        is_doubtful = _equal_to_the_rows(values, table.rows[bags])
        # Under a defined name, such as a dict's labels get, a landslide is taken for one.
        if not is_doubtful.any() and fold(column) not in vocabulary.LABEL_NAMES:
            is_doubtful = _holding_the_others(table, values, bags)
    if doubtful := list(compress(names, is_doubtful)):
        raise InputError(
            f"{quote_some(doubtful)} in {table.sheet.source} may count a whole bag, and be no class. If so, "
            f"give {leave_out(column, doubtful)}. If they are classes, list all the "
            f"classes, as in {keep_only(column, names)}."
        )
    if len(names) <= 2:
        return []
    return [
        f'Every label in the column "{column}" was read as a class: {quote_some(names, limit=_SHOWN_LABELS)}. Leave '
        f"out any that is none with {option('proportions-where')}."
    ]


def _named_like_a_crowd(names: Sequence[str], values: np.ndarray) -> np.ndarray:
    """The labels, such as "Registered voters", that count at least half as many as all the plain ones."""
    is_alike = _are_like(names, vocabulary.LIKE_CROWD if len(names) > 2 else vocabulary.LIKE_TOTAL)
    is_large = values.sum(axis=0) >= values[:, ~is_alike].sum() / 2
    return is_alike & is_large & ~is_alike.all()


def _sum_of_the_others(values: np.ndarray) -> np.ndarray:
    """The labels that are the sum of the others in each bag that fills three or more. It takes two unlike bags."""
    telling = np.unique(values[(values > 0).sum(axis=1) > 2], axis=0)
    is_sum = is_near(2 * telling, telling.sum(axis=1)[:, None])
    return (is_sum.sum(axis=0) == len(telling)) & (len(telling) > 1)


def _equal_to_the_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The labels that count all the rows while others count some too, in most bags and in more than one."""
    others = values.sum(axis=1, keepdims=True) - values
    times = (is_near(values, rows[:, None]) & (others > 0)).sum(axis=0)
    return (times > 1) & (times > len(rows) / 2)


def _holding_the_others(table: Tabulation, values: np.ndarray, bags: np.ndarray) -> np.ndarray:
    """The labels that always outnumber all the others, where the counts are more than the `bags` can hold."""
    are_counts = (table.layout.units or table.said_units) in (None, COUNTS) and not any(table.signed)
    is_telling = min(values.shape) > 2  # of two classes, or in two bags, one may well always lead
    exceeds_bags = is_clearly_more(values.sum(), np.fmax(table.rows[bags], table.total[bags]).sum())
    others = values.sum(axis=1, keepdims=True) - values
    always_leads = (values >= others).all(axis=0) & (others.sum(axis=0) > _RARE * values.sum(axis=0))
    return always_leads & (are_counts and is_telling and exceeds_bags)


def _confirm_columns(table: Tabulation, known: Known) -> list[str]:
    """For the columns of a wide table, which were picked only because they hold numbers."""
    roles = table.roles
    names = list(table.names)
    values = table.values
    if len(names) == 1:
        is_confirmed = not roles.total_is_guess or bool(is_near(table.total, table.rows).all())
    else:
        is_confirmed = _add_up(table) or len(known(names)) == len(names) or not len(telling_bags(values))
    if is_confirmed and not _total_may_be_a_class(table):
        others = [table.sheet.names[at] for at in roles.others(table.sheet) if table.sheet.names[at]]
        return [f"These columns were not read as classes: {quote_some(others)}."] if others else []

    if roles.total is not None:
        names.append(table.total_name)
        values = np.column_stack([values, table.total])
    advice = long_form_advice(table.sheet, roles) or class_advice(names, values, table.rows, known(names))
    raise InputError(
        f"Nothing confirms which of the columns {quote_some(names, limit=_SHOWN_COLUMNS)} in {table.sheet.source} are "
        f"classes, as it would if they added up to the bags' rows, to a total, to 1 or to 100. {advice}"
    )


def _total_may_be_a_class(table: Tabulation) -> bool:
    """Whether a total that the user did not name adds up with the values to the bags' rows."""
    if table.roles.total is None or table.layout.total_col or not (table.values > 0).any():
        return False
    return bool(is_near(np.nansum(table.values, axis=1) + table.total, table.rows).all())
