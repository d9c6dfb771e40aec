"""Delimited text, workbooks and JSON records, cut into named columns."""

import csv
import io
import json
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from llp_spark.errors import InputError, quote_some
from llp_spark.readers.cells import PART_JOINER, column_of, fold, text_of, tidy
from llp_spark.readers.files import suffix_of
from llp_spark.readers.headers import (
    HEADER_WITHIN,
    Wanted,
    check_width,
    find_header,
    not_delimited,
    read_header,
    split_rows,
    split_top,
)

_LONGEST_TOP = 2**22  # characters in which to look for the header
_BLOCK_BYTES = 2**24  # Arrow reads no row that is longer than a block
_SHOWN_CHARACTERS = 80  # of a line that is not JSON


@dataclass(frozen=True)
class ParsedTable:
    """A table as its file has it, with its blank rows and columns. The fields are those of a `Sheet`.

    lines: None if the rows are simply numbered from 1.
    """

    names: list[str]
    columns: list[pa.Array]
    lines: np.ndarray | None = None
    separator: str | None = None
    has_parts: bool = False
    faults: dict[int, str] = field(default_factory=dict)


def parse_delimited(text: str, source: str, wanted: Wanted) -> ParsedTable:
    """CSV and its kin. A row that is longer than the header is a fault only if it comes to be read."""
    top = split_top(text[:_LONGEST_TOP], wanted)
    check_width(len(top.rows[top.header]), source)
    names, header_rows = read_header(top.rows, top.header, wanted)
    header_line = top.ends[header_rows[-1]]

    # The added blank line comes back as a blank row, unless an open quote swallows it.
    body = (text + "\n\n\n").split("\n", header_line)[-1].encode(errors="replace")
    try:
        columns, overlong = _split_body(body, top.separator, len(names))
    except (csv.Error, pa.ArrowInvalid) as error:
        raise not_delimited(source, error) from None
    lines = header_line + _starting_lines(body, columns)
    if any(column[-1].as_py() for column in columns):
        raise InputError(f"A quote opens and never closes ({source}, line {lines[-1]}). Close it, or remove it.")
    if f'{top.separator} "'.encode() in body or b'="' in body:  # a quote after a space; Excel's ="007"
        columns = [pc.replace_substring_regex(column, r'^(?: +|=)"(.*)" *$', r"\1") for column in columns]

    too_long = (
        f"A row has more cells than the {len(names)} of the header on line {header_line}. The file must be one table "
        f"under one header, with quotes round any cell that holds {top.separator!r}. If the further cells repeat the "
        "last columns for other classes, give each class a row of its own"
    )
    faults = dict.fromkeys(lines[overlong].tolist(), too_long)
    return ParsedTable(names, list(map(tidy, columns)), lines, top.separator, len(header_rows) > 1, faults)


def _starting_lines(body: bytes, columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    """The line of `body` on which each row starts, from 1. A quoted cell may hold line breaks."""
    lines = np.arange(1, len(columns[0]) + 1)
    if body.count(b"\n") == len(lines):
        return lines
    breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in columns)
    return lines + np.cumsum(breaks) - breaks


