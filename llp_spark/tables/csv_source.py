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

    def rows_to_survey(self) -> DataFrame:
        is_header = self.is_one_of([self.layout.header])
        rows = self.read(_RAGGED, columnNameOfCorruptRecord=_RAGGED).select(
            F.array(*self.cells()).alias("cells"),
            F.col(_RAGGED).alias("line"),
            is_header.alias("is_header"),
            (~is_header & ~self.is_one_of(self.layout.titles)).alias("is_data"),
            F.col("_metadata.file_path").alias("file"),
        )
        return rows.withColumn("is_ragged", F.col("is_data") & (F.trim("line") != ""))

    def total(self, per_line: Column) -> int:
        return self.spark.read.text(self.pattern).select(F.sum(per_line.cast("long"))).collect()[0][0]


@dataclass(frozen=True)
class _Findings:
    """`headers`: how often each file has the header. `undecoded`: a column with the replacement character."""

    types: list[ColumnType]
    headers: set[int]
    has_breaks: bool
    is_ragged: bool
    undecoded: str | None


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
    found = _survey(files)
    _check(files, found, encoding)

    if layout.titles or found.headers - {1}:
        rows = files.read().where(~files.is_one_of([*layout.titles, layout.header]))
    else:  # without line breaks in cells, Spark can share one file among many tasks
        has_breaks = found.has_breaks or "\n" in "".join(layout.header)
        rows = files.read(header=True, multiLine=has_breaks or "16" in charset.name)
    text, numbers = {name.lower() for name in text_cols}, {name.lower() for name in number_cols or ()}
    selected = []
    for name, cell, kind in zip(layout.names, files.cells(), found.types, strict=True):
        if name.lower() in text or not (kind.is_exact or number_cols is None or name.lower() in numbers):
            kind = ColumnType("string")
        selected.append(converted(cell, kind, layout.separator).alias(name))
    own = {name.lower() for name in layout.names}
    selected += [F.col(quoted(name)) for name in rows.columns[len(layout.names) :] if name.lower() not in own]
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


def _survey(files: _Files) -> _Findings:
    """One aggregate of fixed-size values over all cells, so that neither its plan nor its memory grows with them."""
    rows = files.rows_to_survey()
    cells = rows.select("is_ragged", "is_header", "is_data", "file", F.posexplode("cells").alias("position", "written"))
    cells = cells.withColumn("cell", F.when(F.col("is_data"), F.trim("written")))
    cell = F.col("cell")
    groups = cells.groupBy("position", F.when(F.col("position") == 0, F.col("file"))).agg(
        F.bit_or(spelling(cell, files.layout.separator)).alias("spellings"),
        F.min(decimal_places(cell)).alias("fewest_places"),
        F.max(decimal_places(cell)).alias("most_places"),
        F.bool_or(cell.contains("\n") | cell.contains("\r")).alias("has_breaks"),
        F.bool_or(cell.contains("\ufffd")).alias("undecoded"),
        F.bool_or("is_ragged").alias("is_ragged"),
        F.count_if("is_header").alias("headers"),
    )
    found = groups.collect()
    columns: list[list[Row]] = [[] for _ in files.slots]
    for group in found:
        columns[group.position].append(group)
    return _Findings(
        types=[_type_of(column, files.layout.separator) for column in columns],
        headers={group.headers for group in columns[0]},
        has_breaks=any(group.has_breaks for group in found),
        is_ragged=any(group.is_ragged for group in found),
        undecoded=next((files.layout.names[group.position] for group in found if group.undecoded), None),
    )


def _type_of(groups: Sequence[Row], separator: str) -> ColumnType:
    places = {count for group in groups for count in (group.fewest_places, group.most_places)} - {None}
    return column_type(Spelling(reduce(or_, (group.spellings for group in groups), 0)), len(places) > 1, separator)


def _check(files: _Files, found: _Findings, encoding: str) -> None:
    source, layout, is_bytes = files.source, files.layout, "16" not in files.charset.name
    if found.undecoded and files.charset.name == "utf-8" and files.total(~F.is_valid_utf8("value")):
        raise InputError(f'{source} is not {encoding} text (column "{found.undecoded}"). {ENCODING_REMEDY}')
    if found.has_breaks and is_bytes and files.total(F.regexp_count("value", F.lit('"'))) % 2:
        raise InputError(
            f"A quote opens and never closes in {source}, so that a cell swallows the rows under it. Put quotes round "
            'any cell that holds one, and double it there: "5"" disk".'
        )
    if 0 in found.headers:
        raise InputError(
            f"The files of {source} do not all have the header {layout.separator.join(layout.names)[:200]}. Give them "
            "the same columns in the same order, and keep other files out of the folder."
        )
    if found.is_ragged:
        ragged = files.rows_to_survey().where("is_ragged").limit(1).collect()[0].line
        raise InputError(
            f"A row of {source} does not have the {len(layout.names)} cells of its header. It starts "
            f"{ragged.strip()[:80]!r}. The file must be one table under one header, with quotes round any cell "
            f"that holds {layout.separator!r}."
        )
