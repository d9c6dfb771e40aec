"""The type of a CSV column, from how all its cells are spelled. Spark's own guess would make 007 the number 7."""

from dataclasses import dataclass
from enum import IntFlag, auto

from pyspark.sql import Column
from pyspark.sql import functions as F


class Spelling(IntFlag):
    WHOLE = auto()
    LONG_WHOLE = auto()  # too long for a double to hold
    DECIMAL = auto()
    PADDED = auto()  # 1.50
    EITHER_COMMA = auto()  # 23,727
    EITHER_POINT = auto()  # 23.727
    EITHER_PADDED = auto()  # 23.720
    GROUPED = auto()  # 23,727.5
    DECIMAL_COMMA = auto()  # 0,415 or 23.727,5 or 1.023.727
    LOOSE = auto()  # a number only where one is wanted: +44, 12E3, $5, 41.5%
    PADDED_WHOLE = auto()  # 007
    MISSING = auto()
    BOOLEAN = auto()
    DATE = auto()
    LOCAL_TIME = auto()
    ZONED_TIME = auto()
    ARRAY = auto()  # [0.5, 2], or [0.5 2.] as numpy prints it
    TEXT = auto()


_WHOLE = r"(0|[1-9]\d*)"
_MISSING = r"NA|N/A|n/a|#N/A|NaN|nan|NULL|null|None|\?|\\N"
_TIME = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?"
_MILLIONS = r"[1-9]\d?\d?(\.\d\d\d){2}"  # with one group more it may be an IP address
_UNITS = "$€£%"
_SPACES = " \u00a0\u202f"
_POINTS = Spelling.DECIMAL | Spelling.PADDED | Spelling.GROUPED
_EITHER_POINTS = Spelling.EITHER_POINT | Spelling.EITHER_PADDED
FRACTIONS = _POINTS | _EITHER_POINTS | Spelling.EITHER_COMMA | Spelling.DECIMAL_COMMA
NUMBERS = Spelling.WHOLE | Spelling.LONG_WHOLE | Spelling.LOOSE | FRACTIONS
_FEATURE_TYPES = {
    Spelling.LOCAL_TIME: "timestamp_ntz",
    Spelling.ZONED_TIME: "timestamp",
    Spelling.ARRAY: "array<double>",
}


@dataclass(frozen=True)
class ColumnType:
    """`is_exact` is false where the type loses something of the text: NA, or the difference of 1.1 and 1.10."""

    name: str
    is_exact: bool = True
    decimal_mark: str | None = None  # set if the numbers hold anything that a cast would refuse


