"""From reported numbers in a known unit to each bag's shares: totals, remainders, noise and suppression."""

from dataclasses import dataclass

import numpy as np

from llp_spark.errors import InputError
from llp_spark.tables.layout import COUNTS, ProportionsLayout, option
from llp_spark.tables.tabulation import Tabulation
from llp_spark.tables.units import WHOLE, rounding_allowance

_REST_REMEDY = (
    f"Add the missing class, name the remainder with {option('rest-label')}, "
    f"or say that it is like the rest with {option('ignore-rest')}."
)
_NOISE_REACH = 6  # standard deviations; Laplace noise has long tails


@dataclass(frozen=True)
class Shares:
    """`values` has a column for each reported class and, if the remainder is a class, a last one for it."""

    values: np.ndarray
    population: np.ndarray
    suppressed: np.ndarray


def has_rest_class(table: Tabulation, layout: ProportionsLayout) -> bool:
    return bool(layout.rest_label) or len(table.names) == 1


def check_sums(table: Tabulation, units: str, layout: ProportionsLayout) -> None:
    """Refuse bags whose values do not add up, as far as that shows without the data."""
    empty, sums = np.isnan(table.values), np.nansum(table.values, axis=1)
    whole, slack = _whole(table, units, layout)

    def refuse(bags: np.ndarray, remedy: str) -> None:
        if bags.any():
            at = np.argmax(bags)
            verb = f"{units} that add up to" if len(table.names) > 1 else "the value"
            expected = f"its total is {whole[at]:,.10g}" if units == COUNTS else f"the whole is {whole[at]:g}"
            raise table.error(np.flatnonzero(bags), f"has {verb} {sums[at]:,.8g}, but {expected}", remedy)

    refuse(sums > whole + slack, f"Correct it, or check --units, {option('class-cols')} and {option('total-col')}.")
    if not has_rest_class(table, layout) and not layout.ignore_rest:
        withheld = empty.sum(axis=1) * (layout.suppressed_below if units == COUNTS else 0)
        short = (sums + withheld < whole - slack) & ~empty.all(axis=1)
        if units != COUNTS:
            short &= sums != 0
        if units != COUNTS or not layout.suppressed_below:
            short &= ~empty.any(axis=1)
        refuse(short, _REST_REMEDY + ("" if layout.units or units == COUNTS else " For counts, give --units counts."))


def check_empty_cells(
    table: Tabulation, units: str, layout: ProportionsLayout, bags: np.ndarray, rows: np.ndarray
) -> list[str]:
    """Refuse empty cells of `bags` that may not be zeros. Returns a note if only the table's form says they are."""
    if layout.suppressed_below or not np.isnan(table.values).any():
        return []
    empty, sums = np.isnan(table.values[bags]), np.nansum(table.values[bags], axis=1)
    whole, slack = _whole(table, units, layout)
    stated = ~np.isnan(whole[bags])
    gaps = empty.any(axis=1) & ~(np.abs(sums - np.where(stated, whole[bags], rows)) <= slack)
    if not gaps.any():
        return []
    # A pivot leaves its zeros null. Its counts miss the rows only if a remainder is left, or the rows are a sample.
    is_pivot = table.sheet.separator is None and not (table.values == 0).any()
    if is_pivot and (layout.explains_rest or (~stated & (sums > rows))[gaps].all()):
        return [f"{table.sheet.source} has no zeros, so its empty cells were read as zero, as in a pivot table."]
    raise table.error(
        bags[gaps],
        f'has no number for "{table.names[np.argmax(empty[np.argmax(gaps)])]}"',
        f"Write 0 if it is none or, if small counts are withheld, give {option('suppressed-below')}.",
    )


def compute_shares(
    table: Tabulation, units: str, layout: ProportionsLayout, bags: np.ndarray, rows: np.ndarray
) -> Shares:
    """The shares of the table's `bags`, of which we hold `rows`. A bag of -1 is absent, and so suppressed."""
    values = np.where(bags[:, None] < 0, np.nan, table.values[bags])
    total = np.where(bags < 0, np.nan, table.total[bags])
    suppressed = np.isnan(values) & layout.withholds_counts
    values = np.nan_to_num(values)
    if units == COUNTS:
        counts = values
    else:
        if (np.isnan(table.total) | (np.abs(table.total / WHOLE[units] - 1) < 0.011)).all():
            total = np.full(len(bags), np.nan)  # a total of 100% is no head count
        counts = values / WHOLE[units] * np.where(np.isnan(total), rows, total)[:, None]
    measured = _Measured(table, layout, bags, rows, counts, total, suppressed.sum(axis=1))

    if has_rest_class(table, layout):
        population = measured.population_with_rest(may_exceed_rows=units != COUNTS)
        counts = np.column_stack([counts, population - counts.sum(axis=1)])
        suppressed = np.column_stack([suppressed, np.zeros(len(bags), bool)])
        unknown = suppressed.copy()
        unknown[:, -1] = suppressed.any(axis=1)
    else:
        population = measured.population_of_classes(shares_of_rows=units != COUNTS)
        if layout.noise_scale:  # spreading the difference evenly is unbiased; dividing by a noisy sum is not
            spread = np.where(measured.withheld, 0, population - counts.sum(axis=1)) / counts.shape[1]
            counts = counts + spread[:, None]
        unknown = suppressed
    unknown = unknown | (population <= 0)[:, None]
    shares = np.where(unknown, np.nan, counts / np.where(population > 0, population, 1)[:, None])
    if units != COUNTS and not has_rest_class(table, layout):
        population = np.where(layout.ignore_rest & ~np.isnan(total), population, np.where(np.isnan(total), rows, total))
    return Shares(shares, np.where(population > 0, population, rows), suppressed)


