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
    COMMA = auto()  # 23,727.5 or, where semicolons separate the cells, 0,415
    LOOSE = auto()  # a number only where one is wanted: +44, 12E3, $5, 41.5%
    PADDED_WHOLE = auto()  # 007
    MISSING = auto()
    BOOLEAN = auto()
    DATE = auto()
    TEXT = auto()


_WHOLE = r"(0|[1-9]\d*)"
_MISSING = r"NA|N/A|n/a|#N/A|NaN|nan|NULL|null|None|\?|\\N"
_UNITS = "$€£%"
_FRACTIONS = Spelling.DECIMAL | Spelling.PADDED | Spelling.COMMA
NUMBERS = Spelling.WHOLE | Spelling.LONG_WHOLE | Spelling.LOOSE | _FRACTIONS


@dataclass(frozen=True)
class ColumnType:
    """`is_exact` is false where the type loses something of the text: NA, or the difference of 1.1 and 1.10."""

    name: str
    is_exact: bool = True
    has_marks: bool = False


def spelling(cell: Column, separator: str) -> Column:
    """The `Spelling` of a trimmed cell; 0 if it is empty."""
    commas = r"\d+,\d+([eE][-+]?\d+)?" if separator == ";" else r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?"
    patterns = {
        Spelling.WHOLE: r"-?(0|[1-9]\d{0,14})",
        Spelling.PADDED: rf"-?{_WHOLE}\.\d+0",
        # An exponent needs a point or a sign, as 12E3 is more likely an id.
        Spelling.DECIMAL: rf"-?(({_WHOLE}\.\d*|\.\d+)([eE][-+]?\d+)?|\d[eE][-+]\d+|[iI]nf(inity)?)",
        Spelling.LONG_WHOLE: r"-?[1-9]\d{15,17}",
        Spelling.COMMA: rf"-?{commas}",
        Spelling.PADDED_WHOLE: r"0\d+",
        Spelling.LOOSE: rf"[-+]?[{_UNITS}]?(\d+\.?\d*|\.\d+|{commas})([eE][-+]?\d+)? ?[{_UNITS}]?",
        Spelling.MISSING: _MISSING,
        Spelling.BOOLEAN: r"(?i:true|false)",
    }
    found = F.when(cell.isNull() | (cell == ""), 0)
    for kind, pattern in patterns.items():
        found = found.when(cell.rlike(rf"\A(?:{pattern})\z"), int(kind))
    is_date = cell.rlike(r"\A(19|2\d)\d\d-\d\d-\d\d\z") & cell.try_cast("date").isNotNull()
    return found.when(is_date, int(Spelling.DATE)).otherwise(int(Spelling.TEXT))


def decimal_places(cell: Column) -> Column:
    point = F.instr(cell, ".")
    return F.when(point > 0, F.length(cell) - point).when(cell != "", 0)


def column_type(spellings: Spelling, places_vary: bool, separator: str, is_feature: bool) -> ColumnType:
    values = spellings & ~Spelling.MISSING
    is_exact = values == spellings
    if not values:
        return ColumnType("void", is_exact)
    if values in Spelling.WHOLE | Spelling.LONG_WHOLE:
        return ColumnType("bigint", is_exact)
    if values in (NUMBERS if is_feature else Spelling.WHOLE | _FRACTIONS):
        if Spelling.COMMA in values and separator == ";" and values & (Spelling.DECIMAL | Spelling.PADDED):
            return ColumnType("string")
        is_exact = is_exact and not (Spelling.PADDED in values and places_vary)
        return ColumnType("double", is_exact, has_marks=bool(values & (Spelling.COMMA | Spelling.LOOSE)))
    return ColumnType({Spelling.BOOLEAN: "boolean", Spelling.DATE: "date"}.get(values, "string"), is_exact)


def converted(cell: Column, kind: ColumnType, separator: str) -> Column:
    if kind.name == "string":
        return cell
    if kind.name == "void":
        return F.lit(None)
    if kind.has_marks:
        cell = F.translate(cell, f",{_UNITS}", "." if separator == ";" else "")
    value = F.trim(cell).try_cast(kind.name)
    return F.nanvl(value, F.lit(None)) if kind.name == "double" and not kind.is_exact else value
