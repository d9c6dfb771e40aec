"""From a sheet, long or wide, to one row per bag and one column per class."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pyarrow as pa
from pyspark.sql.types import StructField

from llp_spark.errors import InputError, quote_some
from llp_spark.proportions.totals import show_key
from llp_spark.tables import headings
from llp_spark.tables.cells import encode, first_rows, is_empty
from llp_spark.tables.contests import check_no_repeats, filters_by, in_sql
from llp_spark.tables.keys import join_parts, key_part
from llp_spark.tables.layout import COUNTS, PERCENTAGES, ProportionsLayout, option
from llp_spark.tables.numbers import Numbers, describe_cell, read_numbers
from llp_spark.tables.pivot import pivot, pivot_summary
from llp_spark.tables.remarks import ends_in_sums, percent_rows, total_rows, without_remarks
from llp_spark.tables.roles import Roles
from llp_spark.tables.sheet import Sheet
from llp_spark.tables.strays import doubt_columns, doubt_labels

NAME_THE_CLASSES = f"Name the class columns with {option('class-cols')}, and any total with {option('total-col')}."


@dataclass(frozen=True)
class Tabulation:
    """The numbers as reported, before their unit is settled.

    names: the classes, or the one column of positives.
    values: bags × names; NaN for an empty cell or a mark.
    total: each bag's reported total, NaN where there is none.
    first_row: where each bag starts in `sheet`.
    said_units: what the user, the percent signs or the column names say that the values are.
    signed: whether they carry percent signs.
    grand_totals: Total rows × names.
    doubt: why not all of `names` may be classes.
    """

    keys: pa.Array
    names: tuple[str, ...]
    values: np.ndarray
    total: np.ndarray
    said_units: str | None
    signed: bool
    grand_totals: np.ndarray
    doubt: str | None
    sheet: Sheet
    roles: Roles
    first_row: np.ndarray

    @property
    def long(self) -> bool:
        return self.roles.label is not None

    def stray_error(self, reason: str) -> InputError:
        if self.roles.label is not None:
            label = in_sql(self.sheet.names[self.roles.label])
            return InputError(
                f"Not every label in {self.sheet.source} is a class: {reason}. Name the classes with "
                f"{option('proportions-where')}, as in \"{label} IN ('yes', 'no')\"."
            )
        return InputError(
            f"Not every column of numbers in {self.sheet.source} is a class: {reason}. {NAME_THE_CLASSES}"
        )

    def error(self, bags: np.ndarray, problem: str, remedy: str) -> InputError:
        """An error about the first of `bags` that counts the rest."""
        more = f", the first of {len(bags):,} such bags" if len(bags) > 1 else ""
        key, place = show_key(self.keys[int(bags[0])].as_py()), self.sheet.place(self.first_row[bags[0]])
        return InputError(f'Bag "{key}" {problem} ({place}){more}. {remedy}')


def sort_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Sorted as text, or by value if all are whole numbers."""
    names = sorted(set(names))
    return tuple(sorted(names, key=int) if all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names) else names)


