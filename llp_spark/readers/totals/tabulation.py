"""From the rows that are bags, long or wide, to one row per bag of the data and one column per class."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from llp_spark.errors import InputError, quote_some
from llp_spark.grammar.patterns import matches
from llp_spark.proportions.bags.totals import show_key
from llp_spark.readers.cells import encode, first_rows, group_codes, is_empty
from llp_spark.readers.layout import COUNTS, ProportionsLayout, option
from llp_spark.readers.numbers import read_numbers
from llp_spark.readers.sheet import Sheet
from llp_spark.readers.totals import headings
from llp_spark.readers.totals.adding_up import add_columns, add_rows, counted_once
from llp_spark.readers.totals.bag_lines import BagLines
from llp_spark.readers.totals.bag_totals import add_totals
from llp_spark.readers.totals.contests import check_no_repeats, check_one_contest, keep_filled, refined
from llp_spark.readers.totals.roles import Roles
from llp_spark.readers.totals.sums import is_clearly_more, make_a_whole

MAX_CELLS = 100_000_000  # bags × classes, in long form
_FAR_OVER = 2  # times their total: neither noise nor a miscount takes counts so far


@dataclass(frozen=True)
class Tabulation:
    """The numbers as reported for the data's bags, before their classes and their unit are settled.

    keys, rows: the data's bags, and how many rows each has.
    names: the classes, or the one column of positives.
    values: bags × names; NaN for an empty cell or a mark.
    total: each bag's reported total, NaN where there is none.
    first_row: where each bag starts in `sheet`; -1 if it is absent.
    said_units: what the names of the columns say that the values are.
    signed: for each column of values, whether it has percent signs.
    were_added: some rows were added up.
    parts_are_shares: each part that was added up made a whole of its own.
    layout: with the noise and the threshold that apply to `values`.
    """

    keys: pa.Array
    rows: np.ndarray
    names: tuple[str, ...]
    values: np.ndarray
    total: np.ndarray
    first_row: np.ndarray
    said_units: str | None
    signed: tuple[bool, ...]
    were_added: bool
    parts_are_shares: bool
    sheet: Sheet
    roles: Roles
    layout: ProportionsLayout

    @property
    def has_rest_class(self) -> bool:
        return bool(self.layout.rest_label) or len(self.names) == 1

    @property
    def value_names(self) -> list[str]:
        return [self.sheet.names[at] for at in self.roles.values]

    @property
    def total_name(self) -> str:
        return self.sheet.names[self.roles.numbers[-1]]

    def of_bags(self, kept: np.ndarray) -> Self:
        if kept.all():
            return self
        arrays = {name: getattr(self, name)[kept] for name in ("rows", "values", "total", "first_row")}
        return replace(self, keys=self.keys.filter(kept), **arrays)

    def refuse(self, bags: np.ndarray, problem: str, remedy: str) -> InputError:
        """An error about the first of the `bags` that are true, which counts the rest."""
        more, at = f", the first of {bags.sum():,} such bags" if bags.sum() > 1 else "", int(np.argmax(bags))
        place = self.sheet.place(self.first_row[at])
        return InputError(f'Bag "{show_key(self.keys[at].as_py())}" {problem} ({place}){more}. {remedy}')


def sort_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Sorted as text, or by value if all are whole numbers."""
    names = sorted(set(names))
    return tuple(sorted(names, key=int) if all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names) else names)


def plain_names(names: Sequence[str]) -> tuple[str, ...]:
    """Classes 0.0 and 1.0 are 0 and 1, as they are where the table keeps its types."""
    whole = all(re.fullmatch(r"-?[0-9]+\.0", name) for name in names)
    return tuple(name.removesuffix(".0") if whole else name for name in names)


