"""Scoring on Spark fills in, clips and gives nulls by the documented rules, on any row."""

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import types as T

from llp_spark import LabelProportionClassifier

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


def scaled_by_hand(cells, scaler):
    values = np.array(cells, float)
    values[scaler.heavy] = np.arcsinh((values[scaler.heavy] - scaler.heavy_centre) / scaler.heavy_scale)
    scaled = np.clip(np.nan_to_num((values - scaler.centre) / scaler.scale), -1e4, 1e4)
    return [*scaled, *np.isnan(values[scaler.often_missing])]


def log_odds_by_hand(row, features, predictor):
    """NaN for a row with an infinity, or with a vector that is null or of another length."""
    scorer = predictor.scorer
    parts = [[row[name] for name in features if name in NUMBERS]]
    parts += [row[name] for name in features if name not in NUMBERS]
    inputs = []
    for part, scaler in zip(parts, [scorer.encoder.numbers, *scorer.encoder.vectors], strict=True):
        cells = part.toArray() if hasattr(part, "toArray") else part
        if cells is None or len(cells) != len(scaler.centre) or np.isinf(np.array(cells, float)).any():
            return NAN
        inputs += scaled_by_hand(cells, scaler)
    first, second = predictor.label_basis @ (scorer.intercept + np.array(inputs) @ scorer.dense_coefficients)
    return second - first


@pytest.mark.parametrize("features", [[*NUMBERS, "list", "vector"], ["vector"], ["heavy", "gappy"]])
def test_a_linear_models_log_odds_agree_with_a_calculation_by_hand(stored, features):
    rows, totals = stored
    settings = {"kernel": "linear", "method": "mean-map", "regParam": 1e-3}
    estimator = LabelProportionClassifier(featuresCol=features, bagCol="bag", proportions=totals, **settings)
    model = estimator.fit(rows.where("id < 600"))

    scored = model.transform(rows)
    found = scored.orderBy("id").collect()
    odds = np.array([row.rawPrediction and row.rawPrediction[1] for row in found], float)
    expected = [log_odds_by_hand(row, features, model.fitted.predictor()) for row in found]
    np.testing.assert_allclose(odds, expected, rtol=1e-4, atol=1e-5)
    assert scored.columns == [*rows.columns, "rawPrediction", "probability", "prediction", "predicted_label"]
    if "list" in features:
        assert np.flatnonzero(np.isnan(odds)).tolist() == list(range(614, 622))


def test_a_kernel_model_scores_vectors_straight_from_parquet(stored):
    rows, totals = stored
    estimator = LabelProportionClassifier(featuresCol="vector", bagCol="bag", proportions=totals, kernelFeatures=16)
    scored = estimator.fit(rows.where("id < 600")).score(rows).collect()
    assert sorted(row.id for row in scored if row.predicted_label is None) == [619, 620, 621]
    assert len(scored) == 622
