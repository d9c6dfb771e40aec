"""The text cells of a CSV file as typed columns. A column gets the type that all its cells have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from llp_spark.errors import InputError, quote_some
from llp_spark.features.raw.columns import Feature
from llp_spark.features.raw.numerals import NumberForm
from llp_spark.features.tuning import FEW_VALUES
from llp_spark.tables.csv.survey import ColumnContents, CsvFiles
from llp_spark.tables.csv.types import (
    FRACTIONS,
    ColumnType,
    Spelling,
    UnclearNumbers,
    column_type,
    converted,
    form_metadata,
    is_spelt_as_number,
    spelling,
)

_TEXT = ColumnType("string")
_FIT_FOR_TIMES = ("date", "timestamp", "timestamp_ntz", "void")
# How much of a column's words a message quotes.
_WORDS_SHOWN = 5
_CHARACTERS_SHOWN = 40

ReadDates = Callable[[DataFrame, Column, Feature, str], Column]  # of the rows, the cell, its feature and the source


@dataclass(frozen=True)
class ColumnUses:
    """What a job will do with the columns. The fields are the arguments of `read_source`, and names ignore case."""

    text_cols: Sequence[str]
    number_cols: Sequence[str] | None
    fitted: Sequence[Feature]
    read_dates: ReadDates | None

    def is_text(self, name: str) -> bool:
        return name.lower() in map(str.lower, self.text_cols)

    def is_feature(self, name: str) -> bool:
        return name.lower() in map(str.lower, self.number_cols or ()) and not self.is_text(name)

    def as_fitted(self, name: str) -> Feature | None:
        """The model's feature of this name, if it held numbers, dates or times."""
        numbers = (feature for feature in self.fitted if feature.kind == "number")
        return next((feature for feature in numbers if feature.name.lower() == name.lower()), None)


def typed_columns(
    files: CsvFiles, rows: DataFrame, contents: Sequence[ColumnContents], uses: ColumnUses
) -> list[Column]:
    """The columns of the header, each under its name and in its type. `rows` are the files' rows, as text."""
    of_file = reduce(or_, (held.spellings for held in contents))
    columns = []
    for name, cell, held in zip(files.layout.names, files.cells(), contents, strict=True):
        if uses.is_text(name):
            columns.append(cell.alias(name))
        elif uses.is_feature(name):
            columns.append(_feature_column(files, rows, name, cell, held, of_file, uses))
        else:
            kind = _other_type(files, held, of_file, uses.as_fitted(name), must_be_exact=uses.number_cols is not None)
            columns.append(converted(cell, kind).alias(name))
    return columns


def _feature_column(
    files: CsvFiles, rows: DataFrame, name: str, cell: Column, held: ColumnContents, of_file: Spelling, uses: ColumnUses
) -> Column:
    """A feature may spell its numbers loosely. Numbers that have no one reading are refused."""
    fitted = uses.as_fitted(name)
    try:
        kind = _type(files, held, of_file, fitted, is_feature=True)
    except UnclearNumbers as problem:
        raise InputError(f'The column "{name}" of {files.source} {problem}.') from None
    if fitted and fitted.is_time and uses.read_dates and kind.name not in _FIT_FOR_TIMES:
        return uses.read_dates(rows, cell, fitted, files.source).alias(name)
    if kind.name == "string":
        cells = rows.select(F.trim(cell).alias("cell")).distinct()
        if fitted and not fitted.is_time:
            raise _no_longer_numbers(cells, name, files.source)
        _check_no_words_among_numbers(cells, name, held, files.source)
    return converted(cell, kind).alias(name, metadata=form_metadata(kind))


def _other_type(
    files: CsvFiles, held: ColumnContents, of_file: Spelling, fitted: Feature | None, must_be_exact: bool
) -> ColumnType:
    """A column that is no feature stays text if its numbers are unclear, or if an exact type is wanted and none is."""
    try:
        kind = _type(files, held, of_file, fitted, is_feature=False)
    except UnclearNumbers:
        return _TEXT
    return _TEXT if must_be_exact and not kind.is_exact else kind


def _type(
    files: CsvFiles, held: ColumnContents, of_file: Spelling, fitted: Feature | None, is_feature: bool
) -> ColumnType:
    form = fitted.form if fitted and not fitted.is_time and isinstance(fitted.form, NumberForm) else None
    return column_type(held.spellings, held.places_vary, of_file, files.layout.separator, is_feature, form)


def _no_longer_numbers(cells: DataFrame, name: str, source: str) -> InputError:
    """A model that was fitted to plain numbers knows no words, and no bounds such as >10."""
    words = _words(cells, harmless=[Spelling.MISSING])
    return InputError(
        f'Column "{name}" held numbers when the model was fitted, but in {source} it has '
        f"{quote_some(words[:_WORDS_SHOWN])}. Empty or mend those cells."
    )


def _check_no_words_among_numbers(cells: DataFrame, name: str, held: ColumnContents, source: str) -> None:
    """One "unknown" among ages would make every age a category. 1, 2 and 3+ are categories, and so are most codes."""
    if held.words >= held.numbers or Spelling.CODE in held.spellings:
        return
    is_number = is_spelt_as_number(spelling(F.col("cell")))
    if not held.spellings & FRACTIONS and cells.where(is_number).count() <= FEW_VALUES:
        return
    words = _words(cells, harmless=[Spelling.MISSING, Spelling.BOUND])  # a fit reads bounds from the text
    if 0 < len(words) <= FEW_VALUES:
        raise InputError(
            f'Column "{name}" of {source} holds numbers, but also {quote_some(words)}. Empty or mend those cells, or '
            "name the column in --category-cols."
        )


def _words(cells: DataFrame, harmless: Sequence[Spelling]) -> list[str]:
    """Up to FEW_VALUES + 1 of the distinct cells that are neither numbers, nor empty, nor harmless."""
    spelled = spelling(F.col("cell"))
    is_harmless = spelled.isin([0, *map(int, harmless)])
    words = cells.where(~is_spelt_as_number(spelled) & ~is_harmless).limit(FEW_VALUES + 1)
    return sorted(row.cell[:_CHARACTERS_SHOWN] for row in words.collect())
