"""Small vectorised tools for columns of cells."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NO_TEXT = pa.scalar(None, pa.string())
PART_JOINER = " / "  # between the parts of a name, in a header of several rows
_INT64_END = 2.0**63


def fold(name: str) -> str:
    """A column name, in the form in which names are compared: letter case, spaces, commas and dashes aside."""
    return re.sub(r"[\s_,\-]+", "", unicodedata.normalize("NFKC", name)).casefold()


def tidy(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One plain array, its text trimmed, with null for every empty cell."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        column = pc.utf8_trim_whitespace(column.cast(pa.string()))
        column = pc.if_else(pc.equal(column, ""), NO_TEXT, column)
    elif pa.types.is_floating(column.type):
        column = column.cast(pa.float32()) if column.type == pa.float16() else column
        column = pc.if_else(pc.is_nan(column), None, column)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def column_of(values: Sequence[object]) -> pa.Array:
    """Python values as a column: typed if they are all numbers, and text otherwise."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str} or kinds <= {int, float, np.int64, np.float64}:
        with suppress(pa.ArrowInvalid, OverflowError):  # whole numbers too long for the type
            return tidy(pa.array(values))
    return tidy(pa.array([text_of(value) for value in values], pa.string()))


def text_of(value: object) -> str | None:
    """A Python value as a person would type it: 7.0 is "7", and midnight is just its date."""
    if value is None:
        return None
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, datetime) and value.tzinfo is None and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return value.hex().upper() if isinstance(value, bytes) else str(value)


def trimmed_text_of(value: object) -> str:
    """As `text_of`, without the spaces round it, and "" for a missing value."""
    return (text_of(value) or "").strip()


def as_text(column: pa.Array) -> pa.Array:
    """Any column as text, by the rules of `text_of`."""
    kind = column.type
    if pa.types.is_string(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_date(kind):
        return column.cast(pa.string())
    if pa.types.is_floating(kind):
        numbers = column.to_numpy(zero_copy_only=False)
        is_whole = (numbers == np.round(numbers)) & (np.abs(numbers) < _INT64_END)
        digits = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
        return pc.if_else(is_whole, digits, column.cast(pa.string()))
    if pa.types.is_timestamp(kind):
        distinct, codes = encode(column.cast(pa.timestamp("us", kind.tz), safe=False))
        return pa.array(map(text_of, distinct.to_pylist()), pa.string()).take(codes)
    return pa.array(map(text_of, column.to_pylist()), pa.string())


def encode(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct cells in order of appearance, null among them, and each cell's position in that list."""
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()


def group_codes(columns: Sequence[pa.Array]) -> np.ndarray:
    """Number the distinct combinations of the columns' cells from zero, in order of appearance."""
    codes = encode(columns[0])[1]
    for column in columns[1:]:
        distinct, own_codes = encode(column)
        pairs = codes.astype(np.int64) * len(distinct) + own_codes
        codes = encode(pa.array(pairs))[1]
    return codes


def first_rows(codes: np.ndarray) -> np.ndarray:
    """The row where each code first occurs, for codes numbered in order of appearance."""
    highest_so_far = np.maximum.accumulate(codes)
    return np.flatnonzero(np.diff(highest_so_far, prepend=-1))


def first_true(flags: np.ndarray) -> int:
    """The position of the first true flag. There must be one."""
    return int(np.argmax(flags))


def mostly(flags: np.ndarray) -> bool:
    """Whether more than half of the flags are true."""
    return bool(flags.sum() > len(flags) / 2)


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_empty(column: pa.Array) -> np.ndarray:
    return column.is_null().to_numpy(zero_copy_only=False)
