"""The files in conf/. No Databricks workspace is at hand, so the bundle's tasks run on the tests' Spark."""

import tomllib
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import yaml
from databricks.bundles.jobs import Job

ROOT = Path(__file__).parents[2]
JOB = yaml.safe_load((ROOT / "conf/databricks.yml").read_text())["resources"]["jobs"]["nightly"]


def test_the_bundles_job_has_the_published_types():
    assert Job.from_dict(JOB).as_dict() == JOB


def test_spark_defaults_name_the_delta_that_we_pin():
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["local"]
    spark, delta = (pin.split("==")[1] for pin in extra[:2])
    assert f"io.delta:delta-spark_{spark[:3]}_2.13:{delta}" in (ROOT / "conf/spark-defaults.conf").read_text()


def test_the_bundles_tasks_fit_and_score(spark, tmp_path, capsys):
    spark.sql("CREATE SCHEMA bundle")
    impressions = spark.range(6000).selectExpr(
        "id % 20 AS campaign",
        "DATE '2026-03-25' + int(id div 1000) AS day",
        "pmod(hash(id), 24) AS hour",
        "if(pmod(hash(id, 1), 20) < id % 20, 'phone', 'desktop') AS device",
        "string(id % 7) AS site",
    )
    impressions.write.saveAsTable("bundle.impressions")
    conversions = "SELECT campaign, day, count_if(device = 'phone') AS conversions FROM bundle.impressions GROUP BY ALL"
    spark.sql(conversions).write.saveAsTable("bundle.conversions")
    references = {
        "${workspace.file_path}": str(ROOT),
        "${var.tables}": "bundle",
        "${var.models}": str(tmp_path),
        "{{job.parameters.run_date}}": "2026-03-31",
    }
    for task in JOB["tasks"]:
        arguments = task["python_wheel_task"]["parameters"]
        for reference, value in references.items():
            arguments = [argument.replace(reference, value) for argument in arguments]
        (entry_point,) = entry_points(group="databricks", name=task["python_wheel_task"]["entry_point"])
        entry_point.load()(arguments)

    assert "Wrote 1,000 rows to bundle.scored_impressions.\n" in capsys.readouterr().out
    scored = spark.table("bundle.scored_impressions").toPandas()
    assert scored["day"].astype(str).value_counts().to_dict() == {"2026-03-30": 1000}
    assert ((scored["predicted_label"] == "1") == (scored["device"] == "phone")).mean() == pytest.approx(1, abs=0.01)
