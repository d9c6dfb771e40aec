"""From reported numbers in a known unit to each bag's shares: totals, remainders, noise and suppression."""

from dataclasses import dataclass

import numpy as np

from llp_spark.errors import InputError
from llp_spark.readers.layout import COUNTS, NO_TOTAL, SKIP, option, to_paste
from llp_spark.readers.totals.bag_lines import show_keys
from llp_spark.readers.totals.sums import LEAST_ROUNDING, WHOLE, is_near, is_whole, miscount, rounding_allowance
from llp_spark.readers.totals.tabulation import Tabulation

_REST_REMEDY = (
    f"Add the missing class, name the remainder with {option('rest-label')}, "
    f"or say that it is like the rest with {option('ignore-rest')}."
)
_NOISE_REACH = 6  # standard deviations; Laplace noise has long tails


@dataclass(frozen=True)
class ReportedShares:
    """`values` has a column for each reported class and, if the remainder is a class, a last one for it."""

    values: np.ndarray
    population: np.ndarray
    suppressed: np.ndarray


def check_values(table: Tabulation, units: str) -> int:
    """Refuse bags whose values are negative, do not add up, or have gaps. Returns how many just miss their total."""
    layout, empty, sums = table.layout, np.isnan(table.values), np.nansum(table.values, axis=1)
    negative = (table.values < 0).any(axis=1) | (table.total < 0)
    if negative.any() and not layout.noise_scale:
        remedy = f"if the counts carry privacy noise, give its standard deviation with {option('noise-scale')}"
        raise table.refuse(negative, "has a negative value", f"Correct it or, {remedy}.")

    if units == COUNTS:
        whole, slack = table.total, _slack(table)
        leeway = slack + (len(table.names) > 1) * miscount(whole)
    else:
        allowance = rounding_allowance(table.values / WHOLE[units]) if len(table.names) > 1 else 0
        whole, slack = np.full(len(sums), WHOLE[units]), np.inf if layout.noise_scale else WHOLE[units] * allowance
        leeway = np.full(len(sums), slack)
    off = ~np.isnan(whole) & ~is_near(sums, whole, leeway)

    def refuse(bags: np.ndarray, remedy: str) -> None:
        if bags.any():
            at = np.argmax(bags)
            verb = f"{units} that add up to" if len(table.names) > 1 else "the value"
            expected = f"its total is {whole[at]:,.10g}" if units == COUNTS else f"the whole is {whole[at]:g}"
            raise table.refuse(bags, f"has {verb} {sums[at]:,.8g}, but {expected}", remedy)

    remedy = f"Correct it, or check --units, {option('class-cols')} and {option('total-col')}."
    if units == COUNTS:
        remedy += f" If the counts come multiplied, give {option('count-scale')}."
        remedy += f" If only the totals are wrong, give --total-col {NO_TOTAL}." * (len(table.names) > 1)
    refuse(off & (sums > whole), remedy)
    must_add_up = not table.has_rest_class and not layout.ignore_rest
    if must_add_up and units == COUNTS:
        withheld = empty.sum(axis=1) * layout.suppressed_below * layout.withholds_counts
        has_gaps = empty.all(axis=1) if layout.suppressed_below else empty.any(axis=1)
        refuse(off & (sums + withheld < whole - leeway) & ~has_gaps, _REST_REMEDY)
    elif must_add_up:
        refuse(
            off & (sums != 0) & ~empty.any(axis=1),
            _REST_REMEDY + " For counts, give --units counts." * (not layout.units),
        )

    gaps = empty.any(axis=1) & np.where(np.isnan(whole), ~is_near(sums, table.rows, slack), off)
    if gaps.any() and not layout.suppressed_below:
        raise table.refuse(
            gaps,
            f'has no number for "{table.names[np.argmax(empty[np.argmax(gaps)])]}"',
            f"If an empty cell means zero, give {to_paste('suppressed-below', '1')}. If small counts are withheld, "
            "give their threshold instead.",
        )
    nearly = ~np.isnan(whole) & ~off & ~is_near(sums, whole, slack) & (must_add_up | (sums > whole))
    return 0 if layout.withholds_counts else int(nearly.sum())


def compute_shares(table: Tabulation, units: str) -> ReportedShares:
    """An absent bag that was not skipped is one whose counts are suppressed."""
    layout, rows, total = table.layout, table.rows, table.total
    suppressed = np.isnan(table.values) & layout.withholds_counts
    counts = np.nan_to_num(table.values)
    if units != COUNTS:
        if (np.isnan(total) | is_near(total / WHOLE[units], 1, LEAST_ROUNDING)).all():
            total = np.full(len(rows), np.nan)  # a total of 100% is no head count
        counts = counts / WHOLE[units] * np.where(np.isnan(total), rows, total)[:, None]
    measured = _Measured(table, counts, total, suppressed.sum(axis=1))

    if table.has_rest_class:
        population = measured.population_with_rest(may_exceed_rows=units != COUNTS)
        counts = np.column_stack([counts, population - counts.sum(axis=1)])
        unknown = np.column_stack([suppressed, suppressed.any(axis=1)])
        suppressed = np.column_stack([suppressed, np.zeros(len(rows), bool)])
    else:
        population = measured.population_of_classes(shares_of_rows=units != COUNTS)
        if layout.noise_scale:  # spreading the difference evenly is unbiased; dividing by a noisy sum is not
            spread = np.where(measured.withheld, 0, population - counts.sum(axis=1)) / counts.shape[1]
            counts = counts + spread[:, None]
        unknown = suppressed
    unknown = unknown | (population <= 0)[:, None]
    shares = np.where(unknown, np.nan, counts / np.where(population > 0, population, 1)[:, None])
    if units != COUNTS and not table.has_rest_class:
        population = np.where(layout.ignore_rest & ~np.isnan(total), population, np.where(np.isnan(total), rows, total))
    return ReportedShares(shares, np.where(population > 0, population, rows), suppressed)


