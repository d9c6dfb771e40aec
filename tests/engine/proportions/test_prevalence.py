"""Shares of batches and subgroups, and scoring that is adjusted to shares, on real Spark."""

import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from llp_spark import InputError, LabelProportionClassifier, LabelProportionModel
from tests.simulate import with_bag_effects

CLASSES = ["a", "b", "c"]
WEEKS = {"01": [0.7, 0.2, 0.1], "1": [0.1, 0.1, 0.8], None: [0.3, 0.7, 0.0]}


def draw(shares, rows, seed):
    rng = np.random.default_rng(seed)
    classes = rng.choice(len(shares), rows, p=shares)
    points = rng.normal(size=(rows, 3)) + 2 * np.eye(3)[classes]
    frame = pd.DataFrame(points, columns=["u", "v", "w"]).assign(truth=np.array(CLASSES)[classes])
    return frame.assign(band=np.where(frame["u"] > 1, "high", "low"))


def counts(rows, by):
    return pd.crosstab(rows[by], rows["truth"]).reset_index()


def table(shares, by, values="proportion"):
    return shares.fillna({by: "none"}).pivot(index=by, columns="label", values=values)


def probabilities(scored):
    return pd.DataFrame(np.stack(scored["probability"]), columns=CLASSES)


@pytest.fixture(scope="module")
def training():
    mixes = np.random.default_rng(0).dirichlet(np.ones(3), 12)
    return pd.concat([draw(mix, 300, bag).assign(bag=bag) for bag, mix in enumerate(mixes)], ignore_index=True)


@pytest.fixture(scope="module")
def weeks():
    parts = [draw(mix, 2000, 100 + at).assign(week=week) for at, (week, mix) in enumerate(WEEKS.items())]
    return pd.concat(parts, ignore_index=True)


@pytest.fixture(scope="module")
def model_path(spark, training, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("prevalence") / "model")
    estimator = LabelProportionClassifier(
        featuresCol=["u", "v", "w", "band"], bagCol="bag", proportions=counts(training, "bag"), kernelFeatures=32
    )
    estimator.fit(spark.createDataFrame(training)).save(path)
    return path


@pytest.fixture(scope="module")
def model(model_path):
    return LabelProportionModel.load(model_path)


@pytest.fixture(scope="module")
def by_week(spark, model, weeks):
    return model.prevalence(spark.createDataFrame(weeks), by="week").toPandas()


def test_each_batch_gets_its_own_shares_and_null_is_a_batch(by_week, weeks):
    truth = pd.crosstab(weeks["week"].fillna("none"), weeks["truth"], normalize="index")
    assert list(by_week) == ["week", "label", "proportion", "lower", "upper", "rows", "unusual"]
    assert table(by_week, "week").to_numpy() == pytest.approx(truth.to_numpy(), abs=0.03)
    assert table(by_week, "week").sum(axis=1).to_numpy() == pytest.approx(1)
    assert by_week.eval("0 <= lower <= proportion <= upper <= 1 and upper - lower < 0.12").all()
    assert by_week["rows"].eq(2000).all() and not by_week["unusual"].any()


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_partitions_names_and_column_order_change_nothing(spark, model, weeks, by_week, ansi):
    name = 'the `week`. "no"'
    rows = spark.createDataFrame(weeks.sort_values("truth")).repartition(7, "truth")
    clashing = [F.lit(None).alias(internal) for internal in ("x0", "group", "sums", "key0", "label", "weight")]
    rows = rows.select(*clashing, "w", "band", "v", "u", F.col("week").alias(name))
    spark.conf.set("spark.sql.ansi.enabled", ansi)
    try:
        found = model.prevalence(rows, by=name).toPandas()
    finally:
        spark.conf.unset("spark.sql.ansi.enabled")
    for values in ("proportion", "upper"):
        assert table(found, name, values).to_numpy() == pytest.approx(table(by_week, "week", values), abs=1e-5)


