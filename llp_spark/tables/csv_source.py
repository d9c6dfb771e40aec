"""CSV files of any size as a DataFrame. One pass checks every row and settles each column's type."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from llp_spark.errors import InputError
from llp_spark.tables.csv_layout import ENCODING_REMEDY, Charset, CsvLayout, find_charset, find_layout
from llp_spark.tables.csv_types import ColumnType, Spelling, column_type, converted, decimal_places, spelling
from llp_spark.tables.grids import HEADER_WITHIN
from llp_spark.tables.locations import literal
from llp_spark.tables.names import quoted

AS_WRITTEN = "__llp_spark_as_written"
_RAGGED = "__ragged"
_TOP_BYTES = 2**20


@dataclass(frozen=True)
class _Files:
    spark: SparkSession
    pattern: str
    source: str
    layout: CsvLayout
    charset: Charset

    @property
    def slots(self) -> list[str]:
        return [f"__cell{at}" for at in range(len(self.layout.names))]

    def read(self, *extra: str, **options: bool | str) -> DataFrame:
        """Every cell as text, by RFC 4180, followed by the columns of `name=value` folders."""
        reader = self.spark.read.schema(", ".join(f"{name} string" for name in [*self.slots, *extra]))
        defaults = {"sep": self.layout.separator, "escape": '"', "multiLine": True, "encoding": self.charset.name}
        return reader.options(**(defaults | options)).csv(self.pattern)  # type: ignore[arg-type]

    def cells(self) -> list[Column]:
        latin, meant = self.charset.latin, self.charset.meant
        return [F.translate(slot, latin, meant) if latin else F.col(slot) for slot in self.slots]

    def is_one_of(self, rows: Sequence[Sequence[str]]) -> Column:
        """Whether a row has the letters of one of these. A byte-order mark upsets the first cell's quotes."""
        ignored = f'\ufeff" \t\r\n{self.layout.separator}'
        cells = self.cells()
        first, whole = (F.translate(F.concat_ws("", *part), ignored, "") for part in (cells[:1], cells))
        wanted = [F.lit(re.sub(f"[{ignored}]", "", "".join(row))) for row in rows]
        return reduce(or_, (letters.startswith(first) & (whole == letters) for letters in wanted), F.lit(False))


def read_csv(
    spark: SparkSession,
    pattern: str,
    first_file: str,
    source: str,
    encoding: str,
    text_cols: Sequence[str],
    number_cols: Sequence[str] | None,
    keep_text: bool,
) -> DataFrame:
    """Columns of numbers, booleans or ISO dates get that type; all others, and the `text_cols`, stay text.

    With `number_cols`, any other column also stays text if its type would lose something. With `keep_text`, the column
    AS_WRITTEN holds the text of every cell.
    """
    charset = find_charset(encoding)
    layout = find_layout(_top(spark, first_file), encoding, source)
    files = _Files(spark, pattern, source, layout, charset)
    columns = _survey(files)
    has_breaks = any(column.has_breaks for column in columns)
    _check(files, columns, has_breaks, encoding)

    if layout.titles or columns[0].headers > columns[0].files:
        rows = files.read().where(~files.is_one_of([*layout.titles, layout.header]))
    else:  # without line breaks in cells, Spark can share one file among many tasks
        rows = files.read(header=True, multiLine=has_breaks or "16" in charset.name or "\n" in "".join(layout.header))
    text, numbers = {name.lower() for name in text_cols}, {name.lower() for name in number_cols or ()}
    selected = []
    for name, cell, found in zip(layout.names, files.cells(), columns, strict=True):
        kind = column_type(Spelling(found.spellings or 0), bool(found.places_vary), layout.separator)
        if name.lower() in text or not (kind.is_exact or number_cols is None or name.lower() in numbers):
            kind = ColumnType("string")
        selected.append(converted(cell, kind, layout.separator).alias(name))
    own = {name.lower() for name in layout.names}
    selected += [F.col(quoted(name)) for name in rows.columns[len(columns) :] if name.lower() not in own]
    if keep_text:
        cells = [cell.alias(name) for cell, name in zip(files.cells(), layout.names, strict=True)]
        selected.append(F.struct(*cells).alias(AS_WRITTEN))
    return rows.select(*selected)


