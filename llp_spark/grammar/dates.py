"""The grammar of dates and times: 2026-03-01T14:30Z, 3/1/2026 2:30 PM, 01.03.26, 1 March 2026 and 2026-03."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.grammar.patterns import extract

DAY_FIRST = "day first"
MONTH_FIRST = "month first"

# The spellings that Spark's cast reads as this grammar does.
ISO_DATE = r"(?:19|2\d)\d\d-\d\d-\d\d"
ISO_TIME = rf"{ISO_DATE}[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
ISO_ZONED_TIME = rf"{ISO_TIME}(?:Z|[-+]\d\d:\d\d)"

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = (
    r"(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_YEAR = r"(?P<year>\d{4})"
_ANY_YEAR = r"(?P<year>\d{4}|\d\d)"
_MONTH = r"(?P<month>\d\d?)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_GAP = r"[-/., ] *"
_CLOCK = (
    r"(?:(?:T|,? +(?:at )?)(?P<hour>\d\d?)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d(?:\.\d+)?))?)? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>Z|UTC|GMT|(?P<sign>[-+])(?P<zone_hours>[01]\d)(?::?(?P<zone_minutes>[0-5]\d))?)?(?: UTC)?)?"
)
_DATES = (
    f"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}{_CLOCK}",  # 2026-03-01
    rf"(?P<one>\d\d?)(?P<gap>[-/.])(?P<other>\d\d?)[-/.]{_ANY_YEAR}{_CLOCK}",  # 3/1/2026 and 01.03.26
    f"{_DAY}(?:{_GAP})?{_MONTH_NAME}(?:{_GAP})?{_ANY_YEAR}{_CLOCK}",  # 1 March 2026
    f"{_MONTH_NAME}{_GAP}{_DAY}{_GAP}{_ANY_YEAR}{_CLOCK}",  # March 1, 2026
    f"{_YEAR}{_GAP}{_MONTH_NAME}{_GAP}{_DAY}{_CLOCK}",  # 2026 Mar 1
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d){_CLOCK}",  # 20260301
    f"{_YEAR}[-/]{_MONTH}",  # 2026-03
    f"{_MONTH}[-/]{_YEAR}",  # 03/2026
    f"{_MONTH_NAME}{_GAP}{_YEAR}",  # March 2026
)
_FIRST_SHORT_YEAR = 1969  # as in POSIX, 68 is 2068
_EPOCH = np.datetime64(0, "us")
_NO_TIME = np.datetime64("NaT", "us")
_MINUTES_A_DAY = 24 * 60


@dataclass(frozen=True)
class SpeltDates:
    """Cells of text, read in each order. Only dates such as 3/1/2026 depend on it: with dots, the day is first.

    clocks: for DAY_FIRST and for MONTH_FIRST, each cell's date and time as written; NaT where it has none so.
    offsets: the minutes by which a cell's zone is ahead of UTC; NaN where it names none.
    """

    clocks: dict[str, np.ndarray]
    offsets: np.ndarray

    def fits(self, order: str) -> np.ndarray:
        return ~np.isnat(self.clocks[order])

    def only(self, order: str) -> np.ndarray:
        """The cells that show this to be the order."""
        return self.fits(order) & ~self.fits(MONTH_FIRST if order == DAY_FIRST else DAY_FIRST)

    @property
    def is_date(self) -> np.ndarray:
        return self.fits(DAY_FIRST) | self.fits(MONTH_FIRST)

    @property
    def is_zoned(self) -> np.ndarray:
        return self.is_date & ~np.isnan(self.offsets)

    @property
    def reads_two_ways(self) -> np.ndarray:
        return self.fits(DAY_FIRST) & self.fits(MONTH_FIRST) & (self.clocks[DAY_FIRST] != self.clocks[MONTH_FIRST])

    def days(self, order: str) -> np.ndarray:
        """Days since 1970, in UTC where a cell has a zone; NaN where it is no date."""
        as_written = (self.clocks[order] - _EPOCH) / np.timedelta64(1, "D")
        return as_written - np.nan_to_num(self.offsets) / _MINUTES_A_DAY


def scan_dates(text: pa.Array) -> SpeltDates:
    """Read trimmed cells. Which order a column has, and what its other cells mean, is for the caller to say."""
    clocks = {order: np.full(len(text), _NO_TIME) for order in (DAY_FIRST, MONTH_FIRST)}
    offsets = np.full(len(text), np.nan)
    unread = np.arange(len(text))
    for pattern in _DATES:
        if not len(unread):
            break
        found, groups = extract(text.take(unread), _WEEKDAY + pattern)
        if not len(found):
            continue
        parts = {field.name: groups.field(field.name) for field in groups.type}
        at = unread[found]
        unread = np.delete(unread, found)
        time_of_day = _time_of_day(parts) if "hour" in parts else np.timedelta64(0, "us")
        for order, (month, day) in _months_and_days(parts).items():
            clocks[order][at] = _date(_year(parts["year"]), month, day) + time_of_day
        if "zone" in parts:
            offsets[at] = _offset(parts)
    return SpeltDates(clocks, offsets)


def _months_and_days(parts: dict[str, pa.Array]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each order, the cells' months and days."""
    if "gap" in parts:
        one = _whole(parts["one"])
        other = _whole(parts["other"])
        is_dotted = _is(parts["gap"], ".")  # 01.03.2026 has the day first in any country
        month_first = (np.where(is_dotted, other, one), np.where(is_dotted, one, other))
        return {DAY_FIRST: (other, one), MONTH_FIRST: month_first}
    if "name" in parts:
        names = pc.utf8_lower(pc.utf8_slice_codeunits(parts["name"], 0, 3))
        month = pc.index_in(names, pa.array(_MONTHS, names.type)).fill_null(-1).to_numpy() + 1
    else:
        month = _whole(parts["month"])
    day = _whole(parts["day"]) if "day" in parts else np.ones_like(month)
    return dict.fromkeys((DAY_FIRST, MONTH_FIRST), (month, day))


