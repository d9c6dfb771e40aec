"""Made-up tables in which several rows describe one item: pandas frames with the columns `label` and `item`."""

import numpy as np
import pandas as pd

CLASSES = np.array([f"top{top} > leaf{leaf}" for top in range(3) for leaf in range(4)])
_TELLING_WORDS = 15  # of each class


def titles(items, copies, seed, *, words=5, telling=0.15, vocabulary=5000, variants=30):
    """An item's rows share `words` words, and each has one more of its own unless `variants` is zero.

    telling: the chance that a word is one of the few that belong to the item's class.
    """
    rng, spellings = np.random.default_rng(seed), _spellings(vocabulary + variants + len(CLASSES) * _TELLING_WORDS)
    labels = rng.integers(len(CLASSES), size=items)
    of_class = (
        vocabulary + variants + labels[:, None] * _TELLING_WORDS + rng.integers(_TELLING_WORDS, size=(items, words))
    )
    shared = np.where(rng.random((items, words)) < telling, of_class, rng.integers(vocabulary, size=(items, words)))
    item = np.repeat(np.arange(items), copies)
    codes = shared[item]
    if variants:
        codes = np.insert(codes, words // 2, vocabulary + rng.integers(variants, size=len(item)), axis=1)
    return _table(spellings[codes], labels, item)


def reviews(items, copies, seed):
    """An item's rows share only its name, among ten other words. Nothing in them tells its class."""
    rng, spellings = np.random.default_rng(seed), _spellings(50_000)
    labels, names = rng.integers(len(CLASSES), size=items), rng.integers(300, len(spellings), size=items)
    item = np.repeat(np.arange(items), copies)
    codes = rng.permuted(np.column_stack([names[item], rng.integers(300, size=(len(item), 10))]), axis=1)
    return _table(spellings[codes], labels, item)


def measurements(items, copies, seed, *, columns=20, apart=0.3, jitter=0.1):
    """An item's rows are its own point plus `jitter`. The classes' centres deviate by `apart` in each column."""
    rng, centres = np.random.default_rng(seed), np.random.default_rng(0).standard_normal((len(CLASSES), columns))
    labels = rng.integers(len(CLASSES), size=items)
    points = apart * centres[labels] + rng.standard_normal((items, columns))
    item = np.repeat(np.arange(items), copies)
    cells = points[item] + jitter * rng.standard_normal((len(item), columns))
    return pd.DataFrame(cells).add_prefix("x").assign(label=CLASSES[labels[item]], item=item)


def _table(words, labels, item):
    return pd.DataFrame({"title": [" ".join(title) for title in words], "label": CLASSES[labels[item]], "item": item})


def _spellings(count):
    letters = np.random.default_rng(0).integers(ord("a"), ord("z") + 1, (count, 7), np.uint8)
    return letters.view("S7").ravel().astype(str)
