"""Whether each bag's values can be right: none is negative, they add up, and none is missing."""

from dataclasses import dataclass

import numpy as np

from llp_spark.errors import InputError
from llp_spark.readers.cells import first_true
from llp_spark.readers.layout import COUNTS, NO_TOTAL, option, to_paste
from llp_spark.readers.totals.sums import WHOLE, is_near, miscount, rounding_allowance
from llp_spark.readers.totals.tabulation import Tabulation
from llp_spark.readers.totals.values.population import REST_REMEDY, count_slack


@dataclass(frozen=True)
class _Balance:
    """Each bag's `sums` beside its `whole`: its total if they are counts (NaN without one), or else 1 or 100.

    slack: how far rounding and noise can take a sum. leeway: that, and what a published total may be off by.
    """

    sums: np.ndarray
    whole: np.ndarray
    slack: float
    leeway: np.ndarray | float

    def misses_by(self, distance: np.ndarray | float) -> np.ndarray:
        return ~np.isnan(self.whole) & ~is_near(self.sums, self.whole, distance)


def check_values(table: Tabulation, units: str) -> int:
    """Refuse bags whose values are negative, do not add up, or have gaps. Returns how many just miss their total."""
    _check_not_negative(table)
    balance = _balance(table, units)
    is_off = balance.misses_by(balance.leeway)
    is_over = balance.sums > balance.whole
    must_add_up = not table.has_rest_class and not table.layout.ignore_rest

    if (is_off & is_over).any():
        raise _refusal(table, units, balance, is_off & is_over, _remedy_for_excess(table, units))
    if must_add_up:
        _check_not_short(table, units, balance, is_off)
    _check_no_gaps(table, balance, is_off)

    if table.layout.withholds_counts:
        return 0
    just_miss = balance.misses_by(balance.slack) & ~is_off & (must_add_up | is_over)
    return int(just_miss.sum())


def _check_not_negative(table: Tabulation) -> None:
    is_negative = (table.values < 0).any(axis=1) | (table.total < 0)
    if is_negative.any() and not table.layout.noise_scale:
        remedy = f"if the counts carry privacy noise, give its standard deviation with {option('noise-scale')}"
        raise table.refuse(is_negative, "has a negative value", f"Correct it or, {remedy}.")


def _balance(table: Tabulation, units: str) -> _Balance:
    sums = np.nansum(table.values, axis=1)
    if units == COUNTS:
        slack = count_slack(table)
        return _Balance(sums, table.total, slack, slack + miscount(table.total) if table.has_several else slack)
    whole = WHOLE[units]
    if table.layout.noise_scale:
        slack = np.inf
    else:
        slack = whole * rounding_allowance(table.values / whole) if table.has_several else 0
    return _Balance(sums, np.full(len(sums), whole), slack, slack)


def _remedy_for_excess(table: Tabulation, units: str) -> str:
    remedy = f"Correct it, or check --units, {option('class-cols')} and {option('total-col')}."
    if units == COUNTS:
        remedy += f" If the counts come multiplied, give {option('count-scale')}."
    if units == COUNTS and table.has_several:
        remedy += f" If only the totals are wrong, give --total-col {NO_TOTAL}."
    return remedy


def _check_not_short(table: Tabulation, units: str, balance: _Balance, is_off: np.ndarray) -> None:
    """Refuse bags that fall short of their whole, unless their empty cells can account for it."""
    layout = table.layout
    is_empty = np.isnan(table.values)
    remedy = REST_REMEDY
    if units == COUNTS:
        at_most = balance.sums + is_empty.sum(axis=1) * layout.most_withheld
        has_gaps = is_empty.all(axis=1) if layout.suppressed_below else is_empty.any(axis=1)
        is_short = is_off & (at_most < balance.whole - balance.leeway) & ~has_gaps
    else:
        is_short = is_off & (balance.sums != 0) & ~is_empty.any(axis=1)
        if not layout.units:
            remedy += " For counts, give --units counts."
    if is_short.any():
        raise _refusal(table, units, balance, is_short, remedy)


def _check_no_gaps(table: Tabulation, balance: _Balance, is_off: np.ndarray) -> None:
    """An empty cell is zero if the others fill the bag: its whole or, without one, its rows."""
    if table.layout.suppressed_below:
        return
    is_empty = np.isnan(table.values)
    misses_rows = ~is_near(balance.sums, table.rows, balance.slack)
    has_gap = is_empty.any(axis=1) & np.where(np.isnan(balance.whole), misses_rows, is_off)
    if has_gap.any():
        column = first_true(is_empty[first_true(has_gap)])
        raise table.refuse(
            has_gap,
            f'has no number for "{table.names[column]}"',
            f"If an empty cell means zero, give {to_paste('suppressed-below', '1')}. If small counts are withheld, "
            "give their threshold instead.",
        )


def _refusal(table: Tabulation, units: str, balance: _Balance, bags: np.ndarray, remedy: str) -> InputError:
    at = first_true(bags)
    values = f"{units} that add up to" if table.has_several else "the value"
    whole = balance.whole[at]
    expected = f"its total is {whole:,.10g}" if units == COUNTS else f"the whole is {whole:g}"
    return table.refuse(bags, f"has {values} {balance.sums[at]:,.8g}, but {expected}", remedy)
