"""Where a table starts in a file of any size: its separator, and its header under any titles."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

from llp_spark.errors import InputError
from llp_spark.readers.cells import PART_JOINER, fold

HEADER_WITHIN = 100  # rows
MAX_COLUMNS = 20_000
_MOST_HEADER_ROWS = 4
SEPARATORS = "\t;|,"  # where two cut the rows equally well, the later is more likely part of a cell

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Wanted:
    """The column names by which to know the header: the bag's `keys`, and `others`. None of them has to be there."""

    keys: Sequence[str] = ()
    others: Sequence[str] = ()

    def rank(self, row: Sequence[str]) -> tuple[int, int]:
        cells = set(map(fold, row))
        return len(cells.intersection(map(fold, self.keys))), len(cells.intersection(map(fold, self.others)))


@dataclass(frozen=True)
class Top:
    """The first rows of a delimited file. `ends`: the line on which each ends. `header`: which row names columns."""

    separator: str
    rows: list[list[str]]
    ends: list[int]
    header: int


def split_top(text: str, wanted: Wanted) -> Top:
    """Take the separator that shows most of the wanted names, and then cuts most rows as wide as the header."""

    def merit(top: Top) -> tuple[tuple[int, int], int, bool]:
        header = top.rows[top.header]
        as_wide = sum(len(row) == len(header) > 1 for row in top.rows)
        return wanted.rank(header), as_wide, not as_wide and top.separator == ","

    return max((_split(text, separator, wanted) for separator in SEPARATORS), key=merit)


def split_rows(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def find_header(rows: Rows, wanted: Wanted) -> int:
    """The first of the fullest rows that hold the most wanted names; with none, the first that is no title."""
    ranks = [(wanted.rank(row), _filled(row)) for row in rows]
    if any(max(ranks)[0]):
        return ranks.index(max(ranks))
    widths = Counter(len(row) for row in rows if row)
    width = max(widths, key=lambda each: (widths[each], each), default=0)
    return next((at for at, row in enumerate(rows) if not _is_title(row, width)), 0)


def read_header(rows: Rows, header: int, wanted: Wanted) -> tuple[list[str], range]:
    """The columns' names, and the rows that they come from.

    If one row does not tell the columns apart, rows next to it that have no key of their own may complete the names.
    """
    keys = {at: cell for at, cell in enumerate(rows[header]) if fold(cell) in map(fold, wanted.keys)}
    has_no_key = [all(cell in ("", keys[at]) for at, cell in enumerate(row) if at in keys) for row in rows]
    most = _MOST_HEADER_ROWS if keys else 1
    for height in range(1, most + 1):
        for start in range(header, max(header - height, -1), -1):
            span = range(start, start + height)
            if span.stop <= len(rows) and all(has_no_key[header + 1 : span.stop]):
                names = _joined_names([rows[at] for at in span], keys)
                if _tell_columns_apart(names, rows[span.stop :]):
                    return names, span
    return _joined_names([rows[header]], keys), range(header, header + 1)


def check_width(width: int, source: str, remedy: str = "Give it in long form.") -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{source} has {width:,} columns; the limit is {MAX_COLUMNS:,}. {remedy}")


def _split(text: str, separator: str, wanted: Wanted) -> Top:
    reader, rows, ends = split_rows(text, separator), [], []
    with suppress(csv.Error):  # a cell too long for Python's reader; the rows above it are enough
        for row in islice(reader, HEADER_WITHIN):
            rows.append(row)
            ends.append(reader.line_num)
    rows = rows or [[]]
    return Top(separator, rows, ends or [0], find_header(rows, wanted))


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_title(row: Sequence[str], width: int) -> bool:
    """A title fills at most half the width, and a spreadsheet may pad it with empty cells."""
    return _filled(row) <= width / 2 and not (len(row) >= max(width, 1) and row[-1].strip())


def _joined_names(rows: Rows, keys: dict[int, str]) -> list[str]:
    """A heading spans the empty cells to its right, as far as they have headings of their own beneath."""
    names, left = [], [""] * len(rows)
    for at, cells in enumerate(zip_longest(*rows, fillvalue="")):
        parts = [" ".join(cell.split()) for cell in cells]
        first = next((level for level, part in enumerate(parts) if part), 0)
        left = parts if at in keys else left[:first] + parts[first:]
        names.append(PART_JOINER.join(filter(None, [" ".join(keys[at].split())] if at in keys else left)))
        left = [""] * len(rows) if at in keys else left
    return names or [""]


def _tell_columns_apart(names: Sequence[str], body: Rows) -> bool:
    """The first column needs no name, as programs number the rows there."""
    used = [name for at, name in enumerate(names) if name or (at and any(_filled(row[at : at + 1]) for row in body))]
    return all(used) and len(set(used)) == len(used)
