"""Estimated shares of a pandas frame's rows. The product gives them only on Spark, which is too slow for many trials.

A model comes from `llp_spark.fit`.
"""

import numpy as np
import pandas as pd

from llp_spark.features.raw.columns import read_columns
from llp_spark.proportions.bags.shifts import ScoredRows, solve_adjustments
from llp_spark.proportions.prevalence import batches, subgroups


def columns_of(model, frame):
    """The rows as the model's encoder takes them."""
    return read_columns(model._batch(frame, allow_drift=True), model.encoder.features)[0]


def batch_statistics(model, frame):
    """One row of numbers for each row of `frame`; `batch_shares` takes any selection of them."""
    reference = model.fitted.reference
    batch = model._batch(frame, allow_drift=True)
    return batches.row_statistics(model.fitted.ensemble(reference), reference.sharpening, batch)[0]


def batch_shares(model, statistics):
    return batches.estimate_shares(model.fitted.reference, np.array([len(statistics)]), statistics.mean(axis=0)[None])


def subgroup_shares(model, frame, groups, bags=None, whole_bags=False):
    """The shares of the sorted `groups`.

    bags: with these, the `label` column is seen as totals per bag. whole_bags: the groups are bags like the fit's.
    """
    fitted = (whole_bags and model.fitted.for_whole_bags()) or model.fitted
    batch = model._batch(frame, allow_drift=True)
    shifts = np.zeros((1, len(model.classes) + 1))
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
