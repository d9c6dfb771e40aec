"""A column of dates and times, as people spell them."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone

import numpy as np
import pyarrow as pa

from llp_spark.errors import InputError
from llp_spark.grammar.dates import DAY_FIRST, MONTH_FIRST, SpeltDates, scan_dates
from llp_spark.readers.cells import first_true

_REMEDY = "Write the dates as year-month-day, such as 2024-01-31."


def parse_moments(cells: Sequence[str], place: Callable[[int], str]) -> list[datetime | None]:
    """Each cell's moment, or None if it is no date. The column as a whole settles whether the day comes first."""
    dates = scan_dates(pa.array(cells, pa.string()))
    clocks = dates.clocks[_order(dates, cells, place)].tolist()
    return [_with_zone(clock, offset) for clock, offset in zip(clocks, dates.offsets, strict=True)]


def _with_zone(clock: datetime | None, offset_minutes: float) -> datetime | None:
    if clock is None or np.isnan(offset_minutes):
        return clock
    return clock.replace(tzinfo=timezone(timedelta(minutes=offset_minutes)))


def _order(dates: SpeltDates, cells: Sequence[str], place: Callable[[int], str]) -> str:
    """DAY_FIRST or MONTH_FIRST, as shown by the cells that are dates in only one order."""
    day_first = dates.only(DAY_FIRST)
    month_first = dates.only(MONTH_FIRST)
    if day_first.any() and month_first.any():
        one = first_true(day_first)
        other = first_true(month_first)
        raise InputError(
            f'"{cells[one]}" ({place(one)}) has the day first, but "{cells[other]}" ({place(other)}) the month. '
            + _REMEDY
        )
    if month_first.any():
        return MONTH_FIRST
    if not day_first.any() and dates.reads_two_ways.any():
        unclear = first_true(dates.reads_two_ways)
        raise InputError(f'"{cells[unclear]}" could be day first or month first ({place(unclear)}). {_REMEDY}')
    return DAY_FIRST
