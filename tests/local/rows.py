"""Made-up rows with a column of every type that users have."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
from scipy.special import expit

MIXED = ["age", "income", "ratio", "visits", "member", "price", "region", "joined", "seen", "paid", "taste", "nothing"]
FEATURES = {"feature_cols": MIXED, "text_cols": ["note"], "category_cols": ["branch"]}
SHELVES = np.array(["food > fruit", "food > bread", "tools > saws", "tools > drills"])


def people(size=1500, bags=30, seed=0):
    """`label` and `chance` are the truth. A bag is a `county` and a `ward`."""
    rng = np.random.default_rng(seed)
    bag = rng.integers(bags, size=size)
    lean = np.linspace(-1.5, 1.5, bags)[bag] + rng.normal(size=size)
    chance = expit(2 * lean)
    moments = pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(10**13, size=size), "us")

    def with_gaps(values):
        return pd.Series(values).mask(rng.random(size) < 0.1)

    return pd.DataFrame(
        {
            "id": np.arange(size),
            "county": np.array(["north", "south", "east"])[bag % 3],
            "ward": bag // 3,
            "age": np.round(45 + 10 * lean).astype(int),
            "income": with_gaps(np.exp(lean / 3 + rng.normal(size=size))),
            "ratio": rng.random(size).astype(np.float32),
            "visits": with_gaps(rng.poisson(3, size)).astype("Int32"),
            "member": with_gaps(rng.random(size) < 0.5).astype("boolean"),
            "price": [Decimal(int(cents)) / 100 for cents in rng.integers(1, 10**5, size)],
            "region": with_gaps(rng.choice(["city", "town", "land"], size)).astype("category"),
            "joined": [date(2020, 1, 1) + timedelta(int(days)) for days in rng.integers(2000, size=size)],
            "seen": with_gaps(moments),
            "paid": moments.tz_localize("UTC").tz_convert("Asia/Tokyo"),
            "taste": list(rng.normal(size=(size, 3)).astype(np.float32)),
            "nothing": pd.Series([None] * size, dtype="Float64"),
            "branch": rng.integers(8, size=size).astype(float),
            "note": np.where(lean + rng.normal(size=size) > 0, "came with a coupon", "only looking today"),
            "weight": rng.integers(1, 4, size),
            "chance": chance,
            "label": np.where(rng.random(size) < chance, "yes", "no"),
        }
    )


def counts(rows, keys=("county", "ward")):
    return pd.crosstab([rows[key] for key in keys], rows["label"]).reset_index()


def products(size=1200, seed=0):
    """People's columns, with a `shelf` and a `title`. A third of the titles name only the top level."""
    rng = np.random.default_rng(seed)
    shelf = rng.integers(4, size=size)
    exact = np.array(["ripe apple", "rye loaf", "hand saw", "power drill"])[shelf]
    vague = np.array(["something tasty", "something handy"])[shelf // 2]
    titles = pd.Series(np.where(rng.random(size) < 1 / 3, vague, exact))
    titles += " size " + pd.Series(rng.integers(30, size=size)).astype(str)
    return people(size, seed=seed).drop(columns="label").assign(shelf=SHELVES[shelf], title=titles)
