"""Text to hashed words, their stems, and word pairs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from llp_spark.features.hashing import hash_spans, mix, utf8_bytes

HASH_WIDTH = 2**20

_IN_WORD = np.array([code >= 128 or chr(code).isalnum() for code in range(256)])
# Symbols outside ASCII, and scripts written without spaces, count as one word per character.
_OWN_WORD = r"[^\p{L}\p{N}\p{M}\p{Z}\x00-\x7f]|\p{Han}|\p{Hiragana}|\p{Katakana}|\p{Thai}"
_START = np.uint64(1)
_STEM_BYTES = 4


def bucket(hashes: np.ndarray) -> np.ndarray:
    return (hashes % np.uint64(HASH_WIDTH)).astype(np.int32)


def split_words(texts: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the hash and the stem's hash of every word, in reading order. Letter case does not matter.

    A stem is a word's first bytes. That is crude, but it joins "collar" to "collars" in any language.
    """
    texts = pc.utf8_lower(texts)
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pc.replace_substring_regex(pc.replace_substring_regex(texts, r"\p{Z}", " "), _OWN_WORD, r" \0 ")
    space, nothing = pa.scalar(" ", texts.type), pa.scalar("", texts.type)
    data, offsets = utf8_bytes(pc.binary_join_element_wise(texts, nothing, space))  # no word spans two rows
    edges = np.flatnonzero(np.diff(_IN_WORD[data], prepend=False))
    starts, ends = edges[::2], edges[1::2]
    stem_ends = np.minimum(ends, starts + _STEM_BYTES)
    words, stems = np.split(hash_spans(data, np.tile(starts, 2), np.append(ends, stem_ends)), 2)
    if len(words):
        # Phone and order numbers never repeat, but their length does.
        has_letter = np.logical_or.reduceat(data > ord("9"), starts)
        long_number = ~has_letter & (ends - starts > 4)
        words[long_number] = stems[long_number] = mix((ends - starts)[long_number].astype(np.uint64))
    return np.repeat(np.arange(len(texts), dtype=np.int32), np.diff(np.searchsorted(starts, offsets))), words, stems


def count_terms(texts: pa.Array) -> sparse.csr_array:
    """Texts × HASH_WIDTH counts of words, stems, and each word with the one before it or with the text's start."""
    rows, words, stems = split_words(texts)
    previous = np.roll(words, 1)
    previous[np.diff(rows, prepend=-1) > 0] = _START
    terms = np.column_stack([bucket(words), bucket(stems), bucket(mix(mix(previous) + words))]).ravel()
    row_starts = 3 * np.searchsorted(rows, np.arange(len(texts) + 1)).astype(np.int32)
    counts = sparse.csr_array((np.ones(len(terms), np.float32), terms, row_starts), shape=(len(texts), HASH_WIDTH))
    counts.sum_duplicates()
    return counts
