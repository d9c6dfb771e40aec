"""Text to hashed words, their stems, and word pairs.

Saved format: a model holds the buckets of its terms, so a text must always give the same ones.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from llp_spark.features.hashing import mix, utf8_bytes

_HASH_BITS = 20
HASH_WIDTH = 2**_HASH_BITS

_IN_WORD = np.array([code >= 128 or chr(code).isalnum() for code in range(256)])
# Symbols outside ASCII, and scripts written without spaces, count as one word per character.
_OWN_WORD = r"[^\p{L}\p{N}\p{M}\p{Z}\x00-\x7f]|\p{Han}|\p{Hiragana}|\p{Katakana}|\p{Thai}"
_START = np.uint64(1)
_STEM_BYTES = 4
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


def bucket(hashes: np.ndarray) -> np.ndarray:
    return (hashes & (HASH_WIDTH - 1)).astype(np.int32)


def split_words(texts: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the hash and the stem's hash of every word, in reading order. Letter case does not matter.

    A stem is a word's first bytes. That is crude, but it joins "collar" to "collars" in any language.
    """
    texts = pc.utf8_lower(texts)
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pc.replace_substring_regex(pc.replace_substring_regex(texts, r"\p{Z}", " "), _OWN_WORD, r" \0 ")
    space, nothing = pa.scalar(" ", texts.type), pa.scalar("", texts.type)
    data, offsets = utf8_bytes(pc.binary_join_element_wise(texts, nothing, space))  # no word spans two rows
    edges = np.flatnonzero(np.diff(_IN_WORD.take(data), prepend=False))
    starts, ends = edges[::2], edges[1::2]
    words, stems = _hash_words(data, starts, ends - starts)
    return np.repeat(np.arange(len(texts), dtype=np.int32), np.diff(np.searchsorted(starts, offsets))), words, stems


def find_terms(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each word's row, and 3 × words buckets: of it, its stem, and its pair with the word before or the start."""
    rows, words, stems = split_words(texts)
    previous = np.roll(words, 1)
    previous[np.diff(rows, prepend=-1) > 0] = _START
    return rows, bucket(np.stack([words, stems, mix(mix(previous) + words)]))


def count_terms(texts: pa.Array, places: np.ndarray | None = None) -> sparse.csr_array:
    """Texts × HASH_WIDTH counts of words, stems and pairs.

    places: for each bucket, the column to count it in, or -1 to leave it out.
    """
    rows, terms = find_terms(texts)
    return count_found(rows, terms if places is None else places.take(terms), len(texts))


def count_found(rows: np.ndarray, terms: np.ndarray, texts: int) -> sparse.csr_array:
    """Count what `find_terms` found in that many texts."""
    # One sort of (row, term) pairs is faster than scipy's sort of each row. A term of -1 makes its pair -1.
    pairs = (terms | rows.astype(np.int64) << _HASH_BITS).ravel()
    pairs.sort()
    firsts = np.flatnonzero(np.diff(pairs, prepend=-1) != 0)
    cells, counts = pairs.take(firsts), np.diff(firsts, append=len(pairs)).astype(np.float32)
    row_starts = np.searchsorted(cells, np.arange(texts + 1) << _HASH_BITS).astype(np.int32)
    return sparse.csr_array((counts, bucket(cells), row_starts), shape=(texts, HASH_WIDTH))


def _hash_words(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A word is known by its length and its first and last eight bytes, which spares reading byte by byte."""
    windows = np.ndarray(len(data), "<u8", np.append(data, np.zeros(7, np.uint8)), strides=1)
    heads = windows[starts] & _FIRST_BYTES.take(lengths, mode="clip")
    stems, long = heads & _FIRST_BYTES[_STEM_BYTES], np.flatnonzero(lengths > 8)
    heads[long] ^= mix(windows[starts[long] + lengths[long] - 8] + lengths[long].astype(np.uint64))
    # Phone and order numbers never repeat, but their length does.
    numbers = np.flatnonzero((lengths > 4) & (data.take(starts) <= ord("9")))
    if len(numbers):
        letters = np.cumsum(data > ord("9"), dtype=np.int32)
        numbers = numbers[letters[starts[numbers] + lengths[numbers]] == letters[starts[numbers]]]
        heads[numbers] = stems[numbers] = mix(lengths[numbers].astype(np.uint64))
    return mix(heads), mix(stems)
