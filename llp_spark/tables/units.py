"""Whether reported numbers are counts, fractions or percentages: inferred only where one reading fits."""

import numpy as np

from llp_spark.errors import InputError
from llp_spark.tables.headings import SHARES
from llp_spark.tables.layout import COUNTS, FRACTIONS, PERCENTAGES, ProportionsLayout
from llp_spark.tables.tabulation import Tabulation

WHOLE = {FRACTIONS: 1.0, PERCENTAGES: 100.0}


def rounding_allowance(shares: np.ndarray) -> float:
    """How far from one rounding can take the sum of a bag's shares."""
    to_whole_percent = np.nanmax(np.abs(shares * 100 - np.round(shares * 100)), initial=0) < 1e-4
    return float(np.clip(shares.shape[1] * (0.005 if to_whole_percent else 0.0005), 0.011, 0.05)) + 1e-6


def infer_units(table: Tabulation, layout: ProportionsLayout) -> str | None:
    """The unit; None for whole numbers that add up to about 100, where only the bags' rows can tell."""
    if layout.units:
        return layout.units
    known = table.values[~np.isnan(table.values)]
    whole = bool((known == np.round(known)).all())
    sums = np.nansum(table.values, axis=1)
    sums = sums[sums != 0] if sums.any() else np.ones(1)
    if table.said_units == PERCENTAGES and (table.signed or sums.max() > 1.05):
        return PERCENTAGES
    if table.said_units == COUNTS and (whole or layout.noise_scale or sums.max() > 1.05):
        return COUNTS
    if table.said_units is None and layout.imperfect and (whole or np.abs(known).max() > 1):
        return COUNTS
    if len(table.names) == 1:
        return _units_of_one_column(table, known, whole)
    return _units_of_classes(table, sums, whole, layout)


def settle_with_rows(table: Tabulation, bags: np.ndarray, rows: np.ndarray) -> str:
    """Whole numbers that add up to about 100 are counts if they add up to the rows."""
    sums = np.nansum(table.values[bags], axis=1)
    return COUNTS if ((sums == rows) | (sums == 0)).all() else PERCENTAGES


def _units_of_one_column(table: Tabulation, known: np.ndarray, whole: bool) -> str:
    largest, said = known.max(initial=0), table.said_units
    if largest == 0:
        return FRACTIONS
    if said == PERCENTAGES:
        raise _ambiguous(table, FRACTIONS, PERCENTAGES)
    if whole and said is None:
        if largest > 100 or not np.isnan(table.total).all():
            return COUNTS
        raise _ambiguous(table, COUNTS, *([FRACTIONS] if largest == 1 else []), PERCENTAGES)
    if largest <= 1:
        return FRACTIONS
    if largest > 100 and said is None:
        raise _ambiguous(table, COUNTS, PERCENTAGES)
    if np.median(known[known > 0]) <= 1:  # small percentages, or fractions with a slip
        raise _ambiguous(table, FRACTIONS, PERCENTAGES)
    return PERCENTAGES


def _units_of_classes(table: Tabulation, sums: np.ndarray, whole: bool, layout: ProportionsLayout) -> str | None:
    hundreds = np.abs(sums - 100) <= 100 * rounding_allowance(table.values / 100)
    if table.said_units == PERCENTAGES and (np.abs(sums - 1) > 0.05).any():
        raise _ambiguous(table, FRACTIONS, PERCENTAGES)
    if table.said_units == SHARES or not whole:
        if np.median(sums) <= 2:
            return FRACTIONS
        return PERCENTAGES if table.said_units or np.median(sums) <= 110 else COUNTS
    has_total = ~np.isnan(table.total)
    if has_total.any():
        totals = table.total[has_total]
        if (totals == 100).all():
            return None
        if not hundreds.all() or (np.nansum(table.values[has_total], axis=1) == totals).all():
            return COUNTS
        if layout.explains_rest and (totals >= 100).all():
            raise _ambiguous(table, COUNTS, PERCENTAGES)
        return PERCENTAGES
    small = sums.max() <= 100 or hundreds[sums > 100].all()
    if layout.rest_label and small:
        raise _ambiguous(table, COUNTS, PERCENTAGES)
    if (sums == 1).all():
        return FRACTIONS
    return None if hundreds.all() or (sums == 100).mean() >= 0.6 else COUNTS


def _ambiguous(table: Tabulation, *readings: str) -> InputError:
    bag, column = np.unravel_index(np.nanargmax(table.values), table.values.shape)
    value = table.values[bag, column]
    meanings = {
        COUNTS: f"{value:g} individuals",
        FRACTIONS: f"a fraction, {100 * value:g}%",
        PERCENTAGES: f"a percentage, {value:g}%",
    }
    return table.error(
        np.array([bag]),
        f'has {value:g} for "{table.names[column]}", which could be {" or ".join(meanings[each] for each in readings)}',
        f"Give the unit: {' or '.join(f'--units {each}' for each in readings)}.",
    )