def _whole(table: Tabulation, units: str, layout: ProportionsLayout) -> tuple[np.ndarray, float]:
    """What each bag's values should add up to, NaN where the table does not say; and by how much they may miss it."""
    if units == COUNTS:
        return table.total, _slack(table.values, layout)
    slack = WHOLE[units] * (rounding_allowance(table.values / WHOLE[units]) if len(table.names) > 1 else 1e-6)
    return np.full(len(table.total), WHOLE[units]), np.inf if layout.noise_scale else slack


def _slack(values: np.ndarray, layout: ProportionsLayout) -> float:
    """How far noise, or the rounding of weighted counts, can take the sum of a bag's counts."""
    classes = values.shape[1]
    rounded = 0.5 * classes if (np.nan_to_num(values) % 1).any() else 0
    return rounded + 2 * _NOISE_REACH * layout.noise_scale * (classes + 1) ** 0.5


@dataclass(frozen=True)
class _Measured:
    """The counts of the bags that have rows, with zero in each bag's `withheld` cells."""

    table: Tabulation
    layout: ProportionsLayout
    bags: np.ndarray
    rows: np.ndarray
    counts: np.ndarray
    total: np.ndarray
    withheld: np.ndarray

    def population_with_rest(self, may_exceed_rows: bool) -> np.ndarray:
        sums, untold = self.counts.sum(axis=1), np.isnan(self.total)
        population = np.where(untold, self.rows, self.total)
        drift = 0.02 * self.rows if self.layout.rest_label else 0  # a voter file is never quite up to date
        over = untold & (sums > self.rows + drift + _slack(self.counts, self.layout))
        # Noise can carry a rare count far, but not many of them.
        beyond = untold & (sums > self.rows + drift + 3 * self.layout.noise_scale * self.counts.shape[1] ** 0.5)
        if self.layout.noise_scale and beyond.sum() > 2 + 0.02 * len(beyond):
            over = beyond
        if over.any() and not may_exceed_rows:
            at = np.argmax(over)
            raise self.table.error(
                self.bags[over],
                f"has a count of {sums[at]:,.10g} but only {self.rows[at]:,.10g} rows in the data",
                f"If the rows are a sample, give each bag's full size in a column, named with {option('total-col')}. "
                f"If a row stands for several individuals, give {option('weight-col')}.",
            )
        if self.layout.rest_label:
            population = np.maximum(population, self.rows)
        else:
            self._check_coverage(population, population > 0)
        return population if self.layout.noise_scale else np.maximum(population, sums)

    def population_of_classes(self, shares_of_rows: bool) -> np.ndarray:
        sums, untold = self.counts.sum(axis=1), np.isnan(self.total)
        stated = np.where(untold, self.rows, self.total)
        most = sums + self.withheld * self.layout.suppressed_below
        population = np.clip(stated, sums, most)
        if self.layout.noise_scale:
            # Noise averages out over the bags, which shows whether they count just the rows, or the stated total.
            gap, noise = stated - population, self.layout.noise_scale * (self.counts.shape[1] + 1) ** 0.5
            if abs(gap.sum()) <= 4 * noise * len(gap) ** 0.5:
                population = np.where(np.abs(gap) <= 2 * _NOISE_REACH * noise, stated, population)
        if not (shares_of_rows and untold.all()):
            self._check_coverage(population, (most != 0) | bool(self.layout.noise_scale))
        return population

    def _check_coverage(self, covered: np.ndarray, reported: np.ndarray) -> None:
        """Refuse counts of clearly fewer individuals than we hold: the others would be given their shares."""
        if self.layout.ignore_rest:
            return
        gap, rows = np.where(reported, self.rows - covered, 0), np.where(reported, self.rows, 0)
        noise = self.layout.noise_scale * self.counts.shape[1] ** 0.5
        short = gap > 0.1 * rows + 2 * np.sqrt(rows) + 2 * _NOISE_REACH * noise
        if not short.any() and gap.sum() > 0.05 * rows.sum() + 1 + 4 * noise * len(gap) ** 0.5:
            short = gap > 0.05 * rows
        if not short.any():
            return
        if (self.bags[short] < 0).all():
            raise InputError(
                f"{short.sum():,} bags are absent from {self.table.sheet.source}, but have too many rows for every "
                f"class to lie under {self.layout.suppressed_below:g}. Add them, or filter them out with --where."
            )
        short &= self.bags >= 0
        at = np.argmax(short)
        raise self.table.error(
            self.bags[short],
            f"has {self.rows[at]:,.10g} rows in the data, but its counts cover only {covered[at]:,.8g}",
            _REST_REMEDY,
        )
