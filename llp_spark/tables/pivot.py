"""A long table, with a row for each bag and class, as a matrix."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from llp_spark.errors import InputError
from llp_spark.proportions.totals import show_key
from llp_spark.tables import headings
from llp_spark.tables.cells import encode, group_codes, matches
from llp_spark.tables.contests import check_no_repeats, check_one_contest
from llp_spark.tables.layout import ProportionsLayout, option
from llp_spark.tables.roles import Roles
from llp_spark.tables.sheet import Sheet

MAX_CELLS = 100_000_000  # bags × classes


def pivot(
    sheet: Sheet,
    roles: Roles,
    keys: pa.Array,
    bags: np.ndarray,
    values: np.ndarray,
    row_totals: np.ndarray,
    layout: ProportionsLayout,
    more_labels: Sequence[str],
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The class names, the bags × classes values and the bags' totals of a long table."""
    assert roles.label is not None
    distinct, labels = encode(pa.concat_arrays([sheet.text(roles.label), pa.array(more_labels, pa.string())]))
    labels = labels[: len(sheet)]
    is_total = matches(distinct, headings.TOTAL_CLASS)
    part = ~is_total[labels]
    if not part.any():
        raise InputError(f'{sheet.source} has only totals in "{sheet.names[roles.label]}". Add a row for each class.')
    check_no_repeats(sheet, roles, keys, bags, group_codes([pa.array(bags), pa.array(labels)]))
    if roles.others:
        check_one_contest(sheet.filter(part), roles, bags[part], layout.where)
    if len(keys) * len(distinct) > MAX_CELLS:
        raise InputError(
            f"{sheet.source} has {len(keys):,} bags and {len(distinct):,} classes; the limit is {MAX_CELLS:,} pairs. "
            f"Check {option('label-col')}, or merge rare classes."
        )
    grid = np.full((len(keys), len(distinct)), np.nan if layout.suppressed_below else 0.0)
    grid[bags, labels] = values
    grid[np.bincount(bags, ~np.isnan(values)) == 0] = np.nan  # a bag with no number at all has no zeros either
    names, grid = distinct.filter(~is_total).to_pylist(), grid[:, ~is_total]
    _check_spellings(sheet.source, names, grid)

    row_totals = np.where(part | ~np.isnan(row_totals), row_totals, values)
    total, known = np.full(len(keys), np.nan), ~np.isnan(row_totals)
    total[bags[known]] = row_totals[known]
    for row in np.flatnonzero(known & (row_totals != total[bags]))[:1]:
        raise InputError(
            f'Bag "{show_key(keys[int(bags[row])].as_py())}" has two totals, {row_totals[row]:,.10g} and '
            f"{total[bags[row]]:,.10g} ({sheet.place(row)}). Give it one, or name it with {option('total-col')}."
        )
    return names, grid, total


def pivot_summary(labels: pa.Array, values: np.ndarray, names: list[str]) -> np.ndarray:
    """The Total rows of a long table, one under the other for each class."""
    found: dict[str, list[float]] = {name: [] for name in names}
    for label, value in zip(labels.to_pylist(), values, strict=True):
        found.get(label, []).append(value)
    grid = np.full((max(map(len, found.values())), len(names)), np.nan)
    for at, column in enumerate(found.values()):
        grid[: len(column), at] = column
    return grid


def _check_spellings(source: str, names: list[str], grid: np.ndarray) -> None:
    spellings: dict[str, int] = {}
    for at, name in enumerate(names):
        earlier = spellings.setdefault(" ".join(name.casefold().split()), at)
        if earlier != at and not (grid[:, [earlier, at]] > 0).all(axis=1).any():
            raise InputError(f'"{names[earlier]}" and "{name}" in {source} look like one class. Spell it one way.')
