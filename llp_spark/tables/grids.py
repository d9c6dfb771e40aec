"""Delimited text and workbooks: find the header under any title, and cut the rest into columns."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from llp_spark.errors import InputError, quote_some
from llp_spark.tables.cells import column_of, fold, text_of, tidy

HEADER_WITHIN = 100  # lines
MAX_COLUMNS = 20_000
_SEPARATORS = "\t;|,"  # where a header holds two of them, the later is more likely part of a name
_LONGEST_HEADER = 2**20


@dataclass(frozen=True)
class Grid:
    """The header's names, the columns under them, and the line of the file on which each row starts."""

    names: list[str]
    columns: list[pa.Array]
    lines: np.ndarray
    separator: str | None = None


def parse_delimited(text: str, source: str, expected: Sequence[str]) -> Grid:
    top = text[:_LONGEST_HEADER].split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    separators = [separator_of(line) for line in top]
    try:
        start = _find_header([_split(*pair) for pair in zip(top, separators, strict=True)], expected)
        separator = separators[start]
        reader = csv.reader((line + "\n" for line in top[start:]), delimiter=separator, skipinitialspace=True)
        names = [" ".join(name.split()) for name in next(reader)] or [""]
        _check_width(len(names), source)
        above = start + reader.line_num
        # The added blank line comes back as a blank row, unless an open quote swallows it.
        body = (text[sum(len(line) + 1 for line in top[:above]) :] + "\n\n").encode(errors="replace")
        columns, lines = _parse_body(body, separator, len(names), above + 1, source)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(f"{source} is not a delimited table: {error}. Check its quotes.") from None
    return Grid(names, columns, lines, separator)


def parse_workbook(content: bytes, source: str, expected: Sequence[str], tab: str | None) -> Grid:
    try:
        import python_calamine
    except ImportError:
        raise InputError(f'Reading {source} needs the excel extra: pip install "llp-spark[excel]".') from None
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        if tab and tab not in book.sheet_names:
            raise InputError(f'{source} has no sheet "{tab}". Its sheets are {quote_some(book.sheet_names)}.')
        tabs = {name: _rows_of(book, name, source) for name in ([tab] if tab else book.sheet_names)}
    except python_calamine.CalamineError as error:
        raise InputError(f"Cannot read {source} as a workbook: {error}. Save it again, or as CSV.") from None
    tops = {
        name: [[text_of(cell) or "" for cell in row] for row in rows[:HEADER_WITHIN]] for name, rows in tabs.items()
    }
    found = {name: max(_rank(row, expected)[0] for row in top) for name, top in tops.items() if top}
    best = [name for name in found if found[name] == max(found.values())]
    if not best:
        raise InputError(f"{source} is empty. It needs a header and at least one row.")
    if len(best) > 1:
        raise InputError(f"{source} has the sheets {quote_some(best)}. Pick one, as in {source}#{best[0]}.")
    start = _find_header(tops[best[0]], expected)
    names = [" ".join(name.split()) for name in tops[best[0]][start]]
    body = tabs[best[0]][start + 1 :]
    keys = [at for at, name in enumerate(names) if fold(name) in map(fold, expected)]
    merged = book.get_sheet_by_name(best[0], load_merged_cells=not source.lower().endswith(".ods")).merged_cell_ranges
    for (top, left), (bottom, right) in merged or ():
        if left == right and left in keys and top > start:  # as pandas writes a key of several columns
            for row in body[top - start : bottom - start]:
                row[left] = body[top - start - 1][left]
    columns = [column_of([None if row[at] == "" else row[at] for row in body]) for at in range(len(names))]
    return Grid(names, columns, start + 2 + np.arange(len(body)))


def _rows_of(book: Any, name: str, source: str) -> list[list]:
    tab = book.get_sheet_by_name(name, load_merged_cells=False)
    if tab.end is None:
        return []
    _check_width(tab.end[1] + 1, source)
    return tab.to_python(skip_empty_area=False)


def separator_of(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    unquoted = re.sub(r"\"[^\"]*\"|[\"']", "", line).strip(" ")
    return sniffer.sniff(unquoted + ",", _SEPARATORS).delimiter  # the comma lets one column be a table


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _rank(row: Iterable[str], expected: Sequence[str]) -> tuple[int, int]:
    cells = [fold(cell) for cell in row if cell.strip()]
    return len({fold(name) for name in expected}.intersection(cells)), len(cells)


def _find_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> int:
    """The first of the widest rows that hold the most expected names; with none, the first that is not a title."""
    ranks = [_rank(row, expected) for row in rows]
    if max(ranks)[0]:
        return ranks.index(max(ranks))
    widths = [min(width, 2) for _, width in ranks]
    return widths.index(max(widths))


def _check_width(width: int, source: str) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{source} has {width:,} columns; the limit is {MAX_COLUMNS:,}. Give it in long form.")


def _parse_body(
    body: bytes, separator: str, width: int, first_line: int, source: str
) -> tuple[list[pa.Array], np.ndarray]:
    ragged: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    names = [str(at) for at in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),  # one thread numbers rows
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    overlong = None
    if ragged:
        rows = [_split(text, separator) for text in ragged.values()]
        overlong = next((at for at, row in zip(ragged, rows, strict=True) if "".join(row[width:]).strip()), None)
        mended = [pa.array([row[at] if at < len(row) else "" for row in rows], pa.string()) for at in range(width)]
        was_ragged = np.zeros(len(table) + len(rows), bool)
        was_ragged[list(ragged)] = True
        order = np.where(was_ragged, len(table) + np.cumsum(was_ragged), np.cumsum(~was_ragged)) - 1
        table = pa.concat_tables([table, pa.table(mended, names)]).take(order)

    columns = table.columns
    lines = first_line + np.arange(len(table))
    if body.count(b"\n") != len(table):
        breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in columns)
        lines += np.cumsum(breaks) - breaks
    if any(column[-1].as_py() for column in columns):
        raise InputError(f"A quote opens and never closes ({source}, line {lines[-1]}). Close it, or remove it.")
    if overlong is not None:
        raise InputError(
            f"A row has more cells than the {width} of the header on line {first_line - 1} ({source}, line "
            f"{lines[overlong]}). The file must be one table under one header, with quotes round any cell "
            f"that holds {separator!r}."
        )
    if f'{separator} "'.encode() in body or b'="' in body:  # a quote after a space; ="007", which keeps zeros in Excel
        columns = [pc.replace_substring_regex(column, r'^(?: +|=)"(.*)" *$', r"\1") for column in columns]
    return [tidy(column) for column in columns], lines
