"""Text to hashed words, their stems, and word pairs.

Saved format: a model holds the buckets of its terms, so a text must always give the same ones.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from llp_spark.features.raw.hashing import mix, utf8_bytes

_HASH_BITS = 20
HASH_WIDTH = 2**_HASH_BITS

_ASCII_END = 128
_IS_WORD_BYTE = np.array([byte >= _ASCII_END or chr(byte).isalnum() for byte in range(256)])
UNSPACED_SCRIPTS = r"\p{Han}|\p{Hiragana}|\p{Katakana}|\p{Thai}"
# Symbols outside ASCII, and scripts written without spaces, count as one word per character.
_OWN_WORD = r"[^\p{L}\p{N}\p{M}\p{Z}\x00-\x7f]|" + UNSPACED_SCRIPTS
_TEXT_START = np.uint64(1)  # stands for the word before a text's first

_STEM_BYTES = 4
_WINDOW_BYTES = 8  # read at once, as one integer
_FIRST_BYTES = np.array([256**count - 1 for count in range(_WINDOW_BYTES + 1)], np.uint64)  # masks, by count
_MOST_EXACT_DIGITS = 4  # a longer number is known only by its length
_LAST_DIGIT = ord("9")  # the bytes of a word that are not digits are all greater


def bucket(hashes: np.ndarray) -> np.ndarray:
    """Each hash's place among `HASH_WIDTH` columns."""
    return (hashes & (HASH_WIDTH - 1)).astype(np.int32)


def split_words(texts: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the hash and the stem's hash of every word, in reading order. Letter case does not matter.

    A stem is a word's first bytes. That is crude, but it joins "collar" to "collars" in any language.
    """
    data, text_starts = utf8_bytes(_spaced(texts))
    edges = np.flatnonzero(np.diff(_IS_WORD_BYTE.take(data), prepend=False))  # a word's start, its end, the next start…
    starts = edges[::2]
    lengths = edges[1::2] - starts
    words, stems = _hash_words(data, starts, lengths)
    words_per_text = np.diff(np.searchsorted(starts, text_starts))
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), words_per_text)
    return rows, words, stems


def find_terms(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each word's row, and 3 × words: the buckets of the word, of its stem, and of its pair with the word before."""
    rows, words, stems = split_words(texts)
    previous = np.roll(words, 1)
    is_first_word = np.diff(rows, prepend=-1) > 0
    previous[is_first_word] = _TEXT_START
    pairs = mix(mix(previous) + words)
    return rows, bucket(np.stack([words, stems, pairs]))


def count_terms(texts: pa.Array, places: np.ndarray | None = None) -> sparse.csr_array:
    """Texts × HASH_WIDTH counts of words, stems and pairs.

    places: for each bucket, the column to count it in, or -1 to leave it out.
    """
    rows, terms = find_terms(texts)
    return count_found(rows, terms if places is None else places.take(terms), len(texts))


def count_found(rows: np.ndarray, terms: np.ndarray, text_count: int) -> sparse.csr_array:
    """Texts × HASH_WIDTH counts of what `find_terms` found. A term of -1 is left out."""
    # A cell is a row and a term in one integer, since one sort of those is faster than scipy's sort of each row.
    cells = (terms | (rows.astype(np.int64) << _HASH_BITS)).ravel()
    cells.sort()
    firsts = np.flatnonzero(np.diff(cells, prepend=-1) != 0)  # a term of -1 makes its cell -1, which this skips
    counts = np.diff(firsts, append=len(cells)).astype(np.float32)
    distinct = cells.take(firsts)
    row_starts = np.searchsorted(distinct, np.arange(text_count + 1) << _HASH_BITS).astype(np.int32)
    return sparse.csr_array((counts, bucket(distinct), row_starts), shape=(text_count, HASH_WIDTH))


def _spaced(texts: pa.Array) -> pa.Array:
    """The texts in lower case, with an ASCII character between any two words, and a space at the end."""
    texts = pc.utf8_lower(texts)
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pc.replace_substring_regex(texts, r"\p{Z}", " ")
        texts = pc.replace_substring_regex(texts, _OWN_WORD, r" \0 ")
    nothing = pa.scalar("", texts.type)
    space = pa.scalar(" ", texts.type)
    return pc.binary_join_element_wise(texts, nothing, space)  # the last argument is the separator


def _hash_words(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hashes of the words that lie in `data`, and of their stems.

    A word is known by its length and its first and last eight bytes, which spares reading byte by byte.
    """
    padded = np.append(data, np.zeros(_WINDOW_BYTES - 1, np.uint8))
    windows = np.ndarray(len(data), "<u8", padded, strides=1)  # the eight bytes from each position on
    words = windows[starts] & _FIRST_BYTES.take(lengths, mode="clip")
    stems = words & _FIRST_BYTES[_STEM_BYTES]

    long = np.flatnonzero(lengths > _WINDOW_BYTES)
    tails = windows[starts[long] + lengths[long] - _WINDOW_BYTES]
    words[long] ^= mix(tails + lengths[long].astype(np.uint64))

    # Phone and order numbers never repeat, but their length does.
    numbers = np.flatnonzero((lengths > _MOST_EXACT_DIGITS) & (data.take(starts) <= _LAST_DIGIT))
    if len(numbers):
        letters_so_far = np.cumsum(data > _LAST_DIGIT, dtype=np.int32)
        has_no_letter = letters_so_far[starts[numbers] + lengths[numbers]] == letters_so_far[starts[numbers]]
        numbers = numbers[has_no_letter]
        words[numbers] = stems[numbers] = mix(lengths[numbers].astype(np.uint64))
    return mix(words), mix(stems)
