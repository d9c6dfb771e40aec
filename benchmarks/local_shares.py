"""The product's own estimates of shares on a pandas frame, without Spark."""

import numpy as np
import pandas as pd

from benchmarks.local_fit import as_arrow
from llp_spark.proportions.bags.shifts import ScoredRows, solve_adjustments
from llp_spark.proportions.prevalence import batches, subgroups


def batch_statistics(fitted, frame):
    """One row of numbers for each row of `frame`; `batch_shares` takes any selection of them."""
    return batches.row_statistics(fitted.ensemble(fitted.reference), fitted.reference.sharpening, _batch(frame))[0]


def batch_shares(fitted, statistics):
    return batches.estimate_shares(fitted.reference, np.array([len(statistics)]), statistics.mean(axis=0)[None])


def subgroup_shares(fitted, frame, groups, bags=None):
    """The shares of the sorted `groups`. With `bags`, the `label` column is seen as totals per bag."""
    batch, shifts = _batch(frame), np.zeros((1, len(fitted.summary.classes) + 1))
    if bags is not None:
        bags = pd.factorize(np.asarray(bags))[0]
        counts = pd.crosstab(bags, frame["label"].to_numpy()).reindex(columns=fitted.summary.classes, fill_value=0)
        rows = ScoredRows(fitted.predictor().scores(batch)[0], np.ones(len(bags)), bags, len(counts))
        shifts = solve_adjustments(rows, counts.to_numpy(float), np.zeros(len(counts)), np.ones(len(counts)))[bags]
    ensemble, prior = fitted.ensemble(fitted.reference), np.array(fitted.summary.target_shares)
    statistics = pd.DataFrame(subgroups.row_statistics(ensemble, prior, lambda _: shifts, batch)[0])
    cells = statistics.groupby([np.zeros(len(frame), int) if bags is None else bags, np.asarray(groups)])
    sums, sizes = cells.sum(), cells.size()
    if bags is not None:
        exact, bag = np.zeros(bags.max() + 1), sums.index.get_level_values(0).to_numpy()
        sums[:] = subgroups.given_totals(fitted.reference, bag, sizes.to_numpy(), sums.to_numpy(), exact, exact)
    sizes = sizes.groupby(level=1).sum().to_numpy()
    return subgroups.subgroup_shares(fitted.reference, sizes, sums.groupby(level=1).sum().to_numpy() / sizes[:, None])


def _batch(frame):
    return as_arrow(frame)[1].combine_chunks().to_batches()[0]
