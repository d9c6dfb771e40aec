"""The one reader of users' small tables, as published, into one in-memory form."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from llp_spark.errors import InputError, quote_some
from llp_spark.tables.cells import as_text, column_of, first_rows, fold, group_codes, is_empty, matches, text_of, tidy
from llp_spark.tables.files import SeveralFilesError, is_local_file, read_bytes, read_text, spark_errors
from llp_spark.tables.grids import parse_delimited, parse_workbook

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

MAX_ROWS = 20_000_000
_TOP_ROWS = 100_000
_WORKBOOK = re.compile(r"(.*\.(?:xlsx|xlsm|xlsb|xls|ods))(?:#(.+))?", re.IGNORECASE)
_TEXT_FILE = re.compile(r"(?=.*/).*\.(csv|tsv|tab|psv|txt|dat)(\.gz)?|.*\.(csv|tsv|txt|gz)", re.IGNORECASE)


class LargeTableError(InputError):
    """A Spark table has more rows than were to be collected. `top` holds some of them."""

    def __init__(self, frame: DataFrame, top: Sheet) -> None:
        super().__init__(_too_high(top.source))
        self.frame, self.top = frame, top


@dataclass(frozen=True)
class Sheet:
    """A small table without its title and blank rows. Columns are addressed by position, as names may repeat.

    source: what to call the table in a message.
    names: the header; "" for a column that has cells but no name.
    columns: text is trimmed, and an empty cell is null. A delimited file has only text; other sources keep types.
    lines: each row's line in its file, or its row number, from 1.
    separator: that of a delimited file; None for any other source.
    """

    source: str
    names: tuple[str, ...]
    columns: tuple[pa.Array, ...]
    lines: np.ndarray
    separator: str | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, *names: str) -> int | None:
        """The position of the first of `names` that is a column, letter case, spaces and underscores aside."""
        for name in names:
            found = [at for at, own in enumerate(self.names) if own == name]
            found = found or [at for at, own in enumerate(self.names) if fold(own) == fold(name)]
            if len(found) > 1:
                raise InputError(f'{self.source} has {len(found)} columns called "{name}". Rename all but one.')
            if found:
                return found[0]
        return None

    def require(self, name: str, remedy: str) -> int:
        """The position of a column that must be there. `remedy` is the sentence that ends the error."""
        found = self.find(name)
        if found is None:
            shown = quote_some((own[:60] for own in self.names), limit=12)
            raise InputError(f'{self.source} has no column "{name}". Its header reads {shown}. {remedy}')
        return found

    def text(self, column: int) -> pa.Array:
        """A column as text, whatever its type: 7.0 is "7". An empty cell is null."""
        return as_text(self.columns[column])

    def place(self, row: int) -> str:
        """Where a row is, for a message: `results.csv, line 9`."""
        return f"{self.source}, {'line' if self.separator else 'row'} {self.lines[row]}"

    def filter(self, keep: np.ndarray) -> Sheet:
        """The rows where `keep` is true."""
        if keep.all():
            return self
        return replace(self, columns=tuple(column.filter(keep) for column in self.columns), lines=self.lines[keep])


def read_sheet(
    spark: SparkSession | None,
    source: Any,
    expected: Sequence[str] = (),
    *,
    where: str | None = None,
    encoding: str = "utf-8",
    most_collected: int = MAX_ROWS,
) -> Sheet:
    """Read a path, a table name, a Spark or pandas DataFrame, or an Arrow table.

    In a file, the header is the line near the top that holds most of the `expected` names; they may be alternatives,
    and none has to be there. `where` is SQL. Without it, local files and pandas frames need no `spark`.
    """
    if isinstance(source, str | os.PathLike):
        sheet = _read_file(spark, os.fspath(source), expected, encoding)
        if sheet is None:
            from llp_spark.tables.sources import read_source

            location = os.fspath(source)
            if spark is None:
                raise InputError(f"Cannot find the file {location}. Check the path.")
            frame = read_source(spark, location, encoding=encoding, text_cols=expected, number_cols=()).frame
            return collect_sheet(frame, location, where, most_collected)
    elif hasattr(source, "sparkSession") and hasattr(source, "toArrow"):
        return collect_sheet(source, "the DataFrame", where, most_collected)
    elif isinstance(source, Sheet):
        sheet = source
    elif isinstance(source, pa.Table):
        sheet = sheet_of_arrow(source, "the table")
    elif hasattr(source, "iloc"):
        sheet = _from_pandas(source)
    else:
        raise InputError(f"Cannot read a table from a {type(source).__name__}. Give a path, a table or a DataFrame.")
    return _not_empty(sheet.filter(_rows_where(spark, sheet, where)) if where and len(sheet) else sheet, where)


def make_sheet(
    source: str,
    names: Sequence[str],
    columns: Sequence[pa.Array],
    lines: np.ndarray | None = None,
    separator: str | None = None,
) -> Sheet:
    """A sheet of tidy columns, less the blank rows and the blank columns that have no name."""
    height = len(columns[0]) if columns else 0
    _check_height(height, source)
    kept = [at for at, column in enumerate(columns) if names[at] or column.null_count < height]
    filled = np.zeros(height, bool)
    for at in kept:
        filled |= ~is_empty(columns[at])
    lines = np.arange(1, height + 1) if lines is None else lines
    return Sheet(source, tuple(names[at] for at in kept), tuple(columns[at] for at in kept), lines, separator).filter(
        filled
    )


def _read_file(spark: SparkSession | None, location: str, expected: Sequence[str], encoding: str) -> Sheet | None:
    """The sheet in a single file; None for what only Spark reads, such as a folder or a catalog table."""
    if workbook := _WORKBOOK.fullmatch(location):
        path, tab = workbook.groups()
        grid = parse_workbook(read_bytes(spark, path), path, expected, tab)
    elif location.lower().endswith(".parquet"):
        return _read_parquet(location) if is_local_file(location) else None
    elif is_local_file(location) or (_TEXT_FILE.fullmatch(location) and not os.path.isdir(location)):
        try:
            text = read_text(spark, location, encoding)
        except SeveralFilesError:
            return None
        _check_height(text.count("\n") - 1, location)
        grid = parse_delimited(text, location, expected)
    else:
        return None
    return make_sheet(location, grid.names, grid.columns, grid.lines, grid.separator)


def _read_parquet(location: str) -> Sheet:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(os.path.expanduser(location)) as file:
            _check_height(file.metadata.num_rows, location)
            return sheet_of_arrow(file.read(), location)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {location} as Parquet: {error}") from None


def collect_sheet(frame: DataFrame, source: str, where: str | None = None, most: int = MAX_ROWS) -> Sheet:
    with spark_errors(f'Cannot read {source} with the filter "{where}"' if where else f"Cannot read {source}"):
        frame = frame.where(where) if where else frame
        table = frame.limit(most + 1).toArrow()
    if len(table) > most:
        raise LargeTableError(frame, sheet_of_arrow(table[:_TOP_ROWS], source))
    return _not_empty(sheet_of_arrow(table, source), where)


def sheet_of_arrow(table: pa.Table, source: str) -> Sheet:
    return make_sheet(source, [name.strip() for name in table.column_names], [tidy(cells) for cells in table.columns])


def _from_pandas(frame: Any) -> Sheet:
    if frame.ndim == 1:
        frame = frame.to_frame()
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)  # groupby and crosstab leave the key in the index
    columns = []
    for _, series in frame.items():
        try:
            columns.append(tidy(pa.chunked_array(pa.array(series, from_pandas=True))))
        except (pa.ArrowException, OverflowError):  # cells of several types
            columns.append(column_of(series.astype(object).where(series.notna(), None).tolist()))
    levels = [name if isinstance(name, tuple) else (name,) for name in frame.columns]
    names = [" ".join(text_of(level) or "" for level in name).strip() for name in levels]
    return make_sheet("the DataFrame", names, columns)


def _rows_where(spark: SparkSession | None, sheet: Sheet, where: str) -> np.ndarray:
    """Let Spark judge each distinct combination of the columns that the SQL mentions."""
    if spark is None:
        raise InputError(f'The filter "{where}" on {sheet.source} needs a Spark session.')
    named = [at for at, name in enumerate(sheet.names) if name and name.casefold() in where.casefold()]
    named = named or [at for at, name in enumerate(sheet.names) if name]  # so that Spark's error lists them
    codes = group_codes([pa.array(np.zeros(len(sheet), np.int8)), *(sheet.text(at) for at in named)])
    first = first_rows(codes)
    columns = [_typed(sheet.columns[at].take(first)) for at in named]
    table = pa.table([pa.array(np.arange(len(first))), *columns], ["__group", *(sheet.names[at] for at in named)])
    with spark_errors(f'Cannot apply the filter "{where}" to {sheet.source}'):
        kept = spark.createDataFrame(table).where(where).select("__group").toArrow()
    return np.isin(codes, kept.column(0).to_numpy())


def _typed(column: pa.Array) -> pa.Array:
    """Text that is all plain numbers becomes numbers, since SQL compares the two differently in ANSI mode."""
    if pa.types.is_string(column.type) and column.null_count < len(column):
        for pattern, kind in ((r"-?(0|[1-9]\d{0,17})", pa.int64()), (r"-?(0|[1-9]\d{0,14})(\.\d+)?", pa.float64())):
            if matches(column.drop_null(), pattern).all():
                return column.cast(kind)
    return column


def _not_empty(sheet: Sheet, where: str | None) -> Sheet:
    if len(sheet):
        return sheet
    if where:
        raise InputError(f'No row of {sheet.source} meets the filter "{where}". Check its spelling and letter case.')
    raise InputError(f"{sheet.source} has no rows. It needs a header and at least one row under it.")


def _check_height(height: int, source: str) -> None:
    if height > MAX_ROWS:
        raise InputError(_too_high(source))


def _too_high(source: str) -> str:
    return f"{source} is over the limit of {MAX_ROWS:,} rows for a table that is read whole. Filter it."
