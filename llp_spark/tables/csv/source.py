"""CSV files of any size as a DataFrame. Each column gets the type that all its cells have."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from llp_spark.errors import InputError, quote_some
from llp_spark.features.columns import Feature
from llp_spark.features.numerals import NumberForm
from llp_spark.features.tuning import FEW_VALUES
from llp_spark.readers.files import ENCODING_REMEDY
from llp_spark.readers.headers import HEADER_WITHIN
from llp_spark.tables.csv.layout import find_charset, find_layout
from llp_spark.tables.csv.survey import ColumnContents, CsvFiles, check_rows, count_lines, survey
from llp_spark.tables.csv.types import (
    FRACTIONS,
    NUMBERS,
    ColumnType,
    Spelling,
    UnclearNumbers,
    column_type,
    converted,
    form_metadata,
    spelling,
)
from llp_spark.tables.locations import literal
from llp_spark.tables.names import quoted

AS_WRITTEN = "__llp_spark_as_written"
_TOP_BYTES = 2**20
_FIT_FOR_TIMES = ("date", "timestamp", "timestamp_ntz", "void")

ReadDates = Callable[[DataFrame, Column, Feature, str], Column]  # of the rows, the cell, its feature and the source


def read_csv(
    spark: SparkSession,
    pattern: str,
    first_file: str,
    source: str,
    encoding: str,
    text_cols: Sequence[str],
    number_cols: Sequence[str] | None,
    keep_text: bool,
    fitted: Sequence[Feature],
    read_dates: ReadDates | None,
) -> DataFrame:
    """Columns of numbers, booleans or ISO dates get that type; all others, and the `text_cols`, stay text.

    number_cols: the features. They may spell numbers loosely, and a few words among their numbers are an error. Any
        other column then stays text if its type would lose something.
    keep_text: add the column AS_WRITTEN, with the text of every cell.
    fitted: a model's features. Their forms settle numbers that could be read two ways.
    read_dates: converts those features' dates and times, where a cast would not.
    """
    charset, surveyed = find_charset(encoding), _file_stamps(spark, pattern)
    layout = find_layout(_top(spark, first_file), encoding, source)
    lines = None if charset.name.startswith("utf-16") else count_lines(spark, pattern)
    if lines and lines.not_utf8 and charset.name == "utf-8":
        raise InputError(f"{source} is not {encoding} text, on {lines.not_utf8:,} of its lines. {ENCODING_REMEDY}")
    files = CsvFiles(spark, pattern, source, layout, charset, multi_line=not lines or lines.odd_quotes > 0)
    found = survey(files)
    check_rows(files, found, lines)

    if layout.titles or found.headers - {1}:
        rows = files.read().where(~files.is_one_of([*layout.titles, layout.header]))
    else:
        rows = files.read(header=True)
    rows = _of_surveyed_files(rows, surveyed, _file_stamps(spark, pattern), source)
    if found.has_blank_rows and len(layout.names) > 1:  # a spreadsheet's empty rows
        rows = rows.where(~files.is_blank())
    text, numbers = {name.lower() for name in text_cols}, {name.lower() for name in number_cols or ()}
    amounts = {feature.name.lower(): feature for feature in fitted if feature.kind == "number" and not feature.is_time}
    forms = {name: feature.form for name, feature in amounts.items() if isinstance(feature.form, NumberForm)}
    times = {feature.name.lower(): feature for feature in fitted if feature.is_time}
    selected, of_file = [], reduce(or_, (held.spellings for held in found.columns))
    for name, cell, held in zip(layout.names, files.cells(), found.columns, strict=True):
        is_feature = name.lower() in numbers - text
        kind = ColumnType("string")
        try:
            if name.lower() not in text:
                form = forms.get(name.lower())
                kind = column_type(held.spellings, held.places_vary, of_file, layout.separator, is_feature, form)
        except UnclearNumbers as problem:
            if is_feature:
                raise InputError(f'The column "{name}" of {source} {problem}.') from None
        if not (kind.is_exact or is_feature or number_cols is None):
            kind = ColumnType("string")
        if read_dates and is_feature and name.lower() in times and kind.name not in _FIT_FOR_TIMES:
            selected.append(read_dates(rows, cell, times[name.lower()], source).alias(name))
            continue
        if is_feature and kind.name == "string":
            _check_no_strays(rows.select(F.trim(cell).alias("cell")), name, held, source, name.lower() in amounts)
        selected.append(converted(cell, kind).alias(name, metadata=form_metadata(kind) if is_feature else None))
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


def _file_stamps(spark: SparkSession, pattern: str) -> set[Row]:
    files = spark.read.format("binaryFile").load(pattern)
    return set(files.select("_metadata.file_path", "_metadata.file_size", "_metadata.file_modification_time").collect())


def _of_surveyed_files(rows: DataFrame, surveyed: set[Row], present: set[Row], source: str) -> DataFrame:
    """The types were chosen for the files that were there at the start. One that came since is left for next time."""
    if not surveyed <= present:
        raise InputError(f"{source} changed while it was being read. Run the job again once it is fully written.")
    if surveyed == present:
        return rows
    return rows.where(F.col("_metadata.file_path").isin([file.file_path for file in surveyed]))


def _check_no_strays(cells: DataFrame, name: str, held: ColumnContents, source: str, was_numbers: bool) -> None:
    """One "unknown" among ages would make every age a category. 1, 2 and 3+ are categories, and so are most codes.

    A fit reads bounds such as >10 from the text. A model that was fitted to plain numbers knows none.
    """
    distinct, spelled = cells.distinct(), spelling(F.col("cell"))
    is_number = spelled.bitwiseAND(int(NUMBERS)) > 0
    if not was_numbers:
        if held.words >= held.numbers or Spelling.CODE in held.spellings:
            return
        if not held.spellings & FRACTIONS and distinct.where(is_number).count() <= FEW_VALUES:
            return
    harmless = [0, int(Spelling.MISSING), *([] if was_numbers else [int(Spelling.BOUND)])]
    others = distinct.where(~is_number & ~spelled.isin(harmless))
    words = sorted(row.cell[:40] for row in others.limit(FEW_VALUES + 1).collect())
    if was_numbers:
        raise InputError(
            f'Column "{name}" held numbers when the model was fitted, but in {source} it has {quote_some(words[:5])}. '
            "Empty or mend those cells."
        )
    if 0 < len(words) <= FEW_VALUES:
        raise InputError(
            f'Column "{name}" of {source} holds numbers, but also {quote_some(words)}. Empty or mend those cells, or '
            "name the column in --category-cols."
        )


def _top(spark: SparkSession, file: str) -> bytes:
    lines = spark.read.text(literal(file), lineSep="\n").limit(2 * HEADER_WITHIN)
    top = lines.select(F.substring(F.col("value").cast("binary"), 1, _TOP_BYTES)).collect()
    return b"\n".join(line[0] for line in top)[: 4 * _TOP_BYTES]