def _split_body(body: bytes, separator: str, width: int) -> tuple[list[pa.ChunkedArray], list[int]]:
    """The columns, with short rows padded; and which rows have cells beyond them."""
    ragged: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    names = [str(at) for at in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        # Arrow knows a row's number only if it reads in one thread.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    rows: dict[int, list[str]] = {at: next(split_rows(text, separator), []) for at, text in ragged.items()}
    overlong = [at for at, row in rows.items() if "".join(row[width:]).strip()]
    if rows:
        table = _with_rows(table, rows)
    return table.columns, overlong


def _with_rows(table: pa.Table, rows: dict[int, list[str]]) -> pa.Table:
    """Put rows back at their positions, padded or cut to the table's width."""
    columns = [[row[at] if at < len(row) else "" for row in rows.values()] for at in range(table.num_columns)]
    added = pa.table(columns, schema=table.schema)
    own_positions = np.delete(np.arange(len(table) + len(added)), list(rows))
    positions = np.append(own_positions, list(rows))
    return pa.concat_tables([table, added]).take(np.argsort(positions, kind="stable"))


@dataclass(frozen=True)
class _Tab:
    """One sheet of a workbook. `merged`: the first and the last (row, column) of each range of merged cells."""

    rows: list[list[Any]]
    merged: Sequence[tuple[tuple[int, int], tuple[int, int]]]

    @property
    def top(self) -> list[list[str]]:
        return [[text_of(cell) or "" for cell in row] for row in self.rows[:HEADER_WITHIN]]


def parse_workbook(content: bytes, source: str, wanted: Wanted, tab_name: str | None) -> ParsedTable:
    """The named tab of an Excel or OpenDocument file, or else the one that holds most of the wanted names."""
    tab = _best_tab(_load_tabs(content, source, tab_name), source, wanted)
    top = tab.top
    names, header_rows = read_header(top, find_header(top, wanted), wanted)

    # pandas writes a key of several columns once, in a cell that is merged downwards.
    named = [at for at, name in enumerate(names) if fold(name) in map(fold, wanted.names)]
    for (first, left), (last, right) in tab.merged:
        if left == right and left in named and first >= header_rows.stop:
            for row in tab.rows[first + 1 : last + 1]:
                row[left] = tab.rows[first][left]

    body = tab.rows[header_rows.stop :]
    columns = [column_of([None if row[at] == "" else row[at] for row in body]) for at in range(len(names))]
    lines = header_rows.stop + 1 + np.arange(len(body))
    return ParsedTable(names, columns, lines, has_parts=len(header_rows) > 1)


def _load_tabs(content: bytes, source: str, tab_name: str | None) -> dict[str, _Tab]:
    """The named tab, or all of them; less those that have no cells."""
    try:
        import python_calamine
    except ImportError:
        raise InputError(f'Reading {source} needs the excel extra: pip install "llp-spark[excel]".') from None
    shows_merges = suffix_of(source) != "ods"  # calamine cannot read them there
    tabs = {}
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        if tab_name and tab_name not in book.sheet_names:
            raise InputError(f'{source} has no sheet "{tab_name}". Its sheets are {quote_some(book.sheet_names)}.')
        for name in [tab_name] if tab_name else book.sheet_names:
            loaded = book.get_sheet_by_name(name, load_merged_cells=shows_merges)
            if loaded.end is not None:
                _, last_column = loaded.end
                check_width(last_column + 1, source)
                tabs[name] = _Tab(loaded.to_python(skip_empty_area=False), loaded.merged_cell_ranges or ())
    except python_calamine.CalamineError as error:
        raise InputError(f"Cannot read {source} as a workbook: {error}. Save it again, or as CSV.") from None
    return tabs


def _best_tab(tabs: dict[str, _Tab], source: str, wanted: Wanted) -> _Tab:
    if not tabs:
        raise InputError(f"{source} is empty. It needs a header and at least one row.")
    ranks = {name: max(map(wanted.rank, tab.top)) for name, tab in tabs.items()}
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        example = shlex.quote(f"{source}#{best[0]}")
        raise InputError(f"{source} has the sheets {quote_some(best)}. Pick one, as in {example}.")
    return tabs[best[0]]


def parse_json(text: str, source: str, one_a_line: bool, decode: Callable[[str], Any] = json.loads) -> Any:
    """The document in a text or, if it has `one_a_line`, the list of them."""
    try:
        return [decode(line) for line in text.split("\n") if line.strip()] if one_a_line else decode(text)
    except json.JSONDecodeError as error:
        place = f'in "{error.doc[:_SHOWN_CHARACTERS]}"' if one_a_line else f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{source} is not JSON: {error.msg} ({place}). Correct it there.") from None


def parse_records(text: str, source: str) -> ParsedTable:
    """A JSON list of records, alone or as an object's only list; a record on each line; or lists under a header."""
    one_a_line = text.lstrip().startswith("{") and "}\n{" in text
    try:
        records = _records_in(parse_json(text, source, one_a_line))
        flat = [dict(_flat_fields(record)) for record in records]
    except InputError:
        raise
    except (ValueError, TypeError, AttributeError, RecursionError):  # JSON of any other shape
        raise InputError(
            f'{source} is not a JSON list of records. Write it like [{{"bag": "a", "count": 3}}].'
        ) from None
    names = list(dict.fromkeys(name for record in flat for name in record))
    check_width(len(names), source)
    columns = [column_of([record.get(name) for record in flat]) for name in names]
    were_joined = any(PART_JOINER in name and name not in records[0] for name in names)
    return ParsedTable(names, columns, has_parts=were_joined)


def _records_in(document: Any) -> Any:
    if isinstance(document, dict):
        (document,) = (value for value in document.values() if isinstance(value, list))
    if document and isinstance(document[0], list):
        header, *rows = document
        return [dict(zip(header, row, strict=True)) for row in rows]
    return document


def _flat_fields(record: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """A field inside another is named like a column under a header of two rows: "votes / yes"."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flat_fields(value, f"{prefix}{name}{PART_JOINER}")
        else:
            yield f"{prefix}{name}", value
