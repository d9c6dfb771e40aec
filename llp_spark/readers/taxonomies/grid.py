"""The cells of a source whose column names, if it has any, do not say what the columns are."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from typing import Self

from llp_spark.readers.headers import HEADER_WITHIN, not_delimited, separator_of_lines, split_rows
from llp_spark.readers.sheet import Sheet

_MOST_COLUMNS = 50  # those further right are not looked at
_DIGIT = re.compile(r"\d")
_GAP = re.compile(r":?\s+(?:[-–—:]\s+)?")  # as in `01 Tools`, `01: Tools` and `01 - Tools`

Column = Sequence[str]


@dataclass(frozen=True)
class CellGrid:
    """Columns of text, all of one length.

    columns: trimmed text, with "" for an empty cell.
    header: None where the first row may be either a header or data.
    delimited: false for lines that were cut at spaces.
    """

    source: str
    columns: Sequence[Column]
    header: Sequence[str] | None = None
    delimited: bool = True

    @classmethod
    def of_sheet(cls, sheet: Sheet, headed: bool) -> Self:
        """Unless `headed`, the sheet's names may be data, so they become the first row."""
        columns = [sheet.strings(at) for at in range(len(sheet.names))]
        if headed:
            return cls(sheet.source, columns, sheet.names)
        return cls(sheet.source, [[name, *cells] for name, cells in zip(sheet.names, columns, strict=True)])

    @classmethod
    def of_lines(cls, lines: Sequence[str], source: str) -> Self:
        """Cut at the separator that nearly every line has, or else at spaces."""
        separator = separator_of_lines(lines)
        if separator is None:
            return cls.of_words(lines, source)
        try:
            rows = [row[:_MOST_COLUMNS] for row in split_rows(lines, separator)]
        except csv.Error as error:
            raise not_delimited(source, error) from None
        return cls(source, _columns_of(rows))

    @classmethod
    def of_words(cls, lines: Sequence[str], source: str) -> Self:
        """Cut after the first word, or after each of the codes that all lines start with, as in `00002 A000 1 Text`."""
        lines = [line.strip().strip('"') for line in lines]
        cuts = max(1, min(map(_leading_codes, lines[:HEADER_WITHIN])))
        rows = [_GAP.split(line, maxsplit=cuts) for line in lines]
        return cls(source, _columns_of(rows), delimited=False)

    @property
    def starts_with_label(self) -> bool:
        """Whether every row starts with one word such as "parent:", which names the next cell and is no node."""
        firsts = set(self.columns[0])
        return len(firsts) == 1 and firsts.pop().endswith(":")

    @property
    def names(self) -> Sequence[str]:
        """What the columns are called, if the first row is a header."""
        return [cells[0] for cells in self.columns] if self.header is None else self.header


def _leading_codes(line: str) -> int:
    """How many of a line's first words hold a digit."""
    return len(list(takewhile(_DIGIT.search, line.split()[:_MOST_COLUMNS])))


def _columns_of(rows: list[list[str]]) -> list[Column]:
    """Less the titles, which fill only the first cell of their rows, and less the empty columns."""
    first_wide = next((at for at, row in enumerate(rows[:HEADER_WITHIN]) if any(row[1:])), 0)
    is_outline = rows[first_wide][:1] == [""]  # then the rows above are its top nodes
    if not is_outline:
        rows = rows[first_wide:]
    columns = [list(map(str.strip, cells)) for cells in zip_longest(*rows, fillvalue="")]
    return [cells for cells in columns if any(cells)]
