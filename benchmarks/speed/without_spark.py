"""`llp_spark.fit` and single records, with default settings: `python -m benchmarks.speed.without_spark`.

The aims are 3 s for a fit of 10,000 rows, and 2 ms for one record. Times are those of the processor, on one thread.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import llp_spark

BAGS = 100
RECORDS = 500
MIXED = ["age", "income", "visits", "member", "joined", "region", "device", "plan"]
SHELVES = [f"aisle {aisle} > shelf {shelf}" for aisle in range(4) for shelf in range(5)]


def customers(size):
    """Five number columns, three categories and a text of twelve words; `bought` and `shelf` are to be learned."""
    rng = np.random.default_rng(0)
    bag = rng.integers(BAGS, size=size)
    lean = rng.normal(size=BAGS)[bag] + rng.normal(size=size)
    bought = rng.random(size) < expit(1.5 * lean)
    shelf = rng.integers(len(SHELVES), size=size)
    words = rng.zipf(1.3, (size, 12)) % 5000
    words[:, 0] += 5000 * bought
    words[:, 1] = 10_000 + np.where(rng.random(size) < 0.7, shelf, rng.integers(len(SHELVES), size=size))
    return pd.DataFrame(
        {
            "shop": bag,
            "age": np.round(45 + 8 * lean).astype(int),
            "income": np.where(rng.random(size) < 0.1, np.nan, np.exp(10 + lean / 4 + rng.normal(size=size) / 2)),
            "visits": rng.poisson(1 + shelf // 5),
            "member": rng.random(size) < expit(lean),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(2000, size=size), "D"),
            "region": np.array(["north", "east", "south", "west"])[(shelf + rng.integers(2, size=size)) % 4],
            "device": rng.choice(["phone", "laptop", "tablet"], size),
            "plan": [f"plan {number}" for number in rng.zipf(1.5, size) % 300],
            "note": [" ".join(f"w{word}" for word in row) for row in words],
            "bought": bought,
            "shelf": np.array(SHELVES)[shelf],
        }
    )


def record_milliseconds(predict, records):
    """The median, and the time that 19 of 20 records stay under."""
    predict(records[0])
    times = []
    for record in records:
        start = time.process_time()
        predict(record)
        times.append(1000 * (time.process_time() - start))
    return "{:.2f} ({:.2f})".format(*np.quantile(times, [0.5, 0.95]))


def cases(rows):
    totals = {"proportions": rows.groupby("shop")["bought"].mean().to_dict(), "bag_col": "shop"}
    return {
        "Proportions, mixed columns": totals | {"feature_cols": MIXED},
        "Proportions, mixed columns and text": totals | {"feature_cols": MIXED, "text_cols": "note"},
        "Taxonomy of 20 classes, text": {"label_col": "shelf", "text_cols": "note"},
        "Taxonomy of 20 classes, mixed columns": {"label_col": "shelf", "feature_cols": MIXED},
        "Taxonomy of 20 classes, both": {"label_col": "shelf", "feature_cols": MIXED, "text_cols": "note"},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    rows = customers(parser.parse_args().rows)
    records = rows[:RECORDS].to_dict("records")
    fit = llp_spark.fit  # which imports it, before the clock starts
    print("| Model | Fit, s | `predict_proba` of a record, ms (95%) | `predict`, ms (95%) |\n|---|---|---|---|")
    for name, options in cases(rows).items():
        start = time.process_time()
        model = fit(rows, **options)
        seconds = time.process_time() - start
        times = [record_milliseconds(predict, records) for predict in (model.predict_proba, model.predict)]
        print(f"| {name} | {seconds:.1f} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