def spelling(cell: Column) -> Column:
    """The `Spelling` of a trimmed cell; 0 if it is empty."""
    patterns = {
        Spelling.WHOLE: r"-?(0|[1-9]\d{0,14})",
        Spelling.EITHER_PADDED: r"-?[1-9]\d?\d?\.\d\d0",
        Spelling.EITHER_POINT: r"-?[1-9]\d?\d?\.\d{3}",
        Spelling.PADDED: rf"-?{_WHOLE}\.\d+0",
        # An exponent needs a point or a sign, as 12E3 is more likely an id.
        Spelling.DECIMAL: rf"-?(({_WHOLE}\.\d*|\.\d+)([eE][-+]?\d+)?|\d[eE][-+]\d+|[iI]nf(inity)?)",
        Spelling.LONG_WHOLE: r"-?[1-9]\d{15,17}",
        Spelling.EITHER_COMMA: _priced(r"[1-9]\d{0,2},\d{3}"),
        Spelling.GROUPED: _priced(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?"),
        Spelling.DECIMAL_COMMA: _priced(rf"(\d+|[1-9]\d?\d?([.{_SPACES}]\d\d\d)+),\d+([eE][-+]?\d+)?|{_MILLIONS}"),
        Spelling.PADDED_WHOLE: r"0\d+",
        Spelling.LOOSE: _priced(rf"(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[1-9]\d?\d?([{_SPACES}]\d\d\d)+(\.\d+)?"),
        Spelling.MISSING: _MISSING,
        Spelling.BOOLEAN: r"(?i:true|false)",
        Spelling.LOCAL_TIME: _TIME,
        Spelling.ZONED_TIME: rf"{_TIME}(Z|[-+]\d\d:\d\d)",
        Spelling.ARRAY: r"\[(?!.*\.\.\.)[-+\deE.,\s]+\]",
    }
    found = F.when(cell.isNull() | (cell == ""), 0)
    for kind, pattern in patterns.items():
        found = found.when(cell.rlike(rf"\A(?:{pattern})\z"), int(kind))
    is_date = cell.rlike(r"\A(19|2\d)\d\d-\d\d-\d\d\z") & cell.try_cast("date").isNotNull()
    return found.when(is_date, int(Spelling.DATE)).otherwise(int(Spelling.TEXT))


def _priced(number: str) -> str:
    return rf"[-+]?[{_UNITS}]?({number})[{_SPACES}]?[{_UNITS}]?"


def decimal_places(cell: Column) -> Column:
    point = F.instr(cell, ".")
    return F.when(point > 0, F.length(cell) - point).when(cell != "", 0)


def settle_points(own: Spelling, of_file: Spelling, separator: str) -> Spelling | None:
    """The column's spellings, with the point in 23.727 read as a decimal mark or a thousands mark; None if unclear."""
    if not own & _EITHER_POINTS:
        return own
    rest, padded = own & ~_EITHER_POINTS, Spelling.EITHER_PADDED in own
    as_decimals, as_thousands = rest | (Spelling.PADDED if padded else Spelling.DECIMAL), rest | Spelling.DECIMAL_COMMA
    if own & (_POINTS | Spelling.DECIMAL_COMMA):
        return as_decimals if own & _POINTS else as_thousands
    if separator != "," and padded and Spelling.WHOLE in own:  # what pads 1.2 to 1.200 would pad 35 too
        return as_thousands
    if separator == "," or of_file & _POINTS:
        return as_decimals
    if Spelling.DECIMAL_COMMA in of_file:
        return as_thousands
    return None if separator == ";" else as_decimals


def column_type(spellings: Spelling, places_vary: bool, separator: str, is_feature: bool) -> ColumnType:
    values = spellings & ~Spelling.MISSING
    is_exact = values == spellings
    if not values:
        return ColumnType("void", is_exact)
    if values in Spelling.WHOLE | Spelling.LONG_WHOLE:
        return ColumnType("bigint", is_exact)
    if values in (NUMBERS if is_feature else Spelling.WHOLE | FRACTIONS):
        if Spelling.DECIMAL_COMMA in values and values & _POINTS:
            return ColumnType("string")
        is_plain = values in Spelling.WHOLE | Spelling.DECIMAL | Spelling.PADDED
        is_exact = is_exact and is_plain and not (Spelling.PADDED in values and places_vary)
        # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
        likely_comma = Spelling.EITHER_COMMA in values and separator == ";" and not values & _POINTS
        mark = "," if Spelling.DECIMAL_COMMA in values or likely_comma else "."
        return ColumnType("double", is_exact, None if is_plain else mark)
    if is_feature and values in _FEATURE_TYPES:
        return ColumnType(_FEATURE_TYPES[values], is_exact=False)
    return ColumnType({Spelling.BOOLEAN: "boolean", Spelling.DATE: "date"}.get(values, "string"), is_exact)


def converted(cell: Column, kind: ColumnType) -> Column:
    if kind.name == "string":
        return cell
    if kind.name == "void":
        return F.lit(None)
    if kind.name == "array<double>":
        return F.when(cell.contains("["), F.regexp_extract_all(cell, F.lit(r"[-+\deE.]+"), 0).try_cast(kind.name))
    if kind.decimal_mark:
        other_mark = "," if kind.decimal_mark == "." else "."
        cell = F.translate(cell, kind.decimal_mark + other_mark + _UNITS + _SPACES, ".")
    value = F.trim(cell).try_cast(kind.name)
    return F.nanvl(value, F.lit(None)) if kind.name == "double" and not kind.is_exact else value
