"""Dates and times as people spell them."""

import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from dateutil import parser

from llp_spark.errors import InputError

_YEAR_LAST = re.compile(r"(?<![\d/.:-])(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b")
_LONGEST = 64


def parse_moments(cells: Sequence[str], place: Callable[[int], str]) -> list[datetime | None]:
    """Each cell's moment, or None if it is no date. The column as a whole settles whether the day comes first."""
    day_first = _day_comes_first(cells, place)
    with warnings.catch_warnings():
        warnings.simplefilter("error", parser.UnknownTimezoneWarning)
        return [_parse(cell, day_first) for cell in cells]


def _parse(cell: str, day_first: bool) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    if len(cell) > _LONGEST or cell.isdigit():
        return None
    day_first = day_first and _YEAR_LAST.search(cell) is not None
    with suppress(ValueError, ArithmeticError, parser.UnknownTimezoneWarning):
        # Two defaults show whether the cell itself gives the year and the month.
        one, other = (parser.parse(cell, default=datetime(2000 + n, n, 1), dayfirst=day_first) for n in (1, 4))
        return one if one == other else None
    return None


def _day_comes_first(cells: Sequence[str], place: Callable[[int], str]) -> bool:
    day_first, month_first, unclear = [], [], []
    for at, cell in enumerate(cells):
        if found := _YEAR_LAST.search(cell):
            first, second = int(found[1]), int(found[3])
            if second > 12:
                month_first.append(at)
            elif first > 12 or found[2] == ".":  # dates with dots are written day first
                day_first.append(at)
            elif first != second:
                unclear.append(at)
    remedy = "Write the dates as year-month-day, such as 2024-01-31."
    if day_first and month_first:
        one, other = day_first[0], month_first[0]
        raise InputError(
            f'"{cells[one]}" ({place(one)}) has the day first, but "{cells[other]}" ({place(other)}) the month. '
            + remedy
        )
    if unclear and not day_first and not month_first:
        raise InputError(f'"{cells[unclear[0]]}" could be day first or month first ({place(unclear[0])}). {remedy}')
    return bool(day_first)