def as_written(frame: DataFrame) -> DataFrame:
    """Put back the text that `keep_text` kept, if it kept any."""
    if AS_WRITTEN not in frame.columns:
        return frame
    text = set(frame.select(f"{AS_WRITTEN}.*").columns)
    names = [name for name in frame.columns if name != AS_WRITTEN]
    return frame.select(*(F.col(AS_WRITTEN)[name].alias(name) if name in text else quoted(name) for name in names))


def _top(spark: SparkSession, file: str) -> bytes:
    lines = spark.read.text(literal(file), lineSep="\n").limit(2 * HEADER_WITHIN)
    top = lines.select(F.substring(F.col("value").cast("binary"), 1, _TOP_BYTES)).collect()
    return b"\n".join(line[0] for line in top)[: 4 * _TOP_BYTES]


def _survey(files: _Files) -> list[Row]:
    """One row of findings per column. What concerns whole rows is counted with the first."""
    layout = files.layout
    rows = files.read(_RAGGED, columnNameOfCorruptRecord=_RAGGED).select(
        F.array(*files.cells()).alias("cells"),
        F.col(_RAGGED).alias("ragged"),
        files.is_one_of([layout.header]).alias("is_header"),
        files.is_one_of(layout.titles).alias("is_title"),
        F.col("_metadata.file_path").alias("file"),
    )
    cells = rows.select("ragged", "is_header", "is_title", "file", F.posexplode("cells").alias("position", "written"))
    is_first, is_header = F.col("position") == 0, F.col("is_header")
    is_data = ~is_header & ~F.col("is_title")
    cell = F.when(is_data, F.trim("written"))
    cells = cells.select("*", cell.alias("cell"))
    cell = F.col("cell")
    findings = cells.groupBy("position").agg(
        F.bit_or(spelling(cell, layout.separator)).alias("spellings"),
        (F.min(decimal_places(cell)) < F.max(decimal_places(cell))).alias("places_vary"),
        F.bool_or(cell.contains("\n") | cell.contains("\r")).alias("has_breaks"),
        F.bool_or(cell.contains("\ufffd")).alias("undecoded"),
        F.count_if(is_first & is_header).alias("headers"),
        F.size(F.collect_set(F.when(is_first, F.col("file")))).alias("files"),
        F.min(F.when(is_first & is_data, F.left("ragged", F.lit(80)))).alias("ragged"),
    )
    return sorted(findings.collect())


def _check(files: _Files, columns: Sequence[Row], has_breaks: bool, encoding: str) -> None:
    source, layout, is_bytes = files.source, files.layout, "16" not in files.charset.name
    if not columns:
        raise InputError(f"{source} is empty. It needs a header and at least one row.")
    lines = files.spark.read.text(files.pattern)
    undecoded = [name for name, column in zip(layout.names, columns, strict=True) if column.undecoded]
    if undecoded and files.charset.name == "utf-8" and not lines.where(~F.is_valid_utf8("value")).isEmpty():
        raise InputError(f'{source} is not {encoding} text (column "{undecoded[0]}"). {ENCODING_REMEDY}')
    if has_breaks and is_bytes and lines.select(F.sum(F.regexp_count("value", F.lit('"')))).collect()[0][0] % 2:
        raise InputError(
            f"A quote opens and never closes in {source}, so that a cell swallows the rows under it. Put quotes round "
            'any cell that holds one, and double it there: "5"" disk".'
        )
    if columns[0].headers < columns[0].files:
        raise InputError(
            f"The files of {source} do not all have the header {layout.separator.join(layout.names)[:200]}. Give them "
            "the same columns in the same order, and keep other files out of the folder."
        )
    if columns[0].ragged is not None:
        raise InputError(
            f"A row of {source} does not have the {len(columns)} cells of its header. It starts "
            f"{columns[0].ragged.strip()!r}. The file must be one table under one header, with quotes round any cell "
            f"that holds {layout.separator!r}."
        )
