import csv
import gzip
import json

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from pyspark.sql import functions as F

from llp_spark.errors import InputError
from llp_spark.tables.output import Destination

AB = {"classes": ["a", "b"], "model_uid": "first"}


def scores(spark, *rows):
    return spark.createDataFrame(rows, "day int, probability double")


def stored(path):
    return sorted(tuple(row.values()) for row in DeltaTable(path).to_pyarrow_table(engine="datafusion").to_pylist())


def test_reruns_and_backfills_replace_only_their_period(spark, tmp_path):
    path = tmp_path / "scores"
    failing = scores(spark, (2, 0.0)).repartition(1).withColumn("probability", F.expr("double(raise_error(day))"))
    with pytest.raises(InputError, match="Cannot write"):
        Destination(spark, path).write(failing)
    assert not Destination(spark, path).exists
    for day, value in ((2, 0.2), (1, 0.1), (2, 0.25)):
        Destination(spark, path, replace_where=f"day = {day}").write(scores(spark, (day, value)), metadata=AB)
    assert stored(path) == [(1, 0.1), (2, 0.25)]
    assert json.loads(next(iter(DeltaTable(path).history(1)))["userMetadata"]) == AB

    with pytest.raises(InputError, match=r"already exists\. Add --overwrite"):
        Destination(spark, path)
    with pytest.raises(InputError, match="Cannot apply --replace-where"):
        Destination(spark, path, replace_where="dya = 3")
    third = Destination(spark, path, replace_where="day = 3")
    with pytest.raises(InputError, match='classes "a", "b", and this model has "a", "c"'):
        third.write(scores(spark, (3, 0.3)), metadata={"classes": ["a", "c"]})
    with pytest.raises(InputError, match='no column "extra"'):
        third.write(scores(spark, (3, 0.3)).withColumn("extra", F.lit(1)), metadata=AB)
    with pytest.raises(InputError, match="do not meet --replace-where"):
        third.write(scores(spark, (3, 0.3), (1, 0.9)), metadata=AB)
    assert stored(path) == [(1, 0.1), (2, 0.25)]

    Destination(spark, path, overwrite=True).write(scores(spark, (4, 0.4)), metadata={"classes": ["a", "c"]})
    assert stored(path) == [(4, 0.4)]
    with pytest.raises(InputError, match='classes "a", "c", and this model has "a", "b"'):
        third.write(scores(spark, (3, 0.3)), metadata=AB)


def test_catalog_tables_work_as_paths_do(spark):
    name = "default.scores_by_name"
    for day in (1, 2, 2):
        Destination(spark, name, replace_where=f"day = {day}").write(scores(spark, (day, 0.5)), metadata=AB)
    path = spark.sql(f"DESCRIBE DETAIL {name}").first().location
    assert stored(path.removeprefix("file:")) == [(1, 0.5), (2, 0.5)]
    with pytest.raises(InputError, match="classes"):
        Destination(spark, name, replace_where="day = 3").write(scores(spark, (3, 0.5)), metadata={"classes": ["x"]})
    spark.table(name).createOrReplaceTempView("view_of_scores")
    for output, same in ((name, "SCORES_BY_NAME"), (name, path), (path, name), (name, "view_of_scores")):
        with pytest.raises(InputError, match="lies in the input"):
            Destination(spark, output, overwrite=True, inputs=[same])
    with pytest.raises(InputError, match="not a Delta table"):
        Destination(spark, "view_of_scores", overwrite=True)
    with pytest.raises(InputError, match="no schema missing"):
        Destination(spark, "missing.scores")


def test_a_table_that_someone_else_made_keeps_its_partitions_and_classes(spark, tmp_path):
    scores(spark, (1, 0.1)).write.format("delta").partitionBy("day").save(str(tmp_path))
    Destination(spark, tmp_path, replace_where="day = 2").write(scores(spark, (2, 0.2)), metadata=AB)
    with pytest.raises(InputError, match="classes"):
        Destination(spark, tmp_path, replace_where="day = 3").write(scores(spark, (3, 0.3)), metadata={"classes": "x"})
    with pytest.raises(InputError, match="inside the Delta table"):
        Destination(spark, tmp_path / "day=4")
    Destination(spark, tmp_path, overwrite=True).write(scores(spark, (2, 0.2)), metadata=AB)
    assert stored(tmp_path) == [(2, 0.2)]
    assert DeltaTable(tmp_path).metadata().partition_columns == ["day"]


