"""Bag keys that differ only in how they are written. They are never merged: they only give cause to refuse."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MOST_FOR_SLIPS = 100_000  # keys; these are compared outside Arrow
_LONG_WORD = re.compile(r"[^\W\d_]{5,30}")
_SHORT_WORD = re.compile(r"(?<![^\W\d_])[^\W\d_]{4}(?![^\W\d_])")


def lookalikes(ours: pa.Array, theirs: pa.Array, is_taken: np.ndarray) -> list[tuple[str, str]]:
    """Each of our keys that looks like one of theirs, with that one.

    Keys look alike if they are equal once they are `_plain`. The weaker likenesses count only if their key is free.

    ours: the data's keys that the table lacks. theirs: the table's keys.
    is_taken: for each of theirs, whether it is another bag of the data, and so not free.
    """
    if not len(ours):
        return []

    def if_free(keys: pa.Array) -> pa.Array:
        return pc.if_else(is_taken, None, keys)

    our_plain = _plain(ours)
    their_plain = _plain(theirs)
    their_free = if_free(their_plain)
    likenesses = [
        (our_plain, their_plain),  # St. Mary's and st marys
        (_digits(our_plain), their_free),  # Ward 12 and 12
        (our_plain, _digits(their_free)),
        (_spelt_out(ours), _spelt_out(theirs)),  # Köln and Koeln
        (_without_remark(ours), their_free),  # Bath (part) and Bath
        (our_plain, if_free(_without_remark(theirs))),
    ]
    found = pc.coalesce(*(pc.index_in(keys, value_set=among, skip_nulls=True) for keys, among in likenesses))
    our_twins = ours.filter(found.is_valid()).to_pylist()
    their_twins = theirs.take(found.drop_null()).to_pylist()
    return list(zip(our_twins, their_twins, strict=True)) or _slips(ours, theirs.filter(~is_taken).drop_null())


def taken_twins(keys: pa.Array, is_taken: np.ndarray) -> np.ndarray:
    """For each key, the position of one that `is_taken` and is written almost the same; or else its own."""
    plain = _plain(keys)
    taken = pc.if_else(is_taken, plain, None)
    twins = pc.index_in(plain, value_set=taken, skip_nulls=True).fill_null(-1).to_numpy()
    return np.where(is_taken | (twins < 0), np.arange(len(keys)), twins)


def _slips(ours: pa.Array, theirs: pa.Array) -> list[tuple[str, str]]:
    """Keys that are the same once each has lost a letter of a long word, or swapped two of a short one.

    Those that differ only in their last letter are a series.
    """
    if not len(theirs) or len(ours) + len(theirs) > _MOST_FOR_SLIPS:
        return []
    by_stem = {stem: key for key in theirs.to_pylist() for stem in _stems(key)}
    twins = {key: by_stem[stem] for key in ours.to_pylist() for stem in sorted(_stems(key) & by_stem.keys())}
    return [(key, twin) for key, twin in twins.items() if key[:-1] != twin[:-1]]


def _stems(key: str) -> set[str]:
    """The key, and all that one slip makes of it."""
    key = key.lower()
    shortened = {key[:at] + key[at + 1 :] for word in _LONG_WORD.finditer(key) for at in range(*word.span())}
    pairs = (at for word in _SHORT_WORD.finditer(key) for at in range(word.start(), word.end() - 1))
    swapped = {key[:at] + key[at + 1] + key[at] + key[at + 2 :] for at in pairs}
    return {key} | shortened | swapped


def _spelt_out(keys: pa.Array) -> pa.Array:
    """Plain, with "oe" for "ö" and "ss" for "ß"."""
    text = pc.replace_substring(pc.utf8_normalize(keys, "NFKD"), "\N{COMBINING DIAERESIS}", "e")
    return _plain(pc.replace_substring(text, "ß", "ss"))


def _without_remark(keys: pa.Array) -> pa.Array:
    """Plain, without a last part in brackets that holds no digit."""
    return _plain(pc.replace_substring_regex(keys, r"(.)[(\[][^\d()\[\]]*[)\]]$", r"\1"))


def _plain(keys: pa.Array) -> pa.Array:
    """Without letter case, accents, leading zeros, or any space or mark but one between two numbers."""
    text = pc.utf8_lower(pc.utf8_normalize(keys, "NFKD"))
    text = pc.replace_substring_regex(text, r"(\d)\.0+\b", r"\1")
    text = pc.replace_substring_regex(text, r"0*(\d+)", r"#\1")  # the # keeps 1-23 apart from 12-3
    return pc.replace_substring_regex(text, r"(#\d)|[^\p{L}\d]", r"\1")


def _digits(plain: pa.Array) -> pa.Array:
    """Null for a key that has none, or it would look like one that is only marks."""
    digits = pc.replace_substring_regex(plain, r"\p{L}", "")
    return pc.if_else(pc.equal(digits, ""), None, digits)
