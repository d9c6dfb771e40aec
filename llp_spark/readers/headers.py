"""Where a table starts in a file of any size: its separator, and its header under any titles."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

from llp_spark.errors import InputError, quote_some
from llp_spark.readers.cells import PART_JOINER, fold

HEADER_WITHIN = 100  # rows
MAX_COLUMNS = 20_000
_MOST_HEADER_ROWS = 4
_MOST_TITLE_LINES = 3
_SHOWN_NAMES = 12
_SHOWN_CHARACTERS = 60  # of each name
SEPARATORS = "\t;|,"  # where two cut the rows equally well, the later is more likely part of a cell

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Wanted:
    """The column names by which to know the header: the bag's `keys`, and `others`. None of them has to be there."""

    keys: Sequence[str] = ()
    others: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [*self.keys, *self.others]

    def rank(self, row: Sequence[str]) -> tuple[int, int]:
        """How many of the keys a row holds, and how many of the others."""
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
    """The top of a table under a header, cut at the separator that fits it best.

    That is the one that shows most of the wanted names, then the one that cuts most rows as wide as the header.
    """

    def merit(top: Top) -> tuple[tuple[int, int], int, bool]:
        header = top.rows[top.header]
        rows_as_wide = sum(len(row) == len(header) > 1 for row in top.rows)
        is_default = not rows_as_wide and top.separator == ","  # for a table of one column
        return wanted.rank(header), rows_as_wide, is_default

    return max((_top_at(separator, text, wanted) for separator in SEPARATORS), key=merit)


def separator_of_lines(lines: Sequence[str]) -> str | None:
    """The separator that nearly all of the first lines hold outside quotes; of two, the one that mostly comes first.

    `split_top` cannot judge these lines: they have no header, may differ in width, and may be no table at all.
    """
    top = [re.sub(r'"[^"]*"', "", line) for line in lines[:HEADER_WITHIN]]
    lines_holding = {separator: sum(separator in line for line in top) for separator in SEPARATORS}
    times_first = Counter(match[0] for line in top if (match := re.search(f"[{SEPARATORS}]", line)))
    best = max(SEPARATORS, key=lambda separator: (lines_holding[separator], times_first[separator]))
    is_in_most = lines_holding[best] > len(top) / 2
    lacks_only_titles = len(top) - lines_holding[best] <= _MOST_TITLE_LINES
    return best if is_in_most and lacks_only_titles else None


def split_rows(text: str | Iterable[str], separator: str) -> Any:
    """A `csv.reader` of a text, or of its lines."""
    lines = io.StringIO(text) if isinstance(text, str) else text
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def not_delimited(source: str, error: Exception) -> InputError:
    return InputError(f"{source} is not a delimited table: {error}. Check its quotes.")


def find_header(rows: Rows, wanted: Wanted) -> int:
    """The first of the fullest rows that hold the most wanted names; with none, the first row that is no title."""
    ranks = [(wanted.rank(row), _filled_cells(row)) for row in rows]
    best = max(ranks)
    names_found, _ = best
    if any(names_found):
        return ranks.index(best)
    widths = Counter(len(row) for row in rows if row)
    usual_width = max(widths, key=lambda width: (widths[width], width), default=0)
    return next((at for at, row in enumerate(rows) if not _is_title(row, usual_width)), 0)


def read_header(rows: Rows, header: int, wanted: Wanted) -> tuple[list[str], range]:
    """The columns' names, and the rows that they come from.

    If one row does not tell the columns apart, rows next to it that have no key of their own may complete the names.
    """
    keys = {at: cell for at, cell in enumerate(rows[header]) if fold(cell) in map(fold, wanted.keys)}
    has_no_key = [all(cell in ("", keys[at]) for at, cell in enumerate(row) if at in keys) for row in rows]
    for span in _spans_round(header, _MOST_HEADER_ROWS if keys else 1):
        if span.stop <= len(rows) and all(has_no_key[header + 1 : span.stop]):
            names = _joined_names([rows[at] for at in span], keys)
            if _tell_columns_apart(names, rows[span.stop :]):
                return names, span
    return _joined_names([rows[header]], keys), range(header, header + 1)


def describe_names(names: Iterable[str]) -> str:
    """The sentence with which a message shows a header."""
    return f"Its header reads {quote_some((name[:_SHOWN_CHARACTERS] for name in names), limit=_SHOWN_NAMES)}."


def check_width(width: int, source: str, remedy: str = "Give it in long form.") -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{source} has {width:,} columns; the limit is {MAX_COLUMNS:,}. {remedy}")


def _top_at(separator: str, text: str, wanted: Wanted) -> Top:
    reader = split_rows(text, separator)
    rows = []
    ends = []
    with suppress(csv.Error):  # a cell too long for Python's reader; the rows above it are enough
        for row in islice(reader, HEADER_WITHIN):
            rows.append(row)
            ends.append(reader.line_num)
    if not rows:
        return Top(separator, [[]], [0], 0)
    return Top(separator, rows, ends, find_header(rows, wanted))


def _filled_cells(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_title(row: Sequence[str], width: int) -> bool:
    """A title fills at most half the width, and a spreadsheet may pad it with empty cells."""
    fills_last_column = len(row) >= max(width, 1) and bool(row[-1].strip())
    return _filled_cells(row) <= width / 2 and not fills_last_column


def _spans_round(row: int, most_rows: int) -> Iterator[range]:
    """The runs of rows that include this one: the shortest first and, of those, the lowest first."""
    for height in range(1, most_rows + 1):
        for above in range(min(height, row + 1)):
            yield range(row - above, row - above + height)


def _joined_names(rows: Rows, keys: dict[int, str]) -> list[str]:
    """Each column's cells in the header's rows, joined. The `keys` keep their own names.

    A cell spans the empty cells to its right, as far as they have cells of their own beneath them.
    """
    names = []
    blank = [""] * len(rows)
    to_the_left = blank
    for at, cells in enumerate(zip_longest(*rows, fillvalue="")):
        if at in keys:
            names.append(_one_line(keys[at]))
            to_the_left = blank
            continue
        parts = [_one_line(cell) for cell in cells]
        first_own = next((level for level, part in enumerate(parts) if part), 0)
        parts[:first_own] = to_the_left[:first_own]
        names.append(PART_JOINER.join(filter(None, parts)))
        to_the_left = parts
    return names or [""]


def _one_line(cell: str) -> str:
    return " ".join(cell.split())


def _tell_columns_apart(names: Sequence[str], body: Rows) -> bool:
    """Whether no name repeats, and each column with cells has one. The first needs none: it may number the rows."""
    given = [name for name in names if name]
    unnamed = [at for at in range(1, len(names)) if not names[at]]
    has_unnamed_cells = any(_filled_cells(row[at : at + 1]) for at in unnamed for row in body)
    return len(set(given)) == len(given) and not has_unnamed_cells
