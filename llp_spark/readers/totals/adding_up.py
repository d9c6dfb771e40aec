"""Rows that are parts of one count, such as a candidate's party lines or voting modes, added up."""

import numpy as np

from llp_spark.errors import InputError
from llp_spark.grammar.patterns import matches
from llp_spark.readers.cells import encode, is_empty
from llp_spark.readers.keys import Place
from llp_spark.readers.layout import ProportionsLayout, to_paste
from llp_spark.readers.sheet import Sheet
from llp_spark.readers.totals import headings
from llp_spark.readers.totals.contests import filters_by, keep_filled, leave_out, refined
from llp_spark.readers.totals.headings import is_like
from llp_spark.readers.totals.roles import Roles
from llp_spark.readers.totals.sums import is_near, miscount


def counted_once(
    sheet: Sheet, roles: Roles, cells: np.ndarray, values: np.ndarray, layout: ProportionsLayout
) -> np.ndarray:
    """The rows to add up in their `cells`. A Total stands for the rows beside it, once their sum bears it out."""
    parts = roles.part_columns
    try:
        return _counted_once(sheet, parts, [], cells, values, layout)
    except InputError:
        if vouched := [at for at in parts if filters_by(layout.where, sheet.names[at])]:
            return _counted_once(sheet, parts, vouched, cells, values, layout)
        raise


def _counted_once(
    sheet: Sheet, parts: list[int], vouched: list[int], cells: np.ndarray, values: np.ndarray, layout: ProportionsLayout
) -> np.ndarray:
    """In the `vouched` columns, the user has said that what merely resembles a total is a part."""
    marks = np.zeros(len(sheet), int)  # a bit for each column in which the row says Total
    for bit, at in enumerate(parts):
        marks |= matches(sheet.text(at), headings.TOTAL if at in vouched else headings.LIKE_TOTAL) << bit
    kept, sizes = np.ones(len(sheet), bool), np.nansum(values, axis=1)
    for mark in sorted(set(np.unique(marks).tolist()) - {0}, key=int.bit_count, reverse=True):
        summed = [at for bit, at in enumerate(parts) if mark >> bit & 1]
        groups = refined(cells, sheet, [at for at in parts if at not in summed])
        is_total = kept & (marks == mark)
        totals_in_group = np.bincount(groups, is_total)[groups]
        covered = kept & (marks | mark == mark) & ~is_total & (totals_in_group > 0)
        stated, beside = (np.bincount(groups, sizes * rows)[groups] for rows in (is_total, covered & (marks == 0)))
        is_defined = np.all([matches(sheet.text(at), headings.TOTAL) for at in summed], axis=0)
        holds = (is_defined & (stated >= beside)) | is_near(beside, stated, miscount(stated)) | bool(layout.noise_scale)
        is_alone = totals_in_group == 1
        is_wrong = is_total & ~(holds & is_alone) & (beside > 0)
        _refuse(sheet, summed[0], groups, sizes, is_wrong, "but is not the sum of the rows beside it")
        kept &= ~covered
        other_sums = np.bincount(cells, kept & (marks > 0) & (marks != mark) & (marks & mark == 0))[cells] > 0
        _refuse(sheet, summed[0], cells, sizes, is_total & other_sums, "and may count the same as another total")
    for at in sorted(set(parts) - set(vouched)):
        for groups in (refined(cells, sheet, [other for other in parts if other != at]), cells):
            _check_no_unnamed_total(sheet, at, groups, sizes * kept)
    return kept


def _check_no_unnamed_total(sheet: Sheet, column: int, cells: np.ndarray, sizes: np.ndarray) -> None:
    """Refuse a value of `column` whose rows are the sum of those beside them, whatever it is called."""
    beside, others = np.bincount(cells, sizes)[cells] - sizes, np.bincount(cells, sizes > 0)[cells] - 1
    codes, is_sum = encode(sheet.text(column))[1], (beside > 0) & is_near(sizes, beside)
    is_telling = is_sum & ((others > 1) | is_empty(sheet.columns[column]))  # two parts may well be equal
    mostly = 2 * np.bincount(codes, is_sum) > np.bincount(codes, beside > 0)
    is_total = mostly & (np.bincount(codes, is_sum) > 1) & (np.bincount(codes, is_telling) > 0)
    _refuse(sheet, column, cells, sizes, is_sum & is_total[codes], "since it is the sum of the rows beside it")


def add_columns(sheet: Sheet, roles: Roles, values: np.ndarray, layout: ProportionsLayout) -> np.ndarray:
    """Each row's sum, as one column."""
    sums = np.nansum(values, axis=1, keepdims=True)
    is_sum = (is_near(2 * values, sums) & (sums > 0)).sum(axis=0) > max((sums > 0).sum() / 2, 1)
    for name in (sheet.names[at] for at in np.compress(is_sum, roles.values)):
        raise InputError(
            f'"{name}" in {sheet.source} is the sum of the other columns of counts, so adding them all would count '
            f"everyone twice. Give {to_paste('count-col', name)}."
        )
    height, width = values.shape
    return add_rows(lambda at: sheet.place(at // width), np.arange(height).repeat(width), values.reshape(-1, 1), layout)


def add_rows(place: Place, cells: np.ndarray, values: np.ndarray, layout: ProportionsLayout) -> np.ndarray:
    """The sum of each cell's rows; NaN where it has no number. `cells` are numbered in order of appearance."""
    known, rows = np.column_stack([np.bincount(cells, ~np.isnan(each)) for each in values.T]), np.bincount(cells)
    unclear = (known < rows[:, None]) & (rows[:, None] > 1) & ((known > 0) | layout.withholds_counts)
    if unclear.any() and (layout.withholds_counts or not layout.suppressed_below):
        row = int(np.argmax((unclear[cells] & np.isnan(values)).any(axis=1)))
        raise InputError(
            f"A row that is to be added up lacks a number ({place(row)}), so the sum is not known. Fill it in "
            f"or, if an empty cell means zero, give {to_paste('suppressed-below', '1')}."
        )
    sums = np.column_stack([np.bincount(cells, np.nan_to_num(each)) for each in values.T])
    return np.where(known > 0, sums, np.nan)


def _refuse(sheet: Sheet, column: int, groups: np.ndarray, sizes: np.ndarray, rows: np.ndarray, problem: str) -> None:
    """`groups`: the rows of one count. A filter is offered only if it leaves each some count."""
    for row in np.flatnonzero(rows)[:1]:
        name, value, codes = sheet.names[column], sheet.text(column)[row].as_py(), encode(sheet.text(column))[1]
        is_lost = (sizes > 0) & (np.bincount(groups, sizes * (codes != codes[row]))[groups] == 0)
        remedy = f"Leave such rows out with {keep_filled(name) if value is None else leave_out(name, [value])}"
        for lost in np.flatnonzero(is_lost)[:1]:
            remedy = (
                f"No filter can leave out all such rows, since some stand alone ({sheet.place(lost)}). "
                'Keep either a count\'s parts or its one row called "Total"'
            )
        if value is None:
            raise InputError(
                f'The rows with no "{name}" add up the others ({sheet.place(row)}). {remedy}; or, if they are one more '
                "part, fill that column in."
            )
        as_part = "" if is_like(value, headings.TOTAL) else f"; or, if it is one more part, give {keep_filled(name)}"
        raise InputError(
            f'"{value}" in the column "{name}" ({sheet.place(row)}) looks like a total, {problem}. {remedy}{as_part}.'
        )
