"""The inside of a fit, from a pandas frame whose `label` column is seen only as totals per bag."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from llp_spark.data.dataset import SAMPLE_ROWS, Dataset
from llp_spark.data.reducing import in_memory
from llp_spark.features.raw.columns import Feature
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.totals import Totals
from llp_spark.proportions.choosing.mapping import SampleMapper
from llp_spark.proportions.fit import fit_proportions
from llp_spark.proportions.problem import Problem, ProportionsSettings
from llp_spark.solver.objective import softmax


def as_arrow(frame):
    """The features, and the table as Spark would hand it over. A column called `label` is left out."""
    frame = frame.drop(columns="label", errors="ignore")
    described = [Feature(str(name), "string" if frame[name].dtype == object else "number") for name in frame]
    return described, pa.table({f"x{at}": pa.array(frame[name], from_pandas=True) for at, name in enumerate(frame)})


def dataset(frame, bags, sample_rows=SAMPLE_ROWS, seed=0, **columns):
    """`columns` may give each row's `weight` and `group`."""
    described, table = as_arrow(frame)
    for name, values in {"bag": np.asarray(bags).astype(str), **columns}.items():
        table = table.append_column(name, pa.array(values))
    return Dataset(in_memory(table), described, sample_rows, seed)


def exact_totals(data, bags, labels):
    counts = pd.crosstab(np.asarray(bags).astype(str), np.asarray(labels)).loc[data.bags.keys.to_pylist()]
    shares = counts.to_numpy() / counts.to_numpy().sum(axis=1, keepdims=True)
    return Totals(tuple(map(str, counts.columns)), data.bags.keys, data.bags.weights, shares, data.bags.weights)


def problem(frame, bags, target_bags=None, sample_rows=SAMPLE_ROWS, seed=0, **settings):
    """The problem of `frame`, whose `label` column is seen only as totals per bag."""
    data = dataset(frame, bags, sample_rows, seed)
    target = None if target_bags is None else np.isin(data.bags.keys.to_pylist(), list(map(str, target_bags)))
    return Problem(data, Evidence(exact_totals(data, bags, frame["label"]), target), ProportionsSettings(**settings))


def with_totals(problem, totals):
    return replace(problem, evidence=replace(problem.evidence, totals=totals))


def features(problem):
    """The sample under the first feature map that a fit would try."""
    return SampleMapper.of(problem.data, problem.evidence, problem.settings)(problem.evidence)


def fit(frame, bags, **options):
    return fit_proportions(problem(frame, bags, **options))


def probabilities(fitted, frame):
    predictor = fitted.predictor()
    return np.vstack([softmax(predictor.scores(batch)[0])[0] for batch in as_arrow(frame)[1].to_batches()])
