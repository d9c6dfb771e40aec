"""A bag's key as text: made in Spark for the data's rows, and on the driver for the cells of a table of totals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, time, tzinfo
from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import tz
from pyspark.sql import functions as F
from pyspark.sql import types as T

from llp_spark.errors import InputError
from llp_spark.proportions.totals import KEY_JOINER
from llp_spark.tables.cells import as_text, encode, first_rows, matches
from llp_spark.tables.dates import parse_moments

if TYPE_CHECKING:
    from pyspark.sql import Column, SparkSession


_ESCAPES = (("\x1b", "\x1b0"), (KEY_JOINER, "\x1b1"))  # so that no part holds the joiner
_FLOATS = (T.FloatType, T.DoubleType)
MOMENTS = (T.DateType, T.TimestampType, T.TimestampNTZType)
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?"
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), "true") | dict.fromkeys(("false", "f", "no", "n", "0"), "false")


def bag_key(columns: Sequence[Column], types: Sequence[T.DataType]) -> Column:
    """The text key of each row of the data; null if any part of it is null or NaN."""
    parts = [_part(column, kind) for column, kind in zip(columns, types, strict=True)]
    if len(parts) == 1:
        return parts[0]
    joined = []
    for part, kind in zip(parts, types, strict=True):
        for plain, escaped in _ESCAPES if is_text(kind) else ():
            part = F.replace(part, F.lit(plain), F.lit(escaped))
        joined += [part, F.lit(KEY_JOINER)]
    return F.concat(*joined[:-1])


def _part(column: Column, kind: T.DataType) -> Column:
    if not isinstance(kind, T.AtomicType) or isinstance(kind, T.VariantType):
        raise InputError(
            f"A column of type {kind.simpleString()} cannot be a bag key. "
            "Name columns of text, numbers or dates with --bag-col (bagCol in Python)."
        )
    text = column.try_cast("string")  # a plain cast spells small decimals differently outside ANSI mode
    if isinstance(kind, _FLOATS):
        whole = column.try_cast("long")
        return F.when(whole == column, whole.cast("string")).when(~F.isnan(column), text)
    if isinstance(kind, T.DecimalType) and kind.scale:
        return F.regexp_replace(text, r"\.?0+$", "")
    if isinstance(kind, T.TimestampType):  # the offset keeps apart the two hours that share a name each autumn
        return F.concat(text, F.date_format(column, "xx"))
    return F.hex(column) if isinstance(kind, T.BinaryType) else text


def session_zone(spark: SparkSession | None, types: Sequence[T.DataType]) -> tzinfo:
    """The time zone in which Spark spells timestamps. The session is asked only if a key depends on it."""
    if spark is None or not any(isinstance(kind, MOMENTS) for kind in types):
        return UTC
    name = str(spark.conf.get("spark.sql.session.timeZone"))
    zone = UTC if name == "Z" else tz.gettz(f"UTC{name}" if name[0] in "+-" else name)
    if zone is None:
        raise InputError(f'The time zone "{name}" is not known. Set spark.sql.session.timeZone to one like Asia/Tokyo.')
    return zone


def key_part(cells: pa.Array, field: T.StructField, zone: tzinfo, place: Callable[[int], str]) -> pa.Array:
    """One key column of a user's table, with no empty cell, spelt as `bag_key` spells the data's `field`."""
    kind = field.dataType
    if pa.types.is_floating(cells.type) and not isinstance(kind, _FLOATS):
        _check_digits_survived(cells, place)
    text = as_text(cells)
    if is_text(kind) or (pa.types.is_integer(cells.type) and isinstance(kind, T.NumericType)):
        return text
    written, codes = encode(text)
    first = first_rows(codes)
    if isinstance(kind, MOMENTS):
        spelt = _spell_moments(written.to_pylist(), field, zone, lambda at: place(first[at]))
    elif isinstance(kind, T.NumericType):
        spelt = _spell_numbers(written)
    elif isinstance(kind, T.BooleanType):
        spelt = pa.array([_TRUTHS.get(cell.lower(), cell) for cell in written.to_pylist()], pa.string())
    else:
        spelt = pc.utf8_upper(written) if isinstance(kind, T.BinaryType) else written
    if not isinstance(kind, MOMENTS) and not spelt.equals(written):
        merged = encode(spelt)[1]
        earlier = first_rows(merged)[merged]
        for at in np.flatnonzero(earlier != np.arange(len(merged)))[:1]:
            raise InputError(
                f'The bags "{written[earlier[at]]}" and "{written[at]}" ({place(first[at])}) would both be {spelt[at]} '
                f'in the data, where "{field.name}" is of type {kind.simpleString()}. Read that column as text, or '
                "spell each id one way."
            )
    return spelt.take(codes)


def join_parts(parts: Sequence[pa.Array]) -> pa.Array:
    """Whole keys from their parts, as `bag_key` joins them."""
    if len(parts) == 1:
        return parts[0]
    for plain, escaped in _ESCAPES:
        parts = [pc.replace_substring(part, plain, escaped) for part in parts]
    return pc.binary_join_element_wise(*parts, KEY_JOINER)


def locate(keys: pa.Array, among: pa.Array, types: Sequence[T.DataType]) -> tuple[np.ndarray, int]:
    """Where each of the data's keys is `among` a table's, or -1; and how many were found under another spelling.

    A text column gives no hint that it holds numbers or dates, so "01001" meets 1001 only here, with both sides in
    view, and only if that merges no two ids of either side.
    """
    exact = _positions(keys, among)
    if (exact >= 0).all() or not len(among):
        return exact, 0
    pairs = [
        _common_spelling(ours, theirs, kind)
        for ours, theirs, kind in zip(_split(keys, len(types)), _split(among, len(types)), types, strict=True)
    ]
    loose = _positions(*(join_parts(parts) for parts in zip(*pairs, strict=True)))
    return np.where(exact >= 0, exact, loose), int(((exact < 0) & (loose >= 0)).sum())


def _positions(keys: pa.Array, among: pa.Array) -> np.ndarray:
    return pc.index_in(keys, value_set=among).fill_null(-1).to_numpy()


def _split(keys: pa.Array, width: int) -> list[pa.Array]:
    if width == 1:
        return [keys]
    parts = pc.split_pattern(keys, KEY_JOINER)
    return [pc.list_element(parts, at) for at in range(width)]


def _common_spelling(ours: pa.Array, theirs: pa.Array, kind: T.DataType) -> tuple[pa.Array, pa.Array]:
    if not is_text(kind) and not isinstance(kind, _FLOATS):
        return ours, theirs
    sides, codes = zip(*(encode(side) for side in (ours, theirs)), strict=True)
    plain = [pc.utf8_normalize(_plain_spaces(side), "NFC") for side in sides]
    if isinstance(kind, _FLOATS):
        plain = [_spell_numbers(side) for side in plain]
    elif moments := _spell_if_dates(plain):
        plain = moments
    elif not all(matches(side, r"0\d+").any() for side in plain):  # else both sides kept their zeros, and mean them
        plain = [_spell_integers(side) for side in plain]
    if any(len(side.unique()) < len(side) for side in plain):
        return ours, theirs
    return plain[0].take(codes[0]), plain[1].take(codes[1])


def _plain_spaces(text: pa.Array) -> pa.Array:
    return pc.replace_substring(pc.utf8_trim_whitespace(text), "\u00a0", " ")


def _spell_if_dates(sides: Sequence[pa.Array]) -> list[pa.Array] | None:
    """Both sides in one spelling, if one side is all ISO dates and the other all dates."""
    if not any(matches(side, r"\d{4}-\d\d-\d\d([ T]\d\d:.*)?").all() for side in sides):
        return None
    moments = [parse_moments(side.to_pylist(), lambda _: "among the bag keys") for side in sides]
    return None if any(None in side for side in moments) else [pa.array(map(str, side)) for side in moments]


def is_text(kind: T.DataType) -> bool:
    return isinstance(kind, T.StringType | T.CharType | T.VarcharType)


def _check_digits_survived(cells: pa.Array, place: Callable[[int], str]) -> None:
    numbers = cells.to_numpy()
    for row in np.flatnonzero(np.spacing(np.abs(numbers)) > 1)[:1]:
        raise InputError(
            f"The id {numbers[row]:.0f} is stored as a floating-point number, which has lost its last digits "
            f"({place(row)}). Store the column as text or as whole numbers."
        )


def _spell_integers(text: pa.Array) -> pa.Array:
    """007, +7 and 7.0 become 7, and 1,007 becomes 1007. Other cells stay as they are."""
    grouped = matches(text, r"[1-9]\d{0,2}(,\d{3})+(\.0+)?")
    if grouped.any():
        text = pc.if_else(grouped, pc.replace_substring(text, ",", ""), text)
    return pc.replace_substring_regex(text, r"^(?:\+|(-))?0*(\d+)(?:[.,]00?)?$", r"\1\2")


def _spell_numbers(text: pa.Array) -> pa.Array:
    """Every number in plain digits, with no zero to spare."""
    odd = ~matches(text, r"0|-?[1-9]\d*")
    if not odd.any():
        return text
    text = pc.replace_with_mask(text, odd, _spell_integers(text.filter(odd)))
    odd &= matches(text, _NUMBER) & ~matches(text, r"\d+")
    digits = [f"{Decimal(cell):f}" for cell in text.filter(odd).to_pylist()]
    trimmed = [cell.rstrip("0").rstrip(".") if "." in cell else cell for cell in digits]
    return pc.replace_with_mask(text, odd, pa.array(trimmed, pa.string()))


def _spell_moments(cells: list[str], field: T.StructField, zone: tzinfo, place: Callable[[int], str]) -> pa.Array:
    spelt = []
    for at, moment in enumerate(parse_moments(cells, place)):
        try:
            spelt.append(_spell_moment(moment, field.dataType, zone))
        except (ValueError, OverflowError) as problem:
            raise InputError(
                f'The bag "{cells[at]}" ({place(at)}) does not fit the data\'s {field.dataType.simpleString()} column '
                f'"{field.name}": {problem}.'
            ) from None
    return pa.array(spelt, pa.string())


def _spell_moment(moment: datetime | None, kind: T.DataType, zone: tzinfo) -> str:
    if moment is None:
        raise ValueError("write it like 2024-01-31 or 2024-01-31 14:00")
    if isinstance(kind, T.DateType):
        if moment.tzinfo and moment.time() != time():
            moment = moment.astimezone(zone)
        if moment.time() != time():
            raise ValueError("it has a time of day, so add up each day's rows first")
        return moment.date().isoformat()
    if moment.tzinfo:
        moment = moment.astimezone(zone)
    elif isinstance(kind, T.TimestampType):
        moment = moment.replace(tzinfo=zone)
        if tz.datetime_ambiguous(moment) or not tz.datetime_exists(moment):
            raise ValueError("the clocks change at that hour, so add its offset, as in 01:30-05:00")
    wall = moment.replace(tzinfo=None).isoformat(" ", "microseconds").rstrip("0").rstrip(".")
    return wall + moment.strftime("%z")[:5] if isinstance(kind, T.TimestampType) else wall
