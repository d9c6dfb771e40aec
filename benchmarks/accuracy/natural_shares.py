"""Estimated shares where the bags are real keys: `python -m benchmarks.accuracy.natural_shares development|untouched`.

Each question gets its mean absolute error, and how often the 95% intervals cover the truth.
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.accuracy import real_tables, totals_only
from benchmarks.accuracy import shares as estimated
from benchmarks.accuracy.peers import boosted_trees
from benchmarks.accuracy.prevalence import covered, thinned
from llp_spark.proportions.prevalence.batches import ShareEstimates

BATCHES = 10
MOST_GROUPS = 8


def subgroupings(rows):
    """For each feature, its values if they are few, or else the two sides of its median."""
    for _, values in rows.drop(columns="label").items():
        if 1 < values.nunique() <= MOST_GROUPS:
            yield values.astype(str).to_numpy()
        elif values.dtype != object and (above := values > values.median()).any():
            yield above.to_numpy()


def graded(question, found, model, rows, groups):
    counts = pd.crosstab(groups, rows["label"].to_numpy()).reindex(columns=model.summary.classes, fill_value=0)
    sizes = counts.sum(axis=1).to_numpy()
    truth = counts.to_numpy() / sizes[:, None]
    error = np.average(np.abs(found.proportion - truth).mean(axis=1), weights=sizes)
    return {"question": question, "error": error, "covered": covered(found, truth)}


def trials(case, seed):
    training, bags, test, _ = case.split(seed)
    model, rng = totals_only.fit(training, bags), np.random.default_rng(seed)
    yield {"question": "held-out totals, in the summary", "error": model.summary.trust.share_error}

    statistics, classes = estimated.batch_statistics(model, test), model.summary.classes
    for _ in range(BATCHES):
        kept, _ = thinned(pd.Categorical(test["label"], classes).codes, rng.uniform(0.1, 1, len(classes)), rng)
        found = estimated.batch_shares(model, statistics[kept])
        yield graded("batches", found, model, test[kept], np.zeros(kept.sum()))
    for groups in subgroupings(test):
        yield graded("subgroups", estimated.subgroup_shares(model, test, groups), model, test, groups)
    for groups in subgroupings(training):
        found = estimated.subgroup_shares(model, training, groups, bags)
        yield graded("subgroups, known totals", found, model, training, groups)

    new = rng.permutation(bags.max() + 1)[bags] % 4 == 0
    model = totals_only.fit(training[~new], bags[~new])
    for question, whole_bags in {"new bags": True, "new bags, by mean score": False}.items():
        found = estimated.subgroup_shares(model, training[new], bags[new], whole_bags=whole_bags)
        yield graded(question, found, model, training[new], bags[new])
    chances = pd.DataFrame(boosted_trees.on_true_labels(training[~new], training[new])[1])
    means = chances.groupby(bags[new]).mean().to_numpy()
    by_trees = graded(
        "new bags, by trees on true labels", ShareEstimates(means, means, means), model, training[new], bags[new]
    )
    yield by_trees | {"covered": np.nan}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", choices=real_tables.CASES)
    parser.add_argument("--seeds", type=int, default=2)
    given = parser.parse_args()
    found = pd.DataFrame(
        {"case": str(case)} | trial
        for case in real_tables.CASES[given.cases]
        for seed in range(given.seeds)
        for trial in trials(case, seed)
    )
    by_case = found.groupby(["question", "case"], sort=False).mean()
    print(by_case.round(3).to_string())
    print(by_case.groupby("question", sort=False).mean().round(4).to_string())


if __name__ == "__main__":
    main()
