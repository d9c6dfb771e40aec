"""Whether reported numbers are counts, fractions or percentages: settled only where one reading fits."""

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.readers.layout import COUNTS, FRACTIONS, PERCENTAGES, option
from llp_spark.readers.totals import headings
from llp_spark.readers.totals.headings import SHARES, is_like
from llp_spark.readers.totals.sums import WHOLE, is_near, is_whole, make_a_whole
from llp_spark.readers.totals.tabulation import Tabulation

_ROUNDED_UP = 1.05  # the most that rounding makes of a whole


def settle_units(table: Tabulation) -> str:
    layout, source = table.layout, table.sheet.source
    if any(table.signed):
        _check_percent_signs(table)
    units = layout.units or (PERCENTAGES if any(table.signed) else _only_reading(table))
    if units != COUNTS and table.were_added and (table.has_rest_class or layout.ignore_rest or table.parts_are_shares):
        raise InputError(f"{source} has {units}, and {option('add-up-over')} needs counts. Give the counts.")
    return units


def _only_reading(table: Tabulation) -> str:
    values, said, layout = table.values, table.said_units, table.layout
    sums, several, whole = np.nansum(values, axis=1), len(table.names) > 1, is_whole(values)
    counted = sums != 0
    largest, typical = np.abs(sums).max(initial=0), np.median(sums[counted]) if counted.any() else 0
    stated = np.where(np.isin(table.total, list(WHOLE.values())), np.nan, table.total)  # 100 may be no head count
    shares = make_a_whole(values) if several else None
    for name in table.value_names:
        if is_like(name, headings.LIKE_OTHER_UNIT):
            raise InputError(
                f'"{name}" in {table.sheet.source} is not named like a count, a fraction or a percentage. Divide it '
                f"down to one of those and give --units, or leave it out with {option('class-cols')}."
            )

    if said in (None, COUNTS):
        if several and any((is_near(sums, size) | ~counted).all() for size in (table.rows, stated)):
            return COUNTS
        if layout.count_scale != 1 or (said == COUNTS and (whole or layout.noise_scale or largest > _ROUNDED_UP)):
            return COUNTS
        if table.parts_are_shares:
            raise _ambiguous(table, COUNTS, PERCENTAGES)
        if layout.is_about_counts and (whole or largest > _ROUNDED_UP) and not shares:
            return COUNTS
    if shares == PERCENTAGES and said is None and whole and layout.explains_rest and not (table.total <= 100).any():
        raise _ambiguous(table, COUNTS, PERCENTAGES)
    if shares or not largest:
        return shares or FRACTIONS
    mostly_over_one = 2 * (sums > _ROUNDED_UP).sum() > counted.sum()
    if (said == PERCENTAGES and largest > _ROUNDED_UP) or (said == SHARES and mostly_over_one and largest <= 100):
        return PERCENTAGES
    if (typical <= _ROUNDED_UP if several else largest <= 1) and (said == SHARES or not whole):
        if said in (COUNTS, PERCENTAGES):
            raise _ambiguous(table, FRACTIONS, said)
        return FRACTIONS

    may_be_shares = said is not None or all(is_like(name, headings.LIKE_SHARE) for name in table.value_names)
    if whole:
        are_counts = largest > 100 * _ROUNDED_UP**several or not np.isnan(stated).all() or not table.has_rest_class
        are_counts |= several and table.were_added  # the user may add up nothing but counts
    else:  # weighted counts
        are_counts = several and typical > 100 * _ROUNDED_UP
    if are_counts and not may_be_shares:
        return COUNTS
    raise _ambiguous(table, *([COUNTS] if not said else []), *([FRACTIONS] if typical <= 1 else []), PERCENTAGES)


def _check_percent_signs(table: Tabulation) -> None:
    units, source = table.layout.units, table.sheet.source
    signed = quote_some(name for name, has in zip(table.value_names, table.signed, strict=True) if has)
    if units not in (None, PERCENTAGES):
        raise InputError(f"{signed} in {source} has percent signs, so --units cannot be {units}.")
    for name, has, column in zip(table.value_names, table.signed, table.values.T, strict=False):
        if not has and not units and (column > 0).any():
            raise InputError(
                f'{signed} in {source} has percent signs, but "{name}" has none. '
                f"Name classes of one unit with {option('class-cols')}, or give --units {PERCENTAGES}."
            )


def _ambiguous(table: Tabulation, *readings: str) -> InputError:
    bag, column = np.unravel_index(np.nanargmax(table.values), table.values.shape)
    value = table.values[bag, column]
    meanings = {
        COUNTS: f"{value:g} individuals",
        FRACTIONS: f"a fraction, {100 * value:g}%",
        PERCENTAGES: f"a percentage, {value:g}%",
    }
    return table.refuse(
        np.arange(len(table.rows)) == bag,
        f'has {value:g} for "{table.names[column]}", which could be {" or ".join(meanings[each] for each in readings)}',
        f"If it is, give the unit: {' or '.join(f'--units {each}' for each in readings)}. A mean or an amount is no "
        "proportion.",
    )
