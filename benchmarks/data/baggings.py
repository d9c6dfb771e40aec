"""Ways to hide labels in bags. Each returns a bag number per row."""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize, scale


def by_fractions(labels, fractions, rng):
    """Bag b takes `fractions[b][k]` of the rows of the k-th class."""
    bags, fractions = np.zeros(len(labels), int), np.array(fractions)
    for position, label in enumerate(np.unique(labels)):
        rows = rng.permutation(np.flatnonzero(labels == label))
        cuts = np.round(np.cumsum(fractions[:-1, position]) * len(rows)).astype(int)
        for bag, part in enumerate(np.split(rows, cuts)):
            bags[part] = bag
    return bags


def by_label(frame, rng):
    """Four bags per class; each class is spread over them in its own random fractions."""
    classes = frame["label"].nunique()
    return by_fractions(frame["label"].to_numpy(), rng.dirichlet(np.ones(4 * classes), classes).T, rng)


def small_random(frame, rng):
    """Random bags of 32 rows."""
    return rng.permutation(len(frame)) // 32


def clusters(frame, rng):
    """Occupations for Adult; elsewhere, k-means clusters of the features: 20, or four per class if that is more."""
    if "occupation" in frame:
        return pd.factorize(frame["occupation"].fillna("unknown"))[0]
    seed = int(rng.integers(2**31))
    if "message" in frame:
        points = normalize(
            TruncatedSVD(50, random_state=seed).fit_transform(TfidfVectorizer().fit_transform(frame["message"]))
        )
    else:
        points = scale(pd.get_dummies(frame.drop(columns="label")).to_numpy(float))
    return KMeans(max(20, 4 * frame["label"].nunique()), n_init=1, random_state=seed).fit_predict(points)


KINDS = {"by label": by_label, "small random": small_random, "clusters": clusters}
