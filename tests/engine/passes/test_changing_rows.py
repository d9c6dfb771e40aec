"""A job of several passes notices rows that change between them."""

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

from llp_spark import BagStatistics, InputError, LabelProportionClassifier, LlpSparkError, Taxonomy, TaxonomyClassifier
from llp_spark.engine.passes.changes import Watched
from llp_spark.engine.taxonomy import counts
from llp_spark.engine.taxonomy.passes import CellPasses
from llp_spark.tables.csv import source
from llp_spark.tables.sources import read_source

CHANGED = "The data changed between two passes"
TOTALS = {0: 0.2, 1: 0.8}
FEATURES = {"featuresCol": "x", "kernel": "linear", "bagCol": "bag"}


@pytest.fixture(scope="module")
def rows(spark):
    bag, positive = np.arange(200) // 100, np.arange(200) % 100 < np.repeat([20, 80], 100)
    return spark.createDataFrame(pd.DataFrame({"bag": bag, "x": positive + np.sin(range(200)), "day": 1})).coalesce(1)


@pytest.fixture(scope="module")
def learner():
    return LabelProportionClassifier(proportions=TOTALS, method="mean-map", regParam=0.01, **FEATURES)


@pytest.fixture(scope="module")
def model(learner, rows):
    return learner.fit(rows)


@pytest.fixture(scope="module")
def drifting(rows):
    """The same bags and sizes at each read, with other features."""
    return rows.withColumn("x", F.col("x") + F.unix_micros(F.current_timestamp()) % 1_000_003 / 1e6)


def test_a_lazy_result_fails_rather_than_miss_its_totals(model, drifting):
    for result in (
        model.score(drifting, TOTALS),
        model.score(drifting, adapt=True),
        model.prevalence(drifting, subgroups="day", proportions=TOTALS),
    ):
        with pytest.raises(Exception, match=CHANGED):
            result.collect()


def test_the_command_writes_nothing(run_cli, model, drifting, tmp_path):
    model.save(tmp_path / "model")
    drifting.createOrReplaceTempView("drifting_rows")
    with pytest.raises(InputError, match=f"out.csv: {CHANGED}"):
        run_cli(
            "score",
            "--data",
            "drifting_rows",
            "--model",
            tmp_path / "model",
            "--adapt",
            "--output",
            tmp_path / "out.csv",
        )
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_sample_is_not_stored_beside_the_sums_of_other_rows(spark, drifting, tmp_path):
    with pytest.raises(InputError, match=CHANGED):
        BagStatistics(spark, tmp_path).aggregate(drifting, periodCol="day", keepSample=True, **FEATURES)
    assert not list(tmp_path.glob("_delta_log/*.json"))


@pytest.mark.parametrize(
    ("step", "remaining", "options"),
    [
        ("__init__", "label = 'a'", {}),
        ("__init__", "label = 'z'", {}),
        ("__call__", None, {"groupCol": "id"}),
    ],
    ids=["fewer rows", "no rows", "other guesses in the third pass"],
)
def test_risk_notices_rows_that_change_after_they_are_counted(spark, monkeypatch, tmp_path, step, remaining, options):
    """The rows change when a file appears, which it does once `step` is done."""
    switch = tmp_path / "changed"
    has_changed = F.udf(lambda _: switch.exists(), "boolean").asNondeterministic()("id")
    rows = spark.range(40, numPartitions=1).selectExpr("id", "if(id < 10, 'a', 'b') AS label", "'b' AS guess")
    if remaining is None:
        rows = rows.withColumn("guess", F.when(has_changed, "a").otherwise("b"))
    else:
        rows = rows.where(~has_changed | F.expr(remaining))
    done = getattr(CellPasses, step)
    monkeypatch.setattr(CellPasses, step, lambda *args, **named: (done(*args, **named), switch.touch())[0])
    monkeypatch.setattr(counts, "LARGE_TREE", 0)
    with pytest.raises(InputError, match=CHANGED):
        Taxonomy.read({"a": "top", "b": "top"}).risk(rows, "label", "guess", **options)


def test_csv_files_that_arrive_late_are_left_out_and_one_that_changes_is_refused(spark, tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    survey, names = source.survey, iter(["b.csv", "a.csv"])

    def survey_then_write(files):
        found = survey(files)
        (tmp_path / next(names)).write_text("x,y\n1.5,2\n")  # as a whole number, 1.5 would be null
        return found

    monkeypatch.setattr(source, "survey", survey_then_write)
    assert read_source(spark, tmp_path).frame.collect() == [(1, 2)]
    with pytest.raises(InputError, match="changed while it was being read"):
        read_source(spark, tmp_path)


def test_the_last_bits_of_a_double_are_no_change(rows):
    noise = F.unix_micros(F.current_timestamp()) % 7 * 1e-16
    noisy = rows.select((F.col("x") * (1 + noise)).alias("x"), noise.alias("zero"), F.array(1 + noise).alias("cells"))
    assert Watched(noisy).guard(noisy).count() == 200


def test_a_failing_filter_is_one_of_our_errors(learner, model, rows):
    failing = rows.where("if(x < 1, true, raise_error('not a number'))")
    for job in (learner.fit, lambda frame: model.score(frame, TOTALS), lambda frame: model.score(frame, adapt=True)):
        with pytest.raises(InputError, match=r"^Cannot \w+ the data: not a number$"):
            job(failing)


def test_it_is_for_taxonomies_too(rows):
    failing = rows.selectExpr("x", "if(x < 1, 'A > a', raise_error('no label')) AS label")
    counted = Taxonomy.from_paths(["A > a"]).with_counts(["A > a"], [1])
    for job in (
        counted.calibrate,
        lambda frame: counted.risk(frame, "label", "label"),
        lambda frame: counted.with_cost(frame, "label", "label"),
        counted.with_cost_vector,
        TaxonomyClassifier(featuresCol="x").fit,
    ):
        with pytest.raises(InputError, match=r"^Cannot [\w ]+: no label$"):
            job(failing)


def test_so_is_a_version_whose_files_are_gone(spark, learner, rows, tmp_path):
    rows.write.format("delta").save(str(tmp_path))
    pinned = read_source(spark, tmp_path).frame
    for file in tmp_path.glob("*.parquet"):  # as VACUUM does
        file.unlink()
    with pytest.raises(LlpSparkError, match=r"^Cannot fit the data: a file of the table is gone\. VACUUM"):
        learner.fit(pinned)
