"""Columns that a CSV file's reader has typed otherwise than the command does, read as the model knows them.

pandas leaves "41.5%" and dates as text, and turns the code 007 into a number. Only a cell with one meaning is read.
"""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import InputError, quote_some
from llp_spark.features.encoders.encoder import Category
from llp_spark.features.raw.columns import FLAGS, ZONED_TIMES, Feature
from llp_spark.features.raw.numerals import NumberForm, says_more
from llp_spark.flow.feature_types import DATES, MOMENTS
from llp_spark.flow.written_dates import SHOWN_LENGTH, date_form, read_moments, unread_date
from llp_spark.grammar.numbers import MISSING
from llp_spark.grammar.patterns import matches
from llp_spark.local.keys import spelt

_AS_TEXT = "Read the file with pandas.read_csv(path, dtype=str, keep_default_na=False)"
_CELL_OF_ARRAY = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_ARRAY = rf"\[\s*{_CELL_OF_ARRAY}(?:[,\s]+{_CELL_OF_ARRAY})*\s*\]"
_EXACT_WHOLES = 2**53  # a double holds every whole number below this

log = logging.getLogger("llp_spark")


def as_fitted(cells: pa.Array, feature: Feature, part: object, by_command: bool) -> pa.Array:
    """The column in the feature's own type, where that is plain; otherwise as it is. `part` encodes the feature.

    by_command: whether the command fitted the model. Dates may come as text to any model, since JSON has no others.
    """
    is_text = pa.types.is_large_string(cells.type)
    if is_text and (feature.is_time or feature.held in MOMENTS):
        return _dates(cells, feature)
    if is_text and feature.is_code and feature.held == FLAGS:
        return _flags(cells)
    if not by_command:
        return cells
    if isinstance(part, Category):
        _warn_of_lost_levels(cells, feature, part)
        return cells if is_text or feature.is_code else _codes(cells, part)
    if is_text and feature.kind == "vector":
        return _arrays(cells)
    if is_text and feature.kind == "number":
        return _flags(cells) if feature.held == FLAGS else _numbers(cells, feature)
    return cells


def _dates(cells: pa.Array, feature: Feature) -> pa.Array:
    distinct = pc.dictionary_encode(cells.fill_null(""))
    moments, is_unread = read_moments(date_form(feature), distinct.dictionary)
    if is_unread.any():
        raise unread_date(feature, distinct.dictionary[is_unread.argmax()].as_py(), "these rows")
    kind = pa.timestamp("ms", "UTC" if feature.held == ZONED_TIMES else None)
    times = pa.array(moments, kind, mask=np.isnat(moments)).take(distinct.indices)
    if feature.is_code and feature.held == DATES:  # a category is known by its spelling, which then has no time of day
        return times.cast(pa.date32())
    return times


def _numbers(cells: pa.Array, feature: Feature) -> pa.Array:
    form = feature.form if isinstance(feature.form, NumberForm) else NumberForm()
    distinct = pc.dictionary_encode(cells.fill_null(""))
    numbers = form.read(distinct.dictionary).values
    if (is_unread := says_more(distinct.dictionary, numbers)).any():
        unread = pc.utf8_slice_codeunits(distinct.dictionary.filter(is_unread), 0, SHOWN_LENGTH)
        raise InputError(
            f'Column "{feature.name}" held {form} when the model was fitted, but here it has '
            f"{quote_some(unread.to_pylist())}. Empty or mend those cells."
        )
    return pa.array(numbers, from_pandas=True).take(distinct.indices)


def _flags(cells: pa.Array) -> pa.Array:
    filled = _without_missing(cells)
    is_flag = matches(filled.drop_null(), "true|false|0|1")
    return filled.cast(pa.bool_()) if is_flag.all() else cells


def _arrays(cells: pa.Array) -> pa.Array:
    """[0.5, 2], or [0.5 2.] as numpy prints it."""
    filled = _without_missing(cells)
    if not matches(filled.drop_null(), _ARRAY).all():
        return cells
    numbers = pc.utf8_trim_whitespace(pc.replace_substring_regex(filled, r"[\[\],]", " "))
    return pc.utf8_split_whitespace(numbers).cast(pa.list_(pa.float64()))


def _codes(cells: pa.Array, part: Category) -> pa.Array:
    """Whole numbers as text, if the model takes 007 and 7 for one value. The zeros that were lost then do not count."""
    folds_all_spellings = part.apart is not None and not len(part.apart)
    if pa.types.is_floating(cells.type):
        numbers = cells.drop_null().to_numpy()
        are_whole = bool(((numbers % 1 == 0) & (np.abs(numbers) < _EXACT_WHOLES)).all())
    else:
        are_whole = pa.types.is_integer(cells.type)
    return spelt(cells) if are_whole and folds_all_spellings else cells


def _without_missing(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(matches(cells, f"|{MISSING}"), None, cells)


def _warn_of_lost_levels(cells: pa.Array, feature: Feature, part: Category) -> None:
    """To the command, NA in a column of text is a value, such as North America. pandas makes it null."""
    if not cells.null_count or not part.levels:
        return
    levels = pa.array(part.levels, pa.string())
    if lost := levels.filter(matches(levels, MISSING)).to_pylist():
        log.warning(
            'Column "%s" has nulls, and the model knows %s as a value of it. If the nulls stand for that, they are '
            "scored wrongly. %s.",
            feature.name,
            quote_some(lost),
            _AS_TEXT,
        )