@pytest.mark.parametrize("output", ["rows", "rows/inner", ".", "link", "other/../rows/"])
def test_an_input_is_never_written_over(spark, tmp_path, output):
    (tmp_path / "rows").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "rows")
    with pytest.raises(InputError, match="lies in the input"):
        Destination(spark, f"{tmp_path}/{output}", overwrite=True, inputs=[None, tmp_path / "rows"])


def test_a_pattern_is_an_input_only_where_it_matches(spark, tmp_path):
    with pytest.raises(InputError, match="lies in the input"):
        Destination(spark, tmp_path / "out.csv", inputs=[tmp_path / "*.csv"])
    assert not Destination(spark, tmp_path / "results/out.csv", inputs=[tmp_path / "*.csv"]).exists


@pytest.mark.parametrize("name", ["résultats", "2026", "scores", "scores.v1.delta"])
def test_a_bare_name_that_the_catalog_lacks_is_a_folder(spark, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    destination = Destination(spark, name)
    assert (destination.is_table, destination.path) == (False, str(tmp_path / name))


@pytest.mark.parametrize("name", ["papers", "papers.csv", "papers.parquet"])
@pytest.mark.parametrize("content", ["thesis.tex", ".git/HEAD"])
def test_a_folder_that_is_no_table_is_never_replaced(spark, tmp_path, name, content):
    (tmp_path / name / content).parent.mkdir(parents=True)
    (tmp_path / name / content).write_text("years of work")
    with pytest.raises(InputError, match="is never replaced"):
        Destination(spark, tmp_path / name, overwrite=True)


def test_names_that_delta_refuses_are_refused_before_computing(spark, tmp_path):
    frame = spark.range(1).select(F.struct(F.raise_error("computed").cast("int").alias("a b")).alias("outer"))
    with pytest.raises(InputError, match=r'Delta refuses column names.*"a b"'):
        Destination(spark, tmp_path / "out").write(frame)
    assert not list(tmp_path.iterdir())


def test_csv_is_one_file_in_which_text_stays_text(spark, tmp_path):
    kept = [' a "b",\nc\\ ', "-1", "-1e-05", "+", "@name hello", "-3.5 degrees"]
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|' /C calc'!A0", " =A1"]
    frame = spark.createDataFrame([(text, [0.25, 0.75]) for text in kept + formulas], ["the.text", "=p"])
    for name, opener in (("out.csv", open), ("out.csv.gz", gzip.open)):
        Destination(spark, tmp_path / name).write(frame)
        with opener(tmp_path / name, "rt", newline="") as file:
            header, *rows = csv.reader(file)
        assert header == ["the.text", "'=p"]
        assert rows == [[text, "[0.25,0.75]"] for text in kept + [f"'{formula}" for formula in formulas]]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv", "out.csv.gz"]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failed_overwrite_leaves_the_old_result(spark, tmp_path, name):
    def read():
        return (tmp_path / name).read_text().split()[1:] if name == "out.csv" else pq.read_table(tmp_path / name)["id"]

    Destination(spark, tmp_path / name).write(spark.range(1), small=True)
    failing = spark.range(3).selectExpr("if(id < 2, id, raise_error('went wrong')) AS id")
    with pytest.raises(InputError, match=r"^Cannot write \S+: .{0,60}went wrong"):
        Destination(spark, tmp_path / name, overwrite=True).write(failing)
    assert [int(str(value)) for value in read()] == [0]
    Destination(spark, tmp_path / name, overwrite=True).write(spark.range(5, 7))
    assert [int(str(value)) for value in read()] == [5, 6]
    assert [path.name for path in tmp_path.iterdir()] == [name]
