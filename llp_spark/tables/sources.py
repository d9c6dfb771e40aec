"""The rows that a job reads: a catalog table, or Delta, Parquet or CSV files."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from llp_spark.errors import InputError
from llp_spark.features.columns import Feature
from llp_spark.tables.csv.source import ReadDates, read_csv
from llp_spark.tables.failures import spark_errors
from llp_spark.tables.filters import filtered
from llp_spark.tables.locations import (
    Location,
    check_not_inside_delta,
    delta_name,
    full_path,
    is_delta,
    is_table,
    list_files,
    literal,
    require_delta,
    table_name,
)

_PARQUET = re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE)
_UNREAD = re.compile(r"\.(xls[xmb]?|ods|json|jsonl|ndjson|orc|avro|zip|pdf|pkl|feather)(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """`version` is that of a Delta table, and every pass over `frame` reads that version."""

    frame: DataFrame
    location: str
    version: int | None = None


def read_source(
    spark: SparkSession,
    location: Location,
    where: str | None = None,
    encoding: str = "utf-8",
    text_cols: Sequence[str] = (),
    *,
    number_cols: Sequence[str] | None = None,
    keep_text: bool = False,
    fitted: Sequence[Feature] = (),
    read_dates: ReadDates | None = None,
) -> Source:
    """Open a path or a table. The last six arguments matter only to CSV: see `read_csv`."""
    location = os.fspath(location)
    with spark_errors(f"Cannot read {location}"):
        if is_table(spark, location):
            frame, version = _read_table(spark, location)
        elif is_delta(spark, path := full_path(spark, location)):
            require_delta(spark, path)
            version = _latest_version(spark, delta_name(path))
            frame = spark.read.format("delta").option("versionAsOf", version).load(path)
        else:
            version = None
            pattern, files = _find_files(spark, location)
            if _PARQUET.search(location) or _PARQUET.search(files[0]):
                frame = spark.read.option("mergeSchema", True).parquet(pattern)
            else:
                frame = read_csv(
                    spark, pattern, files[0], location, encoding, text_cols, number_cols, keep_text, fitted, read_dates
                )
        _ = frame.schema  # Spark Connect reads only now
    if where is not None:
        frame = filtered(frame, where, f'Cannot apply the filter "{where}" to {location}')
    return Source(frame, location, version)


def _read_table(spark: SparkSession, location: str) -> tuple[DataFrame, int | None]:
    if not spark.catalog.tableExists(name := table_name(location)):
        raise InputError(f"There is no table called {location}. Check the name or, for a path, write ./{location}.")
    try:
        version = _latest_version(spark, name)
        frame = spark.read.option("versionAsOf", version).table(name)
        _ = frame.schema
    except AnalysisException:  # a view, or a table of another format, has no versions
        return spark.table(name), None
    return frame, version


def _latest_version(spark: SparkSession, table: str) -> int:
    return spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1").collect()[0].version


def _find_files(spark: SparkSession, location: str) -> tuple[str, list[str]]:
    """The files at a path or, if there are none, those that match it as a pattern."""
    path = full_path(spark, location)
    check_not_inside_delta(spark, location)
    for pattern in dict.fromkeys([literal(path), path]):
        if files := list_files(spark, pattern):
            break
    else:
        raise InputError(
            f"Cannot find {location}: there is no such table, and no file at {path}. Check the path. Spark skips "
            "files whose names start with _ or a dot."
        )
    if unread := next(filter(_UNREAD.search, files), None):
        raise InputError(
            f"Cannot read rows from {unread}. Save them as CSV, Parquet or Delta, in a folder of their own."
        )
    if len({bool(_PARQUET.search(file)) for file in files}) > 1:
        raise InputError(f"{location} mixes Parquet with other files. Pick one kind, as in {location}/*.parquet.")
    folders = {re.sub(r"(/[^/]+=[^/]*)*/[^/]*$", "", file) for file in files}
    if len(folders) > 1 and pattern == literal(path):
        raise InputError(f"{location} has files in several folders. Name one, or all of them, as in {location}/*/.")
    return pattern, files
