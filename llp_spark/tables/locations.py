"""What a location names, and what is stored there. Spark does the looking, so any storage that it reaches works."""

import os
import re
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession

from llp_spark.errors import InputError
from llp_spark.tables.failures import NO_DELTA
from llp_spark.tables.names import quoted

Location = str | os.PathLike[str]

_PART = r"(?:[A-Za-z_][A-Za-z0-9_]*|`(?:[^`]|``)+`)"
_TABLE = re.compile(rf"{_PART}(?:\.{_PART}){{0,2}}")
_FILE_SUFFIX = re.compile(r"\.(csv|tsv|txt|gz|parquet|delta|json|jsonl|xlsx?|orc|avro|zip)$", re.IGNORECASE)
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+:/")


def is_table(spark: SparkSession, location: str) -> bool:
    """Whether this is `schema.table`, `catalog.schema.table`, or a bare name that the catalog has."""
    if not _TABLE.fullmatch(location) or _FILE_SUFFIX.search(location) or os.path.exists(location):
        return False
    return "." in location or spark.catalog.tableExists(location)


def describe_table(spark: SparkSession, table: str) -> dict[str, str]:
    """Its details, such as "Provider" and "Location"."""
    rows = [(row[0], row[1]) for row in spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()]
    start = next((at for at, row in enumerate(rows) if row[0].startswith("# Detailed")), len(rows))
    return dict(rows[start:])


def full_path(location: Location) -> str:
    """A URI as it is, and any other path from the root, since Delta's SQL takes no relative one."""
    path = os.fspath(location)
    if not path.strip():
        raise InputError("A location is empty. Give a path or a table's name.")
    return path.rstrip("/") if _SCHEME.match(path) else os.path.abspath(os.path.expanduser(path))


def driver_path(path: str) -> str | None:
    """A full path as the driver's own file system would spell it; None for a URI of other storage."""
    path = re.sub(r"^file:/+", "/", path)
    return None if _SCHEME.match(path) else path


def literal(path: str) -> str:
    """A path that Spark's readers will not take for a pattern."""
    return re.sub(r"([*?\[\]{}\\])", r"\\\1", path)


def exists(spark: SparkSession, path: str) -> bool:
    return _files(spark, literal(path)) is not None


def list_files(spark: SparkSession, pattern: str) -> list[str]:
    """The files at any depth, less those that Spark hides: names that start with a dot or an underscore."""
    files = _files(spark, pattern, recursiveFileLookup=True)
    return sorted(map(unquote, files.inputFiles())) if files else []


def is_delta(spark: SparkSession, path: str) -> bool:
    return exists(spark, f"{path}/_delta_log")


def check_not_inside_delta(spark: SparkSession, location: str) -> None:
    """Only a Delta table's log knows which of its files count, so a partition's folder is neither read nor written."""
    path = full_path(location)
    table = re.sub(r"(/[^/]+=[^/]*)*(/(\*|part-)[^/]*)?$", "", path)
    if table != path and is_delta(spark, table):
        raise InputError(
            f"{location} is inside the Delta table {table}. Name the table, and pick its rows with --where or "
            "--replace-where."
        )


def require_delta(spark: SparkSession, path: str) -> None:
    """Raise Spark's own error if the session has no Delta. There need be no table at the path."""
    try:
        _ = spark.read.format("delta").load(path).schema
    except (PySparkException, Py4JJavaError) as error:
        if NO_DELTA.search(str(error)):
            raise


def delta_name(path: str) -> str:
    return f"delta.{quoted(path)}"


def _files(spark: SparkSession, pattern: str, **options: bool) -> DataFrame | None:
    try:
        files = spark.read.format("binaryFile").options(**options).load(pattern)
        _ = files.schema  # Spark Connect looks only now
    except AnalysisException as error:
        if error.getCondition() != "PATH_NOT_FOUND":
            raise
        return None
    return files
