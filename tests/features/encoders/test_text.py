from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from llp_spark.features.encoders.encoder import Text
from llp_spark.features.encoders.text import HASH_WIDTH, count_terms, split_words
from llp_spark.features.raw.columns import Strings

TEXTS = [
    "Dog collars, dog COLLAR",
    "",
    "a",
    "internationalisation internationalization intern",
    "?!",
    "größe 12 x86abc",
]


def terms_of(text):
    words = "".join(letter if letter.isalnum() else " " for letter in text.lower()).split()
    pairs = zip([None, *words], words, strict=False)
    return [*(word.encode() for word in words), *(word.encode()[:4] for word in words), *pairs]


def test_counts_are_those_of_words_stems_and_pairs():
    counts, expected = count_terms(pa.array(TEXTS)), [Counter(terms_of(text)) for text in TEXTS]
    products = [[sum(mine[term] * theirs[term] for term in mine) for theirs in expected] for mine in expected]
    assert (counts @ counts.T).toarray().tolist() == products


@pytest.mark.parametrize("texts", [[], [""], ["", "--"]])
def test_texts_without_words_have_no_terms(texts):
    counts = count_terms(pa.array(texts, pa.string()))
    assert (counts.shape, counts.nnz) == ((len(texts), HASH_WIDTH), 0)
    encoded = Text(np.arange(3), np.ones(3, np.float32)).encode(Strings.read(pa.array(texts, pa.string())))
    assert (encoded.shape, encoded.nnz) == ((len(texts), 3), 0)


def test_long_numbers_are_known_by_their_length():
    _, words, stems = split_words(pa.array(["07700900123 02079460999 0207946099 0207946099x 2024 2025"]))
    assert words[0] == words[1] and stems[0] == stems[1] and len(set(words)) == 5


def test_rows_are_tf_idf_of_the_kept_terms():
    texts = [*TEXTS, TEXTS[0], "dog intern"]
    rows_with = (count_terms(pa.array(texts)) > 0).sum(axis=0)
    kept = np.flatnonzero(rows_with >= 2)
    idf = (1 + np.log((1 + len(texts)) / (1 + rows_with[kept]))).astype(np.float32)
    ours = Text(kept, idf).encode(Strings.read(pa.array(texts)))
    judge = TfidfVectorizer(analyzer=lambda text: list(map(repr, terms_of(text))), min_df=2, sublinear_tf=True)
    theirs = judge.fit_transform(texts)
    np.testing.assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-6)
