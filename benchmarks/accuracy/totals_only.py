"""Fits to a pandas frame whose `label` column is seen only as each bag's shares. Its other columns are features."""

import numpy as np
import pandas as pd

import llp_spark
from llp_spark.flow.options import ProportionsOptions
from llp_spark.flow.proportions import ProportionsFit
from llp_spark.local.fitting import rows_and_totals
from llp_spark.local.table import LocalTable

# Names that no data set has.
_BAG = "the bag"
_WEIGHT = "the weight"


def fit(frame, bags, weights=None, **options):
    """`bags` and `weights` have a value for each row."""
    rows, options = _arguments(frame, bags, weights, options)
    return llp_spark.fit(rows, **options)


def problem(frame, bags):
    """What that fit works on, for baselines that must have the very same features."""
    rows, options = _arguments(frame, bags, None, {})
    flow = ProportionsFit(ProportionsOptions(**options))
    return flow.problem(*rows_and_totals(LocalTable.of(rows), flow))


def _arguments(frame, bags, weights, options):
    bags = pd.Index(np.asarray(bags).astype(str), name=_BAG)
    shares = pd.crosstab(bags, frame["label"].astype(str).to_numpy(), normalize="index").rename_axis(_BAG)
    features = frame.drop(columns="label")
    rows = features.set_index(bags)
    if weights is not None:
        rows[_WEIGHT] = weights
        options = options | {"weight_col": _WEIGHT}
    totals = {"proportions": shares, "class_cols": shares.columns, "units": "fractions", "bag_col": _BAG}
    return rows, totals | {"feature_cols": features.columns} | options
