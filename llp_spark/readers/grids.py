"""Delimited text, workbooks and JSON records, cut into named columns."""

import csv
import io
import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from llp_spark.errors import InputError, quote_some
from llp_spark.readers.cells import PART_JOINER, column_of, fold, text_of, tidy
from llp_spark.readers.headers import (
    HEADER_WITHIN,
    Wanted,
    check_width,
    find_header,
    read_header,
    split_rows,
    split_top,
)

_LONGEST_TOP = 2**22  # characters
_BLOCK_BYTES = 2**24


@dataclass(frozen=True)
class Grid:
    """The header's names, the columns under them, and the line of the file on which each row starts.

    has_parts: the names were joined from several rows or levels.
    faults: what is wrong with single rows, by line.
    """

    names: list[str]
    columns: list[pa.Array]
    lines: np.ndarray | None = None
    separator: str | None = None
    has_parts: bool = False
    faults: dict[int, str] = field(default_factory=dict)


def parse_delimited(text: str, source: str, wanted: Wanted) -> Grid:
    top = split_top(text[:_LONGEST_TOP], wanted)
    check_width(len(top.rows[top.header]), source)
    names, span = read_header(top.rows, top.header, wanted)
    above = top.ends[span[-1]]
    # The added blank line comes back as a blank row, unless an open quote swallows it.
    body = (text + "\n\n\n").split("\n", above)[-1].encode(errors="replace")
    try:
        columns, overlong = _split_body(body, top.separator, len(names))
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(f"{source} is not a delimited table: {error}. Check its quotes.") from None

    lines = above + 1 + np.arange(len(columns[0]))
    if body.count(b"\n") != len(lines):
        breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in columns)
        lines += np.cumsum(breaks) - breaks
    if any(column[-1].as_py() for column in columns):
        raise InputError(f"A quote opens and never closes ({source}, line {lines[-1]}). Close it, or remove it.")
    if f'{top.separator} "'.encode() in body or b'="' in body:  # a quote after a space; Excel's ="007"
        columns = [pc.replace_substring_regex(column, r'^(?: +|=)"(.*)" *$', r"\1") for column in columns]
    too_long = (
        f"A row has more cells than the {len(names)} of the header on line {above}. The file must be one table under "
        f"one header, with quotes round any cell that holds {top.separator!r}. If the further cells repeat the last "
        "columns for other classes, give each class a row of its own"
    )
    faults = dict.fromkeys(lines[overlong].tolist(), too_long)
    return Grid(names, list(map(tidy, columns)), lines, top.separator, len(span) > 1, faults)


def parse_workbook(content: bytes, source: str, wanted: Wanted, tab: str | None) -> Grid:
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
    found = {name: max(map(wanted.rank, top)) for name, top in tops.items() if top}
    best = [name for name in found if found[name] == max(found.values())]
    if not best:
        raise InputError(f"{source} is empty. It needs a header and at least one row.")
    if len(best) > 1:
        example = shlex.quote(f"{source}#{best[0]}")
        raise InputError(f"{source} has the sheets {quote_some(best)}. Pick one, as in {example}.")

    rows, top = tabs[best[0]], tops[best[0]]
    names, span = read_header(top, find_header(top, wanted), wanted)
    named = [at for at, name in enumerate(names) if fold(name) in map(fold, [*wanted.keys, *wanted.others])]
    merged = book.get_sheet_by_name(best[0], load_merged_cells=not source.lower().endswith(".ods")).merged_cell_ranges
    for (first, left), (last, right) in merged or ():
        if left == right and left in named and first >= span.stop:  # as pandas writes a key of several columns
            for row in rows[first + 1 : last + 1]:
                row[left] = rows[first][left]
    body = rows[span.stop :]
    columns = [column_of([None if row[at] == "" else row[at] for row in body]) for at in range(len(names))]
    return Grid(names, columns, span.stop + 1 + np.arange(len(body)), has_parts=len(span) > 1)


def parse_records(text: str, source: str) -> Grid:
    """A JSON list of records, alone or as an object's only list; a record on each line; or lists under a header."""
    try:
        is_lines = text.lstrip().startswith("{") and "}\n{" in text
        records = [json.loads(line) for line in text.split("\n") if line.strip()] if is_lines else json.loads(text)
        if isinstance(records, dict):
            (records,) = (value for value in records.values() if isinstance(value, list))
        if records and isinstance(records[0], list):
            records = [dict(zip(records[0], row, strict=True)) for row in records[1:]]
        flat = [dict(_fields(record)) for record in records]
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        reason = f" ({error})" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(
            f'{source} is not a JSON list of records{reason}. Write it like [{{"bag": "a", "count": 3}}].'
        ) from None
    names = list(dict.fromkeys(name for record in flat for name in record))
    check_width(len(names), source)
    columns = [column_of([record.get(name) for record in flat]) for name in names]
    return Grid(names, columns, has_parts=any(name not in records[0] and PART_JOINER in name for name in names))


def _fields(record: dict[Any, Any], above: str = "") -> Iterator[tuple[str, object]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{above}{name}{PART_JOINER}")
        else:
            yield f"{above}{name}", value


def _rows_of(book: Any, name: str, source: str) -> list[list]:
    tab = book.get_sheet_by_name(name, load_merged_cells=False)
    if tab.end is None:
        return []
    check_width(tab.end[1] + 1, source)
    return tab.to_python(skip_empty_area=False)


def _split_body(body: bytes, separator: str, width: int) -> tuple[list[pa.ChunkedArray], list[int]]:
    """The columns, with short rows padded; and which rows have cells beyond them."""
    ragged: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    names = [str(at) for at in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),  # one thread numbers
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    rows: dict[int, list[str]] = {at: next(split_rows(text, separator), []) for at, text in ragged.items()}
    if rows:
        padded = [pa.array(["".join(row[at : at + 1]) for row in rows.values()], pa.string()) for at in range(width)]
        positions = np.append(np.delete(np.arange(len(table) + len(rows)), list(rows)), list(rows))
        table = pa.concat_tables([table, pa.table(padded, names)]).take(np.argsort(positions, kind="stable"))
    return table.columns, [at for at, row in rows.items() if "".join(row[width:]).strip()]
