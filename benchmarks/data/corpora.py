"""Labelled text for the taxonomy learner's benchmarks: pandas frames with a column `label` of paths."""

import gzip
import json
import zlib

import numpy as np
import pandas as pd

from benchmarks.data.public_sets import FOLDER

_VOCABULARY = 50_000
_WORDS = 12


def corpus(name):
    """The rows of a public set, with a column `part` from 0 to 4. Rows about one item share a part."""
    if name == "trec":
        lines = (FOLDER / "trec-questions/train_5500.label").read_text(encoding="latin-1").splitlines()
        rows = pd.DataFrame([line.split(" ", 1) for line in lines], columns=["label", "text"])
        rows["label"], items = rows["label"].str.replace(":", " > "), rows["text"]
    elif name == "amazon":
        found = pd.read_csv(FOLDER / "amazon-reviews-hier/test.csv.gz").fillna("")
        labels, items = found["Cat1"] + " > " + found["Cat2"] + " > " + found["Cat3"], found["Title"]
        rows = pd.DataFrame({"label": labels, "title": found["Title"], "text": found["Text"]})
    else:
        codes = json.loads(gzip.decompress((FOLDER / "naics-2012/codes-2012.json.gz").read_bytes()))
        phrases = [(code, text) for code, entry in codes.items() if len(code) == 6 for text in entry.get("index", [])]
        paths = [(" > ".join(code[:digits] for digits in range(2, 7)), text) for code, text in phrases]
        rows = pd.DataFrame(paths, columns=["label", "text"])
        items = rows["text"]
    return rows.assign(part=[zlib.crc32(item.encode()) % 5 for item in items])


def generated_titles(rows, seed, branching=(8, 5, 4)):
    """Titles of twelve made-up words, in classes of lopsided sizes.

    Each word is drawn by Zipf's law from the words of one node on the row's path; a quarter of the rows take half of
    their words from a nearby class.
    """
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    classes = int(np.prod(branching))
    shares = fixed.permutation(1 / np.arange(2, classes + 2))
    letters = fixed.integers(ord("a"), ord("z") + 1, (_VOCABULARY, 9), np.uint8)
    letters[np.arange(9) >= fixed.integers(4, 10, (_VOCABULARY, 1))] = 0
    vocabulary = letters.view("S9").ravel().astype(str).astype(object)

    labels = rng.choice(classes, rows, p=shares / shares.sum())
    nearby = (labels + rng.integers(-6, 7, rows) * (rng.random(rows) < 0.25)) % classes
    sources = np.where(np.arange(_WORDS) % 2, labels[:, None], nearby[:, None])
    spans = classes // np.cumprod([1, *branching])
    depths = rng.choice(len(spans), sources.shape, p=[0.5, 0.18, 0.16, 0.16])
    nodes = depths * classes + sources // spans[depths]
    ranks = (5000 ** rng.random(sources.shape)).astype(np.int64)
    first, stride = fixed.integers(1, _VOCABULARY, (2, len(spans) * classes))
    words = vocabulary[(first[nodes] + ranks * (2 * stride[nodes] + 1)) % _VOCABULARY]
    paths = np.array([" > ".join(f"n{label // span}" for span in spans[1:]) for label in range(classes)], object)
    return pd.DataFrame({"label": paths[labels], "text": [" ".join(title) for title in words]})
