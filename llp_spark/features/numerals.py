"""Strings that spell numbers or dates, as a CSV file that was read without types has them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NUMBER = "number"
_NUMBER = r"^(?P<cell>-?(?:(?:0|[1-9]\d{0,14})(?:\.\d*)?|\.\d+)(?:[eE][-+]\d\d?)?)$"  # 007 is a code
_DATE = r"^(?P<cell>\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(?:[ T].*)?$"
_DATE_FORMS = ("%Y-%m-%d", "%m-%d-%Y", "%d-%m-%Y")
_FEW_VALUES = 20  # so few lose little as categories
_MOST_WORDS = 5  # such as "", "NA" and "unknown"


def find_form(distinct: pa.Array) -> str | None:
    """NUMBER or a date's form, if just one of them reads nearly all of many values."""
    if len(distinct) <= _FEW_VALUES:
        return None
    unread = {form: np.isnan(read_numerals(distinct, form)).sum() for form in (NUMBER, *_DATE_FORMS)}
    best, second = sorted(unread, key=unread.__getitem__)[:2]
    return best if unread[best] <= _MOST_WORDS and unread[best] < unread[second] else None


def read_numerals(values: pa.Array, form: str) -> np.ndarray:
    """Numbers, or days since 1970; NaN for anything else."""
    found = pc.extract_regex(pc.utf8_trim_whitespace(values), _NUMBER if form == NUMBER else _DATE)
    cells = pc.struct_field(found, "cell")
    if form == NUMBER:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    moments = pc.strptime(pc.replace_substring_regex(cells, "[/.]", "-"), form, "s", error_is_null=True)
    return moments.cast(pa.int64()).to_numpy(zero_copy_only=False) / 86_400