def _year(text: pa.Array) -> np.ndarray:
    year = _whole(text)
    is_short = pc.binary_length(text).to_numpy() == 2
    return np.where(is_short, _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100, year)


def _date(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """NaT for a date that does not exist: 31 April would spill over into May."""
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    date = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    exists = (year > 0) & (month >= 1) & (month <= 12) & (date.astype("datetime64[M]") == months)
    return np.where(exists, date, _NO_TIME)


def _time_of_day(parts: dict[str, pa.Array]) -> np.ndarray:
    hour = _whole(parts["hour"])
    minute = _whole(parts["minute"])
    second = pc.utf8_lpad(parts["second"], 1, "0").cast(pa.float64()).to_numpy()
    has_half = ~_is(parts["half"], "")
    exists = (hour <= np.where(has_half, 12, 23)) & (minute < 60) & (second < 60)
    is_pm = _is(pc.utf8_lower(parts["half"]), "pm")
    hour = np.where(has_half, hour % 12 + 12 * is_pm, hour)
    micros = np.round(1e6 * (3600 * hour + 60 * minute + second)).astype("timedelta64[us]")
    return np.where(exists, micros, np.timedelta64("NaT", "us"))


def _offset(parts: dict[str, pa.Array]) -> np.ndarray:
    minutes = 60 * _whole(parts["zone_hours"]) + _whole(parts["zone_minutes"])
    signed = np.where(_is(parts["sign"], "-"), -minutes, minutes)
    return np.where(_is(parts["zone"], ""), np.nan, signed)


def _whole(digits: pa.Array) -> np.ndarray:
    """A part that was left out is zero."""
    return pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()


def _is(text: pa.Array, value: str) -> np.ndarray:
    return pc.equal(text, value).to_numpy(zero_copy_only=False)
