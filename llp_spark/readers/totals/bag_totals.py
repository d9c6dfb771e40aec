"""Each bag's total, from a column that may repeat it on the rows of its classes and of its parts."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import InputError
from llp_spark.readers.cells import group_codes
from llp_spark.readers.layout import PER, option, to_paste
from llp_spark.readers.sheet import Sheet
from llp_spark.readers.totals.roles import Roles
from llp_spark.readers.totals.sums import is_near, miscount


def add_totals(
    sheet: Sheet, roles: Roles, bags: np.ndarray, totals: np.ndarray, values: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The sum over a bag's parts. If parts repeat a total, the numbers or the user must say whether they share it.

    bags, totals: per row of the sheet. values, rows: per bag, its values and its rows in the data.
    """
    if np.isnan(totals).all():
        return np.full(len(rows), np.nan)
    columns = roles.part_columns
    is_per_row = roles.label is None and not roles.total_per
    parts = np.arange(len(bags)) if is_per_row else _split(bags, sheet, roles.total_per or columns)
    for row in np.flatnonzero(_differs(parts, totals))[:1]:
        raise InputError(
            f"A bag has two totals, {totals[row]:,.10g} and {_largest(parts, totals)[parts[row]]:,.10g} "
            f"({sheet.place(row)}). Give it one, or check {option('total-col')}."
        )
    added = _sum_per_bag(parts, bags, totals, len(rows))
    if roles.total_per or not roles.parts:
        return added

    per = _varies_with(sheet, columns, bags, parts, totals)
    once = added if per is None else _sum_per_bag(_split(bags, sheet, per), bags, totals, len(rows))
    at_stake, counted = added > once, np.nansum(values, axis=1)
    if not at_stake.any():
        return added
    evidence = [(is_near(size, each, miscount(each)), each) for size in (counted, rows) for each in (once, added)]
    for holds, reading in (*evidence, (counted > once + miscount(once), added)):
        if 2 * holds[at_stake].sum() > at_stake.sum():
            return reading
    if roles.total_is_guess:  # it is used only once the user names it
        return once
    name, at = sheet.names[roles.numbers[-1]], np.argmax(at_stake)

    def give(per: Sequence[int]) -> str:
        first, *others = (sheet.names[column] for column in per)
        return f"give {to_paste('total-col', name + PER + first, *others)}"

    as_own = give(columns) if len(columns) == len(roles.parts) else "add up the rows yourself"
    raise InputError(
        f'Rows that are added up repeat their "{name}" ({sheet.place(int(np.argmax(bags == at)))}). If they share '
        f"it, so that this bag has {once[at]:,.10g}, {give(per or roles.keys)}. If each counts other individuals, "
        f"{added[at]:,.10g} in all, {as_own}."
    )


def _varies_with(
    sheet: Sheet, columns: Sequence[int], bags: np.ndarray, parts: np.ndarray, totals: np.ndarray
) -> list[int] | None:
    """The `columns`, less those over which a total mostly repeats. None if totals vary even where all are the same."""

    def mostly_repeat(groups: np.ndarray, subgroups: np.ndarray) -> bool:
        has_several = _differs(groups, np.where(totals > 0, subgroups + 1.0, 0))
        return 2 * len(np.unique(groups[_differs(groups, totals)])) <= len(np.unique(groups[has_several]))

    kept = list(columns)
    for column in columns:
        fewer = [at for at in kept if at != column]
        if mostly_repeat(_split(bags, sheet, fewer), _split(bags, sheet, kept)):
            kept = fewer
    return kept if mostly_repeat(_split(bags, sheet, kept), parts) else None


def _split(bags: np.ndarray, sheet: Sheet, columns: Sequence[int]) -> np.ndarray:
    """Each row's group within its bag. A precinct typed with another kind of space must not get a second total."""
    cells = (pc.replace_substring_regex(sheet.text(at), r"[\s\pZ]+", " ") for at in columns)
    return group_codes([pa.array(bags), *cells])


def _largest(groups: np.ndarray, totals: np.ndarray) -> np.ndarray:
    largest = np.full(groups.max() + 1, np.nan)
    np.fmax.at(largest, groups, totals)
    return largest


def _differs(groups: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The rows under their group's largest total. A zero states none, as for a voting mode that nobody used."""
    return (totals != 0) & (totals < _largest(groups, totals)[groups])


def _sum_per_bag(groups: np.ndarray, bags: np.ndarray, totals: np.ndarray, size: int) -> np.ndarray:
    """With one total from each of the `groups`; NaN for a bag that has none."""
    largest = _largest(groups, totals)
    bag_of_group = np.zeros(len(largest), int)
    bag_of_group[groups] = bags
    has_total = np.bincount(bag_of_group, ~np.isnan(largest), size) > 0
    return np.where(has_total, np.bincount(bag_of_group, np.nan_to_num(largest), size), np.nan)
