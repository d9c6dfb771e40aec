"""CSV files of any size as a DataFrame: their layout is found, every row is checked, and the columns are typed."""

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from llp_spark.errors import InputError
from llp_spark.readers.files import ENCODING_REMEDY
from llp_spark.readers.headers import HEADER_WITHIN
from llp_spark.tables.csv.columns import ColumnUses, typed_columns
from llp_spark.tables.csv.layout import find_charset, find_layout
from llp_spark.tables.csv.survey import CsvFiles, CsvFindings, check_rows, count_lines, survey
from llp_spark.tables.locations import literal
from llp_spark.tables.names import quoted

AS_WRITTEN = "__llp_spark_as_written"
# How much of the first file reaches the driver, which finds the layout in it.
_TOP_LINES = 2 * HEADER_WITHIN
_TOP_LINE_BYTES = 2**20
_TOP_BYTES = 4 * _TOP_LINE_BYTES


def read_csv(
    spark: SparkSession, pattern: str, first_file: str, source: str, encoding: str, uses: ColumnUses, keep_text: bool
) -> DataFrame:
    """The rows of the files that match `pattern`. Messages call them `source`.

    keep_text: add the column AS_WRITTEN, with the text of every cell.
    """
    charset = find_charset(encoding)
    surveyed = _file_stamps(spark, pattern)
    layout = find_layout(_top(spark, first_file), encoding, source)
    lines = None if charset.name.startswith("utf-16") else count_lines(spark, pattern)
    if lines and lines.not_utf8 and charset.name == "utf-8":
        raise InputError(f"{source} is not {encoding} text, on {lines.not_utf8:,} of its lines. {ENCODING_REMEDY}")
    files = CsvFiles(spark, pattern, source, layout, charset, multi_line=not lines or lines.odd_quotes > 0)
    found = survey(files)
    check_rows(files, found, lines)

    rows = _data_rows(files, found, surveyed)
    columns = typed_columns(files, rows, found.columns, uses)
    in_header = {name.lower() for name in layout.names}
    from_folders = rows.columns[len(layout.names) :]  # such as day=1/
    columns += [F.col(quoted(name)) for name in from_folders if name.lower() not in in_header]
    if keep_text:
        cells = [cell.alias(name) for cell, name in zip(files.cells(), layout.names, strict=True)]
        columns.append(F.struct(*cells).alias(AS_WRITTEN))
    return rows.select(*columns)


def as_written(frame: DataFrame) -> DataFrame:
    """Put back the text that `keep_text` kept, if it kept any."""
    if AS_WRITTEN not in frame.columns:
        return frame
    text = set(frame.select(f"{AS_WRITTEN}.*").columns)
    names = [name for name in frame.columns if name != AS_WRITTEN]
    return frame.select(*(F.col(AS_WRITTEN)[name].alias(name) if name in text else quoted(name) for name in names))


def _data_rows(files: CsvFiles, found: CsvFindings, surveyed: set[Row]) -> DataFrame:
    """The rows as text, without titles, headers and a spreadsheet's empty rows."""
    layout = files.layout
    if layout.titles or found.headers - {1}:
        rows = files.read().where(~files.is_one_of([*layout.titles, layout.header]))
    else:
        rows = files.read(header=True)
    rows = _of_surveyed_files(rows, surveyed, _file_stamps(files.spark, files.pattern), files.source)
    if found.has_blank_rows and len(layout.names) > 1:
        rows = rows.where(~files.is_blank())
    return rows


def _file_stamps(spark: SparkSession, pattern: str) -> set[Row]:
    """Each file's path, size and time of change."""
    files = spark.read.format("binaryFile").load(pattern)
    return set(files.select("_metadata.file_path", "_metadata.file_size", "_metadata.file_modification_time").collect())


def _of_surveyed_files(rows: DataFrame, surveyed: set[Row], present: set[Row], source: str) -> DataFrame:
    """The types were chosen for the files that were there at the start. One that came since is left for next time."""
    if not surveyed <= present:
        raise InputError(f"{source} changed while it was being read. Run the job again once it is fully written.")
    if surveyed == present:
        return rows
    return rows.where(F.col("_metadata.file_path").isin([file.file_path for file in surveyed]))


def _top(spark: SparkSession, file: str) -> bytes:
    """The start of a file, undecoded."""
    lines = spark.read.text(literal(file), lineSep="\n").limit(_TOP_LINES)
    top = lines.select(F.substring(F.col("value").cast("binary"), 1, _TOP_LINE_BYTES)).collect()
    return b"\n".join(line[0] for line in top)[:_TOP_BYTES]
