import json
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql import types as T
from sklearn.metrics import roc_auc_score

from llp_spark import InputError, LabelProportionClassifier, LabelProportionModel
from llp_spark.tables.names import quoted
from tests import problems
from tests.simulate import drawn_by_label, precincts

NAMES = ["f0", "f1", "f2", "f3"]
SHARES = [(0.9, 0.1), (0.5, 0.5), (0.2, 0.8)]


def table(rows, bags):
    return rows.assign(bag=bags, id=np.arange(len(rows)))


def totals_of(rows):
    return pd.crosstab(rows["bag"], rows["label"])


def estimator(rows, **params):
    defaults = {"featuresCol": NAMES, "bagCol": "bag", "proportions": totals_of(rows), "kernelFeatures": 32}
    return LabelProportionClassifier(**defaults | params)


def chances(model, frame):
    return np.array([row.probability for row in sorted(model.score(frame).collect(), key=lambda row: row.id)])


@pytest.fixture(scope="module")
def rows():
    return table(*drawn_by_label(SHARES, 200))


@pytest.fixture(scope="module")
def frame(spark, rows):
    return spark.createDataFrame(rows)


@pytest.fixture(scope="module")
def model(frame, rows):
    return estimator(rows).fit(frame)


@pytest.fixture(scope="module")
def expected(model, frame):
    return chances(model, frame)


def test_spark_gives_what_the_maths_gives_alone(expected, rows):
    alone = problems.fit(rows[[*NAMES, "label"]], rows["bag"], kernel_features=32)
    np.testing.assert_allclose(expected, problems.probabilities(alone, rows[NAMES]), atol=1e-3)
    assert np.mean(expected.argmax(axis=1) == rows["label"]) > 0.89


@pytest.mark.parametrize("method", ["mean-map", "likelihood"])
def test_passes_over_lopsided_and_empty_partitions(spark, method):
    rows = table(*precincts(20, 150, classes=3)[:2])
    settings = {"method": method, "sampleRows": 1000, "bandwidth": 1.0}
    frame = spark.createDataFrame(rows).repartition(12, "label", F.col("bag") % 2)
    model = estimator(rows, **settings).fit(frame)
    alone = problems.fit(
        rows[[*NAMES, "label"]], rows["bag"], method=method, sample_rows=1000, bandwidth=1.0, kernel_features=32
    )
    assert model.summary.passes > 1
    np.testing.assert_allclose(chances(model, frame.coalesce(2)), problems.probabilities(alone, rows[NAMES]), atol=1e-3)


def test_a_pipeline_feeds_mllibs_evaluators_and_is_saved(frame, rows, tmp_path):
    stages = [VectorAssembler(inputCols=NAMES, outputCol="features"), estimator(rows, featuresCol="features")]
    Pipeline(stages=stages).save(str(tmp_path / "unfitted"))
    Pipeline.load(str(tmp_path / "unfitted")).fit(frame).save(str(tmp_path / "fitted"))
    pipeline = PipelineModel.load(str(tmp_path / "fitted"))
    scored = pipeline.stages[1].index_labels(pipeline.transform(frame.withColumn("label", F.col("label") * 1.0)))
    found = scored.collect()
    accuracy = MulticlassClassificationEvaluator(labelCol="label_index", metricName="accuracy").evaluate(scored)
    auc = BinaryClassificationEvaluator(labelCol="label_index", numBins=0).evaluate(scored)
    assert accuracy == pytest.approx(np.mean([int(row.predicted_label) == row.label for row in found]))
    assert auc == pytest.approx(roc_auc_score([row.label for row in found], [row.probability[1] for row in found]))
    assert auc > 0.95


def test_a_saved_model_predicts_the_same_and_keeps_its_summary(model, frame, expected, tmp_path):
    model.save(str(tmp_path / "model"))
    loaded = LabelProportionModel.load(str(tmp_path / "model"))
    np.testing.assert_array_equal(chances(loaded, frame), expected)
    assert loaded.summary.to_dict() == model.summary.to_dict()
    assert json.loads(loaded.summary.settings)["kernelFeatures"] == 32


