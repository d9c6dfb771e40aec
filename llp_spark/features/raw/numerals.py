"""Strings that spell numbers or dates. The fit finds their form, and the model reads them in that form ever after."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import InputError
from llp_spark.features import tuning
from llp_spark.grammar.dates import DAY_FIRST, MONTH_FIRST, SpeltDates, scan_dates
from llp_spark.grammar.numbers import (
    CODE,
    COMMA,
    MISSING,
    POINT,
    RELATION,
    UNITS,
    SpeltNumbers,
    scan_numbers,
    units_clash,
)
from llp_spark.grammar.patterns import matches

_FIRST_LOOK = 64  # values; most columns show at once that they are neither numbers nor dates
_ID = rf"{CODE}|\d{{16,}}|\d+e\d+"  # these have a value, but are seldom meant as one
_ZONE_NAME = r"[ \[](?:[A-Z]{2,4}T|[A-Za-z]+/[\w/]+)\]?$"  # CST is several zones, so its clock is read as it stands
_SECONDS_A_DAY = 86_400

# The values of `DateForm.zone`.
_NO_ZONE = ""
OFFSET = "offset"
_NAMED_ZONE = "name"


class Reading(NamedTuple):
    """What some cells come to in one form.

    values: each cell's number, or its days since 1970; NaN if it has none in this form.
    is_misspelt: whether it is a number or a date, but in another form.
    """

    values: np.ndarray
    is_misspelt: np.ndarray


@dataclass(frozen=True)
class NumberForm:
    """Numbers with this decimal mark and unit. A bound such as >10 is read as 10."""

    mark: str = POINT
    unit: str = ""

    def read(self, text: pa.Array) -> Reading:
        return self.read_scanned(scan_numbers(pc.utf8_trim_whitespace(text)))

    def read_scanned(self, numbers: SpeltNumbers) -> Reading:
        values = numbers.values[self.mark]
        clashing_units = [unit for unit in ("", *UNITS) if units_clash(unit, self.unit)]
        clashes = np.isin(numbers.units, clashing_units) & (values != 0)  # zero is the same in every unit
        fits = np.isfinite(values) & ~clashes
        return Reading(np.where(fits, values, np.nan), numbers.is_number & ~fits)

    def __str__(self) -> str:
        unit = f" in {self.unit}" if self.unit else ""
        mark = " with a decimal comma" if self.mark == COMMA else ""
        return f"numbers{unit}{mark}"


@dataclass(frozen=True)
class DateForm:
    """Dates or times.

    order: whether the day or the month comes first in 3/1/2026, if the fit saw dates that show it.
    zone: how the times name their zone, if they do.
    """

    order: str | None = None
    zone: str = _NO_ZONE

    def read(self, text: pa.Array) -> Reading:
        return self.read_scanned(*_scan_with_zones(pc.utf8_trim_whitespace(text)))

    def read_scanned(self, dates: SpeltDates, zones: np.ndarray) -> Reading:
        if self.order is None:
            in_either_order = np.fmin(dates.days(DAY_FIRST), dates.days(MONTH_FIRST))  # fmin passes over a NaN
            days = np.where(dates.reads_two_ways, np.nan, in_either_order)
        else:
            days = dates.days(self.order)
        days[zones != self.zone] = np.nan
        return Reading(days, dates.is_date & np.isnan(days))

    def __str__(self) -> str:
        kind = "times with a zone" if self.zone else "dates or times"
        return f"{kind}, {self.order}" if self.order else kind


Form: TypeAlias = NumberForm | DateForm


def find_form(distinct: pa.Array, name: str) -> Form | None:
    """The form of a column whose many `distinct` values are nearly all numbers, or nearly all dates.

    A column that mixes two forms is refused, under its `name`.
    """
    if len(distinct) <= tuning.FEW_VALUES:
        return None
    text = pc.utf8_trim_whitespace(distinct)
    return _find_number_form(text, name) or _find_date_form(text, name)


def _find_number_form(text: pa.Array, name: str) -> NumberForm | None:
    for cells in (text[:_FIRST_LOOK], text):
        numbers = scan_numbers(cells)
        if _are_too_many(~numbers.is_number | matches(cells, _ID)):
            return None
    mark = COMMA if numbers.only(COMMA).sum() > numbers.only(POINT).sum() else POINT
    form = NumberForm(mark, unit=_commonest(numbers.units[numbers.units != ""]))
    _check_one_form(text, form.read_scanned(numbers), name)
    return form


def _find_date_form(text: pa.Array, name: str) -> DateForm | None:
    for cells in (text[:_FIRST_LOOK], text):
        dates, zones = _scan_with_zones(cells)
        if _are_too_many(~dates.is_date):
            return None
    order = _shown_order(dates)
    if order is None and dates.reads_two_ways.any():
        return None  # a guess must not decide, so they stay categories
    form = DateForm(order, zone=_commonest(zones[dates.is_date]))
    _check_one_form(text, form.read_scanned(dates, zones), name)
    return form


def _are_too_many(is_other_word: np.ndarray) -> bool:
    return bool(np.count_nonzero(is_other_word) > tuning.MOST_OTHER_WORDS)


def _shown_order(dates: SpeltDates) -> str | None:
    """The order that most dates such as 31/1/2026 show, if there are any."""
    day_first = dates.only(DAY_FIRST).sum()
    month_first = dates.only(MONTH_FIRST).sum()
    if not day_first and not month_first:
        return None
    return DAY_FIRST if day_first >= month_first else MONTH_FIRST


def _scan_with_zones(text: pa.Array) -> tuple[SpeltDates, np.ndarray]:
    """The dates, and how each cell names its zone."""
    without_names = pc.replace_substring_regex(text, _ZONE_NAME, "")
    dates = scan_dates(without_names)
    is_named = pc.not_equal(without_names, text).to_numpy(zero_copy_only=False)
    return dates, np.where(dates.is_zoned, OFFSET, np.where(is_named, _NAMED_ZONE, _NO_ZONE))


def _commonest(strings: np.ndarray) -> str:
    distinct, counts = np.unique(strings, return_counts=True)
    return str(distinct[counts.argmax()]) if len(distinct) else ""


def _check_one_form(text: pa.Array, reading: Reading, name: str) -> None:
    if reading.is_misspelt.any():
        usual = text[np.argmax(np.abs(reading.values) > 0)]
        odd = text[reading.is_misspelt.argmax()]
        raise InputError(
            f'Feature column "{name}" holds both "{usual}" and "{odd}", which are not written the same way. Give all '
            "its cells one unit, decimal mark, order and kind of time zone, or name it in --category-cols."
        )


def says_more(text: pa.Array, numbers: np.ndarray) -> np.ndarray:
    """Which cells their `numbers` do not stand for: bounds such as >10, and words such as "refused"."""
    text = pc.utf8_trim_whitespace(text)
    is_word = np.isnan(numbers) & ~matches(text, f"|{MISSING}")
    is_bound = matches(text, f"(?:{RELATION}).*")
    return is_word | is_bound


def read_as_format_2(values: pa.Array, form: str) -> np.ndarray:
    """Saved format: formats 1 and 2 stored "number" or a pattern of strptime, and were fitted to this reading."""
    number = r"^(?P<cell>-?(?:(?:0|[1-9]\d{0,14})(?:\.\d*)?|\.\d+)(?:[eE][-+]\d\d?)?)$"
    date = r"^(?P<cell>\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(?:[ T].*)?$"
    found = pc.extract_regex(pc.utf8_trim_whitespace(values), number if form == "number" else date)
    cells = pc.struct_field(found, "cell")
    if form == "number":
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    moments = pc.strptime(pc.replace_substring_regex(cells, "[/.]", "-"), form, "s", error_is_null=True)
    return moments.cast(pa.int64()).to_numpy(zero_copy_only=False) / _SECONDS_A_DAY
