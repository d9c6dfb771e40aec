"""Numbers as agencies and spreadsheets print them: 23,727 and 41.5% and 0,415, and marks for what is withheld."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import InputError
from llp_spark.grammar.numbers import COMMA, MISSING, PERCENT, POINT, other_mark, scan_numbers
from llp_spark.grammar.patterns import matches
from llp_spark.readers.cells import encode, is_empty, is_numeric
from llp_spark.readers.layout import COUNTS, ProportionsLayout, option
from llp_spark.readers.sheet import Sheet

_UNDER = r"(?:under|less than) ?"
_NO_NUMBER = rf"{MISSING}|[*.\-–—…:?]+|[\[(]?[a-z][\])]?|n\.a\.|#div/0!|suppressed|redacted|withheld"
_LARGEST = 1e18
_LARGEST_PERCENTAGE = 101  # with its rounding
_FIRST_CELLS = 100


@dataclass(frozen=True)
class Numbers:
    """A column's values: NaN where the cell is empty or a mark. `percent` if they carry percent signs."""

    values: np.ndarray
    percent: bool = False


def holds_numbers(sheet: Sheet, column: int) -> bool:
    """Whether a column is meant as numbers. One number is enough, so that a typo never hides a class."""
    cells = sheet.columns[column].drop_null()
    if not pa.types.is_string(cells.type) or not len(cells):
        return len(cells) > 0 and is_numeric(cells.type)
    if scan_numbers(cells[:_FIRST_CELLS]).is_number.any():
        return True
    distinct = cells.unique()
    return bool(scan_numbers(distinct).is_number.any() or matches(distinct, rf"\*+|{_UNDER}\d+").all())


def read_numbers(sheet: Sheet, columns: Mapping[int, str | None], layout: ProportionsLayout) -> list[Numbers]:
    """Read columns that share one decimal mark. `columns` maps each to what its values are said to be, if anything."""
    plain = {at: _read_plain(sheet.columns[at]) for at in columns}
    spelt = [_Spelt(sheet, at, layout) for at in columns if plain[at] is None]
    read = {at: Numbers(values) for at, values in plain.items() if values is not None}
    if spelt:
        mark = layout.decimal_mark or _evident_mark(spelt)
        mark = mark or _likely_mark(sheet, spelt, [numbers.values for numbers in read.values()], layout, columns)
        read |= {column.at: column.read(mark) for column in spelt}
    for at, numbers in read.items():
        for row in np.flatnonzero(np.abs(numbers.values) > _LARGEST)[:1]:
            raise InputError(f"{describe_cell(sheet, at, row)} is too large to be a count or a share. Correct it.")
    return [read[at] for at in columns]


def describe_cell(sheet: Sheet, column: int, row: int) -> str:
    return f'"{str(sheet.columns[column][int(row)])[:60]}" in the column "{sheet.names[column]}" ({sheet.place(row)})'


def _read_plain(cells: pa.Array) -> np.ndarray | None:
    """The values of a column that is typed, or is text with no decimal mark to decide; None for any other."""
    if is_numeric(cells.type):
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if pa.types.is_string(cells.type):
        with suppress(pa.ArrowInvalid):
            values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
            if not pc.any(pc.match_substring(cells, POINT), min_count=0).as_py():
                return values
    return None


class _Spelt:
    """The distinct cells of a column of text, each a number or a mark for one that is withheld."""

    def __init__(self, sheet: Sheet, at: int, layout: ProportionsLayout) -> None:
        self.sheet, self.at = sheet, at
        self.text, self.codes = encode(sheet.text(at))
        self.cells = scan_numbers(pc.replace_substring_regex(self.text, f"(?i)^{_UNDER}", "<"))
        self.percent, relations = self.cells.units == PERCENT, self.cells.relations
        self.number = self.cells.is_number & (relations == "") & (self.percent | (self.cells.units == ""))
        bounded = np.isin(relations, ("<", "<=")) & (self.cells.units == "")
        others = ~self.number & ~bounded & ~is_empty(self.text)
        if others.any() and (unread := others & ~matches(self.text, _NO_NUMBER)).any():
            raise InputError(
                f"{self.describe(unread)} is not a number. Correct it or, if this is no column of "
                f"proportions, name those that are with {option('class-cols')} or {option('count-col')}."
            )
        bounds = np.where(bounded, np.fmax(*self.cells.values.values()) + (relations == "<="), 0)
        if bounds.max(initial=0) > layout.suppressed_below:
            raise InputError(
                f"{self.describe(bounds == bounds.max())} is a suppressed count. "
                f"State the threshold, {bounds.max():g}, with {option('suppressed-below')}."
            )

    def describe(self, distinct: np.ndarray) -> str:
        """The first cell of those picked."""
        return describe_cell(self.sheet, self.at, int(np.argmax(distinct[self.codes])))

    def only(self, mark: str) -> np.ndarray:
        """The cells that are numbers only with this decimal mark."""
        return self.number & self.cells.only(mark)

    def read(self, mark: str) -> Numbers:
        if (unread := self.only(other_mark(mark))).any():
            raise InputError(
                f'{self.describe(unread)} is not a number with "{mark}" as the decimal mark. '
                f"Correct it, or {option('decimal-mark')}."
            )
        values = np.where(self.number, self.cells.values[mark], np.nan)
        signed, bare = self.percent & self.number, self.number & ~self.percent & (values != 0)
        if signed.any() and bare.any():
            raise InputError(f"{self.describe(bare)} lacks the percent sign that other cells have. Give all one unit.")
        return Numbers(values[self.codes], bool(signed.any()))


def _evident_mark(columns: Sequence[_Spelt]) -> str | None:
    """The decimal mark, if some cell reads only one way."""
    shown = {mark: column for column in reversed(columns) for mark in (POINT, COMMA) if column.only(mark).any()}
    if len(shown) > 1:
        point, comma = (shown[mark].describe(shown[mark].only(mark)) for mark in (POINT, COMMA))
        raise InputError(f"{point} has a decimal point, but {comma} has a decimal comma. Write all numbers one way.")
    return next(iter(shown), None)


def _likely_mark(
    sheet: Sheet,
    columns: Sequence[_Spelt],
    plain: Sequence[np.ndarray],
    layout: ProportionsLayout,
    said: Mapping[int, str | None],
) -> str:
    """The decimal mark where every cell with a mark is like 1,234: shares stay under 100, and counts are whole."""
    unclear = [(column, cells) for column in columns if (cells := column.number & column.cells.reads_two_ways).any()]
    if not unclear:
        return POINT
    column, cells = unclear[-1]
    units = said[column.at]
    mark = COMMA if COMMA in column.text.filter(cells)[0].as_py() else POINT
    if column.percent.any() or units not in (None, COUNTS):
        return mark
    if mark == sheet.separator == COMMA:
        return POINT
    large = [values[values > _LARGEST_PERCENTAGE] for values in (*plain, *(each.read(mark).values for each in columns))]
    counted = not layout.noise_scale and (units == COUNTS or any(map(len, large)))
    if mark == POINT and sheet.separator != ";":
        if not (counted and (units == COUNTS or any((values % 1 == 0).any() for values in large[len(plain) :]))):
            return POINT
    elif counted:
        return other_mark(mark)
    raise InputError(
        f'{column.describe(cells)} reads two ways: "{mark}" may mark decimals or thousands. '
        f"For thousands, as in whole counts, give --decimal-mark {other_mark(mark)} (decimalMark in Python); "
        f"for decimals, --decimal-mark {mark} instead."
    )