def test_grouping_columns_keep_their_types_and_values(spark, model):
    rows = spark.sql(
        "SELECT 0.0 u, 1.0 v, if(id = 4, double('inf'), 0) w, 'low' band, named_struct('day', DATE '2026-01-05') at, "
        "TIMESTAMP '2026-01-05 01:02:03+09:00' moment, CAST(if(id = 4, 2.5, 1.5) AS decimal(4, 2)) price, "
        "element_at(array(0D, -0D, double('nan'), NULL, 0D), int(id + 1)) level FROM range(5)"
    )
    found = model.prevalence(rows, by=["at.day", "moment", "price", "level"]).where("label = 'a'").collect()
    assert {(row["at.day"], row.moment) for row in found} == {(date(2026, 1, 5), rows.first().moment)}
    assert sorted((row.price, str(row.level), row.rows, row.proportion is None) for row in found) == [
        (Decimal("1.50"), "0.0", 2, False),
        (Decimal("1.50"), "None", 1, False),
        (Decimal("1.50"), "nan", 1, False),
        (Decimal("2.50"), "0.0", 0, True),
    ]


def test_weights_equal_repeated_rows(spark, model, weeks):
    rows = weeks[::20].assign(times=np.arange(300) % 3 + 1)
    both = pd.concat(
        [rows.assign(form="weighted"), rows.loc[rows.index.repeat(rows["times"])].assign(times=1, form="")]
    )
    found = model.prevalence(spark.createDataFrame(both), by="form", weightCol="times").toPandas()
    for values in ("proportion", "lower"):
        repeated, weighted = table(found, "form", values).to_numpy()
        assert weighted == pytest.approx(repeated, abs=1e-5)


def test_a_subgroup_gets_the_mean_of_its_probabilities(spark, model, training):
    rows = spark.createDataFrame(training)
    scored = model.score(rows).toPandas()
    found = model.prevalence(rows, subgroups="band").toPandas()
    assert table(found, "band").to_numpy() == pytest.approx(
        probabilities(scored).groupby(scored["band"]).mean(), abs=1e-5
    )


