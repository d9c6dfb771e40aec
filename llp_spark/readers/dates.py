"""A column of dates and times, as people spell them."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone

import numpy as np
import pyarrow as pa

from llp_spark.errors import InputError
from llp_spark.grammar.dates import DAY_FIRST, MONTH_FIRST, SpeltDates, scan_dates

_REMEDY = "Write the dates as year-month-day, such as 2024-01-31."


def parse_moments(cells: Sequence[str], place: Callable[[int], str]) -> list[datetime | None]:
    """Each cell's moment, or None if it is no date. The column as a whole settles whether the day comes first."""
    dates = scan_dates(pa.array(cells, pa.string()))
    clocks = dates.clocks[_order(dates, cells, place)].tolist()
    return [
        clock if clock is None or np.isnan(offset) else clock.replace(tzinfo=timezone(timedelta(minutes=offset)))
        for clock, offset in zip(clocks, dates.offsets, strict=True)
    ]


def _order(dates: SpeltDates, cells: Sequence[str], place: Callable[[int], str]) -> str:
    shown = {order: int(dates.only(order).argmax()) for order in (DAY_FIRST, MONTH_FIRST) if dates.only(order).any()}
    if len(shown) > 1:
        one, other = shown.values()
        raise InputError(
            f'"{cells[one]}" ({place(one)}) has the day first, but "{cells[other]}" ({place(other)}) the month. '
            + _REMEDY
        )
    if not shown and dates.reads_two_ways.any():
        unclear = int(dates.reads_two_ways.argmax())
        raise InputError(f'"{cells[unclear]}" could be day first or month first ({place(unclear)}). {_REMEDY}')
    return next(iter(shown), DAY_FIRST)
