"""The SQL filters that a refusal offers, ready to paste, and what a filter that the user gave vouches for."""

import re
from collections.abc import Sequence

import numpy as np

from llp_spark.readers.cells import encode
from llp_spark.readers.layout import filter_to_paste
from llp_spark.readers.sheet import Sheet


def filters_by(where: str | None, name: str, operator: str = "IS NOT NULL") -> bool:
    """Whether the user's filter applies this operator to this column, which vouches for its values."""
    return re.search(rf"(?<!\w){re.escape(name)}`?\s+{operator}\b", where or "", re.IGNORECASE) is not None


def leave_out(name: str, values: Sequence[str]) -> str:
    """The filter that drops the rows with these values, and keeps those with none."""
    return filter_to_paste(" AND ".join(f"{_in_sql(name)} IS DISTINCT FROM {_literal(value)}" for value in values))


def keep_only(name: str, values: Sequence[str]) -> str:
    return filter_to_paste(f"{_in_sql(name)} IN ({', '.join(map(_literal, values))})")


def keep_filled(name: str) -> str:
    return filter_to_paste(f"{_in_sql(name)} IS NOT NULL")


def keep_commonest(sheet: Sheet, column: int) -> str:
    """The filter for a column's commonest value: a contest has more rows than a head count that stands beside it."""
    distinct, codes = encode(sheet.text(column).drop_null())
    commonest = distinct[np.bincount(codes).argmax()].as_py()
    return filter_to_paste(f"{_in_sql(sheet.names[column])} = {_literal(commonest)}")


def _in_sql(name: str) -> str:
    return name if name.isidentifier() and name.isascii() else "`" + name.replace("`", "``") + "`"


def _literal(value: str) -> str:
    return "'" + re.sub(r"(['\\])", r"\\\1", value) + "'"