def test_known_shares_are_met_and_added_up_by_subgroup(spark, model, weeks):
    rows = weeks.assign(bag=np.arange(len(weeks)) // 20)
    frame, totals = spark.createDataFrame(rows).repartition(3), counts(rows, "bag")
    scored = model.score(frame, totals).toPandas()
    adjusted = probabilities(scored)
    assert adjusted.groupby(scored["bag"]).sum().to_numpy() == pytest.approx(totals[CLASSES].to_numpy(), abs=1e-3)

    found = model.prevalence(frame, subgroups="band", proportions=totals).toPandas()
    assert table(found, "band").to_numpy() == pytest.approx(adjusted.groupby(scored["band"]).mean(), abs=1e-5)
    whole = model.prevalence(frame, proportions=totals).toPandas()
    for values in ("proportion", "lower", "upper"):
        assert whole[values].to_numpy() == pytest.approx(totals[CLASSES].sum() / len(rows), abs=1e-4)


def test_a_huge_bag_is_met_from_a_sample_of_it(spark, model):
    rows = spark.range(400_020).selectExpr(
        "2 * sin(id) u", "2 * cos(3 * id) v", "id / 4e5 w", "'low' band", "if(id < 20, 'small', 'huge') place"
    )
    shares = {"small": {"a": 0.5, "b": 0.5, "c": 0.0}, "huge": {"a": 0.001, "b": 0.099, "c": 0.9}}
    means = [F.avg(F.col("probability")[at]).alias(name) for at, name in enumerate(CLASSES)]
    for row in model.score(rows, shares, bagCol="place").groupBy("place").agg(*means).collect():
        assert {name: row[name] for name in CLASSES} == pytest.approx(shares[row.place], abs=2e-5)


def test_adapted_scores_add_up_to_the_estimated_shares_and_err_less(spark, model, weeks, by_week):
    plain = model.score(spark.createDataFrame(weeks))
    both = model.copy().setParams(outputPrefix="new_").score(plain, adapt=True, by="week").toPandas()
    means = pd.DataFrame(np.stack(both["new_probability"])).groupby(both["week"].fillna("none")).mean()
    assert np.abs(means.to_numpy() - table(by_week, "week").loc[means.index].to_numpy()).mean() < 1e-3
    assert (both["new_predicted_label"] != both["truth"]).mean() < 0.8 * (
        both["predicted_label"] != both["truth"]
    ).mean()


def test_the_fits_weight_column_is_used_again(spark):
    cells = [(bag, float(x), weight) for bag, x, weight in [(0, 0, 90), (0, 1, 10), (1, 0, 40), (1, 1, 60)]]
    frame = spark.createDataFrame(cells, "bag int, x double, people int")
    totals = {0: {"no": 90, "yes": 10}, 1: {"no": 40, "yes": 60}}
    model = LabelProportionClassifier(featuresCol="x", bagCol="bag", weightCol="people", proportions=totals).fit(frame)
    assert model.prevalence(frame).where("label = 'yes'").first().proportion == pytest.approx(0.35, abs=0.01)
    scored = model.score(frame, totals).selectExpr("sum(people * positive_probability)")
    assert scored.first()[0] == pytest.approx(70, abs=0.1)


def test_two_classes_from_sparse_and_dense_vectors(spark):
    cells = [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0]]
    layout = [(0, 0, 60), (0, 1, 30), (0, 2, 10), (1, 0, 20), (1, 1, 10), (1, 2, 70)]
    forms = {
        "dense": Vectors.dense,
        "sparse": lambda cell: Vectors.sparse(2, {at: x for at, x in enumerate(cell) if x}),
    }
    rows = [
        (bag, form, make(cells[cell]))
        for bag, cell, times in layout
        for form, make in forms.items()
        for _ in range(times)
    ]
    frame, totals = (
        spark.createDataFrame(rows, ["bag", "form", "features"]),
        pd.DataFrame({"bag": [0, 1], "n": [20, 140]}),
    )
    model = LabelProportionClassifier(bagCol="bag", proportions=totals, kernel="linear").fit(frame)
    found = table(model.prevalence(frame.where("bag = 1"), by="form").toPandas(), "form")
    assert found.loc["dense"].to_numpy() == pytest.approx(found.loc["sparse"].to_numpy(), abs=1e-6)
    assert found.loc["dense", "1"] == pytest.approx(0.7, abs=0.04)
    scored = model.score(frame, totals.assign(n=[0, 100])).groupBy("bag").sum("positive_probability")
    assert dict(scored.collect()) == pytest.approx({0: 0, 1: 100}, abs=1e-3)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("prevalence", {"by": "BAND"}, "is a feature of the model.*--subgroups"),
        ("score", {"by": "band", "adapt": True}, "is a feature of the model"),
        ("prevalence", {"by": "bag", "subgroups": "band"}, "Give one"),
        ("prevalence", {"by": "wek"}, 'no column "wek"'),
        ("prevalence", {"by": "lower"}, '"lower" twice'),
        ("prevalence", {"subgroups": "tags"}, "cannot name a group"),
        ("prevalence", {"by": "bag", "proportions": {0: {"a": 1, "b": 0}}}, "use --subgroups"),
        ("prevalence", {"weightCol": "lower"}, "holds -1"),
        ("prevalence", {"subgroup": "band"}, 'no param "subgroup"'),
        ("score", {"by": "bag"}, "Add --adapt"),
        ("score", {"bagCol": "bag"}, "Add --proportions"),
        ("score", {"proportions": {"low": {"a": 0.5, "z": 0.5}}, "bagCol": "band"}, 'classes "z"'),
        ("score", {"proportions": {0: {"a": 0.5, "b": 0.5}}}, "1 rows have a null bag"),
    ],
)
def test_refusals(spark, model, method, arguments, message):
    rows = spark.sql(
        "SELECT 0.0 u, 0.0 v, 0.0 w, 'low' band, nullif(id, 1) bag, -1 lower, map(1, 2) tags FROM range(2)"
    )
    with pytest.raises(InputError, match=message):
        getattr(model, method)(rows, **arguments)