def _slack(table: Tabulation) -> float:
    """How far noise, or the rounding of weighted counts, can take the sum of a bag's counts."""
    classes = len(table.names)
    rounded = 0 if is_whole(table.values) else 0.5 * classes
    return rounded + 2 * _NOISE_REACH * table.layout.noise_scale * (classes + 1) ** 0.5


@dataclass(frozen=True)
class _Measured:
    """The table's values as counts, with zero in each bag's `withheld` cells."""

    table: Tabulation
    counts: np.ndarray
    total: np.ndarray
    withheld: np.ndarray

    def population_with_rest(self, may_exceed_rows: bool) -> np.ndarray:
        layout, rows = self.table.layout, self.table.rows
        sums, untold = self.counts.sum(axis=1), np.isnan(self.total)
        population = np.where(untold, rows, self.total)
        drift = 0.02 * rows if layout.rest_label else 0  # a voter file is never quite up to date
        over = untold & (sums > rows + drift + _slack(self.table))
        # Noise can carry a rare count far, but not many of them.
        beyond = untold & (sums > rows + drift + 3 * layout.noise_scale * self.counts.shape[1] ** 0.5)
        if layout.noise_scale and beyond.sum() > 2 + 0.02 * len(beyond):
            over = beyond
        if over.any() and not may_exceed_rows:
            at = np.argmax(over)
            raise self.table.refuse(
                over,
                f"has a count of {sums[at]:,.10g} but only {rows[at]:,.10g} rows in the data",
                f"If the rows are a sample, give each bag's full size in a column, named with {option('total-col')}. "
                f"If a row stands for several individuals, give {option('weight-col')}. "
                f"If the counts come multiplied, give the factor with {option('count-scale')}.",
            )
        if layout.rest_label:
            population = np.maximum(population, rows)
        else:
            self._check_coverage(population, population > 0)
        return population if layout.noise_scale else np.maximum(population, sums)

    def population_of_classes(self, shares_of_rows: bool) -> np.ndarray:
        layout, rows = self.table.layout, self.table.rows
        sums, untold = self.counts.sum(axis=1), np.isnan(self.total)
        stated = np.where(untold, rows, self.total)
        most = sums + self.withheld * layout.suppressed_below
        population = np.clip(stated, sums, most)
        if layout.noise_scale:
            # Noise averages out over the bags, which shows whether they count just the rows, or the stated total.
            gap, noise = stated - population, layout.noise_scale * (self.counts.shape[1] + 1) ** 0.5
            if abs(gap.sum()) <= 4 * noise * len(gap) ** 0.5:
                population = np.where(np.abs(gap) <= 2 * _NOISE_REACH * noise, stated, population)
        if not (shares_of_rows and untold.all()):
            self._check_coverage(population, (most != 0) | bool(layout.noise_scale))
        return population

    def _check_coverage(self, covered: np.ndarray, reported: np.ndarray) -> None:
        """Refuse counts of clearly fewer individuals than we hold: the others would be given their shares."""
        layout, is_absent = self.table.layout, self.table.first_row < 0
        if layout.ignore_rest:
            return
        rows = np.where(reported, self.table.rows, 0)
        gap = np.where(reported, rows - covered, 0)
        noise = layout.noise_scale * self.counts.shape[1] ** 0.5
        short = gap > 0.1 * rows + 2 * np.sqrt(rows) + 2 * _NOISE_REACH * noise
        if not short.any() and gap.sum() > 0.05 * rows.sum() + 1 + 4 * noise * len(gap) ** 0.5:
            short = gap > 0.05 * rows
        if not short.any():
            return
        if is_absent[short].all():
            raise InputError(
                f"{self.table.sheet.source} lacks {short.sum():,} of the data's bags, with too many rows for every "
                f"class to lie under {layout.suppressed_below:g}: {show_keys(self.table.keys.filter(short))}. "
                "Add the counts, or give "
                f"{to_paste('missing-totals', SKIP)}."
            )
        short &= ~is_absent
        at = np.argmax(short)
        raise self.table.refuse(
            short,
            f"has {rows[at]:,.10g} rows in the data, but its counts cover only {covered[at]:,.8g}",
            _REST_REMEDY,
        )
