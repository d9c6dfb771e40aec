"""Each bag's total, from a column that may repeat it on the rows of its classes and of its parts."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import InputError
from llp_spark.readers.cells import first_true, group_codes, mostly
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
    # A part is the rows that must agree on their total.
    if roles.label is None and not roles.total_per:
        parts = np.arange(len(bags))
    else:
        parts = _split(bags, sheet, roles.total_per or roles.part_columns)
    _check_one_total_each(sheet, parts, totals)
    if_own = _sum_per_bag(parts, bags, totals, len(rows))
    if roles.total_per or not roles.parts:
        return if_own

    shared_per = _varies_with(sheet, roles.part_columns, bags, parts, totals)
    if shared_per is None:
        return if_own
    if_shared = _sum_per_bag(_split(bags, sheet, shared_per), bags, totals, len(rows))
    settled = _borne_out(if_shared, if_own, np.nansum(values, axis=1), rows)
    if settled is not None:
        return settled
    if roles.total_is_guess:  # it is used only once the user names it
        return if_shared
    raise _shared_or_own(sheet, roles, bags, shared_per, if_shared, if_own)


def _check_one_total_each(sheet: Sheet, parts: np.ndarray, totals: np.ndarray) -> None:
    differs = _differs(parts, totals)
    if differs.any():
        row = first_true(differs)
        other = _largest(parts, totals)[parts[row]]
        raise InputError(
            f"A bag has two totals, {totals[row]:,.10g} and {other:,.10g} "
            f"({sheet.place(row)}). Give it one, or check {option('total-col')}."
        )


def _borne_out(if_shared: np.ndarray, if_own: np.ndarray, counted: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
    """Whichever totals the counts or the rows bear out, in most of the bags where the two differ."""
    at_stake = if_own > if_shared
    if not at_stake.any():
        return if_own
    for sizes in (counted, rows):
        for totals in (if_shared, if_own):
            if mostly(is_near(sizes, totals, miscount(totals))[at_stake]):
                return totals
    exceeds_shared = counted > if_shared + miscount(if_shared)
    return if_own if mostly(exceeds_shared[at_stake]) else None


def _shared_or_own(
    sheet: Sheet, roles: Roles, bags: np.ndarray, shared_per: Sequence[int], if_shared: np.ndarray, if_own: np.ndarray
) -> InputError:
    name = sheet.names[roles.numbers[-1]]
    bag = first_true(if_own > if_shared)

    def give_total_per(columns: Sequence[int]) -> str:
        first, *others = (sheet.names[at] for at in columns)
        return f"give {to_paste('total-col', name + PER + first, *others)}"

    as_shared = give_total_per(shared_per or roles.keys)
    as_own = "add up the rows yourself" if roles.adds_whatever_repeats else give_total_per(roles.part_columns)
    return InputError(
        f'Rows that are added up repeat their "{name}" ({sheet.place(first_true(bags == bag))}). If they share '
        f"it, so that this bag has {if_shared[bag]:,.10g}, {as_shared}. If each counts other individuals, "
        f"{if_own[bag]:,.10g} in all, {as_own}."
    )


def _varies_with(
    sheet: Sheet, columns: Sequence[int], bags: np.ndarray, parts: np.ndarray, totals: np.ndarray
) -> list[int] | None:
    """The `columns`, less those over which a total mostly repeats. None if totals vary even where all are the same."""
    kept = list(columns)
    for column in columns:
        fewer = [at for at in kept if at != column]
        if _mostly_repeat(totals, _split(bags, sheet, fewer), _split(bags, sheet, kept)):
            kept = fewer
    return kept if _mostly_repeat(totals, _split(bags, sheet, kept), parts) else None


def _mostly_repeat(totals: np.ndarray, groups: np.ndarray, subgroups: np.ndarray) -> bool:
    """Of the groups in which several subgroups state a total, whether at least half state just one number."""
    stating = np.where(totals > 0, subgroups + 1.0, 0)  # from 1, since `_differs` passes over zeros
    with_several_subgroups = np.unique(groups[_differs(groups, stating)])
    with_several_totals = np.unique(groups[_differs(groups, totals)])
    return len(with_several_totals) <= len(with_several_subgroups) / 2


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
