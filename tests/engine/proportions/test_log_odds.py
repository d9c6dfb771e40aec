"""A linear model scores as plain SQL. That must agree with the Python that fitted it, on any row."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql import types as T

from llp_spark import LabelProportionClassifier
from llp_spark.engine.inputs.features import feature_inputs
from llp_spark.engine.passes.scoring import row_by_row, score_column
from llp_spark.engine.proportions.predictions import log_odds

NUMBERS = ["offset", "heavy", "gappy", "tiny", *(f"n{position}" for position in range(4))]
SCHEMA = T.StructType(
    [T.StructField(name, T.IntegerType()) for name in ("id", "bag")]
    + [T.StructField(name, T.DoubleType()) for name in NUMBERS]
    + [T.StructField("list", T.ArrayType(T.FloatType())), T.StructField("vector", VectorUDT())]
)
INF, NAN = float("inf"), float("nan")
ODD = [
    {"offset": None},
    {"offset": NAN, "gappy": NAN},
    {"heavy": -1e12},
    {"heavy": 1e12},
    {"n0": 3e4, "n1": -1e300},
    *({"n2": size, "n3": -size} for size in (9e3, 1.2e4, 1e5)),  # either side of where values are clipped
    *({"tiny": size} for size in (9e-6, 1.2e-5, -1e-3)),
    {"list": [None, NAN]},
    {"vector": Vectors.sparse(3, {1: 2.0})},
    {"vector": Vectors.dense([NAN, 0, 1])},
]
UNUSABLE = [
    {"n0": INF},
    {"heavy": -INF, "n1": NAN},
    {"list": [NAN, INF]},
    {"list": [1.0]},
    {"list": None},
    {"vector": None},
    {"vector": Vectors.sparse(4, {1: 2.0})},
    {"vector": Vectors.sparse(3, {1: -INF})},
]


@pytest.fixture(scope="module")
def stored(spark, tmp_path_factory):
    """Ordinary rows, then odd and unusable ones, in Parquet: Spark scores straight from a scan in its own way."""
    random = np.random.default_rng(0)
    bags = np.arange(600) % 3
    labels = random.random(600) < (1 + 4 * bags) / 10
    rows = []
    for bag, label in zip(bags.tolist(), labels, strict=True):
        cells = (random.standard_normal(13) + 0.4 * label).tolist()
        row = dict(zip(NUMBERS, cells, strict=False), bag=bag, list=cells[8:10], vector=Vectors.dense(cells[10:]))
        gappy = None if cells[2] > 1 else cells[2]
        rows.append(row | {"offset": 1e9 + cells[0], "heavy": cells[1] ** 5, "gappy": gappy, "tiny": cells[3] / 1e9})
    rows += [rows[0] | change for change in ODD + UNUSABLE]
    path = str(tmp_path_factory.mktemp("rows") / "rows")
    spark.createDataFrame([row | {"id": at} for at, row in enumerate(rows)], SCHEMA).write.parquet(path)
    return spark.read.parquet(path), pd.crosstab(pd.Series(bags, name="bag"), labels.astype(int)).reset_index()


@pytest.mark.parametrize("features", [[*NUMBERS, "list", "vector"], ["vector"], ["heavy", "gappy"], ["wide"]])
def test_sql_agrees_with_python(stored, features, capsys):
    rows, totals = stored
    if features == ["wide"]:
        rows = rows.withColumn(
            "wide", F.array(*(F.col(NUMBERS[at % 8]) + F.sin(F.col("id") * at) for at in range(110)))
        )
    settings = {"kernel": "linear", "method": "mean-map", "regParam": 1e-3}
    estimator = LabelProportionClassifier(featuresCol=features, bagCol="bag", proportions=totals, **settings)
    model = estimator.fit(rows.where("id < 600"))
    step = partial(log_odds, model.fitted.predictor())
    odds = score_column(rows, feature_inputs(rows, model.features), step, T.DoubleType())
    expected = np.array(row_by_row(rows, F.col("id")).select("id", odds).collect(), float)

    scored = model.transform(rows)
    scored.explain()
    assert "EvalPython" not in capsys.readouterr().out
    found = np.array([(row.id, row.rawPrediction and row.rawPrediction[1]) for row in scored.collect()], float)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    assert scored.columns == [*rows.columns, "rawPrediction", "probability", "prediction", "predicted_label"]
    if "list" in features:
        assert sorted(found[np.isnan(found[:, 1]), 0]) == list(range(614, 622))


def test_a_kernel_model_scores_vectors_straight_from_parquet(stored):
    rows, totals = stored
    estimator = LabelProportionClassifier(featuresCol="vector", bagCol="bag", proportions=totals, kernelFeatures=16)
    scored = estimator.fit(rows.where("id < 600")).score(rows).collect()
    assert sorted(row.id for row in scored if row.predicted_label is None) == [619, 620, 621]
    assert len(scored) == 622