def tabulate(
    sheet: Sheet,
    roles: Roles,
    fields: Sequence[StructField],
    zone: tzinfo,
    layout: ProportionsLayout,
    more_labels: Sequence[str] = (),
) -> Tabulation:
    sheet = without_remarks(sheet, roles)
    summary = total_rows(sheet, roles)
    kept = ~percent_rows(sheet, roles, summary)  # only totals of counts can be checked against their parts
    sheet, summary = sheet.filter(kept), summary[kept]
    said = layout.units or _units_named([sheet.names[at] for at in roles.values])
    columns = read_numbers(sheet, {at: COUNTS if at == roles.total else said for at in roles.numbers}, layout)
    reported = columns[: len(roles.values)]
    numbers = np.column_stack([column.values for column in columns])
    summary[-1:] |= ends_in_sums(sheet, roles, numbers)
    summary_sheet, grand_totals = sheet.filter(summary), numbers[summary, : len(reported)]
    sheet, numbers = sheet.filter(~summary), numbers[~summary]
    _check_filled(sheet, roles)
    values = numbers[:, : len(reported)]
    total = np.full(len(sheet), np.nan) if roles.total is None else numbers[:, -1]

    parts = [
        key_part(sheet.columns[at], field, zone, sheet.place) for at, field in zip(roles.keys, fields, strict=True)
    ]
    keys, bags = encode(join_parts(parts))
    if roles.label is None:
        check_no_repeats(sheet, roles, keys, bags, bags)
        names = [sheet.names[at] for at in roles.values]
        named = layout.class_cols or layout.count_col
        doubt = None if named else doubt_columns(names, values, [column.percent for column in reported])
    else:
        names, values, total = pivot(sheet, roles, keys, bags, values[:, 0], total, layout, more_labels)
        grand_totals = pivot_summary(summary_sheet.text(roles.label), grand_totals[:, 0], names)
        doubt = None if filters_by(layout.where, sheet.names[roles.label], "IN") else doubt_labels(names, values)
    signed = any(column.percent for column in reported)
    table = Tabulation(
        keys=keys,
        names=_plain_names(names),
        values=values,
        total=total,
        said_units=PERCENTAGES if signed else said,
        signed=signed,
        grand_totals=grand_totals,
        doubt=doubt,
        sheet=sheet,
        roles=roles,
        first_row=first_rows(bags),
    )
    if doubt and (signed or not _may_add_up(values, total)):
        raise table.stray_error(doubt)
    _check_signs(sheet, roles, numbers, layout)
    _check_percent_signs(sheet, roles, reported, layout)
    return table


def _may_add_up(values: np.ndarray, total: np.ndarray) -> bool:
    """Whether these are counts that make up any stated total, so that the data's rows may yet lift a doubt."""
    known = np.nan_to_num(values)
    return bool(
        (known % 1 == 0).all() and (known >= 0).all() and (np.isnan(total) | (known.sum(axis=1) == total)).all()
    )


def _plain_names(names: list[str]) -> tuple[str, ...]:
    """Classes 0.0 and 1.0 are 0 and 1, as they are where the table keeps its types."""
    whole = all(re.fullmatch(r"-?[0-9]+\.0", name) for name in names)
    return tuple(name.removesuffix(".0") if whole else name for name in names)


def _check_filled(sheet: Sheet, roles: Roles) -> None:
    if not len(sheet):
        raise InputError(f"{sheet.source} has no proportions for any bag. It needs a row of numbers for each.")
    for at in roles.keys if roles.label is None else (*roles.keys, roles.label):
        for row in np.flatnonzero(is_empty(sheet.columns[at]))[:1]:
            raise InputError(f'"{sheet.names[at]}" is empty ({sheet.place(row)}). Fill it in, or remove the row.')


def _check_signs(sheet: Sheet, roles: Roles, values: np.ndarray, layout: ProportionsLayout) -> None:
    if not layout.noise_scale and (values < 0).any():
        row, column = np.argwhere(values < 0)[0]
        bag = ", ".join(str(sheet.columns[at][int(row)]) for at in roles.keys)
        raise InputError(
            f'Bag "{bag}" has a negative value, {describe_cell(sheet, roles.numbers[column], row)}. Correct it or, '
            f"if the counts carry privacy noise, give its standard deviation with {option('noise-scale')}."
        )


def _units_named(names: list[str]) -> str | None:
    said = {headings.units_named(name) for name in names}
    return said.pop() if len(said) == 1 else None


def _check_percent_signs(sheet: Sheet, roles: Roles, reported: Sequence[Numbers], layout: ProportionsLayout) -> None:
    signed = [sheet.names[at] for at, column in zip(roles.values, reported, strict=True) if column.percent]
    if not signed:
        return
    if layout.units not in (None, PERCENTAGES):
        raise InputError(
            f"{quote_some(signed)} in {sheet.source} has percent signs, so --units cannot be {layout.units}."
        )
    for at, column in zip(roles.values, reported, strict=True):
        if not column.percent and not layout.units and (column.values > 0).any():
            raise InputError(
                f'{quote_some(signed)} in {sheet.source} has percent signs, but "{sheet.names[at]}" has none. '
                f"Name classes of one unit with {option('class-cols')}, or give --units {PERCENTAGES}."
            )
