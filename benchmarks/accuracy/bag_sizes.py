"""The default fit on 30 bags of a million rows, and a million bags of 30: `python -m benchmarks.accuracy.bag_sizes`.

Rows are generated batch by batch and scattered over the bags. The passes are the product's own, run without Spark.
"""

import argparse

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit, xlogy

from llp_spark.data.reducing import reduce_batches
from llp_spark.features.raw.columns import Feature
from llp_spark.flow.options import ProportionsOptions
from llp_spark.flow.proportions import ProportionsFit
from llp_spark.local.models import LocalProportionsModel
from llp_spark.readers.keys import KeyField
from llp_spark.readers.totals.read import read_proportions

COLUMNS, BATCH = 4, 100_000


def draw(number, centres):
    """A batch's features, bags, true chances and labels."""
    rng = np.random.default_rng(number)
    bags = rng.integers(len(centres), size=BATCH)
    features = rng.normal(size=(BATCH, COLUMNS)) + centres[bags]
    chances = expit(1.5 * features[:, 0] - features[:, 1] + 0.5 * features[:, 2] * features[:, 3])
    return features, bags, chances, rng.random(BATCH) < chances


def run(bags, rows, kernel_features):
    centres, numbers = 0.6 * np.random.default_rng(0).normal(size=(bags, COLUMNS)), range(1, 1 + rows // BATCH)

    def batches():
        for features, bag, _, _ in (draw(number, centres) for number in numbers):
            columns = {f"x{at}": features[:, at] for at in range(COLUMNS)}
            yield pa.record_batch(columns | {"bag": pa.array(bag).cast(pa.string())})

    def reduce(step, pack=None):
        total = reduce_batches(batches(), step)
        return pack(total, 0) if pack else total

    # The rows are too many to hold, so they go to the flow that is behind `llp_spark.fit`.
    counts = np.zeros((bags, 2))
    for _, bag, _, labels in (draw(number, centres) for number in numbers):
        np.add.at(counts, (bag, labels.astype(int)), 1)
    totals = pa.table({"bag": np.arange(bags), "0": counts[:, 0], "1": counts[:, 1]})
    flow = ProportionsFit(ProportionsOptions(proportions=totals, kernel_features=kernel_features))
    described = [Feature(str(at), "number") for at in range(COLUMNS)]
    model = LocalProportionsModel(flow.from_rows(reduce, described, read_proportions(None, totals, [KeyField("bag")])))

    features, _, chances, _ = draw(0, centres)
    truth, summary = np.column_stack([1 - chances, chances]), model.summary
    excess = xlogy(truth, truth / model.predict_proba(pd.DataFrame(features))).sum(axis=1).mean()
    return f"| {bags:,} | {summary.method} | {summary.passes} | {summary.converged} | {excess:.4f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--kernel-features", type=int, default=128)
    options = parser.parse_args()
    print("| Bags | Method | Passes | Converged | Log-loss above the true chances' |\n|---|---|---|---|---|")
    for bags in (30, options.rows // 30):
        print(run(bags, options.rows, options.kernel_features), flush=True)


if __name__ == "__main__":
    main()
