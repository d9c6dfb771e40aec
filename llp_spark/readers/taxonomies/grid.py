"""The cells of a source whose column names, if it has any, do not say what the columns are."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from typing import Self

from llp_spark.errors import InputError
from llp_spark.readers.headers import SEPARATORS
from llp_spark.readers.sheet import Sheet

TOP_LINES = 100  # a header or a title is among these
_MOST_COLUMNS = 50  # those further right are not looked at
_TITLE_LINES = 3
_DIGIT = re.compile(r"\d")
_GAP = re.compile(r":?\s+(?:[-–—:]\s+)?")  # as in `01 Tools`, `01: Tools` and `01 - Tools`

Column = Sequence[str]


@dataclass(frozen=True)
class CellGrid:
    """columns: trimmed text, "" for an empty cell. header: None where the first row may be either a header or data.

    delimited: false for lines that were cut at spaces.
    """

    source: str
    columns: Sequence[Column]
    header: Sequence[str] | None = None
    delimited: bool = True

    @classmethod
    def of_sheet(cls, sheet: Sheet, headed: bool) -> Self:
        columns = [sheet.text(at).fill_null("").to_pylist() for at in range(len(sheet.names))]
        if headed:
            return cls(sheet.source, columns, sheet.names)
        return cls(sheet.source, [[name, *cells] for name, cells in zip(sheet.names, columns, strict=True)])

    @classmethod
    def of_lines(cls, lines: Sequence[str], source: str) -> Self:
        """Cut at the delimiter that nearly every line has, or else at spaces."""
        top = [re.sub(r'"[^"]*"', "", line) for line in lines[:TOP_LINES]]
        firsts = [match[0] for line in top if (match := re.search(f"[{SEPARATORS}]", line))]
        holding = {mark: sum(mark in line for line in top) for mark in SEPARATORS}
        delimiter = max(holding, key=lambda mark: (holding[mark], firsts.count(mark)))
        if holding[delimiter] < max(len(top) - _TITLE_LINES, (len(top) + 1) / 2):
            return cls.of_words(lines, source)
        try:
            rows = [row[:_MOST_COLUMNS] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
        except csv.Error as error:
            raise InputError(f"{source} is not a delimited table: {error}. Check its quotes.") from None
        return cls(source, _columns_of(rows))

    @classmethod
    def of_words(cls, lines: Sequence[str], source: str) -> Self:
        """Cut after the first word, or after each of the codes that all lines start with, as in `00002 A000 1 Text`."""
        lines = [line.strip().strip('"') for line in lines]
        codes = min(len(list(takewhile(_DIGIT.search, line.split()[:_MOST_COLUMNS]))) for line in lines[:TOP_LINES])
        return cls(source, _columns_of([_GAP.split(line, maxsplit=max(codes, 1)) for line in lines]), delimited=False)

    @property
    def starts_with_label(self) -> bool:
        """Whether every row starts with one word such as "parent:", which names the next cell and is no node."""
        firsts = set(self.columns[0])
        return len(firsts) == 1 and firsts.pop().endswith(":")

    def name_of(self, at: int) -> str:
        """What the column is called, if its first row is a header."""
        return self.columns[at][0] if self.header is None else self.header[at]


def _columns_of(rows: list[list[str]]) -> list[Column]:
    """Less a title, which fills only the first cell of its row, and less the empty columns."""
    start = next((at for at, row in enumerate(rows[:TOP_LINES]) if any(row[1:])), 0)
    rows = rows[start:] if rows[start][:1] != [""] else rows
    columns = [list(map(str.strip, cells)) for cells in zip_longest(*rows, fillvalue="")]
    return [cells for cells in columns if any(cells)]