def test_the_commands_read_and_write_csv(run_cli, model_path, weeks, tmp_path):
    strange = draw(WEEKS["1"], 500, 7).eval("w = w - 4").assign(week="odd")
    rows = pd.concat([weeks.dropna(), strange])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    counts(rows, "week").to_csv(tmp_path / "totals.csv", index=False)
    common = ["--data", tmp_path / "rows.csv", "--model", model_path]

    printed = run_cli("prevalence", *common, "--by", "week", "--output", tmp_path / "shares.csv")
    shares = pd.read_csv(tmp_path / "shares.csv", dtype={"week": str})
    assert shares.groupby("week")["unusual"].all().to_dict() == {"01": False, "1": False, "odd": True}
    assert "1 of 3 batches are unlike" in printed and f"{table(shares, 'week').loc['01', 'a']:.2%}" in printed

    known = ["--proportions", tmp_path / "totals.csv", "--bag-col", "week"]
    run_cli("score", *common, *known, "--output", tmp_path / "scored.parquet")
    scored = pd.read_parquet(tmp_path / "scored.parquet")
    sums = probabilities(scored).groupby(scored["week"]).sum()
    assert sums.to_numpy() == pytest.approx(counts(rows, "week")[CLASSES].to_numpy(), abs=0.01)

    with pytest.raises(InputError, match="No row"):
        run_cli("prevalence", *common, "--where", "u > 99", "--output", tmp_path / "none.csv")
    assert not (tmp_path / "none.csv").exists()


def test_the_job_file_replaces_one_day(spark, run_cli, model_path, weeks, tmp_path):
    spark.sql("CREATE SCHEMA rates")
    days = F.expr("DATE '2026-03-29' + if(week = '1', 1, 0)")
    spark.createDataFrame(weeks.dropna()).withColumn("day", days).write.saveAsTable("rates.impressions")
    job = ["prevalence", "--config", Path(__file__).parents[3] / "conf/prevalence.yml", "--model", model_path]
    for day in (31, 30, 31):
        printed = run_cli(*job, "--set", "tables=rates", "--set", f"run_date=2026-03-{day}", "--json", "-")
    written = spark.table("rates.daily_rates").toPandas()
    assert table(written, "day").to_numpy() == pytest.approx(np.array([WEEKS["01"], WEEKS["1"]]), abs=0.04)
    assert [row["day"] for row in json.loads(printed)["first_shares"]] == ["2026-03-30"] * 3


def test_groups_that_are_natural_bags_are_predicted_as_whole_bags(spark):
    rows, bags = with_bag_effects(bags=300, rows=100, of_rows=0.3, of_bags=1)
    rows, new = rows.assign(precinct=bags), bags >= 200
    totals = pd.crosstab(rows["precinct"][~new], rows["label"][~new])
    estimator = LabelProportionClassifier(featuresCol=["f0"], bagCol="precinct", proportions=totals, kernelFeatures=32)
    model, frame = estimator.fit(spark.createDataFrame(rows[~new])), spark.createDataFrame(rows[new])
    means = rows.groupby("precinct").mean()
    by_line = np.polyval(np.polyfit(means["f0"][:200], means["label"][:200], 1), means["f0"][200:])

    found = model.prevalence(frame, by="precinct").where("label = '1'").orderBy("precinct").toPandas()
    truth = means["label"][200:].to_numpy()
    assert np.abs(found["proportion"] - truth).mean() < np.abs(by_line - truth).mean() + 0.005
    assert np.mean((found["lower"] < truth) & (truth < found["upper"])) >= 0.9