def test_a_model_of_the_first_release_predicts_as_it_did(spark):
    folder = Path(__file__).parents[1] / "saved" / "proportions"
    recorded = json.loads((folder / "probabilities.json").read_text())
    model = LabelProportionModel.load(str(folder / "model"))
    frame = spark.createDataFrame(recorded["rows"], "id long, f0 double, f1 double, kind string, note string")
    np.testing.assert_allclose(chances(model, frame), recorded["probabilities"], atol=1e-5)
    assert (model.classes, model.summary.rows) == (["0", "1"], 600)
    # What the release that wrote format 1 gave for the second class: its share, and the ends of the interval.
    batch = model.prevalence(frame).where("label = '1'").select("proportion", "lower", "upper")
    assert batch.collect()[0] == pytest.approx((0.498158, 0.419113, 0.576568), abs=1e-4)
    subgroup = model.prevalence(frame, subgroups="kind").where("label = '1' AND kind = 'k1'")
    assert subgroup.select("proportion", "lower", "upper").collect()[0] == pytest.approx(
        (0.334294, 0.275028, 0.393560), abs=1e-4
    )


def test_the_target_may_be_named_bags_or_another_table(spark, frame, rows):
    named = estimator(rows, targetBags=[0]).fit(frame)
    assert chances(named, frame.where("bag = 0"))[:, 1].mean() == pytest.approx(0.1, abs=1e-3)
    other = spark.createDataFrame(table(*drawn_by_label([(0.7, 0.3)], 300, seed=1))).drop("bag")
    adapted = estimator(rows, target=other, targetProportions={0: 70, 1: 30}).fit(frame)
    assert chances(adapted, other)[:, 1].mean() == pytest.approx(0.3, abs=1e-3)


def test_the_target_may_hold_vectors_where_the_data_hold_arrays(spark, frame, rows):
    other = spark.createDataFrame(table(*drawn_by_label([(0.7, 0.3)], 300, seed=1)))
    other = VectorAssembler(inputCols=NAMES, outputCol="cells").transform(other)
    adapting = estimator(rows, featuresCol="cells", target=other, targetProportions={0: 70, 1: 30})
    adapted = adapting.fit(frame.withColumn("cells", F.array(*NAMES)))
    assert chances(adapted, other)[:, 1].mean() == pytest.approx(0.3, abs=1e-3)


def test_a_taxonomy_stands_in_for_bags_and_predictions_back_off(spark):
    names = np.array(["cat", "dog", "oak"])
    rows = table(*drawn_by_label([(0.45, 0.45, 0.1), (0.1, 0.1, 0.8)], 400, gap=0))
    rows["f0"] += 4 * (rows["label"] == 2)
    rows["label"] = names[rows["label"]]
    tree = {"cat": "animal", "dog": "animal", "oak": "plant", "animal": None, "plant": None}
    frame = spark.createDataFrame(rows)
    scored = estimator(rows, taxonomy=tree).fit(frame).setParams(threshold=0.7).score(frame).toPandas()
    assert np.mean(scored["predicted_label"] == scored["label"].replace({"cat": "animal", "dog": "animal"})) > 0.9


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_odd_names_and_types_are_used_and_pass_through(spark, rows, ansi):
    schema = (
        "id long, `a.b` decimal(12,4), `it's ``x``` struct<`in ner`: float>, x0 boolean, bag string, day date, "
        "weight string, seen timestamp, extras map<string,int>, numbers array<int>"
    )
    cells = [
        (
            row.id,
            None if row.id % 50 == 0 else Decimal(f"{row.f0:.4f}"),
            (row.f1,),
            row.f2 > 0,
            "north",
            date(2024, 1, 1 + row.bag),
            None if row.id % 7 == 0 else f"kind {row.id % 3}",
            datetime(2024, 3, 10, 9, row.id % 60),
            {"k": None} if row.id % 2 else None,
            [row.id % 5, 1],
        )
        for row in rows.itertuples()
    ]
    totals = {("north", date(2024, 1, 1 + bag)): shares[1] for bag, shares in enumerate(SHARES)}
    features = ["a.b", "it's `x`.in ner", "x0", "weight", "seen", "numbers"]
    spark.conf.set("spark.sql.ansi.enabled", ansi)
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        frame = spark.createDataFrame(cells, schema)
        model = estimator(rows, featuresCol=features, bagCol=["bag", "day"], proportions=totals).fit(frame)
        unseen = frame.withColumn("weight", F.when(F.col("id") == 1, "new kind").otherwise(F.col("weight")))
        reordered = unseen.select(*map(quoted, reversed(unseen.columns)))
        given, scored = reordered.collect(), model.score(reordered).collect()
    finally:
        spark.conf.unset("spark.sql.ansi.enabled")
        spark.conf.unset("spark.sql.session.timeZone")
    assert [row[:-3] for row in scored] == [tuple(row) for row in given]
    assert np.mean([int(row.predicted_label) for row in scored] == rows["label"]) > 0.87