def tabulate(
    found: BagLines, roles: Roles, keys: pa.Array, rows: np.ndarray, layout: ProportionsLayout, labels: Sequence[str]
) -> Tabulation:
    """`labels`: classes of a long table that these rows need not hold."""
    sheet, bags, size = found.sheet, found.bags, len(keys)
    first_row = np.full(size, -1)
    first_row[bags[::-1]] = np.arange(len(bags))[::-1]
    names = sheet.short_names(roles.values)
    said = headings.SHARES if names == ["label"] else headings.units_named(names)
    units = {at: COUNTS if at == roles.total else layout.units or said for at in roles.numbers}
    columns = read_numbers(sheet, units, layout)
    values = np.column_stack([column.values for column in columns[: len(names)]])
    totals = np.full(len(sheet), np.nan) if roles.total is None else columns[-1].values
    added_columns = len(names) if layout.count_col else 1
    if added_columns > 1:
        names, values = [" + ".join(names)], add_columns(sheet, roles, values, layout)

    # A row fills one cell of a grid: a bag's whole line if the table is wide, and one class of it if it is long.
    cells, width = bags, 1
    if roles.label is not None:
        kept = _labelled_rows(sheet, roles.label, values[:, 0])
        sheet, bags, values, totals = sheet.filter(kept), bags[kept], values[kept], totals[kept]
        names, positions = _labels(sheet, roles.label, labels, size)
        cells, width = bags * len(names) + positions, len(names)
    parts = parts_are_shares = 0
    if np.bincount(cells).max(initial=0) > 1:
        groups = group_codes([pa.array(cells)])
        check_no_repeats(sheet, roles, groups)
        kept = counted_once(sheet, roles, groups, values, layout)
        sheet, bags, cells, values, totals = sheet.filter(kept), bags[kept], cells[kept], values[kept], totals[kept]
        groups, of_parts = group_codes([pa.array(cells)]), refined(bags, sheet, roles.parts)
        part_sums = np.bincount(of_parts, np.nansum(values, axis=1))[:, None]
        parts, parts_are_shares = np.bincount(groups).max(), make_a_whole(part_sums) is not None
        cells, values = cells[first_rows(groups)], add_rows(sheet.place, groups, values, layout)

    grid = np.full((size * width, values.shape[1]), np.nan if layout.suppressed_below else 0.0)
    grid[cells] = values
    grid = grid.reshape(size, len(names))
    has_number = np.bincount(cells // max(width, 1), ~np.isnan(values).all(axis=1), size) > 0
    grid[~has_number] = np.nan
    if roles.label is not None and len(sheet):
        _check_long(sheet, roles, bags, is_clearly_more(np.nansum(grid) / layout.count_scale, rows.sum()), layout.where)
        _check_spellings(sheet.source, names, grid)
    total = add_totals(sheet, roles, bags, totals, grid, rows)

    # A total is scaled with the counts, unless they show that it was not multiplied.
    scale = layout.count_scale
    total_scale = 1 if np.nansum(grid[~np.isnan(total)]) > _FAR_OVER * np.nansum(total) else scale
    noise = layout.noise_scale * (max(parts, 1) * added_columns) ** 0.5 / scale
    return Tabulation(
        keys=keys,
        rows=rows,
        names=plain_names(names),
        values=np.divide(grid, scale, out=grid),
        total=total / total_scale,
        first_row=first_row,
        said_units=said,
        signed=tuple(column.percent for column in columns[: len(roles.values)]),
        were_added=parts > 1,
        parts_are_shares=parts > 1 and bool(parts_are_shares),
        sheet=found.sheet,
        roles=roles,
        layout=replace(layout, noise_scale=noise, suppressed_below=layout.suppressed_below / scale),
    )


def _labelled_rows(sheet: Sheet, label: int, values: np.ndarray) -> np.ndarray:
    unlabelled, name = is_empty(sheet.columns[label]), sheet.names[label]
    for row in np.flatnonzero(unlabelled & (np.abs(values) > 0))[:1]:
        raise InputError(
            f'"{name}" is empty ({sheet.place(row)}). Fill it in or, if such rows count no class, leave them out with '
            f"{keep_filled(name)}."
        )
    return ~unlabelled


def _labels(sheet: Sheet, label: int, more: Sequence[str], bags: int) -> tuple[list[str], np.ndarray]:
    """The distinct labels, and each row's position among them."""
    names, positions = encode(pa.concat_arrays([sheet.text(label), pa.array(more, pa.string())]))
    if bags * len(names) > MAX_CELLS:
        raise InputError(
            f"{sheet.source} has {bags:,} bags and {len(names):,} classes; the limit is {MAX_CELLS:,} pairs. "
            f"Check {option('label-col')}, or merge rare classes."
        )
    return names.to_pylist(), positions[: len(sheet)]


def _check_long(sheet: Sheet, roles: Roles, bags: np.ndarray, exceeds_rows: bool, where: str | None) -> None:
    """The columns that are added up over may hide contests too, if the counts then exceed the rows."""
    assert roles.label is not None
    columns = [*roles.others(sheet), *(roles.parts if exceeds_rows else ())]
    if columns and (classes := ~matches(sheet.text(roles.label), headings.LIKE_TOTAL)).any():
        check_one_contest(sheet.filter(classes), roles, columns, bags[classes], where)


def _check_spellings(source: str, names: list[str], grid: np.ndarray) -> None:
    spellings: dict[str, int] = {}
    for at, name in enumerate(names):
        earlier = spellings.setdefault(" ".join(name.casefold().split()), at)
        if earlier != at and not (grid[:, [earlier, at]] > 0).all(axis=1).any():
            raise InputError(f"{quote_some([names[earlier], name])} in {source} look like one class. Spell it one way.")
