"""Numbers as agencies and spreadsheets print them: 23,727 and 41.5% and 0,415, and marks for what is withheld."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import InputError
from llp_spark.tables.cells import NO_TEXT, encode, is_empty, matches
from llp_spark.tables.layout import COUNTS, ProportionsLayout, option
from llp_spark.tables.sheet import Sheet

_BOUND = r"(?:<=?|≤|under|less than) ?\d{1,9}"
_NO_NUMBER = r"[*.\-–—…:?]+|[\[(]?[a-z][\])]?|#?n/?a|n\.a\.|nan|null|none|#div/0!|suppressed|redacted|withheld"
_SPELLINGS = {
    ".": r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?",
    ",": r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:e[+-]?\d+)?",
}
_EITHER = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_DOTTED_DATE = r"\d\d?\.\d\d?\.\d{2,4}"
_LARGEST = 1e18


@dataclass(frozen=True)
class Numbers:
    """A column's values: NaN where the cell is empty or a mark. `percent` if they carry percent signs."""

    values: np.ndarray
    percent: bool = False


def holds_numbers(sheet: Sheet, column: int) -> bool:
    """Whether a column is meant as numbers. One number is enough, so that a typo never hides a class."""
    cells = sheet.columns[column].drop_null()
    if not pa.types.is_string(cells.type) or not len(cells):
        return len(cells) > 0 and _is_numeric(cells.type)
    if cells[0].as_py().replace(".", "", 1).isdecimal():  # the usual case, which spares compiling the patterns
        return True
    number = r"[^\pL\d]{0,4}\d[\d.,'’\pZ]*(?:e[+-]?\d+)?[^\pL\d]{0,4}"

    def any_number(text: pa.Array) -> bool:
        return bool((matches(text, f"{number}|{_BOUND}") & ~matches(text, _DOTTED_DATE)).any())

    return any_number(cells[:100]) or any_number(cells.unique()) or bool(matches(cells, r"\*+").all())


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


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _read_plain(cells: pa.Array) -> np.ndarray | None:
    """The values of a column that is typed, or is text with no decimal mark to decide; None for any other."""
    if _is_numeric(cells.type):
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if pa.types.is_string(cells.type):
        with suppress(pa.ArrowInvalid):
            values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
            if not pc.any(pc.match_substring(cells, "."), min_count=0).as_py():
                return values
    return None


class _Spelt:
    """The distinct cells of a column of text, stripped down to digits, signs, points and commas."""

    def __init__(self, sheet: Sheet, at: int, layout: ProportionsLayout) -> None:
        self.sheet, self.at = sheet, at
        text, self.codes = encode(sheet.text(at))
        self.percent = np.zeros(len(text), bool)
        dressed = ~matches(text, r"[\d.,]+") & ~is_empty(text)
        if dressed.any():
            cells = pc.utf8_normalize(text.filter(dressed), "NFKC")
            self.percent[dressed] = matches(cells, r".*%")
            cells = pc.replace_substring_regex(pc.replace_substring(cells, "−", "-"), r" ?%$", "")
            grouped = matches(cells, r"[+-]?\d{1,3}([ '’]\d{3})+([.,]\d*)?")
            cells = pc.if_else(grouped, pc.replace_substring_regex(cells, "[ '’]", ""), cells)
            text = pc.replace_with_mask(text, dressed, cells)
        self.fits = {mark: matches(text, pattern) for mark, pattern in _SPELLINGS.items()}
        self.number = self.fits["."] | self.fits[","]
        self._check_others(text, ~self.number & ~is_empty(text), layout.suppressed_below)
        self.text = pc.if_else(self.number, text, NO_TEXT)

    def describe(self, distinct: np.ndarray) -> str:
        """The first cell of those picked."""
        return describe_cell(self.sheet, self.at, int(np.argmax(distinct[self.codes])))

    def only(self, mark: str) -> np.ndarray:
        """The cells that are numbers only with this decimal mark."""
        return self.fits[mark] & ~self.fits[_other(mark)]

    def read(self, mark: str) -> Numbers:
        if self.only(_other(mark)).any():
            raise InputError(
                f'{self.describe(self.only(_other(mark)))} is not a number with "{mark}" as the decimal mark. '
                f"Correct it, or {option('decimal-mark')}."
            )
        digits = pc.replace_substring(pc.replace_substring(self.text, _other(mark), ""), ",", ".")
        values = pc.utf8_ltrim(digits, "+").cast(pa.float64()).to_numpy(zero_copy_only=False)
        signed, bare = self.percent & self.number, self.number & ~self.percent & (values != 0)
        if signed.any() and bare.any():
            raise InputError(f"{self.describe(bare)} lacks the percent sign that other cells have. Give all one unit.")
        return Numbers(values[self.codes], bool(signed.any()))

    def _check_others(self, text: pa.Array, others: np.ndarray, threshold: float) -> None:
        if not others.any():
            return
        marks = others.copy()
        marks[others] = matches(text.filter(others), f"{_BOUND}|{_NO_NUMBER}") & ~self.percent[others]
        if (others & ~marks).any():
            raise InputError(
                f"{self.describe(others & ~marks)} is not a number. Correct it or, if this is no column of "
                f"proportions, name those that are with {option('class-cols')} or {option('count-col')}."
            )
        bounds = np.zeros(len(text))
        bounded = matches(text, _BOUND)
        bounds[bounded] = [
            int(re.sub(r"\D", "", mark)) + mark.startswith(("<=", "≤")) for mark in text.filter(bounded).to_pylist()
        ]
        if bounds.max() > threshold:
            raise InputError(
                f"{self.describe(bounds == bounds.max())} is a suppressed count. "
                f"State the threshold, {bounds.max():g}, with {option('suppressed-below')}."
            )


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _evident_mark(columns: Sequence[_Spelt]) -> str | None:
    """The decimal mark, if some cell reads only one way."""
    shown = {mark: [column for column in columns if column.only(mark).any()] for mark in ".,"}
    if shown["."] and shown[","]:
        point, comma = (shown[mark][0].describe(shown[mark][0].only(mark)) for mark in ".,")
        raise InputError(f"{point} has a decimal point, but {comma} has a decimal comma. Write all numbers one way.")
    return next((mark for mark in ".," if shown[mark]), None)


def _likely_mark(
    sheet: Sheet,
    columns: Sequence[_Spelt],
    plain: Sequence[np.ndarray],
    layout: ProportionsLayout,
    said: Mapping[int, str | None],
) -> str:
    """The decimal mark where every cell with a mark is like 1,234: shares stay under 100, and counts are whole."""
    unclear = [(column, cells) for column in columns if (cells := matches(column.text, _EITHER)).any()]
    if not unclear:
        return "."
    column, cells = unclear[-1]
    units = said[column.at]
    mark = "," if "," in column.text.filter(cells)[0].as_py() else "."
    if column.percent.any() or units not in (None, COUNTS):
        return mark
    if mark == sheet.separator == ",":
        return "."
    seen = [*plain, *(each.read(mark).values for each in columns)]
    counted = not layout.noise_scale and (units == COUNTS or any((values > 101).any() for values in seen))
    if mark == "." and sheet.separator != ";":
        some_whole = any((values[values > 101] % 1 == 0).any() for values in seen[len(plain) :])
        if not (counted and some_whole):
            return "."
    elif counted:
        return _other(mark)
    raise InputError(
        f'{column.describe(cells)} reads two ways: "{mark}" may mark decimals or thousands. '
        f'Give the decimal mark, "." or ",", with {option("decimal-mark")}.'
    )