def vectors(spark, rows, spell):
    cells = [(row.id, row.bag, spell(row.id, np.array(row[1:5]))) for row in rows.itertuples()]
    fields = [("id", T.LongType()), ("bag", T.LongType()), ("features", VectorUDT())]
    return spark.createDataFrame(cells, T.StructType([T.StructField(*field) for field in fields]))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_sparse_and_dense_vectors_are_the_same_numbers(spark, rows, kernel):
    rows = rows.assign(**{name: rows[name].where((rows[name] > 0.3) & (rows["id"] > 3), 0) for name in NAMES})

    def mixed(row, values):
        return Vectors.dense(values) if row % 3 == 2 else Vectors.sparse(4, np.flatnonzero(values), values[values > 0])

    frames = vectors(spark, rows, lambda _, values: Vectors.dense(values)), vectors(spark, rows, mixed)
    fits = [estimator(rows, featuresCol="features", kernel=kernel).fit(frame) for frame in frames]
    np.testing.assert_allclose(chances(fits[0], frames[1]), chances(fits[1], frames[0]), atol=1e-5)

    faults = {0: None, 1: Vectors.dense([1.0]), 2: Vectors.dense([np.inf, 0, 0, 0]), 3: Vectors.sparse(5, [4], [1.0])}
    faulty = vectors(spark, rows[:6], lambda row, values: faults.get(row, Vectors.dense(values)))
    for scored in (fits[0].score(faulty).collect(), fits[0].transform(faulty).collect()):
        assert [row.predicted_label is None for row in scored] == [True] * 4 + [False] * 2
        assert [row.probability is None for row in scored] == [True] * 4 + [False] * 2


def test_a_million_sparse_columns_stay_sparse(spark, rows):
    def wide(row, values):
        return Vectors.sparse(2**20, {int(values[1] > values[0]): 1.0, 1000 * (row + 1): 1.0})

    frame = vectors(spark, rows, wide)
    model = estimator(rows, featuresCol="features", kernel="linear").fit(frame)
    assert model.fitted.feature_map.width <= len(rows) + 3
    assert np.mean(chances(model, frame).argmax(axis=1) == rows["label"]) > 0.89


@pytest.mark.parametrize(
    ("change", "params", "message"),
    [
        (lambda frame: frame.where("id < 0"), {}, "no rows"),
        (lambda frame: frame.withColumn("bag", F.expr("nullif(bag, 1)")), {}, "null in 200 rows"),
        (lambda frame: frame.withColumn("bag", F.expr("if(id = 3, 77, bag)")), {}, 'rows but no proportions.*"77"'),
        (lambda frame: frame.withColumn("f2", F.expr("if(id < 2, double('inf'), f2)")), {}, '"f2" is infinite in 2'),
        (lambda frame: frame.withColumn("f2", F.expr("map(1, 2)")), {}, '"f2" is map'),
        (lambda frame: frame.toPandas(), {}, "not a pandas DataFrame"),
        (lambda frame: frame.drop("f3"), {}, 'no column "f3"'),
        (lambda frame: frame, {"featuresCol": None}, 'no column "features"'),
        (lambda frame: frame, {"weightCol": "f0"}, "weight is null, negative"),
        (lambda frame: frame, {"groupCol": "label"}, "several groups"),
        (lambda frame: frame.withColumn("one", F.lit(1)), {"groupCol": "one"}, "one group"),
        (lambda frame: frame, {"targetBags": [9]}, '"9" have no rows'),
        (lambda frame: frame, {"proportions": {0: 0.4, 1: 0.4, 2: 0.4}}, "cannot tell the classes"),
        (lambda frame: frame, {"method": "best"}, "one of auto"),
        (lambda frame: frame, {"classOrder": [0, 2]}, "name each class once"),
    ],
)
def test_bad_input_is_refused_by_name(frame, rows, change, params, message):
    with pytest.raises(InputError, match=message):
        estimator(rows, **params).fit(change(frame))


def test_a_source_that_changes_between_passes_is_refused(frame, rows):
    drifting = frame.withColumn("f3", F.unix_micros(F.current_timestamp()) % 1_000_000 * F.col("f3"))
    with pytest.raises(InputError, match="changed while"):
        estimator(rows, sampleRows=100).fit(drifting)


def test_an_output_name_that_is_taken_needs_a_prefix(model, frame):
    with pytest.raises(InputError, match=r'"probability".*prefix'):
        model.transform(frame.withColumn("Probability", F.lit(1)))
    again = model.copy().setParams(outputPrefix="new_").transform(model.transform(frame))
    assert again.columns[-4:] == ["new_rawPrediction", "new_probability", "new_prediction", "new_predicted_label"]
